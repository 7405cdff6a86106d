// SPDX-License-Identifier: GPL-2.0

//! Part of a piece of device memory. A device with no DMA engine keeps that in RAM.

use super::extent::Extent;
use super::pages::PageList;
use kernel::prelude::*;
use kernel::sync::Arc;
use kext::mem::SharedMemory;

/// # Invariants
///
/// `pages` lists only bytes of `memory`.
pub struct DmRange {
    pages: PageList,
    _memory: Arc<SharedMemory>,
}

impl DmRange {
    /// The `len` bytes at `offset`. Fails with `EINVAL` unless `memory` has them.
    pub fn new(memory: &Arc<SharedMemory>, offset: u64, len: u64) -> Result<Self> {
        (memory.span::<true>(offset as usize, len as usize)).ok_or(EINVAL)?;
        let mut pages = PageList::with_capacity(1)?;
        pages.push(memory.as_raw().cast::<u8>().wrapping_add(offset as usize))?;
        // SAFETY: The memory gives a span to write over this range, and is held for as long as the list.
        unsafe { pages.set_extent(Extent::contiguous(len), true) };
        Ok(Self {
            pages,
            _memory: memory.clone(),
        })
    }

    /// The buffer.
    #[inline]
    pub fn pages(&self) -> &PageList {
        &self.pages
    }
}
