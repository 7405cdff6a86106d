// SPDX-License-Identifier: GPL-2.0

//! The one way from a key and an address to memory.

use super::bounds::Bounds;
use super::keys::{Keys, FAST_INDICES, WINDOW_INDICES};
use super::paging::{PageRequest, Paging};
use super::region::{Backing, MrEntry};
use super::unpinned::Unpinned;
use super::window::{Bind, Window};
use crate::pd::Domain;
use crate::quota::Serial;
use ibcore::types::{self, Rkey};
use ibcore::umem::{FastReg, Miss, PageList};
use ibcore::wq::Buffer;
use kernel::sync::Arc;
use kext::mem::Span;
use kext::sync::{Bh, HazardGuard};
use roce::wire::Reth;
use roce::{Access, Fault, Key};

/// A request for a fast registration.
#[derive(Clone, Copy)]
pub(crate) struct Registration {
    pub(crate) key: Key,
    pub(crate) access: types::Access,
    pub(crate) iova: u64,
    pub(crate) length: u64,
}

/// The memory that one QP can reach.
pub(crate) struct MrAccess<'a, 's> {
    pub(crate) keys: &'a Keys,
    pub(crate) bh: &'a Bh,
    pub(crate) domain: Domain,
    pub(crate) qp: Serial,
    pub(crate) paging: &'s mut Paging,
    pub(crate) recent: &'s mut Recent<'a>,
}

/// The region that was last looked up. Deregistering it waits until this is dropped.
#[derive(Default)]
pub(crate) struct Recent<'a>(Option<HazardGuard<'a, MrEntry>>);

enum Pages<'a> {
    Fixed(&'a PageList),
    /// With the index of their region.
    OnDemand(&'a Unpinned, u32),
}

impl<'a> From<&'a MrEntry> for Pages<'a> {
    #[inline]
    fn from(entry: &'a MrEntry) -> Self {
        match &entry.backing {
            Backing::Pinned(memory) => Self::Fixed(memory.pages()),
            Backing::Imported(memory) => Self::Fixed(memory.pages()),
            Backing::Device(memory) => Self::Fixed(memory.pages()),
            Backing::OnDemand(memory) => Self::OnDemand(memory, entry.key.index()),
        }
    }
}

/// A checked range of a region.
struct Place<'a> {
    pages: Pages<'a>,
    offset: u64,
    len: u32,
}

impl<'a> MrAccess<'a, '_> {
    #[inline]
    pub(super) fn entry(&mut self, key: Key) -> Option<&MrEntry> {
        if self.recent.0.as_ref().is_none_or(|entry| entry.key != key) {
            self.look_up(key)?;
        }
        self.recent.0.as_deref()
    }

    fn look_up(&mut self, key: Key) -> Option<()> {
        // A CPU has few hazard slots, so the old one is given up first.
        self.recent.0 = None;
        let region = self.keys.regions.get(key.index(), self.bh)?;
        self.recent.0 = Some(
            region
                .entry
                .read(self.bh)
                .filter(|entry| entry.key == key)?,
        );
        Some(())
    }

    fn fast_region(&self, key: Key) -> Option<&'a FastReg> {
        let region = self.keys.fast_regions.get(key.index(), self.bh)?;
        (region.domain == self.domain).then_some(&*region.pages)
    }

    fn window(&self, key: Key) -> Option<&'a Arc<Window>> {
        (self.keys.windows.get(key.index(), self.bh)).filter(|window| window.domain == self.domain)
    }

    /// Checks `range` against a region's own key, and calls `then` while that key holds.
    #[inline]
    fn in_region<T>(
        &mut self,
        range: Reth,
        wanted: Access,
        then: impl FnOnce(Place<'_>) -> T,
    ) -> Option<T> {
        let fast;
        let domain = self.domain;
        let (pages, bounds) = if FAST_INDICES.contains(&range.key.index()) {
            let region = self.fast_region(range.key)?;
            fast = region.get(Rkey(range.key.0), types::Access(wanted.0), self.bh)?;
            let bounds = Bounds {
                start: fast.iova(),
                length: fast.length(),
            };
            (Pages::Fixed(fast.pages()), bounds)
        } else {
            let entry = self.entry(range.key)?;
            (entry.domain == domain && entry.access.allows(wanted))
                .then(|| (Pages::from(entry), entry.bounds))?
        };
        Some(then(Place {
            pages,
            offset: offset_in(bounds, range)?,
            len: range.length,
        }))
    }

    /// Checks `range` against a window's key, and calls `then` while that key holds.
    fn in_window<T>(
        &self,
        range: Reth,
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
        let entry = binding.region.0.entry.read(self.bh)?;
        Some(then(Place {
            pages: Pages::from(&*entry),
            offset: offset_in(binding.bounds, range)?.checked_add(binding.offset)?,
            len: range.length,
        }))
    }

    #[inline]
    fn for_peer<T>(
        &mut self,
        range: Reth,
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
    pub(crate) fn check_remote(&mut self, range: Reth, wanted: Access) -> Result<(), Fault> {
        self.for_peer(range, wanted, |_| ()).ok_or(Fault::Denied)
    }

    /// Checks as [`Self::check_remote`] does, and calls `visit` with each piece of the range.
    pub(crate) fn remote<const WRITE: bool>(
        &mut self,
        range: Reth,
        wanted: Access,
        visit: impl FnMut(Span<'_, WRITE>),
    ) -> Result<(), Fault> {
        let bh = self.bh;
        let walked = self.for_peer(range, wanted, |place| place.walk(bh, visit));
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
        let bh = self.bh;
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
                Buffer::Region { address, key, .. } => {
                    let range = Reth {
                        address: address.checked_add(offset.into()).ok_or(Fault::Denied)?,
                        key: Key(key.0),
                        length: piece,
                    };
                    let walked = self.in_region(range, wanted, |place| place.walk(bh, &mut visit));
                    self.settle(walked)?;
                }
            }
            offset = offset.saturating_sub(buffer.size());
            len = len.wrapping_sub(piece);
        }
        Ok(())
    }

    pub(crate) fn register(&self, registration: &Registration) -> Option<()> {
        let Registration {
            key,
            access,
            iova,
            length,
        } = *registration;
        (self
            .fast_region(key)?
            .register(Rkey(key.0), access, iova, length))
        .ok()
    }

    pub(crate) fn bind(&self, bind: &Bind) -> Option<()> {
        let region = self.keys.regions.get(bind.region.index(), self.bh);
        self.window(bind.window)?
            .bind(bind, region, self.qp, self.bh)
    }

    pub(crate) fn invalidate(&self, key: Key, by_peer: bool) -> Option<()> {
        match WINDOW_INDICES.contains(&key.index()) {
            true => self.window(key)?.invalidate(key, self.qp, by_peer),
            // A process's region cannot be invalidated.
            false if by_peer => self.fast_region(key)?.invalidate_remote(Rkey(key.0)).ok(),
            false => self.fast_region(key)?.invalidate().ok(),
        }
    }
}

/// An empty range touches nothing, so its address does not matter.
fn offset_in(bounds: Bounds, range: Reth) -> Option<u64> {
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
