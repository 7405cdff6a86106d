// SPDX-License-Identifier: GPL-2.0

//! Memory windows, of type 1 and type 2B.

use super::bounds::Bounds;
use super::region::{Hold, Region};
use crate::pd::Domain;
use crate::quota::Serial;
use kernel::prelude::*;
use kernel::sync::Arc;
use kext::sync::{Bh, RwLock};
use roce::{Access, Key};

/// A request to bind a window.
#[derive(Clone, Copy)]
pub(crate) struct Bind {
    pub(crate) window: Key,
    pub(crate) new_tag: u8,
    pub(crate) region: Key,
    pub(crate) access: Access,
    pub(crate) address: u64,
    pub(crate) length: u64,
}

/// The part of a region that a window opens.
pub(super) struct Binding {
    pub(super) region: Hold,
    /// Where in the region it starts.
    pub(super) offset: u64,
    pub(super) bounds: Bounds,
    pub(super) access: Access,
    /// The QP that bound it. A type 2 window works through that QP alone.
    pub(super) qp: Serial,
}

impl Binding {
    fn new(region: &Arc<Region>, domain: Domain, bind: &Bind, qp: Serial, bh: &Bh) -> Option<Self> {
        let offset_in_region = || {
            let entry = region.entry.read(bh)?;
            let allowed = entry.key == bind.region
                && entry.domain == domain
                && entry.access.allows(Access::BIND_WINDOW)
                && (entry.access.allows(Access::LOCAL_WRITE) || !bind.access.writes());
            (entry.bounds.offset_of(bind.address, bind.length)).filter(|_| allowed)
        };
        // The first check keeps another PD from holding the region. The second sees any change
        // that was made before the hold.
        offset_in_region()?;
        Some(Self {
            region: Hold::new(region)?,
            offset: offset_in_region()?,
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
pub(super) struct Window {
    pub(super) domain: Domain,
    pub(super) is_type_2: bool,
    #[pin]
    pub(super) state: RwLock<State>,
}

impl Window {
    pub(super) fn new(key: Key, domain: Domain, is_type_2: bool) -> Result<Arc<Self>> {
        let state = State {
            key,
            binding: None,
            deallocated: false,
        };
        let window = pin_init!(Self {
            domain,
            is_type_2,
            state <- kext::new_rwlock!(state, c"Window::state"),
        });
        Arc::pin_init(window, GFP_KERNEL_ACCOUNT)
    }

    /// Binds it for `qp`. `region` is the one that `bind` has the index of.
    pub(super) fn bind(
        &self,
        bind: &Bind,
        region: Option<&Arc<Region>>,
        qp: Serial,
        bh: &Bh,
    ) -> Option<()> {
        let mut binding = match (bind.length, self.is_type_2) {
            // That is how a type 1 window is unbound.
            (0, false) => None,
            (0, true) => return None,
            (_, false) if bind.access.allows(Access::ZERO_BASED) => return None,
            _ => Some(Binding::new(region?, self.domain, bind, qp, bh)?),
        };
        self.state.write(|state| {
            // A process knows a type 2 window's tag only if it keeps track, so the index is enough.
            let ready = match self.is_type_2 {
                true => state.binding.is_none(),
                false => state.key == bind.window,
            };
            (ready && !state.deallocated).then(|| {
                state.key = Key::new(state.key.index(), bind.new_tag);
                // The old binding is dropped after the lock.
                core::mem::swap(&mut state.binding, &mut binding);
            })
        })
    }

    /// Unbinds it for the QP that it is bound to, or for that QP's peer. Any QP, though no peer, may
    /// invalidate one that is not bound.
    pub(super) fn invalidate(&self, key: Key, qp: Serial, by_peer: bool) -> Option<()> {
        let unbound = self.state.write(|state| {
            let is_own = (state.binding.as_ref()).map_or(!by_peer, |binding| binding.qp == qp);
            let allowed = self.is_type_2 && state.key == key && is_own;
            allowed.then(|| state.binding.take())
        });
        unbound.map(drop)
    }

    /// Unbinds it for good.
    pub(super) fn deallocate(&self) {
        drop(self.state.write(|state| {
            state.deallocated = true;
            state.binding.take()
        }));
    }
}
