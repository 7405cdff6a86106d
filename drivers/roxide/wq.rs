// SPDX-License-Identifier: GPL-2.0

//! Work queues. A process posts to a ring that it has mapped, and a kernel consumer to a queue
//! that `ibcore` keeps. To the modules above, the two look alike.

mod finished;
mod receive;
mod send;
mod user;
mod wqe;

pub(crate) use finished::Finished;
pub(crate) use receive::{Receive, ReceiveQueue};
pub(crate) use send::SendQueue;
pub(crate) use wqe::{Detail, Payload, Wqe};
