// SPDX-License-Identifier: GPL-2.0

//! A process's memory regions. They change only in verbs that may sleep, so QPs that share one read
//! it with no lock.

use super::bounds::Bounds;
use super::unpinned::Unpinned;
use crate::owner::Owner;
use crate::pd::Domain;
use ibcore::umem::{DmRange, Imported, Pinned};
use ibcore::verbs::UserBuffer;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Full, Relaxed, Release};
use kernel::sync::Arc;
use kext::sync::HazardBox;
use roce::{Access, Key};

/// The pages of a region. Dropping them sleeps.
pub(super) enum Backing {
    Pinned(Pinned),
    OnDemand(Unpinned),
    Imported(Imported),
    Device(DmRange),
}

impl Backing {
    pub(super) fn new(buffer: &UserBuffer, owner: &Owner) -> Result<Self> {
        match Access(buffer.access().0).allows(Access::ON_DEMAND) {
            true => Unpinned::new(buffer).map(Self::OnDemand),
            false if owner.strict_seed().is_some() => buffer.pin_and_watch().map(Self::Pinned),
            false => buffer.pin().map(Self::Pinned),
        }
    }
}

/// An MR's key, PD, rights and pages.
pub(super) struct MrEntry {
    pub(super) key: Key,
    pub(super) domain: Domain,
    pub(super) access: Access,
    pub(super) bounds: Bounds,
    pub(super) backing: Backing,
}

impl MrEntry {
    pub(super) fn new(key: Key, domain: Domain, buffer: &UserBuffer, backing: Backing) -> Self {
        let access = Access(buffer.access().0);
        Self {
            key,
            domain,
            access,
            bounds: Bounds::new(buffer.iova(), buffer.size(), access),
            backing,
        }
    }
}

/// In place of a count of windows: the region is changing or gone, and none may be bound.
const CLOSED: u32 = u32::MAX;

/// The part of a region that packets and windows reach.
pub(super) struct Region {
    pub(super) entry: HazardBox<MrEntry>,
    /// How many windows are bound to it. The entry does not change unless that is none.
    windows: Atomic<u32>,
}

impl Region {
    pub(super) fn new(entry: MrEntry) -> Result<Arc<Self>> {
        let region = Self {
            entry: HazardBox::new(KBox::new(entry, GFP_KERNEL_ACCOUNT)?),
            windows: Atomic::new(0),
        };
        Ok(Arc::new(region, GFP_KERNEL_ACCOUNT)?)
    }

    /// Ends all access to the memory, unless a window is bound to it. Sleeps.
    pub(super) fn close(&self) -> Result<KBox<MrEntry>> {
        self.windows.cmpxchg(0, CLOSED, Full).map_err(|_| EBUSY)?;
        self.entry.replace(None).ok_or(EINVAL)
    }

    pub(super) fn reopen(&self, entry: KBox<MrEntry>) {
        self.entry.replace(Some(entry));
        self.windows.store(0, Release);
    }
}

/// Keeps a region's entry as it is, for a window.
pub(super) struct Hold(pub(super) Arc<Region>);

impl Hold {
    pub(super) fn new(region: &Arc<Region>) -> Option<Self> {
        let mut count = region.windows.load(Relaxed);
        // Adding to `CLOSED` overflows.
        while let Err(seen) = region.windows.cmpxchg(count, count.checked_add(1)?, Full) {
            count = seen;
        }
        Some(Self(region.clone()))
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        Atomic::fetch_sub(&self.0.windows, 1, Release);
    }
}
