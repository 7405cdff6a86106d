// SPDX-License-Identifier: GPL-2.0

//! Splits a range of a buffer at page boundaries.

use kernel::page::{PAGE_MASK, PAGE_SHIFT};

/// Why part of a buffer cannot be reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Miss {
    /// It is out of bounds, or read-only.
    Denied,
    /// It is not paged in.
    Absent,
}

/// The part of a list of equal pages that a buffer takes up.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub(super) page_shift: u32,
    /// Where the buffer starts in its first page.
    pub(super) start: usize,
    pub(super) len: usize,
}

impl Extent {
    pub(super) const EMPTY: Self = Self::of_user_buffer(0, 0);

    pub(super) const fn of_user_buffer(address: u64, len: u64) -> Self {
        Self {
            page_shift: PAGE_SHIFT as u32,
            start: address as usize & !PAGE_MASK,
            len: len as usize,
        }
    }

    /// A contiguous buffer, which counts as one page that is larger than any buffer.
    pub(super) const fn contiguous(len: u64) -> Self {
        Self {
            page_shift: usize::BITS - 1,
            start: 0,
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
