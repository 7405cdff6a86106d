// SPDX-License-Identifier: GPL-2.0

//! A ring that is shared with a process, which may write anything to any part of it at any time.
//!
//! Its size and the kernel's own index are kept here and only published. The process's index is
//! masked as it is read, so the worst that a wild one does is to replay that process's own entries.

use crate::abi::ring::*;
use kernel::prelude::*;
use kernel::sync::atomic::{Acquire, Release};
use kernel::sync::Arc;
use rdma::mem::SharedMemory;

/// The most that a resize moves, since it does so under a spinning lock. A full CQ is within it.
const MAX_MOVED_BYTES: usize = 4 << 20;

/// The kernel's end of a ring.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Producer,
    Consumer,
}

pub(crate) struct Ring {
    memory: Arc<SharedMemory>,
    role: Role,
    log2_entry_size: u32,
    mask: u32,
    /// It counts on past the mask.
    index: u32,
}

impl Ring {
    /// A ring for at least `entries` of at least `entry_size` bytes.
    pub(crate) fn new(role: Role, entries: u32, entry_size: usize) -> Result<Self> {
        // One slot stays empty, to tell a full ring from an empty one.
        let slots = entries
            .saturating_add(1)
            .checked_next_power_of_two()
            .ok_or(EINVAL)?;
        let entry_size = entry_size.checked_next_power_of_two().ok_or(EINVAL)?;
        let size = entry_size
            .saturating_mul(slots as usize)
            .saturating_add(ENTRIES);
        let ring = Self {
            memory: Arc::new(SharedMemory::new(size)?, GFP_KERNEL_ACCOUNT)?,
            role,
            log2_entry_size: entry_size.trailing_zeros(),
            mask: slots.wrapping_sub(1),
            index: 0,
        };
        ring.memory.write(LOG2_ENTRY_SIZE, ring.log2_entry_size);
        ring.memory.write(INDEX_MASK, ring.mask);
        Ok(ring)
    }

    pub(crate) fn memory(&self) -> &Arc<SharedMemory> {
        &self.memory
    }

    pub(crate) fn capacity(&self) -> u32 {
        self.mask
    }

    /// Where the kernel's index is published, and where the process's is.
    fn index_offsets(&self) -> (usize, usize) {
        match self.role {
            Role::Producer => (PRODUCER, CONSUMER),
            Role::Consumer => (CONSUMER, PRODUCER),
        }
    }

    /// How many entries have been produced and not consumed.
    pub(crate) fn len(&self) -> u32 {
        let theirs =
            (self.memory.word(self.index_offsets().1)).map_or(0, |word| word.load(Acquire));
        self.mask
            & match self.role {
                Role::Producer => self.index.wrapping_sub(theirs),
                Role::Consumer => theirs.wrapping_sub(self.index),
            }
    }

    /// The slot `ahead` places past the kernel's index.
    pub(crate) fn slot(&self, ahead: u32) -> u32 {
        self.index.wrapping_add(ahead) & self.mask
    }

    /// The offset in memory of that slot.
    pub(crate) fn entry(&self, ahead: u32) -> usize {
        (self.slot(ahead) as usize)
            .wrapping_shl(self.log2_entry_size)
            .wrapping_add(ENTRIES)
    }

    /// Hands `count` entries over to the process.
    pub(crate) fn advance(&mut self, count: u32) {
        self.index = self.index.wrapping_add(count);
        self.publish(self.index_offsets().0, self.slot(0));
    }

    /// Hands back every entry that is waiting to be consumed.
    pub(crate) fn discard(&mut self) {
        self.advance(self.len());
    }

    /// Stores a word of the header.
    pub(crate) fn publish(&self, offset: usize, value: u32) {
        if let Some(word) = self.memory.word(offset) {
            word.store(value, Release);
        }
    }

    /// Whether the kernel's index has been round an even number of times.
    pub(crate) fn is_on_even_lap(&self) -> bool {
        self.index & self.mask.wrapping_add(1) == 0
    }

    /// Moves the waiting entries to `new`, an empty ring of the same role and entry size, and swaps
    /// the two. `moved` is told the new place of each. Fails if they do not fit.
    pub(crate) fn move_into(
        &mut self,
        new: &mut Self,
        moved: impl Fn(&SharedMemory, usize),
    ) -> Result {
        let len = self.len();
        if len > new.capacity() {
            return Err(EINVAL);
        }
        let oldest = match self.role {
            Role::Producer => len.wrapping_neg(),
            Role::Consumer => 0,
        };
        let size = 1usize.wrapping_shl(self.log2_entry_size);
        if size.saturating_mul(len as usize) > MAX_MOVED_BYTES {
            return Err(EBUSY);
        }
        for nth in 0..len {
            let from = self
                .memory
                .span::<false>(self.entry(oldest.wrapping_add(nth)), size);
            if let (Some(from), Some(to)) = (from, new.memory.span::<true>(new.entry(nth), size)) {
                to.copy_from(&from);
                moved(&new.memory, new.entry(nth));
            }
        }
        new.memory.write(PRODUCER, len);
        if self.role == Role::Producer {
            new.index = len;
        }
        core::mem::swap(self, new);
        Ok(())
    }
}
