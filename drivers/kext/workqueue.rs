// SPDX-License-Identifier: GPL-2.0

//! The module's own workqueues. They are made and destroyed in process context, and take work from
//! any context.

use crate::bindings::{self, workqueue_struct};
use core::ptr;
use kernel::prelude::*;
use kernel::sync::atomic::{Acquire, Atomic, Release};
use kernel::sync::rcu;

/// For freeing memory that an interrupt cannot.
pub(crate) static VFREE: Queue = Queue::new(bindings::WQ_UNBOUND);

/// For work that reclaim may be waiting for. Its rescuer runs it when no thread can be made.
pub(crate) static RECLAIM: Queue = Queue::new(bindings::WQ_PERCPU | bindings::WQ_MEM_RECLAIM);

/// # Invariants
///
/// `raw` is null, or a workqueue that stays valid until a grace period after `raw` becomes null.
pub(crate) struct Queue {
    raw: Atomic<*mut workqueue_struct>,
    flags: c_uint,
}

// SAFETY: A workqueue may be used from any thread.
unsafe impl Sync for Queue {}

impl Queue {
    const fn new(flags: c_uint) -> Self {
        Self {
            raw: Atomic::new(ptr::null_mut()),
            flags,
        }
    }

    /// Makes the workqueue. Fails with `EBUSY` if it exists.
    pub(crate) fn open(&'static self, name: &CStr) -> Result<OpenQueue> {
        // SAFETY: The name ends in a NUL, and is copied.
        let raw = unsafe { bindings::shim_alloc_workqueue(name.as_char_ptr(), self.flags) };
        if raw.is_null() {
            return Err(ENOMEM);
        }
        if self.raw.cmpxchg(ptr::null_mut(), raw, Release).is_err() {
            // SAFETY: The queue was made above, and has not been published.
            unsafe { bindings::destroy_workqueue(raw) };
            return Err(EBUSY);
        }
        // INVARIANT: The queue has just been stored.
        Ok(OpenQueue(self))
    }

    /// Queues `work`, or does nothing if the workqueue does not exist.
    ///
    /// # Safety
    ///
    /// `work` must be initialised, and stay in place until it has run or has been cancelled.
    #[inline]
    pub(crate) unsafe fn queue(&self, work: *mut bindings::work_struct) {
        let _rcu = rcu::read_lock();
        let raw = self.raw.load(Acquire);
        if !raw.is_null() {
            // SAFETY: The caller vouches for the item, and the RCU read lock keeps the queue valid.
            unsafe { bindings::queue_work_on(bindings::WORK_CPU_UNBOUND as c_int, raw, work) };
        }
    }
}

/// Keeps a [`Queue`] in existence. Dropping it sleeps until all its work has run.
///
/// # Invariants
///
/// It owns the workqueue.
pub(crate) struct OpenQueue(&'static Queue);

impl Drop for OpenQueue {
    fn drop(&mut self) {
        let raw = self.0.raw.xchg(ptr::null_mut(), Acquire);
        crate::compat::synchronize_rcu();
        // SAFETY: This owns the queue, and those who found it have left their read-side critical
        // sections.
        unsafe { bindings::destroy_workqueue(raw) };
    }
}
