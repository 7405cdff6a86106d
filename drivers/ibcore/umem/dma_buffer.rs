// SPDX-License-Identifier: GPL-2.0

//! A buffer that a kernel consumer has posted under the local DMA key.

use core::marker::PhantomData;
use kext::mem::Span;

/// A contiguous range of kernel memory.
///
/// # Invariants
///
/// For `'a`, the device may read the `len` bytes at `address`, and write them if `writable`.
#[derive(Clone, Copy)]
pub struct DmaBuffer<'a> {
    address: usize,
    len: u32,
    writable: bool,
    memory: PhantomData<&'a ()>,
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
            memory: PhantomData,
        }
    }

    /// The number of bytes.
    #[inline]
    pub fn size(&self) -> u32 {
        self.len
    }

    /// The `len` bytes at `offset`, unless they are out of bounds or `WRITE` is not allowed.
    #[inline]
    pub fn span<const WRITE: bool>(self, offset: u32, len: u32) -> Option<Span<'a, WRITE>> {
        let start = self.address.wrapping_add(offset as usize) as *mut u8;
        let allowed = offset.checked_add(len)? <= self.len && (self.writable || !WRITE);
        // SAFETY: The range is inside the buffer, which the type invariant keeps valid for `'a`.
        allowed.then(|| unsafe { Span::new(start, len as usize) })
    }
}
