// SPDX-License-Identifier: GPL-2.0

//! The RoCE v2 transport: wire format, RC, UC and UD queue pairs, completion moderation and stamps.
//!
//! There is no I/O, clock, lock or allocation here. A [`Qp`] is told of packets and of the time,
//! and acts through the [`Host`] it is lent, so the same source runs in softirq and under cargo.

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

pub mod clock;
pub mod doorbell;
mod host;
pub mod moderation;
mod transport;
mod units;
pub mod wire;
mod work;

pub use host::{Data, Event, Fault, Host, Incident, Memory, Observer, Queues, Unsent, Wire};
pub use transport::{Attributes, Progress, Qp, Reply, Stalled, State};
pub use units::{Access, Instant, Key, Mtu, Psn, Qpn, MAX_MESSAGE};
pub use work::{Operation, Received, Request, Status};
