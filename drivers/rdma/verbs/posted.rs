// SPDX-License-Identifier: GPL-2.0

//! The queue in which a kernel consumer's requests wait, with their buffers. It may be posted to from
//! any context.

use super::work_request::{total_length, Sge};
use crate::bindings::ib_sge;
use crate::fifo::Fifo;
use kernel::alloc::allocator::KVmalloc;
use kernel::prelude::*;
use kernel::sync::{Arc, LockClassKey, SpinLockIrq};

#[derive(Clone, Copy)]
pub(super) struct Entry<T> {
    pub(super) id: u64,
    /// Whether it has a completion even if it succeeds.
    pub(super) signaled: bool,
    pub(super) request: T,
}

pub(super) struct Requests<T> {
    entries: Fifo<Entry<T>, KVmalloc>,
    /// `max_sge` for each slot of `entries`. Those that a request has come first.
    sges: KVVec<Option<Sge>>,
    max_sge: usize,
    is_open: bool,
}

impl<T: Copy> Requests<T> {
    fn range(&self, index: usize) -> core::ops::Range<usize> {
        let first = self.entries.slot(index).wrapping_mul(self.max_sge);
        first..first.wrapping_add(self.max_sge)
    }

    pub(super) fn len(&self) -> u32 {
        self.entries.len() as u32
    }

    /// The slot that the next request will have, if there is one for it.
    pub(super) fn free_slot(&self) -> Result<usize> {
        match self.entries.len() {
            _ if !self.is_open => Err(EINVAL),
            len if len == self.entries.capacity() => Err(ENOMEM),
            len => Ok(self.entries.slot(len)),
        }
    }

    /// # Safety
    ///
    /// The arguments must be of a kernel consumer's request that is in no other queue, and that lends its
    /// buffers until it completes.
    pub(super) unsafe fn push(
        &mut self,
        entry: Entry<T>,
        sges: impl Iterator<Item = Sge>,
    ) -> Result {
        self.free_slot()?;
        let (range, mut sges) = (self.range(self.entries.len()), sges.fuse());
        for place in self.sges.get_mut(range).ok_or(EINVAL)? {
            *place = sges.next();
            if place.is_none() {
                break;
            }
        }
        if sges.next().is_some() {
            return Err(EINVAL);
        }
        self.entries.push(entry).map_err(|_| ENOMEM)
    }

    /// The request `index` places from the oldest.
    pub(super) fn get(&self, index: u32) -> Option<&Entry<T>> {
        self.entries.get(index as usize)
    }

    /// Its buffers.
    pub(super) fn sges(&self, index: u32) -> impl Iterator<Item = Sge> + '_ {
        let sges = self
            .get(index)
            .and_then(|_| self.sges.get(self.range(index as usize)));
        sges.unwrap_or_default().iter().map_while(|sge| *sge)
    }

    pub(super) fn pop(&mut self) -> Option<Entry<T>> {
        self.entries.pop()
    }

    /// Whether it takes requests, and completes them.
    pub(super) fn is_open(&self) -> bool {
        self.is_open
    }

    /// Starts or stops that. Those that it has lent stay.
    pub(super) fn set_open(&mut self, is_open: bool) {
        self.is_open = is_open;
    }

    /// Discards all requests, and if `for_good` takes no more. Says whether there were any.
    pub(super) fn discard(&mut self, for_good: bool) -> bool {
        let had_any = !self.entries.is_empty();
        self.entries.retain(|_| false);
        self.is_open &= !for_good;
        had_any
    }
}

#[pin_data]
#[repr(align(64))]
pub(super) struct Posted<T> {
    #[pin]
    pub(super) requests: SpinLockIrq<Requests<T>>,
    pub(super) capacity: u32,
    pub(super) max_sge: u32,
}

impl<T: Copy + Unpin> Posted<T> {
    /// Each use has a lock class of its own, since a receive moves from one queue to another.
    pub(super) fn new(
        entries: u32,
        max_sge: u32,
        class: Pin<&'static LockClassKey>,
    ) -> Result<Arc<Self>> {
        let entries = Fifo::with_capacity(entries as usize, GFP_KERNEL)?;
        let capacity = entries.capacity();
        let sges = KVVec::from_elem(None, capacity.saturating_mul(max_sge as usize), GFP_KERNEL)?;
        let requests = Requests {
            entries,
            sges,
            max_sge: max_sge as usize,
            is_open: true,
        };
        let posted = pin_init!(Self {
            requests <- SpinLockIrq::new(requests, c"Posted::requests", class),
            capacity: capacity as u32,
            max_sge,
        });
        Arc::pin_init(posted, GFP_KERNEL)
    }
}

/// The receives that a kernel consumer has posted to a QP or an SRQ, each with its length.
#[derive(Clone)]
pub struct Receives(pub(super) Arc<Posted<u32>>);

impl Receives {
    pub(super) fn new(entries: u32, max_sge: u32) -> Result<Self> {
        Posted::new(entries, max_sge, kernel::static_lock_class!()).map(Self)
    }

    /// # Safety
    ///
    /// The arguments must be those of a receive that a kernel consumer is posting.
    pub(super) unsafe fn post(&self, id: u64, list: &[ib_sge]) -> Result {
        let entry = Entry {
            id,
            signaled: true,
            request: total_length(list),
        };
        let sges = list.iter().map(|raw| Sge {
            raw: *raw,
            writable: true,
        });
        // SAFETY: By the requirement above.
        unsafe { self.0.requests.lock().push(entry, sges) }
    }

    /// How many are waiting.
    pub fn waiting(&self) -> u32 {
        self.0.requests.lock().len()
    }

    /// How many can be.
    pub fn capacity(&self) -> u32 {
        self.0.capacity
    }
}
