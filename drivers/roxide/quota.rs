// SPDX-License-Identifier: GPL-2.0

//! Counts the kinds of object that no table limits, and gives objects serial numbers.

use crate::limits::MAX_OBJECTS;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;

/// The number of objects of one kind that a device has, or of pages of its memory.
#[derive(Clone)]
pub(crate) struct Quota(Arc<Atomic<u32>>);

impl Quota {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self(Arc::new(Atomic::new(0), GFP_KERNEL)?))
    }

    /// Counts one more, unless there are [`MAX_OBJECTS`].
    pub(crate) fn charge(&self) -> Result<Charge> {
        self.charge_up_to(1, MAX_OBJECTS)
    }

    /// Counts `amount` more, unless that would make more than `limit`.
    pub(crate) fn charge_up_to(&self, amount: u32, limit: u32) -> Result<Charge> {
        let raise = |count: u32| {
            count
                .checked_add(amount)
                .filter(|new| *new <= limit)
                .ok_or(ENOMEM)
        };
        let mut count = self.0.load(Relaxed);
        while let Err(seen) = self.0.cmpxchg(count, raise(count)?, Relaxed) {
            count = seen;
        }
        Ok(Charge(self.clone(), amount))
    }
}

/// Keeps an amount counted.
pub(crate) struct Charge(Quota, u32);

impl Drop for Charge {
    fn drop(&mut self) {
        self.0 .0.fetch_sub(self.1, Relaxed);
    }
}

/// Tells an object from every other that there has been, as its address or its number cannot.
/// Later objects have higher ones.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Serial(pub(crate) u64);

impl Serial {
    pub(crate) fn next() -> Self {
        static NEXT: Atomic<u64> = Atomic::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}
