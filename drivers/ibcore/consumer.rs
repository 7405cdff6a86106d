// SPDX-License-Identifier: GPL-2.0

//! The consumer's side of ib_core: enough for a kernel module to use any RDMA device through RC
//! queue pairs whose messages are one word each.

mod client;
mod endpoint;
mod receive_buffer;

pub use client::{Client, Device, Registration};
pub use endpoint::{Endpoint, Handler, Outcome, Queues};
