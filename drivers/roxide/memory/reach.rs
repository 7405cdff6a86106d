// SPDX-License-Identifier: GPL-2.0

//! The one way from a key and an address to memory.

use super::paging::{PageRequest, Paging};
use super::region::{Backing, Grant};
use super::{FastRegion, Window, FAST_INDICES, WINDOW_INDICES};
use crate::device::{Device, Domain};
use crate::queue::{Bind, Registration};
use core::cell::Cell;
use kernel::sync::Arc;
use rdma::mem::{Miss, OnDemand, PageList, Span};
use rdma::sync::Bh;
use rdma::verbs::Buffer;
use roce::wire::Remote;
use roce::{Access, Fault, Key};

/// The memory that one QP can reach.
pub(crate) struct Reach<'a, 's> {
    pub(crate) device: &'a Device,
    pub(crate) bh: &'a Bh,
    pub(crate) domain: Domain,
    /// The QP's serial number.
    pub(crate) qp: u64,
    pub(crate) paging: &'s mut Paging,
    pub(crate) recent: &'s Recent<'a>,
}

/// The region that was last looked up. It stays valid for as long as bottom halves are off.
#[derive(Default)]
pub(crate) struct Recent<'a>(Cell<Option<&'a Grant>>);

enum Pages<'a> {
    Fixed(&'a PageList),
    /// With the index of their region.
    OnDemand(&'a OnDemand, u32),
}

impl<'a> From<&'a Grant> for Pages<'a> {
    #[inline]
    fn from(grant: &'a Grant) -> Self {
        match &grant.backing {
            Backing::Pinned(memory) => Self::Fixed(memory.pages()),
            Backing::Imported(memory) => Self::Fixed(memory.pages()),
            Backing::OnDemand(memory) => Self::OnDemand(memory, grant.key.index()),
        }
    }
}

/// A checked range of a region.
struct Place<'a> {
    pages: Pages<'a>,
    offset: u64,
    len: u32,
}

