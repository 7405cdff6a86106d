// SPDX-License-Identifier: GPL-2.0

//! The congestion notification packet of RoCE v2: a BTH, sixteen reserved bytes and an ICRC.

use super::constants::{BTH_LEN, DEFAULT_PKEY, ICRC_LEN};
use super::hint::Hint;
use crate::units::Qpn;

const OPCODE: u8 = 0x81;
const BECN: u8 = 0x40;

/// The length of a CNP up to its ICRC.
pub const CNP_LEN: usize = BTH_LEN + 16;

/// Whether a UDP payload is a CNP. It belongs to no transport service, so
/// [`Packet::parse`](crate::wire::Packet::parse) does not know it.
#[inline]
pub fn is_cnp(bytes: &[u8]) -> bool {
    bytes.len() == CNP_LEN + ICRC_LEN && bytes.first() == Some(&OPCODE)
}

/// Returns a CNP, up to its ICRC.
pub(crate) fn encode_cnp(destination: Qpn, hint: Hint) -> [u8; CNP_LEN] {
    let [high, low] = DEFAULT_PKEY.to_be_bytes();
    let [_, a, b, c] = destination.get().to_be_bytes();
    let mut cnp = [0; CNP_LEN];
    if let Some(start) = cnp.first_chunk_mut() {
        *start = [OPCODE, 0, high, low, BECN | hint.bits(), a, b, c];
    }
    cnp
}

/// Returns the hint of a CNP, unless it is for another partition or QP.
pub(crate) fn decode_cnp(bytes: &[u8], own: Qpn) -> Option<Hint> {
    let [_, _, high, low, flags, a, b, c] = *bytes.first_chunk().filter(|_| is_cnp(bytes))?;
    let is_own = u16::from_be_bytes([high, low]) | 0x8000 == DEFAULT_PKEY
        && u32::from_be_bytes([0, a, b, c]) == own.get();
    is_own.then_some(Hint::from_bits(flags))
}
