// SPDX-License-Identifier: GPL-2.0

//! Memory windows, of type 1 and type 2B.

use super::{fresh_key, Bounds, Region, WINDOW_INDICES};
use crate::device::{Device, Domain, Pd};
use crate::queue::Bind;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;
use rdma::sync::{Bh, RwLock, Sleep};
use rdma::verbs;
use roce::{Access, Key};

/// The part of a region that a window opens.
pub(super) struct Binding {
    pub(super) region: Arc<Region>,
    pub(super) region_index: u32,
    /// Where in the region it starts.
    pub(super) offset: u64,
    pub(super) bounds: Bounds,
    pub(super) access: Access,
    /// The serial number of the QP that bound it. A type 2 window works through that QP alone.
    pub(super) qp: u64,
}

impl Binding {
    fn new(region: &Arc<Region>, bind: &Bind, qp: u64, bh: &Bh) -> Option<Self> {
        let state = region.state.read(bh);
        let allowed = state.is_valid()
            && state.key == bind.region
            && state.access.allows(Access::BIND_WINDOW)
            && (state.access.allows(Access::LOCAL_WRITE) || !bind.access.writes());
        let offset = state
            .bounds
            .offset_of(bind.address, bind.length)
            .filter(|_| allowed)?;
        region.windows.add(1, Relaxed);
        Some(Self {
            region: region.clone(),
            region_index: bind.region.index(),
            offset,
            bounds: Bounds {
                start: if bind.access.allows(Access::ZERO_BASED) {
                    0
                } else {
                    bind.address
                },
                length: bind.length,
            },
            access: bind.access,
            qp,
        })
    }
}

impl Drop for Binding {
    fn drop(&mut self) {
        Atomic::fetch_sub(&self.region.windows, 1, Relaxed);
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
    /// Binds it for the QP with serial number `qp`. `region` is the one that `bind` names, if that
    /// is in the window's domain.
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
            _ => Some(Binding::new(region?, bind, qp, bh)?),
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
    device: Arc<Device>,
    window: Arc<Window>,
    key: Key,
}

impl verbs::Mw<Device> for Mw {
    fn new(pd: &Pd, is_type_2: bool) -> Result<Self> {
        let device = pd.device().clone();
        let mut key = Key::default();
        let window = device
            .windows
            .insert(WINDOW_INDICES, Sleep::Allowed, |index| {
                key = fresh_key(index);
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
        Ok(Self {
            device,
            window,
            key,
        })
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
        self.device.windows.remove(self.key.index());
    }
}
