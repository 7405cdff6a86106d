// SPDX-License-Identifier: GPL-2.0

//! The RoCE v2 transport: wire format, RC, XRC, UC and UD queue pairs, moderation and stamps.
//!
//! There is no I/O, clock, lock or allocation here. A [`Qp`] is told of packets and of the time,
//! and acts through the [`Host`](host::Host) that it is given, so the same source runs in softirq
//! and under cargo.
//!
//! Each module uses only those above it in this list.
//!
//! | module | job |
//! | --- | --- |
//! | `units`, `attributes` | The protocol's numbers, and a QP's settings. |
//! | [`wire`] | Opcodes, headers, the ICRC, and the packets of a message. |
//! | `wqe` | Work requests, and the table of those that are outstanding. |
//! | `gso` | Which packets may share a buffer. |
//! | `path` | The congestion window that the QPs to one peer share. |
//! | [`host`] | The traits that the driver and the simulator implement. |
//! | `congestion` | How much may be sent, and when. |
//! | `recovery` | What is sent again, and when. |
//! | `transport` | The requester, the completer and the responder. |
//! | [`clock`], [`doorbell`], [`moderation`] | Policies that a driver applies around a QP. |
//! | `deprecated` | The names and traits of earlier releases. |
//!
//! "IBA" in a comment is volume 1 of the InfiniBand Architecture Specification. Its section and
//! compliance numbers are those that the kernel gives for the same rules in
//! `drivers/infiniband/sw/rxe`.

// Kbuild supplies `no_std` itself.
#![cfg_attr(not(any(test, MODULE)), no_std)]
#![forbid(unsafe_code)]
#![cfg_attr(
    not(test),
    deny(
        clippy::arithmetic_side_effects,
        clippy::expect_used,
        clippy::indexing_slicing,
        clippy::panic,
        clippy::unwrap_used
    )
)]

mod attributes;
pub mod clock;
mod congestion;
mod deprecated;
pub mod doorbell;
mod gso;
pub mod host;
pub mod moderation;
mod path;
mod recovery;
mod transport;
mod units;
mod wqe;

/// The wire format: everything that follows the UDP header.
pub mod wire {
    mod cnp;
    mod constants;
    mod header;
    mod hint;
    pub mod icrc;
    mod opcode;
    mod packet;
    mod payload;
    mod port;
    mod run;

    pub(crate) use cnp::{decode_cnp, encode_cnp};
    pub use cnp::{is_cnp, CNP_LEN};
    pub use constants::{DEFAULT_PKEY, GRH_LEN, UDP_PORT};
    pub use header::{Aeth, Atomic, Flush, Header, ImmOrInv, Reth, Syndrome};
    pub(crate) use hint::Hint;
    pub use opcode::{Kind, Position, Transport};
    pub use packet::{Malformed, Packet};
    pub use payload::{Data, StridedPayload};
    pub use port::source_port;
    pub(crate) use run::ACK_INTERVAL;
    pub use run::{Middles, Outgoing, PacketRun, Source};

    #[allow(deprecated)]
    pub use crate::deprecated::{Burst, Remote, Spaced, Trailer, Train};
}

pub use attributes::{Attributes, State};
pub use host::{Event, Fault, Memory, Observer, Queues, Stat, TxError};
pub use transport::{Progress, Qp, Reply, SendStatus, Stalled};
pub use units::{Access, Instant, Key, Mtu, Psn, Qpn, MAX_MESSAGE};
pub use wire::Data;
pub use wqe::{Operation, Received, Request, Status};

#[allow(deprecated)]
pub use deprecated::{Host, Incident, Unsent, Wire};
