// SPDX-License-Identifier: GPL-2.0

//! roxide's provider for libibverbs.
//!
//! This crate is the boundary with C, and with the kernel's commands. What goes on in the rings is
//! safe code, in `roxidedv`.
//!
//! # Safety
//!
//! Every `extern "C"` function here has one contract, that of verbs, and so does every `unsafe fn`
//! that states none. Its pointers are valid, and an object is live and not being destroyed. An
//! object that is passed through one of our tables of operations, or beside one that is, was made by
//! this provider. Comments call this "the contract".

#![no_std]
#![deny(unsafe_op_in_unsafe_fn, clippy::undocumented_unsafe_blocks)]
#![deny(clippy::expect_used, clippy::indexing_slicing, clippy::panic)]
#![deny(clippy::unreachable, clippy::unwrap_used)]

#[allow(dead_code)]
#[path = "../roxide/abi.rs"]
mod abi;
mod ah;
mod command;
mod context;
mod cq;
mod device;
mod domain;
mod error;
mod exports;
mod lock;
mod mapping;
mod memory;
mod object;
mod poll;
mod qp;
mod receive;
mod send;
mod srq;
mod sys;
mod work;

/// Nothing unwinds into C. Nor can anything panic: `selftests/lint.sh` checks that the optimiser has
/// found no way here, by the library's not importing `abort`.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // SAFETY: It may be called at any time.
    unsafe { sys::abort() }
}
