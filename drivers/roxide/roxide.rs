// SPDX-License-Identifier: GPL-2.0

//! roxide: a RoCE v2 device on any Ethernet interface.
//!
//! This crate joins the transport (`roce`) to the kernel (`rdma`). The data path runs to
//! completion with bottom halves off: a doorbell sends in its caller's context, and a packet is
//! answered in the softirq that brought it. What a QP sends to this machine waits in a backlog or an
//! inbox until its lock is free, so no QP lock is ever waited for under another.
//!
//! # Lock order
//!
//! 1. Mutexes: `Groups::changing`, `Context::unmapped`, `Clock::choice`, `Watcher::running`. None is
//!    taken under another.
//! 2. `Groups::members`, `Scanner::state`
//! 3. `QueuePair::inner`
//! 4. `SharedQueue::inner`, `Window::state`
//! 5. `FastRegion::state`
//! 6. `Inbox::arrivals`, `CompletionQueue::inner`. The last turns interrupts off, because kernel
//!    consumers arm it from any context.
//! 7. `NicTime::line`, and the locks of a kernel consumer's queues, which `rdma` keeps

#![forbid(unsafe_code)]
#![deny(
    clippy::arithmetic_side_effects,
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used
)]

mod abi;
mod ah;
mod clock;
mod context;
mod counters;
mod cq;
mod device;
mod limits;
mod log;
mod memory;
mod multicast;
mod qp;
mod queue;
mod srq;

use kernel::prelude::*;
use rdma::link::Registration;

module! {
    type: Roxide,
    name: "roxide",
    description: "RoCE v2 in software",
    license: "GPL v2",
    alias: ["rdma-link-roxide"],
    params: {
        gids: u16 {
            default: 1024,
            description: "Entries in each GID table; fewer make a link quicker to add",
        },
    },
}

rdma::switch! {
    static GSO = ("gso", true, "Send runs of packets by UDP segmentation offload (default on)");
}

rdma::switch! {
    static COALESCE = ("coalesce", true, "Send a burst of doorbells as one batch (default on)");
}

rdma::switch! {
    static USER_DIM = ("user_dim", false, "Tune the moderation of new user CQs by DIM (default off)");
}

struct Roxide {
    _links: Registration<device::Device>,
}

impl kernel::Module for Roxide {
    fn init(module: &'static ThisModule) -> Result<Self> {
        if !limits::GID_TABLE_LENS.contains(&module_parameters::gids.value()) {
            pr_err!("gids must be in {:?}\n", limits::GID_TABLE_LENS);
            return Err(EINVAL);
        }
        Ok(Self {
            _links: Registration::new(module)?,
        })
    }
}

/// The time, on the clock that timers follow.
fn now() -> roce::Instant {
    roce::Instant(rdma::system::monotonic_ns())
}

/// `count` copies of `value`, in cache lines that no other QP writes to. kmalloc aligns all but its
/// smallest sizes to one.
fn unshared<T: Clone>(value: T, count: usize) -> Result<KVec<T>> {
    let least = 128usize.div_ceil(size_of::<T>().max(1));
    let mut items = KVec::with_capacity(count.max(least), GFP_KERNEL_ACCOUNT)?;
    items.extend_with(count, value, GFP_KERNEL_ACCOUNT)?;
    Ok(items)
}
