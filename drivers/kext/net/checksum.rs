// SPDX-License-Identifier: GPL-2.0

//! The Internet checksum, for headers. It is arithmetic only, for any context.

/// A ones' complement sum. It is kept in memory order, since the result does not depend on that.
#[derive(Clone, Copy, Default)]
pub(super) struct Checksum(u64);

impl Checksum {
    /// Adds `bytes`, whose length must be a multiple of four.
    #[inline]
    pub(super) fn add(self, bytes: &[u8]) -> Self {
        let words = bytes
            .chunks_exact(4)
            .map(|word| u64::from(u32::from_ne_bytes([word[0], word[1], word[2], word[3]])));
        Self(words.fold(self.0, u64::wrapping_add))
    }

    /// The sum in 16 bits and network order, not yet complemented.
    #[inline]
    pub(super) fn fold(self) -> u16 {
        let (sum, carry) = (self.0 as u32).overflowing_add((self.0 >> 32) as u32);
        let sum = sum.wrapping_add(carry.into());
        (sum.wrapping_add(sum.rotate_left(16)) >> 16) as u16
    }
}
