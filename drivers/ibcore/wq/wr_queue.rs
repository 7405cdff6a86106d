// SPDX-License-Identifier: GPL-2.0

//! The ring in which a kernel consumer's requests wait, with their buffers. It may be used in any
//! context.

use super::work_request::Sge;
use kernel::alloc::allocator::KVmalloc;
use kernel::prelude::*;
use kernel::sync::{Arc, LockClassKey};
use kext::compat::SpinLockIrq;
use kext::fifo::Fifo;

#[derive(Clone, Copy)]
pub(super) struct Wqe<T> {
    pub(super) id: u64,
    /// Whether it has a completion even if it succeeds.
    pub(super) signaled: bool,
    pub(super) request: T,
}

pub(super) struct Requests<T> {
    entries: Fifo<Wqe<T>, KVmalloc>,
    /// `max_sge` elements for each slot of `entries`. Those that a request has come first.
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
    /// The arguments must be of a kernel consumer's request that is in no other queue, and whose
    /// buffers stay valid until it completes.
    pub(super) unsafe fn push(&mut self, entry: Wqe<T>, sges: impl Iterator<Item = Sge>) -> Result {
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
    pub(super) fn get(&self, index: u32) -> Option<&Wqe<T>> {
        self.entries.get(index as usize)
    }

    /// The buffers of that request.
    pub(super) fn sges(&self, index: u32) -> impl Iterator<Item = Sge> + '_ {
        let sges = self
            .get(index)
            .and_then(|_| self.sges.get(self.range(index as usize)));
        sges.unwrap_or_default().iter().map_while(|sge| *sge)
    }

    pub(super) fn pop(&mut self) -> Option<Wqe<T>> {
        self.entries.pop()
    }

    /// Whether it takes requests and completes them.
    pub(super) fn is_open(&self) -> bool {
        self.is_open
    }

    /// Discards all requests, and if `close` takes no more. Returns whether there were any.
    pub(super) fn discard(&mut self, close: bool) -> bool {
        let had_any = !self.entries.is_empty();
        self.entries.retain(|_| false);
        self.is_open &= !close;
        had_any
    }
}

#[pin_data]
#[repr(align(64))]
pub(crate) struct WrQueue<T> {
    #[pin]
    pub(super) requests: SpinLockIrq<Requests<T>>,
    pub(super) capacity: u32,
    pub(super) max_sge: u32,
}

impl<T: Copy + Unpin> WrQueue<T> {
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
        let queue = pin_init!(Self {
            requests <- SpinLockIrq::new(requests, c"WrQueue::requests", class),
            capacity: capacity as u32,
            max_sge,
        });
        Arc::pin_init(queue, GFP_KERNEL)
    }

    /// Starts or stops taking and completing requests. Those that it holds stay.
    pub(crate) fn set_open(&self, is_open: bool) {
        self.requests.lock().is_open = is_open;
    }
}
