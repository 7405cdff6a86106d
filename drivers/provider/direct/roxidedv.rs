// SPDX-License-Identifier: GPL-2.0

//! roxide's direct verbs: the process's end of each kind of ring.
//!
//! [`SendQueue`], [`ReceiveQueue`] and [`CompletionQueue`] only read and write memory: they take no
//! lock and make no system call. The provider posts and polls with them, and so can a program,
//! which gets them from [`library`]. [`control`] sets fault rules and strict mode for a context.

#![no_std]
#![deny(unsafe_code, missing_docs, clippy::undocumented_unsafe_blocks)]
#![deny(unsafe_op_in_unsafe_fn, clippy::multiple_unsafe_ops_per_block)]
#![deny(clippy::expect_used, clippy::indexing_slicing, clippy::panic)]
#![deny(clippy::unreachable, clippy::unwrap_used)]

#[cfg(feature = "std")]
extern crate std;

#[allow(dead_code)]
#[path = "../../roxide/abi.rs"]
mod abi;
mod completion;
#[allow(unsafe_code)]
pub mod control;
mod deprecated;
mod error;
#[allow(unsafe_code)]
pub mod library;
mod operation;
mod receive;
mod ring;
mod send;

pub use completion::{Completion, CompletionQueue};
#[allow(deprecated)]
pub use deprecated::{Buffer, Destination, Remote};
pub use error::{Error, Result};
pub use operation::{Bind, Operation, RemoteAddress};
pub use receive::ReceiveQueue;
pub use ring::{Memory, RawRing, Sge};
pub use send::{SendQueue, UdAddress};
