// SPDX-License-Identifier: GPL-2.0

//! roxide: a RoCE v2 device on any Ethernet interface.
//!
//! This crate joins the transport (`roce`) to ib_core (`ibcore`) and the network (`softrdma`). The
//! data path runs to completion with bottom halves off: a doorbell sends in its caller's context,
//! and a packet is answered in the softirq that brought it. What a QP sends to this machine waits
//! in a backlog until the QP is unlocked, so no QP lock is ever waited for under another.
//!
//! Each module uses only those above it in this list.
//!
//! | module | job |
//! |---|---|
//! | `abi`, `limits`, `params`, `system` | Layouts, limits, switches and two small helpers. |
//! | `quota`, `scope`, `supervisor` | Counts of objects; fault rules and strict mode, and whom they hold for. |
//! | `port` | The link, the counters and the log. |
//! | `owner`, `refusal` | Whose an object is, and why a verb has failed. |
//! | `pd`, `xrcd`, `context`, `clock` | What the other objects are made from. |
//! | `ring` | A queue that is shared with a process. |
//! | `dm`, `mr`, `ah` | Device memory, regions, windows and address handles. |
//! | `wq`, `cq`, `srq` | Work queues and completion queues. |
//! | `qp`, `multicast` | Queue pairs, which are the transport's host. |
//! | `injector`, `control` | Take rules and events from debugfs, and from a process. |
//! | `device` | Joins the parts, and implements the verbs. |
//!
//! # Lock order
//!
//! 1. Mutexes: `Groups::changing`, `Clock::choice`, `Watcher::running`, and the `mmap_entry` of a CQ
//!    or an SRQ, under which only `Context::unmapped` is taken; `Device::debugfs`; and
//!    `Context::supervision`, then `Supervisors::list`
//! 2. `Groups::members`, `Scanner::state`
//! 3. `QueuePair::inner`
//! 4. `SharedQueue::inner`, `Window::state`
//! 5. `FastReg::state`, `Children::tree`
//! 6. `RxBacklog::arrivals`, `Peers::tree`, `Peer::state`, `CompletionQueue::inner`. The last turns
//!    interrupts off, because kernel consumers arm it from any context.
//! 7. `NicTime::line`, `Scope::state`, and the locks of a kernel consumer's queues, which `ibcore` keeps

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
mod control;
mod cq;
mod device;
mod dm;
mod injector;
mod limits;
mod mr;
mod multicast;
mod owner;
mod params;
mod pd;
mod port;
mod qp;
mod quota;
mod refusal;
mod ring;
mod scope;
mod srq;
mod supervisor;
mod system;
mod wq;
mod xrcd;

use kernel::prelude::*;
use kext::compat::param_value;
use softrdma::Registration;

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

struct Roxide {
    _links: Registration<device::Device>,
}

impl kernel::Module for Roxide {
    fn init(_: &'static ThisModule) -> Result<Self> {
        if !limits::GID_TABLE_LENS.contains(&param_value(&module_parameters::gids)) {
            pr_err!("gids must be in {:?}\n", limits::GID_TABLE_LENS);
            return Err(EINVAL);
        }
        Ok(Self {
            _links: Registration::new(device::Shared::new()?)?,
        })
    }
}
