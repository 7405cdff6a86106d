// SPDX-License-Identifier: GPL-2.0

//! The addresses that a key answers to.

use roce::Access;

#[derive(Clone, Copy, Default)]
pub(super) struct Bounds {
    pub(super) start: u64,
    pub(super) length: u64,
}

impl Bounds {
    pub(super) fn new(address: u64, length: u64, access: Access) -> Self {
        let is_zero_based = access.allows(Access::ZERO_BASED);
        Self {
            start: if is_zero_based { 0 } else { address },
            length,
        }
    }

    /// How far in a range starts, if all of it is inside.
    pub(super) fn offset_of(self, address: u64, length: u64) -> Option<u64> {
        let offset = address.checked_sub(self.start)?;
        (offset.checked_add(length)? <= self.length).then_some(offset)
    }
}
