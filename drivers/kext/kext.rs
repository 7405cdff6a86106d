// SPDX-License-Identifier: GPL-2.0

//! General extensions to the `kernel` crate: what a driver needs when its data path runs in
//! softirq, shares memory with a process or sends UDP.
//!
//! Each module that uses this crate links its own copy, so a `static` here belongs to that module.
//!
//! As with the registrations of the `kernel` crate, a value that stands for a callback into the
//! module ([`ModuleGuard`], [`sync::RunningTimer`], [`sync::RunningWork`]) must be dropped before
//! the module is unloaded. Keeping it in the module's own value ensures that.

#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![deny(clippy::multiple_unsafe_ops_per_block)]

#[cfg(not(CONFIG_IPV6))]
compile_error!("The kernel is configured without CONFIG_IPV6.");

pub mod bindings;
pub mod compat;
pub mod debugfs;
pub mod fifo;
pub mod mem;
mod module;
pub mod net;
pub mod param;
pub mod sync;
pub mod system;
pub mod task;
pub mod testing;
pub mod text;
mod workqueue;

pub use module::ModuleGuard;

const __LOG_PREFIX: &[u8] = b"kext\0";
