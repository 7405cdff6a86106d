// SPDX-License-Identifier: GPL-2.0

//! Keeps the module's code in place until its deferred frees have run. The guard is made and
//! dropped in process context. The rest is callable from any context.

use crate::compat::rcu_barrier;
use crate::workqueue::{self, OpenQueue};
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Full, Relaxed, Release};

/// The module has no guard.
const ABSENT: usize = 0;

/// The module has a guard, and no RCU callback is pending.
const IDLE: usize = 1;

/// `ABSENT`, or `IDLE` plus the number of [`PendingCallback`]s.
static STATE: Atomic<usize> = Atomic::new(ABSENT);

/// Lets a module use [`Table`] and [`SharedMemory`], which free from callbacks into its code.
///
/// Dropping the guard sleeps until those callbacks have run. The order of drops cannot make that
/// unsound: with no guard, no callback is queued. An insertion into a table then fails, and what
/// would have been freed is leaked. So make the guard first, and drop it last.
///
/// # Invariants
///
/// `STATE` is other than `ABSENT` exactly while a guard exists.
///
/// # Examples
///
/// ```
/// use kext::ModuleGuard;
///
/// let guard = ModuleGuard::new(c"example")?;
/// assert_eq!(ModuleGuard::new(c"second").err(), Some(EBUSY));
/// drop(guard);
/// # Ok::<(), Error>(())
/// ```
///
/// [`Table`]: crate::sync::Table
/// [`SharedMemory`]: crate::mem::SharedMemory
pub struct ModuleGuard {
    /// They are dropped after the RCU callbacks have run, since those may free shared memory.
    _queues: [OpenQueue; 2],
}

impl ModuleGuard {
    /// Makes the guard, with workqueues called `name`. Fails with `EBUSY` if the module has one.
    pub fn new(name: &CStr) -> Result<Self> {
        let queues = [workqueue::VFREE.open(name)?, workqueue::RECLAIM.open(name)?];
        // INVARIANT: A queue can be open only once, so there is no other guard.
        STATE.store(IDLE, Release);
        Ok(Self { _queues: queues })
    }

    /// Whether the module has a guard at this moment.
    pub(crate) fn exists() -> bool {
        STATE.load(Relaxed) != ABSENT
    }
}

impl Drop for ModuleGuard {
    fn drop(&mut self) {
        // A callback may queue another, which one barrier would not wait for.
        while STATE.cmpxchg(IDLE, ABSENT, Full).is_err() {
            rcu_barrier();
        }
        // The last callback has been counted out, but may not have returned.
        rcu_barrier();
    }
}

/// Makes the drop of the [`ModuleGuard`] wait for one RCU callback, which must drop this.
///
/// # Invariants
///
/// It is counted in `STATE`.
pub(crate) struct PendingCallback(());

impl PendingCallback {
    /// Returns `None` if the module has no guard.
    pub(crate) fn new() -> Option<Self> {
        let mut state = STATE.load(Relaxed);
        while state != ABSENT {
            match STATE.cmpxchg(state, state.wrapping_add(1), Full) {
                // INVARIANT: It has just been counted.
                Ok(_) => return Some(Self(())),
                Err(changed) => state = changed,
            }
        }
        None
    }
}

impl Drop for PendingCallback {
    fn drop(&mut self) {
        STATE.fetch_sub(1, Release);
    }
}
