// SPDX-License-Identifier: GPL-2.0

//! The bindings that `bindings.sh` generates: libibverbs' private interface, and a little of libc.

#![allow(dead_code, nonstandard_style, unsafe_op_in_unsafe_fn)]
#![allow(clippy::all, clippy::restriction)]
// An older compiler does not know the second.
#![allow(unknown_lints, unnecessary_transmutes)]

include!(env!("RDMA_CORE_BINDINGS"));

#[link(name = "ibverbs")]
#[link(name = "c")]
extern "C" {}
