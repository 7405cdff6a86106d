// SPDX-License-Identifier: GPL-2.0

//! Frees vmalloc memory from a worker, on behalf of any context.
//!
//! In an interrupt `vfree` defers its work too, but on a list that runs through the first bytes of
//! the memory (`vfree_atomic` in `mm/vmalloc.c`), which a process may still have mapped.

use crate::bindings;
use core::ptr;
use kernel::prelude::*;
use kernel::sync::atomic::{Acquire, Atomic, Release};
use kernel::sync::rcu;
use kernel::types::Opaque;

/// Null, or a workqueue that stays valid until a grace period after this becomes null.
static QUEUE: Atomic<*mut bindings::workqueue_struct> = Atomic::new(ptr::null_mut());

/// The module's workqueue for [`VfreeWork`]. Dropping it sleeps until all queued memory is freed.
///
/// # Invariants
///
/// It owns the workqueue in `QUEUE`.
pub(crate) struct DeferredVfree(());

impl DeferredVfree {
    /// Fails with `EBUSY` if the module has one.
    pub(crate) fn new(name: &CStr) -> Result<Self> {
        // SAFETY: The name ends in a NUL, and is copied.
        let queue = unsafe { bindings::shim_alloc_unbound_workqueue(name.as_char_ptr()) };
        if queue.is_null() {
            return Err(ENOMEM);
        }
        if QUEUE.cmpxchg(ptr::null_mut(), queue, Release).is_err() {
            // SAFETY: The queue was made above, and has not been published.
            unsafe { bindings::destroy_workqueue(queue) };
            return Err(EBUSY);
        }
        // INVARIANT: The queue has just been stored.
        Ok(Self(()))
    }
}

impl Drop for DeferredVfree {
    fn drop(&mut self) {
        let queue = QUEUE.xchg(ptr::null_mut(), Acquire);
        rcu::synchronize_rcu();
        // SAFETY: This owns the queue, and those who found it in `QUEUE` have left their read-side
        // critical sections.
        unsafe { bindings::destroy_workqueue(queue) };
    }
}

/// The work item that frees one allocation. It is made beforehand, so that freeing cannot fail.
#[repr(C)]
pub(super) struct VfreeWork {
    work: Opaque<bindings::work_struct>,
    start: *mut c_void,
}

impl VfreeWork {
    pub(super) fn new() -> Result<KBox<Self>> {
        let work = Self {
            work: Opaque::uninit(),
            start: ptr::null_mut(),
        };
        Ok(KBox::new(work, GFP_KERNEL_ACCOUNT)?)
    }

    /// Has `start` freed. It is leaked if the module has no [`DeferredVfree`].
    ///
    /// # Safety
    ///
    /// `start` must be a vmalloc allocation that the caller owns and will not use again.
    pub(super) unsafe fn queue(mut this: KBox<Self>, start: *mut c_void) {
        let _rcu = rcu::read_lock();
        let queue = QUEUE.load(Acquire);
        if queue.is_null() {
            return;
        }
        this.start = start;
        let work = KBox::into_raw(this).cast();
        let name = c"VfreeWork::work".as_char_ptr();
        let key = kernel::static_lock_class!().as_ptr().cast();
        // SAFETY: The work item is the first field of a box that was just given up, and the name
        // and key are static.
        unsafe { bindings::shim_init_work(work, Some(Self::run), name, key) };
        // SAFETY: The item is initialised and stays in place until it runs. The queue is valid
        // under the RCU read lock.
        unsafe { bindings::queue_work_on(bindings::WORK_CPU_UNBOUND as c_int, queue, work) };
    }

    /// # Safety
    ///
    /// `work` must be an item that [`Self::queue`] queued, and this must be its only call.
    unsafe extern "C" fn run(work: *mut bindings::work_struct) {
        // SAFETY: `queue` gave up the box that starts with this item.
        let this = unsafe { KBox::from_raw(work.cast::<Self>()) };
        // SAFETY: The caller of `queue` gave up this vmalloc allocation.
        unsafe { bindings::vfree(this.start) };
    }
}
