// SPDX-License-Identifier: GPL-2.0

//! A first-in, first-out queue that allocates only when told to.

use kernel::alloc::allocator::Kmalloc;
use kernel::alloc::{Allocator, Flags};
use kernel::prelude::*;

/// A ring of items.
pub struct Fifo<T, A: Allocator = Kmalloc> {
    /// Their number is zero or a power of two.
    slots: Vec<Option<T>, A>,
    head: usize,
    len: usize,
}

impl<T, A: Allocator> Fifo<T, A> {
    /// One with no room.
    pub const fn new() -> Self {
        Self {
            slots: Vec::new(),
            head: 0,
            len: 0,
        }
    }

    /// One with room for at least `capacity`.
    pub fn with_capacity(capacity: usize, flags: Flags) -> Result<Self> {
        let capacity = capacity.checked_next_power_of_two().ok_or(ENOMEM)?;
        let mut slots = Vec::with_capacity(capacity, flags | __GFP_NOWARN)?;
        for _ in 0..capacity {
            slots.push_within_capacity(None).map_err(|_| ENOMEM)?;
        }
        Ok(Self {
            slots,
            ..Self::new()
        })
    }

    /// How many items it holds.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// How many it has room for.
    pub fn capacity(&self) -> usize {
        self.slots.len()
    }

    /// The slot that holds, or would hold, the item `index` places from the front.
    pub fn slot(&self, index: usize) -> usize {
        self.head.wrapping_add(index) & self.slots.len().wrapping_sub(1)
    }

    /// The item `index` places from the front.
    pub fn get(&self, index: usize) -> Option<&T> {
        self.slots
            .get(self.slot(index))
            .filter(|_| index < self.len)?
            .as_ref()
    }

    /// Adds `item` at the back, or gives it back if there is no room.
    pub fn push(&mut self, item: T) -> Result<(), T> {
        let at = self.slot(self.len);
        let Some(slot @ None) = self.slots.get_mut(at) else {
            return Err(item);
        };
        *slot = Some(item);
        self.len = self.len.wrapping_add(1);
        Ok(())
    }

    /// Removes the item at the front.
    pub fn pop(&mut self) -> Option<T> {
        let item = self.slots.get_mut(self.head)?.take()?;
        self.head = self.slot(1);
        self.len = self.len.wrapping_sub(1);
        Some(item)
    }

    /// Removes the items that `keep` refuses.
    pub fn retain(&mut self, mut keep: impl FnMut(&T) -> bool) {
        for _ in 0..self.len {
            if let Some(item) = self.pop().filter(&mut keep) {
                let _ = self.push(item);
            }
        }
    }
}

impl<T, A: Allocator> Default for Fifo<T, A> {
    fn default() -> Self {
        Self::new()
    }
}

/// Only these can grow, since vmalloc must not be called in softirq.
impl<T> Fifo<T, Kmalloc> {
    /// Makes room for one more item without sleeping, unless that would pass `limit`.
    pub fn make_room(&mut self, limit: usize) -> bool {
        self.len < self.capacity() || (self.len < limit && self.grow())
    }

    #[cold]
    fn grow(&mut self) -> bool {
        let Ok(mut larger) = Self::with_capacity(self.len.saturating_mul(2).max(4), GFP_ATOMIC)
        else {
            return false;
        };
        while let Some(item) = self.pop() {
            let _ = larger.push(item);
        }
        *self = larger;
        true
    }
}
