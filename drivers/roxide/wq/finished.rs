// SPDX-License-Identifier: GPL-2.0

//! What the two kinds of queue have in common.

use ibcore::wq::{Buffer, Overflow};

/// What is left to do with the completion of a request that has left its queue.
#[derive(Clone, Copy)]
pub(crate) enum Finished {
    /// To write it to a process's ring, under this identifier.
    ForProcess(u64),
    /// Nothing: it has been offered to a kernel consumer's CQ.
    ForKernel(Result<(), Overflow>),
}

/// The length of a list of buffers. Any sum too long for a message stays too long.
pub(super) fn total_length<'a>(buffers: impl Iterator<Item = Buffer<'a>>) -> u32 {
    buffers.fold(0, |sum, buffer| sum.saturating_add(buffer.size()))
}
