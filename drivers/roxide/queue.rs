// SPDX-License-Identifier: GPL-2.0

//! Work queues. A process posts to a ring that it has mapped, and a kernel consumer to a private
//! queue; from here on the two look alike.

mod kernel;
mod receive;
mod ring;
mod send;
mod user;
mod work;

pub(crate) use self::kernel::KernelQueue;
pub(crate) use receive::{Receive, ReceiveQueue};
pub(crate) use ring::{Ring, Role};
pub(crate) use send::{Poster, SendQueue};
pub(crate) use work::{Bind, Detail, Payload, Registration};

use rdma::verbs::Buffer;

/// The length of a list of buffers. Any sum too long for a message stays too long.
fn total_length(buffers: impl Iterator<Item = Buffer>) -> u32 {
    buffers.fold(0, |sum, buffer| sum.saturating_add(buffer.size()))
}
