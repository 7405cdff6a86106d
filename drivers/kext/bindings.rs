// SPDX-License-Identifier: GPL-2.0

//! The C declarations that bindgen makes from `include-shim/shim.c`.

// An older compiler does not know `unnecessary_transmutes`.
#![allow(unknown_lints)]
#![allow(
    clippy::all,
    clippy::cast_lossless,
    clippy::multiple_unsafe_ops_per_block,
    clippy::ptr_as_ptr,
    clippy::ref_as_ptr,
    clippy::undocumented_unsafe_blocks,
    dead_code,
    improper_ctypes,
    missing_docs,
    non_camel_case_types,
    non_snake_case,
    non_upper_case_globals,
    unnecessary_transmutes,
    unreachable_pub,
    unsafe_op_in_unsafe_fn
)]

// The macros of the `kernel` crate take only its own type.
pub use kernel::bindings::tracepoint;

include!(env!("KEXT_BINDINGS"));
