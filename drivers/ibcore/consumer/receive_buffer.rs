// SPDX-License-Identifier: GPL-2.0

//! The memory that an endpoint receives into: a word for each receive, used in turn.

use super::client::Device;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;
use kext::bindings;

const WORD: usize = size_of::<u32>();

/// # Invariants
///
/// The length of `words` is a power of two, and it is mapped at `address` for `device` to write.
pub(super) struct ReceiveBuffer {
    words: KVec<Atomic<u32>>,
    address: u64,
    /// How many words have been given out, and how many read.
    posted: Atomic<usize>,
    taken: Atomic<usize>,
    device: Arc<Device>,
}

impl ReceiveBuffer {
    pub(super) fn new(device: &Arc<Device>, receives: usize) -> Result<Self> {
        let count = receives.next_power_of_two();
        let mut words = KVec::with_capacity(count, GFP_KERNEL)?;
        for _ in 0..count {
            words.push(Atomic::new(0), GFP_KERNEL)?;
        }
        let (raw, start) = (device.as_raw(), words.as_mut_ptr().cast());
        // SAFETY: The device is valid, and the words are from kmalloc and do not move.
        let address = unsafe { bindings::shim_ib_dma_map_single(raw, start, count * WORD) };
        // SAFETY: The device is valid, and has just returned the address.
        let is_mapped = unsafe { bindings::shim_ib_dma_mapping_error(raw, address) } == 0;
        is_mapped
            .then(|| Self {
                words,
                address,
                posted: Atomic::new(0),
                taken: Atomic::new(0),
                device: device.clone(),
            })
            .ok_or(ENOMEM)
    }

    /// The index and DMA address of the word that `counter` has come to.
    fn next(&self, counter: &Atomic<usize>) -> (usize, u64) {
        let index = counter.fetch_add(1, Relaxed) & self.words.len().wrapping_sub(1);
        (
            index,
            self.address.wrapping_add(index.wrapping_mul(WORD) as u64),
        )
    }

    /// The buffer for the next receive.
    pub(super) fn next_sge(&self, lkey: u32) -> bindings::ib_sge {
        bindings::ib_sge {
            addr: self.next(&self.posted).1,
            length: WORD as u32,
            lkey,
        }
    }

    /// What the oldest receive has brought.
    pub(super) fn take(&self) -> u32 {
        let (index, address) = self.next(&self.taken);
        // SAFETY: The word is inside the mapping.
        unsafe { bindings::shim_ib_dma_sync_single_for_cpu(self.device.as_raw(), address, WORD) };
        self.words.get(index).map_or(0, |word| word.load(Relaxed))
    }
}

impl Drop for ReceiveBuffer {
    fn drop(&mut self) {
        // SAFETY: By the type invariant, this is the mapping that `new` made.
        unsafe {
            bindings::shim_ib_dma_unmap_single(
                self.device.as_raw(),
                self.address,
                self.words.len() * WORD,
            )
        };
    }
}
