// SPDX-License-Identifier: GPL-2.0

//! The wire format: everything that follows the UDP header.

mod header;
pub mod icrc;
mod opcode;
mod run;
mod train;

pub use header::{Aeth, Atomic, Flush, Header, Malformed, Packet, Remote, Syndrome, Trailer};
pub use opcode::{Kind, Position, Transport};
pub use run::Spaced;
pub(crate) use train::ACK_INTERVAL;
pub use train::{Burst, Middles, Outgoing, Source, Train};

/// The UDP destination port of RoCE v2.
pub const UDP_PORT: u16 = 4791;

/// The P_Key of a full member of the default partition, the only one here.
pub const DEFAULT_PKEY: u16 = 0xffff;

/// The bytes that a UD receive sets aside for the network header.
pub const GRH_LEN: usize = 40;

const BTH_LEN: usize = 12;
const ICRC_LEN: usize = 4;
