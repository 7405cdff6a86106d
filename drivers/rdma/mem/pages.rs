// SPDX-License-Identifier: GPL-2.0

//! Consumers' buffers that stay in place while they are lent.

use super::span::{Extent, Miss, Span};
use super::DeviceRef;
use crate::bindings;
use core::marker::PhantomData;
use core::ptr::{self, NonNull};
use kernel::error::from_err_ptr;
use kernel::page::PAGE_SIZE;
use kernel::prelude::*;

/// A buffer that a kernel consumer has posted under the local DMA key.
///
/// # Invariants
///
/// The `len` bytes at `address` are lent to the device for `'a`, for writing if `writable`.
#[derive(Clone, Copy)]
pub struct DmaBuffer<'a> {
    address: usize,
    len: u32,
    writable: bool,
    loan: PhantomData<&'a ()>,
}

impl<'a> DmaBuffer<'a> {
    /// # Safety
    ///
    /// The type's invariants must hold.
    #[inline]
    pub(crate) unsafe fn new(address: u64, len: u32, writable: bool) -> Self {
        Self {
            address: address as usize,
            len,
            writable,
            loan: PhantomData,
        }
    }

    /// The number of bytes.
    #[inline]
    pub fn size(&self) -> u32 {
        self.len
    }

    /// The `len` bytes at `offset`.
    #[inline]
    pub fn span<const WRITE: bool>(self, offset: u32, len: u32) -> Option<Span<'a, WRITE>> {
        let start = self.address.wrapping_add(offset as usize) as *mut u8;
        let allowed = offset.checked_add(len)? <= self.len && (self.writable || !WRITE);
        // SAFETY: The range is inside the buffer, so by the invariant it is lent.
        allowed.then(|| unsafe { Span::new(start, len as usize) })
    }
}

/// A buffer made of pages that need not be adjacent.
///
/// # Invariants
///
/// The bytes of `pages` that `extent` covers are lent to the device, for writing if `writable`.
pub struct PageList {
    pages: KVVec<*mut u8>,
    extent: Extent,
    writable: bool,
}

// SAFETY: The pointers are addresses in the kernel's linear map, valid on any thread.
unsafe impl Send for PageList {}
// SAFETY: `&self` gives out only spans, which expect concurrent access.
unsafe impl Sync for PageList {}

impl PageList {
    /// An empty buffer with room for `pages`, for [`crate::verbs::Scatterlist::map`] to fill.
    pub fn with_room(pages: usize) -> Result<Self> {
        Ok(Self {
            pages: KVVec::with_capacity(pages, GFP_KERNEL_ACCOUNT | __GFP_NOWARN)?,
            extent: Extent::of_user_buffer(0, 0),
            writable: true,
        })
    }

    /// # Safety
    ///
    /// The `len` bytes at `start` must be lent to the device while the result lives.
    pub(super) unsafe fn contiguous(start: *mut u8, len: usize, writable: bool) -> Result<Self> {
        let mut list = Self::with_room(1)?;
        list.push(start as u64)?;
        // INVARIANT: The one page is larger than any buffer.
        list.extent = Extent {
            page_shift: usize::BITS - 1,
            start: 0,
            len,
        };
        list.writable = writable;
        Ok(list)
    }

    /// The number of bytes.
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
            // SAFETY: The piece is inside the extent, so by the invariant it is lent.
            visit(unsafe { Span::new(page.wrapping_add(within), piece) });
            Ok(())
        })
    }

    pub(crate) fn clear(&mut self) {
        self.extent.len = 0;
        self.pages.clear();
    }

    /// Adds a page, which cannot be reached until [`Self::cover`] says so.
    pub(crate) fn push(&mut self, address: u64) -> Result {
        (self.pages.push_within_capacity(address as *mut u8)).map_err(|_| ENOMEM)
    }

    /// # Safety
    ///
    /// The `len` bytes from `start` in the pages, each `page_size` long, must be lent to the
    /// device, and `page_size` be a power of two.
    pub(crate) unsafe fn cover(&mut self, page_size: u32, start: usize, len: usize) {
        self.extent = Extent {
            page_shift: page_size.trailing_zeros(),
            start,
            len,
        };
    }
}

/// A process's buffer, pinned and counted against its `RLIMIT_MEMLOCK`. Dropping it sleeps.
pub struct Pinned {
    umem: NonNull<bindings::ib_umem>,
    pages: PageList,
    _device: DeviceRef,
}

// SAFETY: A umem may be released from any thread.
unsafe impl Send for Pinned {}
// SAFETY: `&self` does not reach the umem.
unsafe impl Sync for Pinned {}

impl Pinned {
    pub(crate) fn new(device: &DeviceRef, address: u64, len: u64, access: c_int) -> Result<Self> {
        let pages = PageList::with_room(0)?;
        // SAFETY: The device is valid, and no attribute bundle is needed for a plain address.
        let umem = from_err_ptr(unsafe {
            bindings::ib_umem_get_attr_or_va(
                device.as_raw(),
                ptr::null(),
                0,
                address,
                len as usize,
                access,
            )
        })?;
        let mut pinned = Self {
            umem: NonNull::new(umem).ok_or(EINVAL)?,
            pages,
            _device: device.clone(),
        };

        // The pinning has shown that this does not overflow.
        let extent = Extent::of_user_buffer(address, len);
        let count = extent.start.wrapping_add(extent.len).div_ceil(PAGE_SIZE);
        let mut list = PageList::with_room(count)?;
        // SAFETY: The umem is valid, and the vector has room for `count` addresses, of which the
        // wrapper fills as many as it returns.
        unsafe {
            let room = list.pages.as_mut_ptr().cast();
            let listed = bindings::shim_umem_page_addresses(umem, room, count);
            list.pages.inc_len(listed);
            list.writable = (*umem).writable() != 0;
        }
        // INVARIANT: The pages are pinned until `pinned` is dropped, and it only lends the list.
        list.extent = extent;
        pinned.pages = list;
        Ok(pinned)
    }

    /// The buffer.
    #[inline]
    pub fn pages(&self) -> &PageList {
        &self.pages
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: This owns the umem, and no span of it is left.
        unsafe { bindings::ib_umem_release(self.umem.as_ptr()) };
    }
}
