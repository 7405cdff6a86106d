// SPDX-License-Identifier: GPL-2.0

//! Memory windows, of type 1 and type 2B.

use super::region::Hold;
use super::{insert, Bounds, Region, WINDOW_INDICES};
use crate::device::{Counted, Device, Domain, Pd, Quota};
use crate::queue::Bind;
use kernel::prelude::*;
use kernel::sync::Arc;
use rdma::sync::{Bh, RwLock};
use rdma::verbs;
use roce::{Access, Key};

/// The part of a region that a window opens.
pub(super) struct Binding {
    pub(super) region: Hold,
    /// Where in the region it starts.
    pub(super) offset: u64,
    pub(super) bounds: Bounds,
    pub(super) access: Access,
    /// The serial number of the QP that bound it. A type 2 window works through that QP alone.
    pub(super) qp: u64,
}

impl Binding {
    fn new(region: &Arc<Region>, domain: Domain, bind: &Bind, qp: u64, bh: &Bh) -> Option<Self> {
        let offset_in_grant = || {
            let grant = region.grant.get(bh)?;
            let allowed = grant.key == bind.region
                && grant.domain == domain
                && grant.access.allows(Access::BIND_WINDOW)
                && (grant.access.allows(Access::LOCAL_WRITE) || !bind.access.writes());
            (grant.bounds.offset_of(bind.address, bind.length)).filter(|_| allowed)
        };
        // Checking first keeps a stranger from holding the region, and again keeps out a change.
        offset_in_grant()?;
        Some(Self {
            region: Hold::new(region)?,
            offset: offset_in_grant()?,
            bounds: Bounds::new(bind.address, bind.length, bind.access),
            access: bind.access,
            qp,
        })
    }
}

pub(super) struct State {
    pub(super) key: Key,
    pub(super) binding: Option<Binding>,
    deallocated: bool,
}

/// The part of a window that packets reach.
#[pin_data]
pub(crate) struct Window {
    pub(super) domain: Domain,
    pub(super) is_type_2: bool,
    #[pin]
    pub(super) state: RwLock<State>,
}

impl Window {
    /// Binds it for the QP with serial number `qp`. `region` is the one that `bind` has the index of.
    pub(super) fn bind(
        &self,
        bind: &Bind,
        region: Option<&Arc<Region>>,
        qp: u64,
        bh: &Bh,
    ) -> Option<()> {
        let mut binding = match (bind.length, self.is_type_2) {
            // That is how a type 1 window is unbound.
            (0, false) => None,
            (0, true) => return None,
            (_, false) if bind.access.allows(Access::ZERO_BASED) => return None,
            _ => Some(Binding::new(region?, self.domain, bind, qp, bh)?),
        };
        let mut state = self.state.write();
        // A process knows a type 2 window's tag only if it keeps track, so the index is enough.
        let ready = if self.is_type_2 {
            state.binding.is_none()
        } else {
            state.key == bind.window
        };
        if state.deallocated || !ready {
            return None;
        }
        state.key = Key::new(state.key.index(), bind.new_tag);
        core::mem::swap(&mut state.binding, &mut binding);
        Some(())
    }

    /// `peer_of` is the serial number of the QP whose peer asks, if it is not the owner that does.
    pub(super) fn invalidate(&self, key: Key, peer_of: Option<u64>) -> Option<()> {
        let mut state = self.state.write();
        let bound_by = state.binding.as_ref().map(|binding| binding.qp);
        if !self.is_type_2 || state.key != key || (peer_of.is_some() && peer_of != bound_by) {
            return None;
        }
        let binding = state.binding.take();
        drop(state);
        drop(binding);
        Some(())
    }
}

pub(crate) struct Mw {
    window: Arc<Window>,
    key: Key,
    quota: Quota,
}

impl verbs::Mw<Device> for Mw {
    fn new(pd: &Pd, is_type_2: bool) -> Result<Self> {
        let quota = Quota::take(pd.device(), Counted::Mw)?;
        let (window, key) = insert(&pd.device().windows, WINDOW_INDICES, |key| {
            let state = State {
                key,
                binding: None,
                deallocated: false,
            };
            let window = pin_init!(Window {
                domain: pd.domain,
                is_type_2,
                state <- rdma::new_rwlock!(state, c"Window::state"),
            });
            Arc::pin_init(window, GFP_KERNEL_ACCOUNT)
        })?;
        Ok(Self { window, key, quota })
    }

    fn key(&self) -> u32 {
        self.key.0
    }
}

impl Drop for Mw {
    fn drop(&mut self) {
        let mut state = self.window.state.write();
        state.deallocated = true;
        let binding = state.binding.take();
        drop(state);
        drop(binding);
        self.quota.device.windows.remove(self.key.index());
    }
}
