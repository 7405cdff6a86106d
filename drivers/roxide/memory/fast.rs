// SPDX-License-Identifier: GPL-2.0

//! A kernel consumer's regions, which work requests register and invalidate.

use super::Bounds;
use crate::device::Domain;
use crate::queue::Registration;
use kernel::prelude::*;
use kernel::sync::Arc;
use rdma::mem::PageList;
use rdma::sync::RwLock;
use rdma::verbs::Scatterlist;
use roce::{Access, Key};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Free,
    Valid,
    /// Still registered, but with pages that were mapped for the next registration.
    Remapped,
    Deregistered,
}

pub(super) struct State {
    phase: Phase,
    key: Key,
    access: Access,
    pub(super) bounds: Bounds,
    pub(super) pages: PageList,
}

impl State {
    pub(super) fn opens(&self, key: Key, wanted: Access) -> bool {
        self.phase == Phase::Valid && self.key == key && self.access.allows(wanted)
    }
}

#[pin_data]
pub(crate) struct FastRegion {
    pub(super) domain: Domain,
    #[pin]
    pub(super) state: RwLock<State>,
}

impl FastRegion {
    pub(super) fn new(key: Key, domain: Domain, max_pages: u32) -> Result<Arc<Self>> {
        let state = State {
            phase: Phase::Free,
            key,
            access: Access::default(),
            bounds: Bounds::default(),
            pages: PageList::with_room(max_pages as usize)?,
        };
        let region = pin_init!(Self {
            domain,
            state <- rdma::new_rwlock!(state, c"FastRegion::state"),
        });
        Arc::pin_init(region, GFP_KERNEL_ACCOUNT)
    }

    pub(super) fn map(&self, list: Scatterlist<'_>) -> Result<u32> {
        let mut state = self.state.write();
        if state.phase == Phase::Valid {
            state.phase = Phase::Remapped;
        }
        list.map(&mut state.pages)
    }

    pub(super) fn register(&self, registration: &Registration) -> Option<()> {
        let mut state = self.state.write();
        if state.phase != Phase::Free || registration.length > state.pages.size() {
            return None;
        }
        state.phase = Phase::Valid;
        state.key = registration.key;
        state.access = registration.access;
        state.bounds = Bounds {
            start: registration.iova,
            length: registration.length,
        };
        Some(())
    }

    pub(super) fn invalidate(&self, key: Key, by_peer: bool) -> Option<()> {
        let mut state = self.state.write();
        let allowed = match state.phase {
            Phase::Deregistered => false,
            // Consumers invalidate a region whose state they do not know, under the key it will have next.
            _ if !by_peer => true,
            Phase::Free => false,
            Phase::Valid | Phase::Remapped => key == state.key,
        };
        allowed.then(|| state.phase = Phase::Free)
    }

    pub(super) fn deregister(&self) {
        self.state.write().phase = Phase::Deregistered;
    }
}
