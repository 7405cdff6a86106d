// SPDX-License-Identifier: GPL-2.0

//! The congestion notification packet of RoCE v2: a BTH, sixteen reserved bytes and an ICRC.

use super::constants::{BTH_LEN, ICRC_LEN};

const OPCODE: u8 = 0x81;
const LEN: usize = BTH_LEN + 16 + ICRC_LEN;

/// Whether a UDP payload is a CNP. It belongs to no transport service, so
/// [`Packet::parse`](crate::wire::Packet::parse) does not know it.
#[inline]
pub fn is_cnp(bytes: &[u8]) -> bool {
    bytes.len() == LEN && bytes.first() == Some(&OPCODE)
}
