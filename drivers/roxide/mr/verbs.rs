// SPDX-License-Identifier: GPL-2.0

//! The verbs of memory regions and windows.

use super::bounds::Bounds;
use super::keys::{insert, FastRegion, Keys, FAST_INDICES, REGION_INDICES, WINDOW_INDICES};
use super::paging;
use super::region::{Backing, MrEntry, Region};
use super::window::Window;
use crate::dm::Dm;
use crate::owner::Owner;
use crate::pd::Pd;
use crate::port::counters::Counter;
use crate::quota::Charge;
use ibcore::umem::{DmRange, FastReg, ImportError, Prefetch};
use ibcore::verbs::{DmaBuf, UserBuffer};
use kernel::prelude::*;
use kernel::sync::Arc;
use kext::compat::EOPNOTSUPP;
use kext::sync::Bh;
use roce::{Access, Key};

pub(crate) struct Mr {
    pub(crate) key: Key,
    /// None for a kernel consumer's region, whose pages `ibcore` looks after.
    region: Option<Arc<Region>>,
    owner: Arc<Owner>,
    keys: Arc<Keys>,
    _charge: Charge,
}

impl Mr {
    pub(crate) fn register(
        keys: &Arc<Keys>,
        charge: Charge,
        pd: &Pd,
        buffer: &UserBuffer,
    ) -> Result<Self> {
        Self::of_process(keys, charge, pd, buffer, Backing::new(buffer, &pd.owner)?)
    }

    pub(crate) fn import(
        keys: &Arc<Keys>,
        charge: Charge,
        pd: &Pd,
        dma_buf: &DmaBuf,
        part: &UserBuffer,
    ) -> Result<Self> {
        let why = match dma_buf.import(part) {
            Ok(memory) => {
                return Self::of_process(keys, charge, pd, part, Backing::Imported(memory))
            }
            Err(ImportError::Other(error)) => return Err(error),
            Err(ImportError::NoMapping) => "its exporter offers no mapping",
            Err(ImportError::IoMemory) => "it is I/O memory",
        };
        (pd.owner).refuse(
            Counter::DmaBufRefused,
            fmt!("refused a dma-buf that the CPU cannot map: {why}"),
        );
        Err(EOPNOTSUPP)
    }

    pub(crate) fn of_dm(
        keys: &Arc<Keys>,
        charge: Charge,
        pd: &Pd,
        dm: &Dm,
        part: &UserBuffer,
    ) -> Result<Self> {
        if Access(part.access().0).allows(Access::ON_DEMAND) {
            return Err(EINVAL);
        }
        let memory = DmRange::new(&dm.memory, part.address(), part.size())?;
        Self::of_process(keys, charge, pd, part, Backing::Device(memory))
    }

    fn of_process(
        keys: &Arc<Keys>,
        charge: Charge,
        pd: &Pd,
        buffer: &UserBuffer,
        backing: Backing,
    ) -> Result<Self> {
        let (region, key) = insert(&keys.regions, REGION_INDICES, |key| {
            Region::new(MrEntry::new(key, pd.domain, buffer, backing))
        })?;
        Ok(Self {
            key,
            region: Some(region),
            owner: pd.owner.clone(),
            keys: keys.clone(),
            _charge: charge,
        })
    }

    pub(crate) fn allocate(
        keys: &Arc<Keys>,
        charge: Charge,
        pd: &Pd,
        pages: Arc<FastReg>,
    ) -> Result<Self> {
        let region = Arc::new(
            FastRegion {
                domain: pd.domain,
                pages,
            },
            GFP_KERNEL_ACCOUNT,
        )?;
        let (_, key) = insert(&keys.fast_regions, FAST_INDICES, |_| Ok(region))?;
        Ok(Self {
            key,
            region: None,
            owner: pd.owner.clone(),
            keys: keys.clone(),
            _charge: charge,
        })
    }

