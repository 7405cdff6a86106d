// SPDX-License-Identifier: GPL-2.0

//! A ring that is shared with a process, which may write anything to any part of it at any time.
//!
//! Its size and the kernel's own index are kept here and only published. The process's index is
//! masked as it is read, so the worst that a wild one does is to replay that process's own entries.

use crate::abi::ring::*;
use kernel::prelude::*;
use kernel::sync::atomic::{Acquire, Release};
use kernel::sync::Arc;
use kext::mem::SharedMemory;

/// The most entries that a resize copies with the ring locked.
const MAX_LOCKED_COPY: u32 = 64;

/// The kernel's end of a ring.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Producer,
    Consumer,
}

#[derive(Clone)]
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

    /// Moves past one entry, which the process gets back at the next [`Self::advance`].
    pub(crate) fn skip(&mut self) {
        self.index = self.index.wrapping_add(1);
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
}

/// Moves the entries of a ring that is in use to a new one of the same role and entry size.
///
/// The ring's lock spins, and there may be megabytes to copy. So call [`Self::try_finish`] with the
/// lock and [`Self::copy`] without it, in turn. Each round copies entries that the last did not,
/// and the new ring limits how many there are.
pub(crate) struct Resize {
    /// The new ring, and after the resize the old one.
    to: Ring,
    /// The ring in use, with its index at the oldest entry when the resize began.
    from: Option<Ring>,
    /// The most entries that may be moved.
    limit: u32,
    /// How many entries were last found, and how many have been copied.
    found: u32,
    copied: u32,
    /// Amends an entry, given its offset in the new ring's memory.
    amend: fn(&SharedMemory, usize),
}

impl Resize {
    pub(crate) fn new(to: Ring, limit: u32, amend: fn(&SharedMemory, usize)) -> Self {
        Self {
            limit: limit.min(to.capacity()),
            to,
            from: None,
            found: 0,
            copied: 0,
            amend,
        }
    }

    /// Replaces `ring` with the new one if little is left to copy, and says whether it did. Fails
    /// with `EINVAL` if the entries do not fit.
    pub(crate) fn try_finish(&mut self, ring: &mut Ring) -> Result<bool> {
        let (behind, ahead) = match ring.role {
            Role::Producer => (ring.len(), 0),
            Role::Consumer => (0, ring.len()),
        };
        let from = self.from.get_or_insert_with(|| Ring {
            index: ring.index.wrapping_sub(behind),
            ..ring.clone()
        });
        let passed = ring.index.wrapping_sub(from.index);
        self.found = passed.saturating_add(ahead);
        if self.found > self.limit {
            return Err(EINVAL);
        }
        if self.found.saturating_sub(self.copied) > MAX_LOCKED_COPY {
            return Ok(false);
        }
        while self.copy_next().is_some() {}
        self.to.publish(PRODUCER, self.found);
        self.to.advance(passed);
        core::mem::swap(ring, &mut self.to);
        Ok(true)
    }

    /// Copies the entries that have been found. Sleeps.
    pub(crate) fn copy(&mut self) {
        while self.copy_next().is_some() {
            kext::system::cond_resched();
        }
    }

    fn copy_next(&mut self) -> Option<()> {
        let (from, to, nth) = (self.from.as_ref()?, &self.to, self.copied);
        (nth < self.found).then_some(())?;
        self.copied = nth.wrapping_add(1);
        let size = 1usize.wrapping_shl(from.log2_entry_size);
        let source = from.memory.span::<false>(from.entry(nth), size)?;
        to.memory
            .span::<true>(to.entry(nth), size)?
            .copy_from(&source);
        (self.amend)(&to.memory, to.entry(nth));
        Some(())
    }
}
