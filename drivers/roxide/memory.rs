// SPDX-License-Identifier: GPL-2.0

//! Registered memory. Every access goes through [`Reach`], which checks it and holds the key's lock
//! while it copies; so once a key has been revoked, no byte is touched through it.

mod paging;
mod reach;
mod region;
mod window;

pub(crate) use paging::Paging;
pub(crate) use reach::Reach;
pub(crate) use region::{Mr, Region};
pub(crate) use window::{Mw, Window};

use crate::limits::MAX_OBJECTS;
use core::ops::RangeInclusive;
use roce::Key;

/// The key indices of each kind. Zero is reserved.
const REGION_INDICES: RangeInclusive<u32> = 1..=MAX_OBJECTS;
const WINDOW_INDICES: RangeInclusive<u32> = MAX_OBJECTS + 1..=2 * MAX_OBJECTS;

fn fresh_key(index: u32) -> Key {
    Key::new(index, rdma::system::random() as u8)
}

/// The addresses that a key answers to.
#[derive(Clone, Copy, Default)]
struct Bounds {
    start: u64,
    length: u64,
}

impl Bounds {
    /// How far in a range starts, if all of it is inside.
    fn offset_of(self, address: u64, length: u64) -> Option<u64> {
        let offset = address.checked_sub(self.start)?;
        (offset.checked_add(length)? <= self.length).then_some(offset)
    }
}
