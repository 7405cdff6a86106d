// SPDX-License-Identifier: GPL-2.0

//! roxide's provider for libibverbs.
//!
//! This crate is the boundary with C and with the kernel's commands. The code that reads and writes
//! the rings is safe, and is in `roxidedv`. Everything runs in the thread that calls the verb.
//!
//! A module uses only those that come before it in this list:
//!
//! | modules | job |
//! | --- | --- |
//! | `sys`, `compat`, `abi`, `error`, `command` | libibverbs' bindings, and the kernel's commands |
//! | `handle`, `lock`, `use_count`, `allocation`, `object`, `mapping`, `wr_list` | safe wrappers |
//! | `context`, `pd`, `xrcd`, `ah`, `dm`, `mr`, `cq`, `srq`, `qp` | the verbs of each kind of object |
//! | `ops`, `device`, `exports` | the tables for libibverbs, and the direct verbs |
//!
//! # Safety
//!
//! Each `extern "C"` function implements the verb that its comment names, and requires what that
//! verb's manual page requires of a program. libibverbs finds the function through the context of
//! one argument, so that argument is known to be this provider's and becomes an [`object::Ref`].
//! Any other object may be another provider's. It becomes a [`handle::Handle`], and its private
//! state can be reached only through the checks of [`object::Context`].

#![no_std]
#![deny(unsafe_op_in_unsafe_fn, clippy::undocumented_unsafe_blocks)]
#![deny(clippy::multiple_unsafe_ops_per_block)]
#![deny(clippy::expect_used, clippy::indexing_slicing, clippy::panic)]
#![deny(clippy::unreachable, clippy::unwrap_used)]

#[allow(dead_code)]
#[path = "../roxide/abi.rs"]
mod abi;
mod ah;
mod allocation;
mod command;
mod compat;
mod context;
mod cq;
mod device;
mod dm;
mod error;
mod exports;
mod handle;
mod lock;
mod mapping;
mod mr;
mod object;
mod ops;
mod pd;
mod qp;
mod srq;
mod sys;
mod use_count;
mod wr_list;
mod xrcd;

/// Nothing may reach this handler. The lint checks that the optimiser has removed it, by looking
/// for `abort` among the library's imports.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // SAFETY: `abort` has no preconditions.
    unsafe { sys::abort() }
}
