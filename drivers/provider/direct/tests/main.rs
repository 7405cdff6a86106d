// SPDX-License-Identifier: GPL-2.0

//! The queues against a stand-in for the kernel, and the C header against the kernel's own layouts.

#[allow(dead_code)]
#[path = "../../../roxide/abi.rs"]
mod abi;
mod completion;
mod deprecated;
mod header;
mod kernel;
mod receive;
mod send;
