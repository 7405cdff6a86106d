// SPDX-License-Identifier: GPL-2.0

//! A contiguous piece of foreign memory.

use core::marker::PhantomData;
use kernel::page::PAGE_SHIFT;
use kernel::sync::atomic::Atomic;

/// Bytes that can be copied from, and to if `WRITE`.
///
/// # Invariants
///
/// For `'a`, the `len` bytes at `start` are mapped, are writable if `WRITE`, and are covered by no
/// Rust reference other than to an atomic.
pub struct Span<'a, const WRITE: bool> {
    start: *mut u8,
    len: usize,
    memory: PhantomData<&'a ()>,
}

/// A span to copy from.
pub type Source<'a> = Span<'a, false>;

/// A span to copy to.
pub type Sink<'a> = Span<'a, true>;

/// Why part of a buffer cannot be reached.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Miss {
    /// It is out of bounds, or read-only.
    Denied,
    /// It is not paged in.
    Absent,
}

impl<const WRITE: bool> Span<'_, WRITE> {
    /// # Safety
    ///
    /// The type's invariants must hold.
    #[inline]
    pub(crate) unsafe fn new(start: *mut u8, len: usize) -> Self {
        Self {
            start,
            len,
            memory: PhantomData,
        }
    }

    /// The number of bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no bytes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Splits off the first `len` bytes, or all if there are fewer.
    #[inline]
    pub fn take(&mut self, len: usize) -> Self {
        let len = len.min(self.len);
        let front = Self { len, ..*self };
        self.start = self.start.wrapping_add(len);
        self.len = self.len.wrapping_sub(len);
        front
    }

    /// # Safety
    ///
    /// `to` must be valid for writing `self.len()` bytes, and not overlap the span.
    #[inline]
    pub(crate) unsafe fn copy_to(&self, to: *mut u8) {
        // SAFETY: Both sides are valid. Under the kernel's memory model, a race with C's `memcpy`
        // only makes the bytes unpredictable.
        unsafe { kernel::bindings::memcpy(to.cast(), self.start.cast(), self.len) };
    }
}

impl<'a> Sink<'a> {
    /// Copies in as much of `data` as fits, and returns the rest.
    #[inline]
    pub fn fill<'d>(mut self, data: &'d [u8]) -> &'d [u8] {
        let to = self.take(data.len());
        // SAFETY: `to` is writable and no longer than `data`, which as a reference cannot overlap
        // it. Under the kernel's memory model, a race only makes the bytes unpredictable.
        unsafe { kernel::bindings::memcpy(to.start.cast(), data.as_ptr().cast(), to.len) };
        data.get(to.len..).unwrap_or_default()
    }

    /// Copies in as much of `source` as fits.
    pub fn copy_from<const WRITE: bool>(self, source: &Span<'_, WRITE>) {
        let len = self.len.min(source.len);
        // SAFETY: Both spans have `len` bytes, and `memmove` lets them overlap.
        unsafe { kernel::bindings::memmove(self.start.cast(), source.start.cast(), len) };
    }

    /// The span as one atomic word, if it is eight aligned bytes.
    #[inline]
    pub fn as_atomic(&self) -> Option<&'a Atomic<u64>> {
        let word = self.start.cast::<u64>();
        // SAFETY: The word is aligned and writable for `'a`, and Rust reaches it only atomically
        // or through `memcpy`.
        (self.len == 8 && word.is_aligned()).then(|| unsafe { Atomic::from_ptr(word) })
    }
}

/// The part of a run of equal pages that a buffer takes up.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub(super) page_shift: u32,
    /// Where the buffer starts in its first page.
    pub(super) start: usize,
    pub(super) len: usize,
}

impl Extent {
    pub(super) fn of_user_buffer(address: u64, len: u64) -> Self {
        Self {
            page_shift: PAGE_SHIFT as u32,
            start: address as usize & !kernel::page::PAGE_MASK,
            len: len as usize,
        }
    }

    /// Calls `visit` with the page number, offset in the page and length of each piece of a range.
    #[inline]
    pub(super) fn walk(
        &self,
        offset: usize,
        len: usize,
        mut visit: impl FnMut(usize, usize, usize) -> Result<(), Miss>,
    ) -> Result<(), Miss> {
        if offset > self.len || len > self.len.wrapping_sub(offset) {
            return Err(Miss::Denied);
        }
        let page_size = 1usize.wrapping_shl(self.page_shift);
        let mut at = self.start.wrapping_add(offset);
        let end = at.wrapping_add(len);
        while at != end {
            let within = at & page_size.wrapping_sub(1);
            let piece = page_size.wrapping_sub(within).min(end.wrapping_sub(at));
            visit(at.wrapping_shr(self.page_shift), within, piece)?;
            at = at.wrapping_add(piece);
        }
        Ok(())
    }
}
