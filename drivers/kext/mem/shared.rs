// SPDX-License-Identifier: GPL-2.0

//! Kernel memory that a process can map. It is made and mapped in process context, and can be
//! used and dropped in any.

use super::deferred_vfree::VfreeWork;
use super::span::Span;
use crate::bindings;
use core::ptr::NonNull;
use kernel::alloc::allocator::VmallocPageIter;
use kernel::mm::virt::{flags, VmaNew};
use kernel::page::{page_align, PAGE_SIZE};
use kernel::prelude::*;
use kernel::sync::atomic::Atomic;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Whole pages, zeroed at first and charged to the creator's cgroup.
///
/// The module must hold a [`ModuleGuard`](crate::ModuleGuard) when this is dropped, or the pages
/// are leaked.
///
/// # Invariants
///
/// `start` is a vmalloc allocation of `size` bytes that this owns, and `size` is a multiple of the
/// page size.
///
/// # Examples
///
/// ```
/// use kernel::sync::atomic::Acquire;
/// use kext::mem::SharedMemory;
///
/// let _guard = kext::ModuleGuard::new(c"example")?;
/// let memory = SharedMemory::new(100)?;
/// memory.write(8, 7u32).ok_or(EINVAL)?;
/// assert_eq!(memory.word(8).map(|word| word.load(Acquire)), Some(7));
/// assert_eq!(memory.read::<u32>(memory.size()), None);
/// # Ok::<(), Error>(())
/// ```
pub struct SharedMemory {
    start: NonNull<u8>,
    size: usize,
    vfree: Option<KBox<VfreeWork>>,
}

// SAFETY: vmalloc memory may be freed from any thread.
unsafe impl Send for SharedMemory {}
// SAFETY: Every access is atomic, volatile or through a span, and no value read can be invalid.
unsafe impl Sync for SharedMemory {}

impl SharedMemory {
    /// Allocates at least `size` bytes. It may sleep.
    pub fn new(size: usize) -> Result<Self> {
        let size = page_align(size).filter(|size| *size != 0).ok_or(EINVAL)?;
        let vfree = Some(VfreeWork::new()?);
        // SAFETY: It only allocates, and accepts any size.
        let start = unsafe { bindings::shim_vzalloc_account(size) };
        // INVARIANT: The size was rounded up to whole pages above.
        Ok(Self {
            start: NonNull::new(start.cast()).ok_or(ENOMEM)?,
            size,
            vfree,
        })
    }

    /// The number of bytes.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// The address of the first byte.
    #[inline]
    pub fn as_raw(&self) -> *mut c_void {
        self.start.as_ptr().cast()
    }

    /// Backs `vma` with these pages. Fails with `EINVAL` unless it is shared and of the same size.
    ///
    /// The mapping takes a reference to each page, so it may outlive `self`.
    pub fn map(&self, vma: &VmaNew) -> Result {
        if vma.flags() & flags::SHARED == 0 || vma.end().wrapping_sub(vma.start()) != self.size {
            return Err(EINVAL);
        }
        vma.set_dontexpand();
        vma.set_dontdump();
        let vma = vma.set_mixedmap();
        // SAFETY: This is the whole of a vmalloc allocation, which is borrowed for the loop.
        let pages = unsafe { VmallocPageIter::new(self.start, self.size) };
        let mut address = vma.start();
        for page in pages {
            vma.vm_insert_page(address, &page)?;
            address = address.wrapping_add(PAGE_SIZE);
        }
        Ok(())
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
        if let Some(vfree) = self.vfree.take() {
            // SAFETY: This owns the allocation, and each mapping holds its own reference to the pages.
            unsafe { VfreeWork::queue(vfree, self.as_raw()) };
        }
    }
}
