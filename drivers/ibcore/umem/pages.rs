// SPDX-License-Identifier: GPL-2.0

//! A buffer made of pages that need not be adjacent.

use super::extent::{Extent, Miss};
use kernel::prelude::*;
use kext::mem::Span;

/// The kernel addresses of a buffer's pages. A driver only ever borrows one, from the value that
/// keeps those pages in place.
///
/// # Invariants
///
/// The device may read the bytes of `pages` that `extent` covers, and write them if `writable`.
pub struct PageList {
    pages: KVVec<*mut u8>,
    extent: Extent,
    writable: bool,
}

// SAFETY: The pointers are kernel addresses, which mean the same on every thread.
unsafe impl Send for PageList {}
// SAFETY: `&self` gives out only spans, which are made for concurrent access.
unsafe impl Sync for PageList {}

impl PageList {
    pub(super) const fn new() -> Self {
        Self {
            pages: KVVec::new(),
            extent: Extent::EMPTY,
            writable: false,
        }
    }

    /// An empty buffer with room for `pages`.
    pub(super) fn with_capacity(pages: usize) -> Result<Self> {
        Ok(Self {
            pages: KVVec::with_capacity(pages, GFP_KERNEL_ACCOUNT | __GFP_NOWARN)?,
            ..Self::new()
        })
    }

    /// The number of bytes.
    #[inline]
    pub fn size(&self) -> u64 {
        self.extent.len as u64
    }

    /// Calls `visit` with each contiguous piece of the `len` bytes at `offset`, in order.
    #[inline]
    pub fn walk<const WRITE: bool>(
        &self,
        offset: usize,
        len: usize,
        mut visit: impl FnMut(Span<'_, WRITE>),
    ) -> Result<(), Miss> {
        if WRITE && !self.writable {
            return Err(Miss::Denied);
        }
        self.extent.walk(offset, len, |page, within, piece| {
            let page = self.pages.get(page).ok_or(Miss::Denied)?;
            // SAFETY: The piece is inside the extent, so the type invariant allows the access.
            visit(unsafe { Span::new(page.wrapping_add(within), piece) });
            Ok(())
        })
    }

    /// Whether the device may write it.
    pub fn is_writable(&self) -> bool {
        self.writable
    }

    pub(super) fn addresses(&self) -> &[*mut u8] {
        &self.pages
    }

    /// # Safety
    ///
    /// The device must be free to write the buffer until the list is cleared or dropped.
    pub(super) unsafe fn set_writable(&mut self) {
        self.writable = true;
    }

    pub(super) fn clear(&mut self) {
        self.extent = Extent::EMPTY;
        self.pages.clear();
    }

    /// Adds a page to a list whose extent is still empty.
    #[inline]
    pub(super) fn push(&mut self, address: *mut u8) -> Result {
        self.pages.push_within_capacity(address).map_err(|_| ENOMEM)
    }

    /// # Safety
    ///
    /// The type's invariants must hold for these values until the list is cleared or dropped.
    pub(super) unsafe fn set_extent(&mut self, extent: Extent, writable: bool) {
        (self.extent, self.writable) = (extent, writable);
    }
}
