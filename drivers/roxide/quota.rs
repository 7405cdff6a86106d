// SPDX-License-Identifier: GPL-2.0

//! Counts the kinds of object that no table limits, and gives objects serial numbers.

use crate::limits::MAX_OBJECTS;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;

/// The number of objects of one kind that a device has.
#[derive(Clone)]
pub(crate) struct Quota(Arc<Atomic<u32>>);

impl Quota {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self(Arc::new(Atomic::new(0), GFP_KERNEL)?))
    }

    /// Counts one more, unless there are [`MAX_OBJECTS`].
    pub(crate) fn charge(&self) -> Result<Charge> {
        let (before, charge) = (self.0.fetch_add(1, Relaxed), Charge(self.clone()));
        (before < MAX_OBJECTS).then_some(charge).ok_or(ENOMEM)
    }
}

/// Keeps one object counted.
pub(crate) struct Charge(Quota);

impl Drop for Charge {
    fn drop(&mut self) {
        self.0 .0.fetch_sub(1, Relaxed);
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
