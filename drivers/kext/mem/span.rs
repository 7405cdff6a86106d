// SPDX-License-Identifier: GPL-2.0

//! A contiguous piece of memory that others may change. It can be used in any context.

use super::copy_crc::{copy_blocks, BLOCK};
use crate::system::crc32;
use core::marker::PhantomData;
use kernel::sync::atomic::Atomic;

/// Bytes that can be copied from, and to if `WRITE`.
///
/// # Invariants
///
/// For `'a`, the `len` bytes at `start` are mapped, are writable if `WRITE`, and are covered by no
/// Rust reference other than to an atomic.
///
/// # Examples
///
/// ```
/// use kext::mem::{SharedMemory, Sink};
///
/// # let _guard = kext::ModuleGuard::new(c"example")?;
/// let memory = SharedMemory::new(64)?;
/// let mut sink: Sink<'_> = memory.span(0, 6).ok_or(EINVAL)?;
/// let rest = sink.take(4).fill(b"abcdefgh");
/// assert_eq!(sink.fill(rest), b"gh");
/// assert_eq!(memory.read(0), Some(*b"abcdef\0\0"));
/// # Ok::<(), Error>(())
/// ```
pub struct Span<'a, const WRITE: bool> {
    start: *mut u8,
    len: usize,
    memory: PhantomData<&'a ()>,
}

/// A span to copy from.
pub type Source<'a> = Span<'a, false>;

/// A span to copy to.
pub type Sink<'a> = Span<'a, true>;

impl<const WRITE: bool> Span<'_, WRITE> {
    /// Wraps the `len` bytes at `start`.
    ///
    /// # Safety
    ///
    /// For the span's lifetime, those bytes must be mapped, be writable if `WRITE`, and be covered
    /// by no Rust reference other than to an atomic.
    #[inline]
    pub unsafe fn new(start: *mut u8, len: usize) -> Self {
        // INVARIANT: The caller guarantees it.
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

    /// Moves as many bytes as fit from its front into `room`, and returns them.
    pub fn read_into<'b>(&mut self, room: &'b mut [u8]) -> &'b [u8] {
        let front = self.take(room.len());
        // SAFETY: `front` is no longer than `room`, which no span can reach while it is borrowed.
        unsafe { front.copy_to(room.as_mut_ptr()) };
        room.get(..front.len()).unwrap_or_default()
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

    /// Copies all the bytes to `to`.
    ///
    /// # Safety
    ///
    /// `to` must be valid for writing `self.len()` bytes, and not overlap the span.
    #[inline]
    pub unsafe fn copy_to(&self, to: *mut u8) {
        // SAFETY: The span is readable by its invariant, and the caller vouches for `to`. Under the
        // kernel's memory model, a race with C's `memcpy` only makes the bytes unpredictable.
        unsafe { kernel::bindings::memcpy(to.cast(), self.start.cast(), self.len) };
    }

    /// Does as [`Self::copy_to`] does, and continues `crc` over the copy as [`crc32`] would.
    ///
    /// # Safety
    ///
    /// As for that, and nothing else may use those bytes at `to` meanwhile.
    #[inline]
    pub unsafe fn copy_with_crc(mut self, mut to: *mut u8, mut crc: u32) -> u32 {
        let whole = self.len & !(BLOCK - 1);
        // SAFETY: The span and `to` both have that many bytes, which are two blocks or more.
        let fused = (whole > BLOCK).then(|| unsafe { copy_blocks(crc, to, self.start, whole) });
        if let Some(Some(so_far)) = fused {
            (crc, to) = (so_far, to.wrapping_add(self.take(whole).len));
        }
        if self.is_empty() {
            return crc;
        }
        // SAFETY: `to` has moved on as far as the span has.
        unsafe { self.copy_to(to) };
        // SAFETY: Those bytes have just been written, and are the caller's alone.
        crc32(crc, unsafe { core::slice::from_raw_parts(to, self.len) })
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

    /// Does as [`Self::fill`] does, and continues `crc` over the bytes of `data` that it takes.
    #[inline]
    pub fn fill_with_crc(mut self, data: &[u8], mut crc: u32) -> (&[u8], u32) {
        let (mut front, rest) = data.split_at_checked(self.len).unwrap_or((data, &[]));
        let whole = front.len() & !(BLOCK - 1);
        let (to, from) = (self.start, front.as_ptr());
        // SAFETY: `front` and the span both have that many bytes, which are two blocks or more.
        let fused = (whole > BLOCK).then(|| unsafe { copy_blocks(crc, to, from, whole) });
        if let Some(Some(so_far)) = fused {
            (crc, front) = (
                so_far,
                front.get(self.take(whole).len..).unwrap_or_default(),
            );
        }
        if !front.is_empty() {
            self.fill(front);
            crc = crc32(crc, front);
        }
        (rest, crc)
    }

    /// Copies in as much of `source` as fits.
    #[inline]
    pub fn copy_from<const WRITE: bool>(self, source: &Span<'_, WRITE>) {
        let len = self.len.min(source.len);
        // SAFETY: Both spans have `len` bytes, this one is writable, and `memmove` lets them overlap.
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
