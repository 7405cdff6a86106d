// SPDX-License-Identifier: GPL-2.0

//! libibverbs' private interface for providers, and a little of libc, as `build.sh` generates them.

#![allow(dead_code, nonstandard_style, unsafe_op_in_unsafe_fn)]
#![allow(clippy::all, clippy::restriction)]

include!(env!("RDMA_CORE_BINDINGS"));

#[link(name = "ibverbs")]
#[link(name = "c")]
extern "C" {}
