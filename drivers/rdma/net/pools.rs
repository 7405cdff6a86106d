// SPDX-License-Identifier: GPL-2.0

//! Recycled memory for socket buffers. Large pages are slow to find, and most distributions have
//! fresh memory cleared first.
//!
//! A page is used again once the pool's is the only reference to it. The kernel's `page_pool` will
//! not do: its pages must not be freed with interrupts off, and rxe does that to what it receives.

use crate::bindings;
use crate::sync::Bh;
use core::cell::UnsafeCell;
use core::ptr::{self, NonNull};
use kernel::cpu::nr_cpu_ids;
use kernel::prelude::*;

/// The size of a pool's pages, and the most that it keeps.
const PAGE_BYTES: u32 = 64 << 10;
const KEPT: usize = 64;

/// # Invariants
///
/// Each of `pages` is null, or a compound page of `PAGE_BYTES` to which this holds a reference. No
/// buffer has any of `current`, if that is one of them, from `used` on.
#[repr(align(64))]
struct Pool {
    pages: [*mut c_void; KEPT],
    current: *mut c_void,
    used: u32,
    /// Where in `pages` the latest was found.
    latest: usize,
}

impl Pool {
    #[inline]
    fn cut(&mut self, size: u32) -> Option<NonNull<c_void>> {
        if size > PAGE_BYTES.wrapping_sub(self.used) {
            self.current = self.idle_page().filter(|_| size <= PAGE_BYTES)?;
            self.used = 0;
        }
        let start = self.current.wrapping_byte_add(self.used as usize);
        self.used = self.used.wrapping_add(size);
        // SAFETY: This holds a reference to the page.
        unsafe { bindings::shim_get_page(self.current) };
        NonNull::new(start)
    }

    /// Early pages are preferred, since they are likelier to be in the cache. Pages come back in the
    /// order they went, so while the first is busy, so are those up to the latest.
    fn idle_page(&mut self) -> Option<*mut c_void> {
        let is_idle = |page: &*mut c_void| {
            // SAFETY: This holds a reference to each page.
            !page.is_null() && unsafe { bindings::shim_page_is_unshared(*page) }
        };
        let likely = [0, self.latest.wrapping_add(1)];
        self.latest = (likely
            .into_iter()
            .find(|at| self.pages.get(*at).is_some_and(is_idle)))
        .or_else(|| (self.pages.iter()).position(|page| page.is_null() || is_idle(page)))?;
        let page = self.pages.get_mut(self.latest)?;
        if page.is_null() {
            // SAFETY: Allocating has no requirements.
            *page = unsafe { bindings::shim_alloc_compound_page(PAGE_BYTES) };
        }
        Some(*page).filter(|page| !page.is_null())
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        for page in self.pages.iter().filter(|page| !page.is_null()) {
            // SAFETY: This owns a reference. Buffers that are still in flight have their own.
            unsafe { bindings::shim_put_page(*page) };
        }
    }
}

/// A pool for each CPU.
pub(crate) struct Pools(KVVec<UnsafeCell<Pool>>);

// SAFETY: A page may be put from any thread.
unsafe impl Send for Pools {}
// SAFETY: Each CPU reaches only its own pool, with bottom halves off.
unsafe impl Sync for Pools {}

impl Pools {
    pub(crate) fn new() -> Result<KBox<Self>> {
        let mut pools = KVVec::with_capacity(nr_cpu_ids() as usize, GFP_KERNEL)?;
        for _ in 0..nr_cpu_ids() {
            let pool = Pool {
                pages: [ptr::null_mut(); KEPT],
                current: ptr::null_mut(),
                used: PAGE_BYTES,
                latest: 0,
            };
            pools.push(UnsafeCell::new(pool), GFP_KERNEL)?;
        }
        Ok(KBox::new(Self(pools), GFP_KERNEL)?)
    }

    /// `size` bytes of a page, which must not be zero, with a reference to that page for the caller.
    ///
    /// # Safety
    ///
    /// The caller must not be a hard interrupt.
    #[inline]
    pub(super) unsafe fn cut(&self, size: u32, bh: &Bh) -> Option<NonNull<c_void>> {
        let pool = self.0.get(bh.cpu() as usize)?;
        // SAFETY: Nothing else on this CPU can get here until bottom halves are on again.
        unsafe { &mut *pool.get() }.cut(size)
    }
}
