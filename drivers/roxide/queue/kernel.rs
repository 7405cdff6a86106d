// SPDX-License-Identifier: GPL-2.0

//! The queue that a kernel consumer posts to, from any context.

use crate::fifo::Fifo;
use kernel::alloc::allocator::KVmalloc;
use kernel::prelude::*;
use kernel::sync::{Arc, SpinLockIrq};
use rdma::verbs::Buffer;

struct State<T> {
    entries: Fifo<T, KVmalloc>,
    /// `max_sge` for each slot of `entries`.
    buffers: KVVec<Option<Buffer>>,
}

#[pin_data]
#[repr(align(64))]
pub(crate) struct KernelQueue<T> {
    #[pin]
    state: SpinLockIrq<State<T>>,
    capacity: u32,
    max_sge: usize,
}

impl<T: Copy + Unpin> KernelQueue<T> {
    pub(super) fn new(entries: u32, max_sge: u32) -> Result<Arc<Self>> {
        let entries = Fifo::with_capacity(entries as usize, GFP_KERNEL)?;
        let (capacity, max_sge) = (entries.capacity(), max_sge as usize);
        let buffers = KVVec::from_elem(None, capacity.saturating_mul(max_sge), GFP_KERNEL)?;
        let queue = pin_init!(Self {
            state <- kernel::new_spinlock_irq!(State { entries, buffers }, "KernelQueue::state"),
            capacity: capacity as u32,
            max_sge,
        });
        Arc::pin_init(queue, GFP_KERNEL)
    }

    pub(super) fn capacity(&self) -> u32 {
        self.capacity
    }

    pub(super) fn len(&self) -> u32 {
        self.state.lock().entries.len() as u32
    }

    fn buffer_range(&self, slot: usize) -> core::ops::Range<usize> {
        let first = slot.wrapping_mul(self.max_sge);
        first..first.wrapping_add(self.max_sge)
    }

    /// Adds the entry that `make` makes for the slot that it is given, with its buffers.
    pub(super) fn push(
        &self,
        mut buffers: impl ExactSizeIterator<Item = Buffer>,
        make: impl FnOnce(usize) -> T,
    ) -> Result {
        if buffers.len() > self.max_sge {
            return Err(EINVAL);
        }
        let state = &mut *self.state.lock();
        if state.entries.len() == state.entries.capacity() {
            return Err(ENOMEM);
        }
        let slot = state.entries.slot(state.entries.len());
        for place in state
            .buffers
            .get_mut(self.buffer_range(slot))
            .ok_or(EINVAL)?
        {
            *place = buffers.next();
        }
        state.entries.push(make(slot)).map_err(|_| ENOMEM)
    }

    /// The entry `index` places from the front.
    pub(super) fn get(&self, index: u32) -> Option<T> {
        self.state.lock().entries.get(index as usize).copied()
    }

    /// The slot of that entry.
    pub(super) fn slot(&self, index: u32) -> usize {
        self.state.lock().entries.slot(index as usize)
    }

    /// Buffer `nth` of that entry.
    pub(super) fn buffer(&self, index: u32, nth: u32) -> Option<Buffer> {
        let state = self.state.lock();
        let range = self.buffer_range(state.entries.slot(index as usize));
        *state.buffers.get(range)?.get(nth as usize)?
    }

    /// Removes the oldest entry, and shows its buffers to `take`.
    pub(super) fn pop(&self, take: impl FnOnce(&[Option<Buffer>])) -> Option<T> {
        let state = &mut *self.state.lock();
        let range = self.buffer_range(state.entries.slot(0));
        let entry = state.entries.pop()?;
        take(state.buffers.get(range).unwrap_or_default());
        Some(entry)
    }

    pub(super) fn clear(&self) {
        self.state.lock().entries.retain(|_| false);
    }
}

/// A receive queue keeps only each request's identifier.
impl KernelQueue<u64> {
    pub(crate) fn post(&self, wr: rdma::verbs::RecvWr<'_>) -> Result {
        self.push(wr.sges.iter(), |_| wr.id)
    }
}
