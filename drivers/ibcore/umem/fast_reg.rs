// SPDX-License-Identifier: GPL-2.0

//! The pages of a kernel consumer's region, which work requests register and invalidate.

use super::extent::Extent;
use super::pages::PageList;
use crate::types::{Access, Rkey};
use kernel::prelude::*;
use kernel::sync::Arc;
use kext::sync::{Bh, ReadGuard, RwLock};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Free,
    Valid,
    /// The key is still registered, but the pages are those of the next registration.
    Remapped,
    Deregistered,
}

struct State {
    phase: Phase,
    key: Rkey,
    access: Access,
    iova: u64,
    length: u64,
    pages: PageList,
}

/// A region made by `ib_alloc_mr`.
///
/// `ib_map_mr_sg` sets its pages and `ib_dereg_mr` takes them away, whoever still has a reference.
/// In between, the driver carries out the work requests that register and invalidate it. No
/// method may be called in a hard interrupt.
#[pin_data]
pub struct FastReg {
    #[pin]
    state: RwLock<State>,
}

impl FastReg {
    pub(crate) fn new(max_pages: u32) -> Result<Arc<Self>> {
        let state = State {
            phase: Phase::Free,
            key: Rkey(0),
            access: Access::EMPTY,
            iova: 0,
            length: 0,
            pages: PageList::with_capacity(max_pages as usize)?,
        };
        let this = pin_init!(Self {
            state <- kext::new_rwlock!(state, c"FastReg::state"),
        });
        Arc::pin_init(this, GFP_KERNEL_ACCOUNT)
    }

    /// Carries out `IB_WR_REG_MR`. Fails unless the region is free and has `length` bytes mapped.
    pub fn register(&self, key: Rkey, access: Access, iova: u64, length: u64) -> Result {
        self.state.write(|state| {
            if state.phase != Phase::Free || length > state.pages.size() {
                return Err(EINVAL);
            }
            state.phase = Phase::Valid;
            (state.key, state.access) = (key, access);
            (state.iova, state.length) = (iova, length);
            Ok(())
        })
    }

    /// Carries out `IB_WR_LOCAL_INV`. The key is not compared, because consumers invalidate a
    /// region whose state they do not know under the key that it will have next.
    pub fn invalidate(&self) -> Result {
        self.free_if(|state| state.phase != Phase::Deregistered)
    }

    /// Carries out a peer's SEND with Invalidate. Fails unless the region is registered as `key`.
    pub fn invalidate_remote(&self, key: Rkey) -> Result {
        self.free_if(|state| {
            matches!(state.phase, Phase::Valid | Phase::Remapped) && state.key == key
        })
    }

    fn free_if(&self, is_allowed: impl FnOnce(&State) -> bool) -> Result {
        self.state.write(|state| {
            let freed = is_allowed(state).then(|| state.phase = Phase::Free);
            freed.ok_or(EINVAL)
        })
    }

    /// The pages, if the region is registered as `key` with the `wanted` rights. The registration
    /// cannot change while the result lives.
    #[inline]
    pub fn get<'a>(&'a self, key: Rkey, wanted: Access, bh: &'a Bh) -> Option<FastRegPages<'a>> {
        let state = self.state.read(bh);
        (state.phase == Phase::Valid && state.key == key && state.access.contains(wanted))
            .then_some(FastRegPages(state))
    }

    /// Replaces the pages with those that `fill` adds, and returns what that returns.
    pub(crate) fn map<T>(&self, fill: impl FnOnce(&mut PageMapper<'_>) -> T) -> T {
        self.state.write(|state| {
            if state.phase == Phase::Valid {
                state.phase = Phase::Remapped;
            }
            state.pages.clear();
            fill(&mut PageMapper(&mut state.pages))
        })
    }

    /// Ends all access for good, and waits for any that is in progress.
    pub(crate) fn revoke(&self) {
        self.state.write(|state| {
            state.phase = Phase::Deregistered;
            state.pages.clear();
        });
    }
}

/// The page list of a [`FastReg`] while it is being filled.
pub(crate) struct PageMapper<'a>(&'a mut PageList);

impl PageMapper<'_> {
    #[inline]
    pub(crate) fn push(&mut self, address: u64) -> Result {
        self.0.push(address as *mut u8)
    }

    /// Makes the pages accessible.
    ///
    /// # Safety
    ///
    /// `page_size` must be a power of two. Each page must be that long, and the `length` bytes from
    /// the offset of `iova` in the first must be those that a consumer is mapping to this region.
    pub(crate) unsafe fn finish(&mut self, page_size: u32, iova: u64, length: u64) {
        let extent = Extent {
            page_shift: page_size.trailing_zeros(),
            start: (iova & u64::from(page_size.wrapping_sub(1))) as usize,
            len: length as usize,
        };
        // SAFETY: The consumer keeps the memory valid from the registration until the key is
        // invalidated, and `FastReg::get` gives out the list only between the two.
        unsafe { self.0.set_extent(extent, true) };
    }
}

/// A registered [`FastReg`], locked against changes.
pub struct FastRegPages<'a>(ReadGuard<'a, State>);

impl FastRegPages<'_> {
    /// The address of the first byte.
    #[inline]
    pub fn iova(&self) -> u64 {
        self.0.iova
    }

    /// The number of bytes that are registered.
    #[inline]
    pub fn length(&self) -> u64 {
        self.0.length
    }

    /// The memory.
    #[inline]
    pub fn pages(&self) -> &PageList {
        &self.0.pages
    }
}
