// SPDX-License-Identifier: GPL-2.0

//! The RC, UC and UD transports.
//!
//! [`qp`] passes each call to the part that handles it. [`requester`] sends requests, and
//! [`completer`] handles the responses to them, with [`loss`] for those that do not come. [`responder`]
//! handles the peer's requests, with [`executor`] and [`replies`]. [`datagram`] receives for UD, and
//! [`notification`] has ECN and CNPs.

mod completer;
mod context;
mod datagram;
mod executor;
mod loss;
mod notification;
mod qp;
mod replies;
mod requester;
mod responder;
mod send_state;

pub use context::{Progress, Stalled};
pub use qp::Qp;
pub use replies::Reply;
pub use send_state::SendStatus;
