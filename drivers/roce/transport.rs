// SPDX-License-Identifier: GPL-2.0

//! The RC, UC and UD transports.
//!
//! [`qp`] passes each call to the part that handles it. [`requester`] sends requests, and
//! [`completer`] handles the responses to them. [`responder`] handles the peer's requests, with
//! [`executor`] and [`replies`]. [`datagram`] receives for UD.

mod completer;
mod context;
mod datagram;
mod executor;
mod qp;
mod replies;
mod requester;
mod responder;
mod send_state;

pub use context::{Progress, Stalled};
pub use qp::Qp;
pub use replies::Reply;
pub use send_state::SendStatus;
