// SPDX-License-Identifier: GPL-2.0

//! Kernel memory that a process can map.

use super::disposal::Ticket;
use super::Span;
use crate::bindings;
use core::ptr::NonNull;
use kernel::page::page_align;
use kernel::prelude::*;
use kernel::sync::atomic::Atomic;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Whole pages, zeroed at first and charged to the creator's cgroup. It may be dropped in any context.
///
/// # Invariants
///
/// `start` is a vmalloc allocation of `size` bytes, owned by this.
pub struct SharedMemory {
    start: NonNull<u8>,
    size: usize,
    ticket: Option<KBox<Ticket>>,
}

// SAFETY: vmalloc memory may be freed from any thread.
unsafe impl Send for SharedMemory {}
// SAFETY: Every access is atomic, volatile or through a span, and no value read can be invalid.
unsafe impl Sync for SharedMemory {}

impl SharedMemory {
    /// At least `size` bytes. Sleeps.
    pub fn new(size: usize) -> Result<Self> {
        let size = page_align(size).filter(|size| *size != 0).ok_or(EINVAL)?;
        let ticket = Some(Ticket::new()?);
        // SAFETY: It only allocates.
        let start = unsafe { bindings::shim_vzalloc_account(size) };
        Ok(Self {
            start: NonNull::new(start.cast()).ok_or(ENOMEM)?,
            size,
            ticket,
        })
    }

    /// The number of bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    pub(crate) fn as_raw(&self) -> *mut c_void {
        self.start.as_ptr().cast()
    }

    #[inline]
    fn at(&self, offset: usize, len: usize) -> Option<*mut u8> {
        (offset.checked_add(len)? <= self.size).then(|| self.start.as_ptr().wrapping_add(offset))
    }

    #[inline]
    fn place<T>(&self, offset: usize) -> Option<*mut T> {
        Some(self.at(offset, size_of::<T>())?.cast::<T>()).filter(|place| place.is_aligned())
    }

    /// The `len` bytes at `offset`.
    #[inline]
    pub fn span<const WRITE: bool>(&self, offset: usize, len: usize) -> Option<Span<'_, WRITE>> {
        let start = self.at(offset, len)?;
        // SAFETY: The range is inside the allocation, which is borrowed.
        Some(unsafe { Span::new(start, len) })
    }

    /// The aligned word at `offset`.
    #[inline]
    pub fn word(&self, offset: usize) -> Option<&Atomic<u32>> {
        let word = self.place(offset)?;
        // SAFETY: The word is aligned and inside the allocation, which is borrowed.
        Some(unsafe { Atomic::from_ptr(word) })
    }

    /// A copy of the aligned value at `offset`.
    #[inline]
    pub fn read<T: FromBytes>(&self, offset: usize) -> Option<T> {
        let place = self.place::<T>(offset)?;
        // SAFETY: The place is aligned and inside the allocation, and any bytes are a valid `T`.
        Some(unsafe { place.read_volatile() })
    }

    /// Stores an aligned value at `offset`. It has no padding, so nothing else can leak with it.
    #[inline]
    pub fn write<T: IntoBytes + Immutable>(&self, offset: usize, value: T) -> Option<()> {
        let place = self.place::<T>(offset)?;
        // SAFETY: The place is aligned and inside the allocation.
        unsafe { place.write_volatile(value) };
        Some(())
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket.take() {
            // SAFETY: This owns the allocation. Each mapping holds its own reference to the pages.
            unsafe { Ticket::dispose(ticket, self.as_raw()) };
        }
    }
}
