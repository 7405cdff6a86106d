// SPDX-License-Identifier: GPL-2.0

//! Recycled memory for socket buffers. Large pages are slow to find, and most distributions have
//! fresh memory cleared first.

use crate::bindings;
use crate::sync::Bh;
use kernel::cpu::{nr_cpu_ids, CpuId};
use kernel::error::from_err_ptr;
use kernel::prelude::*;

/// The size of a pool's pages, and how many it keeps for reuse.
const PAGE_BYTES: u32 = 64 << 10;
const KEPT: u32 = 64;

/// A page pool for each CPU. Dropping it sleeps; buffers still in flight free their own pages.
///
/// # Invariants
///
/// Each is owned by this, or null if the kernel has no page pools.
pub(crate) struct Pools(KVec<*mut bindings::page_pool>);

// SAFETY: A pool may be destroyed from any thread.
unsafe impl Send for Pools {}
// SAFETY: Each CPU is given only its own.
unsafe impl Sync for Pools {}

impl Pools {
    pub(crate) fn new() -> Result<KBox<Self>> {
        let mut this = Self(KVec::from_elem(
            core::ptr::null_mut(),
            nr_cpu_ids() as usize,
            GFP_KERNEL,
        )?);
        for pool in this.0.iter_mut() {
            // SAFETY: It only allocates.
            *pool = from_err_ptr(unsafe { bindings::shim_page_pool_create(PAGE_BYTES, KEPT) })?;
        }
        Ok(KBox::new(this, GFP_KERNEL)?)
    }

    /// This CPU's, which is the caller's alone while bottom halves are off.
    #[inline]
    pub(super) fn local(&self, _: &Bh) -> Option<*mut bindings::page_pool> {
        self.0.get(CpuId::current().as_u32() as usize).copied()
    }
}

impl Drop for Pools {
    fn drop(&mut self) {
        for pool in &self.0 {
            // SAFETY: By the invariant, and the wrapper accepts null.
            unsafe { bindings::shim_page_pool_destroy(*pool) };
        }
    }
}
