// SPDX-License-Identifier: GPL-2.0

//! Work queues. A process posts to a ring that it has mapped, and a kernel consumer to a private
//! queue; from here on the two look alike.

mod receive;
mod ring;
mod send;
mod user;
mod work;

pub(crate) use receive::{Receive, ReceiveQueue};
pub(crate) use ring::{Ring, Role};
pub(crate) use send::SendQueue;
pub(crate) use work::{Bind, Detail, Payload, Registration};

use rdma::verbs::{Buffer, Overflow};

/// What is left to do with the completion of a request that has left its queue.
#[derive(Clone, Copy)]
pub(crate) enum Finished {
    /// To write it to a process's ring, under this identifier.
    ForProcess(u64),
    /// Nothing: it has been offered to a kernel consumer's CQ.
    ForKernel(Result<(), Overflow>),
}

/// The length of a list of buffers. Any sum too long for a message stays too long.
fn total_length<'a>(buffers: impl Iterator<Item = Buffer<'a>>) -> u32 {
    buffers.fold(0, |sum, buffer| sum.saturating_add(buffer.size()))
}
