// SPDX-License-Identifier: GPL-2.0

//! The tables that lead from a key to a region or a window. A key's index says which it is in.

use super::region::Region;
use super::window::Window;
use crate::pd::Domain;
use core::ops::RangeInclusive;
use ibcore::umem::FastReg;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;
use kext::sync::Table;
use roce::Key;

/// The key indices of each kind. Zero is reserved.
pub(super) const REGION_INDICES: RangeInclusive<u32> = 1..=0x7f_ffff;
pub(super) const FAST_INDICES: RangeInclusive<u32> = 0x80_0000..=0xbf_ffff;
pub(super) const WINDOW_INDICES: RangeInclusive<u32> = 0xc0_0000..=0xff_ffff;

/// A kernel consumer's region, which work requests register and invalidate.
pub(super) struct FastRegion {
    pub(super) domain: Domain,
    pub(super) pages: Arc<FastReg>,
}

#[pin_data]
pub(crate) struct Keys {
    #[pin]
    pub(super) regions: Table<Region>,
    #[pin]
    pub(super) fast_regions: Table<FastRegion>,
    #[pin]
    pub(super) windows: Table<Window>,
    /// Some keys that have been given up lately, so that the log can tell them from wrong ones.
    deregistered: [Atomic<u32>; 128],
}

impl Keys {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let keys = pin_init!(Self {
            regions <- Table::new(),
            fast_regions <- Table::new(),
            windows <- Table::new(),
            deregistered: core::array::from_fn(|_| Atomic::new(0)),
        });
        Arc::pin_init(keys, GFP_KERNEL)
    }

    fn deregistered(&self, key: Key) -> Option<&Atomic<u32>> {
        let place = (key.index() as usize).checked_rem(self.deregistered.len())?;
        self.deregistered.get(place).filter(|_| key.index() != 0)
    }

    pub(super) fn note_deregistered(&self, key: Key) {
        if let Some(latest) = self.deregistered(key) {
            latest.store(key.0, Relaxed);
        }
    }

    pub(super) fn was_deregistered(&self, key: Key) -> bool {
        (self.deregistered(key)).is_some_and(|latest| latest.load(Relaxed) == key.0)
    }
}

/// Inserts what `make` makes for a key that is random in both its index and its tag.
pub(super) fn insert<T: Send + Sync + 'static>(
    table: &Table<T>,
    indices: RangeInclusive<u32>,
    make: impl FnOnce(Key) -> Result<Arc<T>>,
) -> Result<(Arc<T>, Key)> {
    let mut key = Key::default();
    let object = table.insert_at_random(indices, |index| {
        key = Key::new(index, kext::system::random() as u8);
        make(key)
    })?;
    Ok((object, key))
}