impl<'a> Reach<'a, '_> {
    #[inline]
    fn grant(&self, key: Key) -> Option<&'a Grant> {
        (self.recent.0.get().filter(|grant| grant.key == key)).or_else(|| {
            let grant = self
                .device
                .regions
                .get(key.index(), self.bh)?
                .grant
                .get(self.bh)?;
            self.recent.0.set(Some(grant));
            (grant.key == key).then_some(grant)
        })
    }

    fn fast_region(&self, key: Key) -> Option<&'a Arc<FastRegion>> {
        (self.device.fast_regions.get(key.index(), self.bh))
            .filter(|region| region.domain == self.domain)
    }

    fn window(&self, key: Key) -> Option<&'a Arc<Window>> {
        (self.device.windows.get(key.index(), self.bh))
            .filter(|window| window.domain == self.domain)
    }

    /// Checks `range` against a region's own key, and calls `then` while that key holds.
    #[inline]
    fn in_region<T>(
        &self,
        range: Remote,
        wanted: Access,
        then: impl FnOnce(Place<'_>) -> T,
    ) -> Option<T> {
        let state;
        let (pages, bounds) = if FAST_INDICES.contains(&range.key.index()) {
            state = self.fast_region(range.key)?.state.read(self.bh);
            (state.opens(range.key, wanted)).then(|| (Pages::Fixed(&state.pages), state.bounds))?
        } else {
            let grant = self.grant(range.key)?;
            (grant.domain == self.domain && grant.access.allows(wanted))
                .then(|| (grant.into(), grant.bounds))?
        };
        Some(then(Place {
            pages,
            offset: offset_in(bounds, range)?,
            len: range.length,
        }))
    }

    /// The same for a window's key.
    fn in_window<T>(
        &self,
        range: Remote,
        wanted: Access,
        then: impl FnOnce(Place<'_>) -> T,
    ) -> Option<T> {
        let window = self.window(range.key)?;
        let state = window.state.read(self.bh);
        let binding = state.binding.as_ref()?;
        if state.key != range.key
            || !binding.access.allows(wanted)
            || (window.is_type_2 && binding.qp != self.qp)
        {
            return None;
        }
        Some(then(Place {
            pages: binding.region.0.grant.get(self.bh)?.into(),
            offset: offset_in(binding.bounds, range)?.checked_add(binding.offset)?,
            len: range.length,
        }))
    }

    #[inline]
    fn for_peer<T>(
        &self,
        range: Remote,
        wanted: Access,
        then: impl FnOnce(Place<'_>) -> T,
    ) -> Option<T> {
        match WINDOW_INDICES.contains(&range.key.index()) {
            true => self.in_window(range, wanted, then),
            false => self.in_region(range, wanted, then),
        }
    }

    fn settle(&mut self, walked: Option<Result<(), Option<PageRequest>>>) -> Result<(), Fault> {
        match walked {
            Some(Ok(())) => Ok(()),
            Some(Err(Some(request))) => Err(self.paging.miss(request)),
            Some(Err(None)) | None => Err(Fault::Denied),
        }
    }

    /// Checks that the peer has the `wanted` rights to `range`.
    pub(crate) fn check_remote(&self, range: Remote, wanted: Access) -> Result<(), Fault> {
        self.for_peer(range, wanted, |_| ()).ok_or(Fault::Denied)
    }

    /// Checks that too, and calls `visit` with each piece of the range.
    pub(crate) fn remote<const WRITE: bool>(
        &mut self,
        range: Remote,
        wanted: Access,
        visit: impl FnMut(Span<'_, WRITE>),
    ) -> Result<(), Fault> {
        let walked = self.for_peer(range, wanted, |place| place.walk(self.bh, visit));
        self.settle(walked)
    }

    /// Calls `visit` with each piece of the `len` bytes at `offset` in a request's `buffers`.
    pub(crate) fn local<'b, const WRITE: bool>(
        &mut self,
        mut buffers: impl Iterator<Item = Buffer<'b>>,
        mut offset: u32,
        mut len: u32,
        mut visit: impl FnMut(Span<'_, WRITE>),
    ) -> Result<(), Fault> {
        let wanted = if WRITE {
            Access::LOCAL_WRITE
        } else {
            Access::LOCAL_READ
        };
        while len != 0 {
            let buffer = buffers.next().ok_or(Fault::Denied)?;
            let piece = buffer.size().saturating_sub(offset).min(len);
            match buffer {
                _ if piece == 0 => {}
                Buffer::Dma(buffer) => visit(buffer.span(offset, piece).ok_or(Fault::Denied)?),
                Buffer::Keyed { address, key, .. } => {
                    let range = Remote {
                        address: address.checked_add(offset.into()).ok_or(Fault::Denied)?,
                        key: Key(key),
                        length: piece,
                    };
                    let walked =
                        self.in_region(range, wanted, |place| place.walk(self.bh, &mut visit));
                    self.settle(walked)?;
                }
            }
            offset = offset.saturating_sub(buffer.size());
            len = len.wrapping_sub(piece);
        }
        Ok(())
    }

    pub(crate) fn register(&self, registration: &Registration) -> Option<()> {
        self.fast_region(registration.key)?.register(registration)
    }

    pub(crate) fn bind(&self, bind: &Bind) -> Option<()> {
        let region = self.device.regions.get(bind.region.index(), self.bh);
        self.window(bind.window)?
            .bind(bind, region, self.qp, self.bh)
    }

    pub(crate) fn invalidate(&self, key: Key, by_peer: bool) -> Option<()> {
        match WINDOW_INDICES.contains(&key.index()) {
            true => self
                .window(key)?
                .invalidate(key, by_peer.then_some(self.qp)),
            // A process's region cannot be invalidated.
            false => self.fast_region(key)?.invalidate(key, by_peer),
        }
    }
}

/// An empty range touches nothing, so its address does not matter.
fn offset_in(bounds: super::Bounds, range: Remote) -> Option<u64> {
    match range.length {
        0 => Some(0),
        length => bounds.offset_of(range.address, length.into()),
    }
}

impl Place<'_> {
    /// Fails with what to page in, if that would help.
    #[inline]
    fn walk<const WRITE: bool>(
        self,
        bh: &Bh,
        visit: impl FnMut(Span<'_, WRITE>),
    ) -> Result<(), Option<PageRequest>> {
        let (offset, len) = (self.offset as usize, self.len as usize);
        match self.pages {
            Pages::Fixed(pages) => pages.walk(offset, len, visit).map_err(|_| None),
            Pages::OnDemand(memory, region) => {
                memory.walk(bh, offset, len, visit).map_err(|miss| {
                    (miss == Miss::Absent).then_some(PageRequest {
                        region,
                        offset,
                        len,
                        write: WRITE,
                    })
                })
            }
        }
    }
}
