// SPDX-License-Identifier: GPL-2.0

//! Queue pairs.
//!
//! To follow a SEND from its doorbell to its completion, read these in order:
//!
//! 1. [`runner`] locks the [`QueuePair`] and gives it a pass, in which it calls the transport.
//! 2. [`host`] is the transport's view of the work queues during that pass.
//! 3. [`transmit`] reads the payload through [`memory`], and sends a buffer that [`framer`] lays out.
//! 4. [`receive`] gives the transport the ACK, and [`host`] then completes the request.
//!
//! [`failure`] and [`logging`] say why work has failed, and [`testing`] has strict mode and the fault rules.

mod arrival;
mod attributes;
mod backlog;
mod describe;
mod ecn;
mod failure;
mod framer;
mod helper;
mod host;
mod in_place;
mod kept;
mod log;
mod logging;
mod loopback;
mod memory;
mod observer;
mod pair;
mod peer;
mod receive;
mod runner;
mod singly;
mod spread;
mod table;
mod test_state;
mod testing;
mod tracing;
mod transmit;
mod tx_cpu;
mod tx_path;
mod verbs;
mod watcher;

pub(crate) use pair::{AllQps, QpTable, QueuePair};
pub(crate) use table::{fail_each, forget_orphaned_routes};
pub(crate) use verbs::Qp;
pub(crate) use watcher::Watcher;
