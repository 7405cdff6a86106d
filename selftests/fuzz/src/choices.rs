// SPDX-License-Identifier: GPL-2.0

//! The fuzzer's input, read as decisions. Each takes one byte, so a mutation changes little else,
//! and most bytes lead to a value that is valid or at an edge.

use roce::Key;
use sim::{KEY, MEMORY};

pub(crate) struct Choices<'a>(pub(crate) &'a [u8]);

impl Choices<'_> {
    /// Zero once the input has run out.
    pub(crate) fn byte(&mut self) -> u8 {
        let (byte, rest) = self.0.split_first().unwrap_or((&0, &[]));
        self.0 = rest;
        *byte
    }

    pub(crate) fn below(&mut self, limit: usize) -> usize {
        usize::from(self.byte()) % limit
    }

    pub(crate) fn pick<T: Copy>(&mut self, values: &[T]) -> T {
        values[self.below(values.len())]
    }

    /// `usual` for all but a few bytes.
    pub(crate) fn seldom<T: Copy>(&mut self, usual: T, others: &[T]) -> T {
        *others.get(usize::from(!self.byte())).unwrap_or(&usual)
    }

    /// Within two bytes of a boundary of one of the first four packets.
    pub(crate) fn length(&mut self, mtu: u32) -> u32 {
        let byte = u32::from(self.byte());
        (mtu * (byte / 8 % 4)).saturating_add_signed([0, 8, 1, 2, 64, -1, -2, 4][byte as usize % 8])
    }

    pub(crate) fn address(&mut self) -> u64 {
        let (usual, end) = (8 * self.below(8) as u64, MEMORY.into());
        self.seldom(usual, &[1, 4, end - 256, end - 8, end, 1 << 32, !7])
    }

    pub(crate) fn key(&mut self) -> Key {
        self.seldom(KEY, &[Key(0), Key(KEY.0 + 1)])
    }
}
