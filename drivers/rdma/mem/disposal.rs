// SPDX-License-Identifier: GPL-2.0

//! Frees vmalloc memory from a worker. In softirq `vfree` would defer it too, but on a list that runs
//! through the memory's own first bytes, which a process may still have mapped.

use crate::bindings;
use core::ptr;
use kernel::prelude::*;
use kernel::sync::atomic::{Acquire, Atomic, Release};
use kernel::sync::rcu;
use kernel::types::Opaque;

/// Null, or valid until a grace period after it becomes null.
static QUEUE: Atomic<*mut bindings::workqueue_struct> = Atomic::new(ptr::null_mut());

/// Keeps the module's worker for this going. Dropping it waits for all that has been disposed of.
pub(crate) struct Disposal(());

impl Disposal {
    /// Fails with `EBUSY` if the module has one.
    pub(crate) fn new(name: &CStr) -> Result<Self> {
        // SAFETY: The name ends in a NUL, and is copied.
        let queue = unsafe { bindings::shim_alloc_workqueue(name.as_char_ptr()) };
        if queue.is_null() {
            return Err(ENOMEM);
        }
        if QUEUE.cmpxchg(ptr::null_mut(), queue, Release).is_err() {
            // SAFETY: Nothing else knows of it.
            unsafe { bindings::destroy_workqueue(queue) };
            return Err(EBUSY);
        }
        Ok(Self(()))
    }
}

impl Drop for Disposal {
    fn drop(&mut self) {
        let queue = QUEUE.xchg(ptr::null_mut(), Acquire);
        rcu::synchronize_rcu();
        // SAFETY: `new` made it, and nothing can still queue to it.
        unsafe { bindings::destroy_workqueue(queue) };
    }
}

/// What disposing of one allocation needs, made beforehand.
#[repr(C)]
pub(super) struct Ticket {
    work: Opaque<bindings::work_struct>,
    start: *mut c_void,
}

impl Ticket {
    pub(super) fn new() -> Result<KBox<Self>> {
        let ticket = Self {
            work: Opaque::uninit(),
            start: ptr::null_mut(),
        };
        Ok(KBox::new(ticket, GFP_KERNEL_ACCOUNT)?)
    }

    /// Frees `start`, from any context. With no [`Disposal`] it is leaked.
    ///
    /// # Safety
    ///
    /// `start` must be a vmalloc allocation that is given up.
    pub(super) unsafe fn dispose(mut this: KBox<Self>, start: *mut c_void) {
        let _rcu = rcu::read_lock();
        let queue = QUEUE.load(Acquire);
        if queue.is_null() {
            return;
        }
        this.start = start;
        let work = KBox::into_raw(this).cast();
        let (name, key) = (
            c"Ticket::work",
            kernel::static_lock_class!().as_ptr().cast(),
        );
        // SAFETY: The work item starts a box that stays in place until it runs. The name and key are
        // static, and the queue is valid under RCU.
        unsafe {
            bindings::shim_init_work(work, Some(Self::free), name.as_char_ptr(), key);
            bindings::queue_work_on(bindings::WORK_CPU_UNBOUND as c_int, queue, work);
        }
    }

    /// # Safety
    ///
    /// For the workqueue to call.
    unsafe extern "C" fn free(work: *mut bindings::work_struct) {
        // SAFETY: `dispose` gave up both the box and the allocation.
        unsafe { bindings::vfree(KBox::from_raw(work.cast::<Self>()).start) };
    }
}
