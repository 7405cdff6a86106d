// SPDX-License-Identifier: GPL-2.0

//! The kernel's end of a ring.

use crate::abi::{self, ring::*};
use roxidedv::Sge;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use zerocopy::FromBytes;

pub const RESET: u32 = 0;
pub const INIT: u32 = 1;
pub const RTR: u32 = 2;
pub const RTS: u32 = 3;
pub const ERROR: u32 = 6;

pub struct Ring {
    words: Vec<AtomicU32>,
    pub slots: u32,
    stride: usize,
}

impl Ring {
    pub fn new(slots: u32, stride: usize) -> Self {
        let size = ENTRIES + slots as usize * stride;
        let words = (0..size / 4).map(|_| AtomicU32::new(0)).collect();
        let ring = Self {
            words,
            slots,
            stride,
        };
        ring.set(LOG2_ENTRY_SIZE, stride.ilog2());
        ring.set(INDEX_MASK, slots - 1);
        ring
    }

    pub fn in_state(self, state: u32) -> Self {
        self.set(QP_STATE, state);
        self
    }

    pub fn memory(&self) -> &[AtomicU32] {
        &self.words
    }

    pub fn get(&self, at: usize) -> u32 {
        self.words[at / 4].load(SeqCst)
    }

    pub fn set(&self, at: usize, value: u32) {
        self.words[at / 4].store(value, SeqCst);
    }

    pub fn slot(&self, index: u32) -> usize {
        ENTRIES + (index % self.slots) as usize * self.stride
    }

    /// Consumes the oldest entry that has been posted.
    pub fn take(&self) -> Option<Entry> {
        let (producer, consumer) = (self.get(PRODUCER), self.get(CONSUMER));
        assert!(producer < self.slots);
        if producer == consumer {
            return None;
        }
        let start = self.slot(consumer);
        let words = (start..start + self.stride).step_by(4);
        let bytes = words.flat_map(|at| self.get(at).to_ne_bytes()).collect();
        self.set(CONSUMER, (consumer + 1) % self.slots);
        Some(Entry(bytes))
    }

    /// Consumes every entry, and gives their identifiers.
    pub fn take_ids(&self) -> Vec<u64> {
        std::iter::from_fn(|| Some(self.take()?.read(0))).collect()
    }
}

pub struct Entry(pub Vec<u8>);

impl Entry {
    pub fn read<T: FromBytes>(&self, at: usize) -> T {
        T::read_from_prefix(&self.0[at..]).unwrap().0
    }

    /// The SGEs after the `DataInfo` at `at` are the first `count` of [`sges`].
    pub fn expect_sges(&self, at: usize, count: u32) {
        let info: abi::DataInfo = self.read(at);
        assert_eq!(info.sge_count, count);
        for (nth, wanted) in sges(count).enumerate() {
            let sge: abi::Sge = self.read(at + size_of_val(&info) + nth * size_of::<abi::Sge>());
            assert_eq!(
                (sge.address, sge.length, sge.key),
                (wanted.address, wanted.length, wanted.key)
            );
        }
    }
}

/// SGEs whose fields all differ.
pub fn sges(count: u32) -> impl ExactSizeIterator<Item = Sge> {
    (0..count).map(|nth| Sge {
        address: 0x1111_2222_3333_0000 + u64::from(nth),
        length: 100 + nth,
        key: 200 + nth,
    })
}
