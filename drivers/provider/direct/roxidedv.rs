// SPDX-License-Identifier: GPL-2.0

//! roxide's direct verbs: the process's end of each kind of ring.
//!
//! The queues only read and write memory. The provider posts and polls with them, and so can a
//! program, which gets them from [`library`].

#![no_std]
#![deny(unsafe_code, missing_docs, clippy::undocumented_unsafe_blocks)]
#![deny(clippy::expect_used, clippy::indexing_slicing, clippy::panic)]
#![deny(clippy::unreachable, clippy::unwrap_used)]

#[allow(dead_code)]
#[path = "../../roxide/abi.rs"]
mod abi;
mod completion;
#[allow(unsafe_code)]
pub mod library;
mod operation;
mod receive;
mod ring;
mod send;

pub use completion::{Completion, CompletionQueue};
pub use operation::{Bind, Operation, Remote};
pub use receive::ReceiveQueue;
pub use ring::{Buffer, Memory, RawRing};
pub use send::{Destination, SendQueue};

/// Why something was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// The queue has no free entry.
    Full,
    /// The QP's state does not allow posting.
    NotReady,
    /// There are more buffers, or more inline bytes, than the queue was made for.
    TooMuchData,
    /// The parts of a request do not belong together.
    Malformed,
    /// The memory does not hold a ring with entries of the size needed.
    NotARing,
    /// A call to the library failed with this `errno`.
    Library(core::ffi::c_int),
}

/// The result of this crate's functions.
pub type Result<T = ()> = core::result::Result<T, Error>;