    pub(crate) fn reregister(&self, pd: &Pd, buffer: &UserBuffer, moved: bool) -> Result {
        let region = self.region.as_ref().ok_or(EOPNOTSUPP)?;
        let new = Access(buffer.access().0);
        let (was_on_demand, was_writable) = {
            let bh = Bh::disable();
            let old = region.entry.read(&bh).ok_or(EINVAL)?;
            let was_writable = match &old.backing {
                Backing::Pinned(pinned) => pinned.pages().is_writable(),
                _ => old.access.writes(),
            };
            (old.access.allows(Access::ON_DEMAND), was_writable)
        };
        let is_replaced = moved || was_on_demand != new.allows(Access::ON_DEMAND);
        // Pages that were pinned for reading may be shared with a file or another process.
        let needs_backing = is_replaced || (new.writes() && !was_writable);
        let backing = needs_backing
            .then(|| Backing::new(buffer, &pd.owner))
            .transpose()?;

        let mut entry = region.close()?;
        let changed = match (&mut entry.backing, backing) {
            // The range may have been mapped anew, and the region is to keep its own pages.
            (Backing::Pinned(old), Some(Backing::Pinned(again))) if !is_replaced => {
                old.allow_writes(&again)
            }
            (old, Some(backing)) => {
                *old = backing;
                Ok(())
            }
            (_, None) => Ok(()),
        };
        if changed.is_ok() {
            (entry.domain, entry.access) = (pd.domain, new);
            entry.bounds = Bounds::new(buffer.iova(), buffer.size(), new);
        }
        region.reopen(entry);
        changed
    }

    /// Fails with `EBUSY` if a window is bound to it.
    pub(crate) fn deregister(&self) -> Result {
        match &self.region {
            Some(region) => {
                // Releasing the pages sleeps, so it is done here and not with the last reference.
                let key = self.key.0;
                let explain = |_: &Error| {
                    self.owner.explain(fmt!(
                        "dereg_mr: a window is bound to the region of key {key:#x}"
                    ))
                };
                drop(region.close().inspect_err(explain)?);
                self.keys.regions.remove(self.key.index());
            }
            None => self.keys.fast_regions.remove(self.key.index()),
        }
        self.keys.note_deregistered(self.key);
        Ok(())
    }
}

/// Pages in a range of the on-demand region that `key` names.
pub(crate) fn prefetch(
    keys: &Keys,
    pd: &Pd,
    key: Key,
    address: u64,
    length: u32,
    purpose: Prefetch,
) -> Result {
    let (memory, offset) = {
        let bh = Bh::disable();
        let entry = (keys.regions.get(key.index(), &bh))
            .and_then(|region| region.entry.read(&bh))
            .filter(|entry| entry.key == key && entry.domain == pd.domain)
            .ok_or(EFAULT)?;
        let Backing::OnDemand(memory) = &entry.backing else {
            return Err(EINVAL);
        };
        let allowed = purpose != Prefetch::Write || entry.access.allows(Access::LOCAL_WRITE);
        let offset = entry
            .bounds
            .offset_of(address, length.into())
            .filter(|_| allowed);
        offset
            .map(|offset| (memory.clone(), offset))
            .ok_or(EFAULT)?
    };
    paging::prefetch(&memory, offset as usize, length as usize, purpose)
}

pub(crate) struct Mw {
    /// The key that it was made with.
    pub(crate) key: Key,
    window: Arc<Window>,
    keys: Arc<Keys>,
    _charge: Charge,
}

impl Mw {
    pub(crate) fn new(keys: &Arc<Keys>, charge: Charge, pd: &Pd, is_type_2: bool) -> Result<Self> {
        let make = |key| Window::new(key, pd.domain, is_type_2);
        let (window, key) = insert(&keys.windows, WINDOW_INDICES, make)?;
        Ok(Self {
            key,
            window,
            keys: keys.clone(),
            _charge: charge,
        })
    }
}

impl Drop for Mw {
    fn drop(&mut self) {
        self.window.deallocate();
        self.keys.windows.remove(self.key.index());
    }
}
