// SPDX-License-Identifier: GPL-2.0

//! A process's buffer that is pinned in memory.

use super::extent::Extent;
use super::pages::PageList;
use super::unmapped::UnmapWatch;
use crate::device_ref::DeviceRef;
use crate::types::Access;
use core::ptr;
use kernel::error::from_err_ptr;
use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use kext::bindings;

/// A `struct ib_umem`, which counts against its process's `RLIMIT_MEMLOCK`. Dropping it sleeps.
///
/// # Invariants
///
/// It owns `umem`, and `pages` lists only pages that `umem` pins.
pub struct Pinned {
    umem: *mut bindings::ib_umem,
    pages: PageList,
    watch: Option<UnmapWatch>,
    /// The umem points to its device until it is released.
    _device: DeviceRef,
}

// SAFETY: `ib_umem_release` may be called from any thread.
unsafe impl Send for Pinned {}
// SAFETY: `&self` reaches only `pages` and `watch`, which are `Sync`.
unsafe impl Sync for Pinned {}

impl Pinned {
    pub(crate) fn new(device: &DeviceRef, address: u64, len: u64, access: Access) -> Result<Self> {
        let (raw, size, access) = (device.as_raw(), len as usize, access.0 as c_int);
        // SAFETY: The device is valid, and a plain address needs no attribute bundle.
        let umem = from_err_ptr(unsafe {
            bindings::ib_umem_get_attr_or_va(raw, ptr::null(), 0, address, size, access)
        })?;
        let mut this = Self {
            umem: Some(umem).filter(|umem| !umem.is_null()).ok_or(EINVAL)?,
            pages: PageList::new(),
            watch: None,
            _device: device.clone(),
        };
        // SAFETY: The umem is new, so nothing else uses it.
        let umem = unsafe { &*umem };

        // The pinning has shown that this sum does not overflow.
        let extent = Extent::of_user_buffer(address, len);
        let count = extent.start.wrapping_add(extent.len).div_ceil(PAGE_SIZE);
        this.pages = PageList::with_capacity(count)?;
        let table = &umem.sgt_append.sgt;
        let mut iter = bindings::sg_page_iter::default();
        // SAFETY: The table is the umem's, and has `orig_nents` entries.
        unsafe { bindings::__sg_page_iter_start(&mut iter, table.sgl, table.orig_nents, 0) };
        // SAFETY: The iterator has been started on a table that outlives it.
        while unsafe { bindings::__sg_page_iter_next(&mut iter) } {
            // SAFETY: The iterator has just moved to a page.
            let page = unsafe { bindings::shim_sg_page_iter_address(&mut iter) };
            this.pages.push(page.cast())?;
        }
        // SAFETY: The pages stay pinned until `this`, and so the list, is dropped.
        unsafe { this.pages.set_extent(extent, umem.writable() != 0) };
        Ok(this)
    }

    /// Starts to record what the calling process unmaps of the buffer, which is at `address`.
    pub(crate) fn watch(&mut self, address: u64) -> Result {
        let (len, pages) = (self.pages.size() as usize, self.pages.addresses().len());
        self.watch = Some(UnmapWatch::new(address as usize, len, pages)?);
        Ok(())
    }

    /// Whether it is watched, and the process has unmapped any of the `len` bytes at `offset`.
    pub fn is_unmapped(&self, offset: usize, len: usize) -> bool {
        (self.watch.as_ref()).is_some_and(|watch| watch.is_unmapped(offset, len))
    }

    /// Lets the device write these same pages, given the range `again` as it has now been pinned for
    /// writing. Fails with `EACCES` if the range has been mapped anew over a page of a file or of
    /// shared memory, since nothing then shows that the process may write that page.
    pub fn allow_writes(&mut self, again: &Self) -> Result {
        let (old, new) = (self.pages.addresses(), again.pages.addresses());
        // A long-term pin unshares an anonymous page, and `fork` does not share one that is pinned.
        // SAFETY: This pins the page.
        let is_private = |page: &*mut u8| unsafe { bindings::shim_page_is_anon(page.cast()) };
        let is_allowed = again.pages.is_writable()
            && old.len() == new.len()
            && old
                .iter()
                .zip(new)
                .all(|(old, new)| old == new || is_private(old));
        if !is_allowed {
            return Err(EACCES);
        }
        // SAFETY: This owns the umem, and is borrowed exclusively. The flag has its release dirty
        // the pages.
        unsafe { (*self.umem).set_writable(1) };
        // SAFETY: Each page is the process's alone, or has just been pinned for writing.
        unsafe { self.pages.set_writable() };
        Ok(())
    }

    /// The buffer.
    #[inline]
    pub fn pages(&self) -> &PageList {
        &self.pages
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: This owns the umem. Every span of it borrowed `self`, so none is left.
        unsafe { bindings::ib_umem_release(self.umem) };
    }
}
