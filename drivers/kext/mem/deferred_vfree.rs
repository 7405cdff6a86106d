// SPDX-License-Identifier: GPL-2.0

//! Frees vmalloc memory from a worker, on behalf of any context.
//!
//! In an interrupt `vfree` defers its work too, but on a list that runs through the first bytes of
//! the memory (`vfree_atomic` in `mm/vmalloc.c`), which a process may still have mapped.

use crate::{bindings, workqueue};
use core::ptr;
use kernel::prelude::*;
use kernel::types::Opaque;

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

    /// Has `start` freed. It is leaked if the module has no guard.
    ///
    /// # Safety
    ///
    /// `start` must be a vmalloc allocation that the caller owns and will not use again.
    pub(super) unsafe fn queue(mut this: KBox<Self>, start: *mut c_void) {
        this.start = start;
        let work = KBox::into_raw(this).cast();
        let name = c"VfreeWork::work".as_char_ptr();
        let key = kernel::static_lock_class!().as_ptr().cast();
        // SAFETY: The work item is the first field of a box that was just given up, and the name
        // and key are static.
        unsafe { bindings::shim_init_work(work, Some(Self::run), name, key) };
        // SAFETY: The item is initialised, and only its own run frees it.
        unsafe { workqueue::VFREE.queue(work) };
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
