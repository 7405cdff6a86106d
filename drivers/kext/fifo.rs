// SPDX-License-Identifier: GPL-2.0

//! A first-in, first-out queue that allocates only when told to, so that it can be used in any
//! context.

use kernel::alloc::allocator::Kmalloc;
use kernel::alloc::{Allocator, Flags};
use kernel::prelude::*;

/// A ring of items.
///
/// # Invariants
///
/// - The number of slots is zero or a power of two, and fits a `u32`.
/// - The `len` slots from `head` onwards hold an item, and the others hold none.
///
/// # Examples
///
/// ```
/// use kext::fifo::Fifo;
///
/// let mut fifo = Fifo::<u8>::with_capacity(2, GFP_KERNEL)?;
/// assert_eq!([1, 2, 3].map(|item| fifo.push(item)), [Ok(()), Ok(()), Err(3)]);
/// assert!(fifo.make_room(8));
/// assert_eq!(fifo.push(3), Ok(()));
/// assert_eq!(fifo.pop(), Some(1));
/// assert_eq!(fifo.insert_by_key(0, |item| *item), Ok(()));
/// assert_eq!([fifo.pop(), fifo.pop()], [Some(0), Some(2)]);
/// # Ok::<(), Error>(())
/// ```
pub struct Fifo<T, A: Allocator = Kmalloc> {
    slots: Vec<Option<T>, A>,
    head: u32,
    len: u32,
}

impl<T, A: Allocator> Fifo<T, A> {
    /// Makes a queue with no room.
    pub const fn new() -> Self {
        Self {
            slots: Vec::new(),
            head: 0,
            len: 0,
        }
    }

    /// Makes a queue with room for at least `capacity` items.
    pub fn with_capacity(capacity: usize, flags: Flags) -> Result<Self> {
        let capacity = u32::try_from(capacity)
            .ok()
            .and_then(u32::checked_next_power_of_two);
        let capacity = capacity.ok_or(ENOMEM)? as usize;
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
    #[inline]
    pub fn len(&self) -> usize {
        self.len as usize
    }

    /// Whether it holds no item.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// How many items it has room for.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.slots.len()
    }

    /// The slot that holds, or would hold, the item `index` places from the front.
    #[inline]
    pub fn slot(&self, index: usize) -> usize {
        (self.head as usize).wrapping_add(index) & self.slots.len().wrapping_sub(1)
    }

    /// The item `index` places from the front.
    #[inline]
    pub fn get(&self, index: usize) -> Option<&T> {
        self.slots
            .get(self.slot(index))
            .filter(|_| index < self.len())?
            .as_ref()
    }

    /// The item `index` places from the front, to change.
    #[inline]
    pub fn get_mut(&mut self, index: usize) -> Option<&mut T> {
        let (slot, len) = (self.slot(index), self.len());
        self.slots.get_mut(slot).filter(|_| index < len)?.as_mut()
    }

    /// Adds `item` at the back, or gives it back if there is no room.
    #[inline]
    pub fn push(&mut self, item: T) -> Result<(), T> {
        let at = self.slot(self.len());
        let Some(slot @ None) = self.slots.get_mut(at) else {
            return Err(item);
        };
        *slot = Some(item);
        self.len = self.len.wrapping_add(1);
        Ok(())
    }

    /// Adds `item` behind the last one whose `key` is no greater, or gives it back if there is no room.
    pub fn insert_by_key<K: Ord>(&mut self, item: T, key: impl Fn(&T) -> K) -> Result<(), T> {
        let own = key(&item);
        let is_later = |index: &usize| self.get(*index).is_some_and(|other| key(other) > own);
        let first = (0..self.len()).rev().take_while(is_later).last();
        self.insert(first.unwrap_or(self.len()), item)
    }

    /// Adds `item` behind the first `place` items, or gives it back if there is no room.
    pub fn insert(&mut self, place: usize, mut item: T) -> Result<(), T> {
        if self.len() == self.capacity() {
            return Err(item);
        }
        for index in place..self.len() {
            if let Some(later) = self.get_mut(index) {
                core::mem::swap(later, &mut item);
            }
        }
        self.push(item)
    }

    /// Removes the item at the front.
    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        let item = self.slots.get_mut(self.head as usize)?.take()?;
        self.head = self.slot(1) as u32;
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

/// Only a queue in kmalloc memory can grow, since vmalloc must not be called in softirq.
impl<T> Fifo<T, Kmalloc> {
    /// Makes room for one more item without sleeping, unless that would pass `limit`.
    #[inline]
    pub fn make_room(&mut self, limit: usize) -> bool {
        self.len() < self.capacity() || (self.len() < limit && self.grow())
    }

    #[cold]
    fn grow(&mut self) -> bool {
        let Ok(mut larger) = Self::with_capacity(self.len().saturating_mul(2).max(4), GFP_ATOMIC)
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
