// SPDX-License-Identifier: GPL-2.0

//! The RTNL, the mutex over network configuration. Taking it may sleep.

use crate::bindings;
use kernel::types::NotThreadSafe;

/// Holds the RTNL.
///
/// # Invariants
///
/// The current task has locked the RTNL.
pub(super) struct Rtnl(NotThreadSafe);

impl Rtnl {
    pub(super) fn lock() -> Self {
        // SAFETY: Locking a mutex has no requirements.
        unsafe { bindings::rtnl_lock() };
        Self(NotThreadSafe)
    }
}

impl Drop for Rtnl {
    fn drop(&mut self) {
        // SAFETY: The guard is not `Send`, so this is the task that locked the RTNL.
        unsafe { bindings::rtnl_unlock() };
    }
}
