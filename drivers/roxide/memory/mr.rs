// SPDX-License-Identifier: GPL-2.0

//! The verbs of memory regions.

use super::region::{Backing, Grant};
use super::{insert, paging, Bounds, FastRegion, Region, FAST_INDICES, REGION_INDICES};
use crate::device::{Counted, Device, Pd, Quota};
use crate::limits::MAX_FAST_REG_PAGES;
use crate::log::complain;
use kernel::prelude::*;
use kernel::sync::Arc;
use rdma::mem::{ImportError, Want};
use rdma::sync::Bh;
use rdma::verbs::{self, DmaBuf, Scatterlist, UserBuffer};
use roce::{Access, Key};

enum Kind {
    User(Arc<Region>),
    Fast(Arc<FastRegion>),
}

pub(crate) struct Mr {
    kind: Kind,
    key: Key,
    quota: Quota,
}

impl Mr {
    fn of_process(
        pd: &Pd,
        buffer: &UserBuffer<'_>,
        backing: impl FnOnce() -> Result<Backing>,
    ) -> Result<Self> {
        let quota = Quota::take(pd.device(), Counted::Mr)?;
        let backing = backing()?;
        let (region, key) = insert(&pd.device().regions, REGION_INDICES, |key| {
            Region::new(Grant::new(key, pd.domain, buffer, backing))
        })?;
        Ok(Self {
            kind: Kind::User(region),
            key,
            quota,
        })
    }
}

impl verbs::Mr<Device> for Mr {
    fn register(pd: &Pd, buffer: UserBuffer<'_>) -> Result<Self> {
        Self::of_process(pd, &buffer, || Backing::new(&buffer))
    }

    fn import(pd: &Pd, dma_buf: DmaBuf<'_>, part: UserBuffer<'_>) -> Result<Self> {
        Self::of_process(pd, &part, || {
            let why = match dma_buf.import(&part) {
                Ok(memory) => return Ok(Backing::Imported(memory)),
                Err(ImportError::Other(error)) => return Err(error),
                Err(ImportError::NoMapping) => "its exporter offers no mapping",
                Err(ImportError::IoMemory) => "it is I/O memory",
            };
            complain!(
                pd.device(),
                DmaBuf,
                "refused a dma-buf that the CPU cannot map: {why}"
            );
            Err(EOPNOTSUPP)
        })
    }

    fn reregister(&mut self, pd: &Pd, buffer: UserBuffer<'_>, moved: bool) -> Result {
        let Kind::User(region) = &self.kind else {
            return Err(EOPNOTSUPP);
        };
        let old = (region.grant.get(&Bh::disable()).ok_or(EINVAL)?).access;
        let new = Access(buffer.access());
        // Pages that were pinned for reading may be shared with a file or another process.
        let needs_backing = moved
            || old.allows(Access::ON_DEMAND) != new.allows(Access::ON_DEMAND)
            || (new.writes() && !old.writes());
        let backing = needs_backing.then(|| Backing::new(&buffer)).transpose()?;

        let mut grant = region.close()?;
        (grant.domain, grant.access) = (pd.domain, new);
        grant.bounds = Bounds::new(buffer.iova(), buffer.size(), new);
        if let Some(backing) = backing {
            grant.backing = backing;
        }
        region.reopen(grant);
        Ok(())
    }

    fn prefetch(pd: &Pd, key: u32, address: u64, length: u32, want: Want) -> Result {
        let (memory, offset) = {
            let bh = Bh::disable();
            let grant = (pd.device().regions.get(Key(key).index(), &bh))
                .and_then(|region| region.grant.get(&bh))
                .filter(|grant| grant.key == Key(key) && grant.domain == pd.domain)
                .ok_or(EFAULT)?;
            let Backing::OnDemand(memory) = &grant.backing else {
                return Err(EINVAL);
            };
            let allowed = want != Want::Write || grant.access.allows(Access::LOCAL_WRITE);
            let offset = grant.bounds.offset_of(address, length.into());
            (offset
                .filter(|_| allowed)
                .map(|offset| (memory.clone(), offset)))
            .ok_or(EFAULT)?
        };
        paging::prefetch(&memory, offset as usize, length as usize, want)
    }

    fn allocate(pd: &Pd, max_pages: u32) -> Result<Self> {
        if max_pages > MAX_FAST_REG_PAGES {
            return Err(EINVAL);
        }
        let quota = Quota::take(pd.device(), Counted::Mr)?;
        let (region, key) = insert(&pd.device().fast_regions, FAST_INDICES, |key| {
            FastRegion::new(key, pd.domain, max_pages)
        })?;
        Ok(Self {
            kind: Kind::Fast(region),
            key,
            quota,
        })
    }

    fn key(&self) -> u32 {
        self.key.0
    }

    fn map(&self, list: Scatterlist<'_>) -> Result<u32> {
        match &self.kind {
            Kind::Fast(region) => region.map(list),
            Kind::User(_) => Err(EINVAL),
        }
    }

    fn deregister(&self) -> Result {
        let (device, index) = (&self.quota.device, self.key.index());
        match &self.kind {
            Kind::User(region) => {
                // Releasing the pages sleeps, so it is done here and not with the last reference.
                drop(region.close()?);
                device.regions.remove(index);
            }
            Kind::Fast(region) => {
                region.deregister();
                device.fast_regions.remove(index);
            }
        }
        Ok(())
    }
}
