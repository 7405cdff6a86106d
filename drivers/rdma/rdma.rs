// SPDX-License-Identifier: GPL-2.0

//! Safe abstractions for a software RDMA driver: ib_core's verbs, links on network devices, UDP,
//! and the memory that consumers lend.
//!
//! A driver implements [`verbs::Driver`] and keeps a [`link::Registration`]. Nothing here knows
//! the driver's wire protocol or user ABI. [`consumer`] is for modules that use a device, and
//! [`testing`] for those that stand in for hardware.

#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod bindings;
pub mod consumer;
pub mod fifo;
pub mod link;
pub mod mem;
pub mod net;
pub mod param;
pub mod sync;
pub mod system;
pub mod testing;
pub mod verbs;

const __LOG_PREFIX: &[u8] = b"rdma\0";
