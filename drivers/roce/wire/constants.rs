// SPDX-License-Identifier: GPL-2.0

//! The fixed numbers of the wire format.

/// The UDP destination port of RoCE v2.
pub const UDP_PORT: u16 = 4791;

/// The P_Key of a full member of the default partition, which is the only partition.
pub const DEFAULT_PKEY: u16 = 0xffff;

/// The bytes that a UD receive sets aside for the network header.
pub const GRH_LEN: usize = 40;

pub(crate) const BTH_LEN: usize = 12;
pub(crate) const ICRC_LEN: usize = 4;
pub(super) const XRCETH_LEN: usize = 4;
