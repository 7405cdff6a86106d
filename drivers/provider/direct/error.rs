// SPDX-License-Identifier: GPL-2.0

//! The errors of posting, and of opening a ring.

/// The reason for a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// The queue has no free entry.
    Full,
    /// The QP's state does not allow posting.
    NotReady,
    /// There are more SGEs, or more inline bytes, than the queue was made for.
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
