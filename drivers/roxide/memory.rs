// SPDX-License-Identifier: GPL-2.0

//! Registered memory. Every access goes through [`Reach`], which checks it and holds the key while
//! it copies; so once a key has been revoked, no byte is touched through it.

mod fast;
mod mr;
mod paging;
mod reach;
mod region;
mod window;

pub(crate) use fast::FastRegion;
pub(crate) use mr::Mr;
pub(crate) use paging::Paging;
pub(crate) use reach::{Reach, Recent};
pub(crate) use region::Region;
pub(crate) use window::{Mw, Window};

use core::ops::RangeInclusive;
use kernel::prelude::*;
use kernel::sync::Arc;
use rdma::sync::Table;
use roce::{Access, Key};

/// The key indices of each kind. Zero is reserved.
const REGION_INDICES: RangeInclusive<u32> = 1..=0x7f_ffff;
const FAST_INDICES: RangeInclusive<u32> = 0x80_0000..=0xbf_ffff;
const WINDOW_INDICES: RangeInclusive<u32> = 0xc0_0000..=0xff_ffff;

/// Lists what `make` makes for a key that is random in both its index and its tag.
fn insert<T: Send + Sync + 'static>(
    table: &Table<T>,
    indices: RangeInclusive<u32>,
    make: impl FnOnce(Key) -> Result<Arc<T>>,
) -> Result<(Arc<T>, Key)> {
    let mut key = Key::default();
    let object = table.insert_at_random(indices, |index| {
        key = Key::new(index, rdma::system::random() as u8);
        make(key)
    })?;
    Ok((object, key))
}

/// The addresses that a key answers to.
#[derive(Clone, Copy, Default)]
struct Bounds {
    start: u64,
    length: u64,
}

impl Bounds {
    fn new(address: u64, length: u64, access: Access) -> Self {
        let is_zero_based = access.allows(Access::ZERO_BASED);
        Self {
            start: if is_zero_based { 0 } else { address },
            length,
        }
    }

    /// How far in a range starts, if all of it is inside.
    fn offset_of(self, address: u64, length: u64) -> Option<u64> {
        let offset = address.checked_sub(self.start)?;
        (offset.checked_add(length)? <= self.length).then_some(offset)
    }
}
