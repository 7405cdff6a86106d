// SPDX-License-Identifier: GPL-2.0

//! Memory regions.

use super::{fresh_key, Bounds, REGION_INDICES};
use crate::device::{Device, Domain, Pd};
use crate::limits::MAX_FAST_REG_PAGES;
use crate::queue::Registration;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;
use rdma::mem::{OnDemand, PageList, Pinned};
use rdma::sync::{RwLock, Sleep};
use rdma::verbs::{self, Scatterlist, UserBuffer};
use roce::{Access, Key};

pub(super) enum Backing {
    /// The region has been deregistered.
    Gone,
    Pinned(Pinned),
    OnDemand(Arc<OnDemand>),
    /// A kernel consumer's pages.
    Fast {
        pages: PageList,
        phase: Phase,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Free,
    Valid,
    /// Still registered, but with pages that were mapped for the next registration.
    Remapped,
}

pub(super) struct State {
    pub(super) key: Key,
    pub(super) access: Access,
    pub(super) bounds: Bounds,
    pub(super) backing: Backing,
}

impl State {
    pub(super) fn is_valid(&self) -> bool {
        match self.backing {
            Backing::Gone => false,
            Backing::Fast { phase, .. } => phase == Phase::Valid,
            Backing::Pinned(_) | Backing::OnDemand(_) => true,
        }
    }
}

/// The part of a region that packets and windows reach.
#[pin_data]
pub(crate) struct Region {
    pub(super) domain: Domain,
    #[pin]
    pub(super) state: RwLock<State>,
    /// How many windows are bound to it. It rises only with `state` locked.
    pub(super) windows: Atomic<u32>,
}

impl Region {
    pub(super) fn register(&self, registration: &Registration) -> Option<()> {
        let state = &mut *self.state.write();
        let Backing::Fast {
            pages,
            phase: phase @ Phase::Free,
        } = &mut state.backing
        else {
            return None;
        };
        if registration.length > pages.size() {
            return None;
        }
        *phase = Phase::Valid;
        state.key = registration.key;
        state.access = registration.access;
        state.bounds = Bounds {
            start: registration.iova,
            length: registration.length,
        };
        Some(())
    }

    /// Only a fast registration can be invalidated.
    pub(super) fn invalidate(&self, key: Key, by_peer: bool) -> Option<()> {
        let state = &mut *self.state.write();
        let Backing::Fast { phase, .. } = &mut state.backing else {
            return None;
        };
        // Consumers invalidate a region whose state they do not know, under the key it will have next.
        let allowed = !by_peer || (key == state.key && *phase != Phase::Free);
        allowed.then(|| *phase = Phase::Free)
    }
}

pub(crate) struct Mr {
    device: Arc<Device>,
    region: Arc<Region>,
    key: Key,
}

impl Mr {
    fn new(pd: &Pd, access: Access, bounds: Bounds, backing: Backing) -> Result<Self> {
        let device = pd.device().clone();
        let mut key = Key::default();
        let region = device
            .regions
            .insert(REGION_INDICES, Sleep::Allowed, |index| {
                key = fresh_key(index);
                let state = State {
                    key,
                    access,
                    bounds,
                    backing,
                };
                let region = pin_init!(Region {
                    domain: pd.domain,
                    state <- rdma::new_rwlock!(state, c"Region::state"),
                    windows: Atomic::new(0),
                });
                Arc::pin_init(region, GFP_KERNEL_ACCOUNT)
            })?;
        Ok(Self {
            device,
            region,
            key,
        })
    }
}

impl verbs::Mr<Device> for Mr {
    fn register(pd: &Pd, buffer: UserBuffer<'_>, iova: u64) -> Result<Self> {
        let access = Access(buffer.access());
        let bounds = Bounds {
            start: if access.allows(Access::ZERO_BASED) {
                0
            } else {
                iova
            },
            length: buffer.size(),
        };
        let backing = match access.allows(Access::ON_DEMAND) {
            // Implicit on-demand paging, which covers the whole address space.
            true if buffer.size() == u64::MAX => return Err(EOPNOTSUPP),
            true => Backing::OnDemand(buffer.follow()?),
            false => Backing::Pinned(buffer.pin()?),
        };
        Self::new(pd, access, bounds, backing)
    }

    fn allocate(pd: &Pd, max_pages: u32) -> Result<Self> {
        if max_pages > MAX_FAST_REG_PAGES {
            return Err(EINVAL);
        }
        let backing = Backing::Fast {
            pages: PageList::with_room(max_pages as usize)?,
            phase: Phase::Free,
        };
        Self::new(pd, Access::default(), Bounds::default(), backing)
    }

    fn key(&self) -> u32 {
        self.key.0
    }

    fn map(&self, list: Scatterlist<'_>) -> Result<u32> {
        let Backing::Fast { pages, phase } = &mut self.region.state.write().backing else {
            return Err(EINVAL);
        };
        if *phase == Phase::Valid {
            *phase = Phase::Remapped;
        }
        list.map(pages)
    }

    fn deregister(&self) -> Result {
        let mut state = self.region.state.write();
        if self.region.windows.load(Relaxed) != 0 {
            return Err(EBUSY);
        }
        let backing = core::mem::replace(&mut state.backing, Backing::Gone);
        // Releasing the pages sleeps, so it is done here and not with the last reference.
        drop(state);
        drop(backing);
        self.device.regions.remove(self.key.index());
        Ok(())
    }
}
