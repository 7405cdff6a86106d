// SPDX-License-Identifier: GPL-2.0

//! Recycled memory for socket buffers, which is taken with bottom halves off. Large pages are slow
//! to find, and most distributions have fresh memory cleared first.
//!
//! A page is used again once the pool holds the only reference to it. The kernel's `page_pool` will
//! not do, because its pages must not be freed with interrupts off, and a receiver on the same
//! machine may do that.

use crate::bindings;
use crate::sync::Bh;
use core::cell::UnsafeCell;
use core::mem::ManuallyDrop;
use core::ptr::{self, NonNull};
use kernel::cpu::nr_cpu_ids;
use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use kernel::sync::atomic::{Acquire, Atomic, Release};

/// The size of a pool's compound pages.
const PAGE_BYTES: u32 = 64 << 10;
const PAGE_ORDER: u32 = (PAGE_BYTES / PAGE_SIZE as u32).ilog2();

/// The most pages that a pool keeps.
const MAX_PAGES: usize = 64;

/// A counted reference to a compound page, by way of an address in it.
///
/// # Invariants
///
/// This owns one count of the page that the address is in.
pub(super) struct PageRef(NonNull<c_void>);

impl PageRef {
    fn alloc() -> Option<Self> {
        // SAFETY: Allocating has no requirements, and these flags do not let it sleep.
        let start = unsafe { bindings::shim_get_free_pages(bindings::SHIM_GFP_POOL, PAGE_ORDER) };
        NonNull::new(start as *mut c_void).map(Self)
    }

    /// Whether this is the only reference. If so, later writes are ordered after the last put.
    fn is_unique(&self) -> bool {
        // SAFETY: This holds a reference to the page.
        unsafe { bindings::shim_page_count_at(self.as_ptr()) == 1 }
    }

    #[inline]
    pub(super) fn as_ptr(&self) -> *mut c_void {
        self.0.as_ptr()
    }

    /// Forgets the reference, which C has taken over.
    #[inline]
    pub(super) fn leak(self) {
        let _ = ManuallyDrop::new(self);
    }
}

impl Drop for PageRef {
    fn drop(&mut self) {
        // SAFETY: This owns a count.
        unsafe { bindings::shim_put_page_at(self.as_ptr()) };
    }
}

/// One CPU's pages.
///
/// # Invariants
///
/// `used <= PAGE_BYTES`. If it is less, `current` is the start of one of `pages`, and no fragment
/// has any byte of that page from `used` on.
struct Pool {
    pages: [Option<PageRef>; MAX_PAGES],
    current: *mut c_void,
    used: u32,
    /// The index in `pages` of the page that was taken last.
    latest: usize,
}

impl Pool {
    /// # Safety
    ///
    /// `size` must not be zero.
    #[inline]
    unsafe fn alloc_frag(&mut self, size: u32) -> Option<PageRef> {
        if size > PAGE_BYTES.wrapping_sub(self.used) {
            self.current = self.idle_page().filter(|_| size <= PAGE_BYTES)?;
            self.used = 0;
        }
        let start = NonNull::new(self.current.wrapping_byte_add(self.used as usize))?;
        self.used = self.used.wrapping_add(size);
        // SAFETY: `used` was less than `PAGE_BYTES`, so `current` is a page that the pool holds.
        unsafe { bindings::shim_get_page_at(self.current) };
        Some(PageRef(start))
    }

    /// Finds or allocates a page that no buffer uses. Early pages are preferred, since they are
    /// likelier to be in the cache. Pages come back in the order in which they went out, so while
    /// the first is busy, so are all up to the latest.
    fn idle_page(&mut self) -> Option<*mut c_void> {
        let is_idle = |slot: &Option<PageRef>| slot.as_ref().is_some_and(PageRef::is_unique);
        let is_usable = |slot: &Option<PageRef>| slot.is_none() || is_idle(slot);
        self.latest = [0, self.latest.wrapping_add(1)]
            .into_iter()
            .find(|index| self.pages.get(*index).is_some_and(is_idle))
            .or_else(|| self.pages.iter().position(is_usable))?;
        let slot = self.pages.get_mut(self.latest)?;
        if slot.is_none() {
            *slot = PageRef::alloc();
        }
        slot.as_ref().map(PageRef::as_ptr)
    }
}

#[repr(align(64))]
struct PerCpu {
    pool: UnsafeCell<Pool>,
    /// Under `PREEMPT_RT`: whether a task, which may have been preempted, is using the pool.
    is_busy: Atomic<bool>,
}

/// A pool of pages for each CPU, for [`Outgoing::new`](super::Outgoing::new). Buffers may outlive
/// it, since each has its own reference to its page.
pub struct Pools(KVVec<PerCpu>);

// SAFETY: A page may be put from any thread.
unsafe impl Send for Pools {}
// SAFETY: A CPU reaches only its own pool, with bottom halves off and never from a hard interrupt.
// Nothing else can run on that CPU meanwhile, or under PREEMPT_RT it finds the pool busy.
unsafe impl Sync for Pools {}

impl Pools {
    /// Makes pools that have no pages yet. Sleeps.
    pub fn new() -> Result<KBox<Self>> {
        let mut pools = KVVec::with_capacity(nr_cpu_ids() as usize, GFP_KERNEL)?;
        for _ in 0..nr_cpu_ids() {
            let pool = Pool {
                pages: [const { None }; MAX_PAGES],
                current: ptr::null_mut(),
                used: PAGE_BYTES,
                latest: 0,
            };
            let (pool, is_busy) = (UnsafeCell::new(pool), Atomic::new(false));
            pools.push(PerCpu { pool, is_busy }, GFP_KERNEL)?;
        }
        Ok(KBox::new(Self(pools), GFP_KERNEL)?)
    }

    /// Reserves `size` bytes of a page, from the address of the result, for as long as it lives.
    ///
    /// # Safety
    ///
    /// The caller must not be a hard interrupt, and `size` must not be zero.
    #[inline]
    pub(super) unsafe fn alloc_frag(&self, size: u32, bh: &Bh) -> Option<PageRef> {
        let PerCpu { pool, is_busy } = self.0.get(bh.cpu() as usize)?;
        if cfg!(CONFIG_PREEMPT_RT) && is_busy.xchg(true, Acquire) {
            return None;
        }
        // SAFETY: This is the pool of this CPU, where nothing else can get here until bottom halves
        // are on again or, under PREEMPT_RT, until the pool is no longer busy.
        let pool = unsafe { &mut *pool.get() };
        // SAFETY: The caller passes a size that is not zero.
        let frag = unsafe { pool.alloc_frag(size) };
        if cfg!(CONFIG_PREEMPT_RT) {
            is_busy.store(false, Release);
        }
        frag
    }
}
