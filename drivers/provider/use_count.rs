// SPDX-License-Identifier: GPL-2.0

//! Counts the users of parent and thread domains, which the kernel does not know of and so cannot
//! keep from being freed.

use crate::error::{require, Result, EBUSY};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

#[derive(Default)]
pub(crate) struct UseCount(AtomicUsize);

/// One use, which is counted until it is dropped.
pub(crate) struct Use(*const AtomicUsize);

impl UseCount {
    /// # Safety
    ///
    /// `self` must neither move nor be freed until [`check_unused`](Self::check_unused) succeeds.
    pub(crate) unsafe fn add(&self) -> Use {
        self.0.fetch_add(1, Relaxed);
        Use(&self.0)
    }

    /// Fails with `EBUSY` while there is a use.
    pub(crate) fn check_unused(&self) -> Result {
        require(self.0.load(Acquire) == 0, EBUSY)
    }
}

impl Drop for Use {
    fn drop(&mut self) {
        // SAFETY: This use is still counted, so `check_unused` has not let the count be freed.
        unsafe { &*self.0 }.fetch_sub(1, Release);
    }
}
