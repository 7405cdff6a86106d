// SPDX-License-Identifier: GPL-2.0

//! What all rings have in common. The kernel may change a ring at any time, so every access to one
//! is atomic.

use crate::abi::{self, ring::*};
use crate::error::{Error, Result};
use core::ffi::c_void;
use core::ptr::null_mut;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};
use zerocopy::{FromBytes, Immutable, IntoBytes};

const WORD: usize = size_of::<u32>();

/// The `IBV_QPS_*` states that bear on posting.
pub(crate) const STATE_RESET: u32 = 0;
pub(crate) const STATE_READY_TO_SEND: u32 = 3;
pub(crate) const STATE_ERROR: u32 = 6;

/// The whole mapping of a ring.
pub trait Memory: AsRef<[AtomicU32]> {}

impl<T: AsRef<[AtomicU32]>> Memory for T {}

/// A scatter/gather entry, which names a piece of registered memory as `struct ibv_sge` does.
#[derive(Clone, Copy)]
pub struct Sge {
    /// The address of the first byte.
    pub address: u64,
    /// The length in bytes.
    pub length: u32,
    /// The `lkey` of the MR.
    pub key: u32,
}

/// A ring's addresses and limits, as `struct roxidedv_ring` has them.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct RawRing {
    /// The pages that hold the header and the entries.
    pub mapping: *mut c_void,
    /// The size of the mapping in bytes.
    pub mapping_size: usize,
    /// The first slot.
    pub entries: *mut c_void,
    /// The producer index, which is the doorbell of a send or receive ring.
    pub producer: *mut u32,
    /// The consumer index, which is the doorbell record of a CQ.
    pub consumer: *mut u32,
    /// The `IBV_QPS_*` state, in a QP's rings.
    pub state: *const u32,
    /// The distance in bytes from one slot to the next.
    pub stride: u32,
    /// The number of slots. It is a power of two, and one slot always stays empty.
    pub slots: u32,
    /// The most SGEs that a request may have.
    pub max_sge: u32,
    /// The most bytes of inline data that a request may have.
    pub max_inline: u32,
}

impl RawRing {
    /// Stands for a ring that a QP does not have.
    pub const NONE: Self = Self {
        mapping: null_mut(),
        mapping_size: 0,
        entries: null_mut(),
        producer: null_mut(),
        consumer: null_mut(),
        state: null_mut(),
        stride: 0,
        slots: 0,
        max_sge: 0,
        max_inline: 0,
    };
}

/// The size in bytes of `count` SGEs.
pub(crate) fn sge_bytes(count: u32) -> usize {
    size_of::<abi::Sge>().saturating_mul(count as usize)
}

/// A ring, with the geometry that its header had when it was mapped.
///
/// # Invariants
///
/// `memory` holds the header and every slot.
pub(crate) struct Ring<M> {
    memory: M,
    stride: usize,
    mask: u32,
}

impl<M: Memory> Ring<M> {
    /// Reads the header. Each slot must have room for `entry_size` bytes.
    pub(crate) fn new(memory: M, entry_size: usize) -> Result<Self> {
        let words = Words(memory.as_ref());
        let stride = 1usize.checked_shl(words.load(LOG2_ENTRY_SIZE, Relaxed));
        let stride = stride.ok_or(Error::NotARing)?;
        let mask = words.load(INDEX_MASK, Relaxed);
        let slots = mask.wrapping_add(1);
        let size = ENTRIES.saturating_add(stride.saturating_mul(slots as usize));
        if !slots.is_power_of_two() || stride < entry_size || size > size_of_val(words.0) {
            return Err(Error::NotARing);
        }
        Ok(Self {
            memory,
            stride,
            mask,
        })
    }

    pub(crate) fn header(&self) -> Words<'_> {
        Words(self.memory.as_ref())
    }

    pub(crate) fn slots(&self) -> u32 {
        self.mask.wrapping_add(1)
    }

    pub(crate) fn slot(&self, index: u32) -> Words<'_> {
        let start = ENTRIES + (index & self.mask) as usize * self.stride;
        Words(self.header().range(start, self.stride))
    }

    pub(crate) fn qp_state(&self) -> u32 {
        self.header().load(QP_STATE, Relaxed)
    }

    pub(crate) fn keeps_slots(&self) -> bool {
        self.header().load(KEEPS_SLOTS, Relaxed) != 0
    }

    /// The index of the free slot `ahead` places past the last entry posted.
    pub(crate) fn free_index(&self, ahead: u32) -> Result<u32> {
        let producer = self.header().load(PRODUCER, Relaxed);
        let consumer = self.header().load(CONSUMER, Acquire);
        let room = consumer.wrapping_sub(producer).wrapping_sub(1) & self.mask;
        match ahead < room {
            true => Ok(producer.wrapping_add(ahead)),
            false => Err(Error::Full),
        }
    }

    /// Posts the entries up to the one at `last`, by moving the producer index past it.
    pub(crate) fn post_through(&self, last: u32) {
        (self.header()).store(PRODUCER, last.wrapping_add(1) & self.mask, Release);
    }

    pub(crate) fn raw(&self) -> RawRing {
        let words = self.memory.as_ref();
        let at = |offset| words.as_ptr().wrapping_byte_add(offset).cast_mut();
        RawRing {
            mapping: at(0).cast(),
            mapping_size: size_of_val(words),
            entries: at(ENTRIES).cast(),
            producer: at(PRODUCER).cast(),
            consumer: at(CONSUMER).cast(),
            state: at(QP_STATE).cast(),
            stride: self.stride as u32,
            slots: self.slots(),
            ..RawRing::NONE
        }
    }
}

/// Part of a ring, addressed in bytes. Outside it a load gives zero and a store does nothing.
#[derive(Clone, Copy)]
pub(crate) struct Words<'a>(&'a [AtomicU32]);

impl<'a> Words<'a> {
    #[inline]
    fn range(self, at: usize, length: usize) -> &'a [AtomicU32] {
        let first = at / WORD;
        (self.0.get(first..first + length / WORD)).unwrap_or_default()
    }

    #[inline]
    pub(crate) fn load(self, at: usize, order: Ordering) -> u32 {
        self.0.get(at / WORD).map_or(0, |word| word.load(order))
    }

    #[inline]
    pub(crate) fn store(self, at: usize, value: u32, order: Ordering) {
        if let Some(word) = self.0.get(at / WORD) {
            word.store(value, order);
        }
    }

    /// Reads a `T`. Both `at` and the size of `T` are multiples of a word.
    #[inline]
    pub(crate) fn read<T: FromBytes + IntoBytes>(self, at: usize) -> T {
        let mut value = T::new_zeroed();
        let chunks = value.as_mut_bytes().chunks_exact_mut(WORD);
        for (chunk, word) in chunks.zip(self.range(at, size_of::<T>())) {
            chunk.copy_from_slice(&word.load(Relaxed).to_ne_bytes());
        }
        value
    }

    /// Writes the whole words of `value` at `at`, which is the start of a word.
    #[inline]
    pub(crate) fn write<T: IntoBytes + Immutable + ?Sized>(self, at: usize, value: &T) {
        let chunks = value.as_bytes().chunks_exact(WORD);
        for (chunk, word) in chunks.zip(self.range(at, size_of_val(value))) {
            word.store(u32::read_from_bytes(chunk).unwrap_or(0), Relaxed);
        }
    }

    #[inline]
    pub(crate) fn write_sges(self, at: usize, sges: impl Iterator<Item = Sge>) {
        for (nth, sge) in sges.enumerate() {
            let entry = abi::Sge {
                address: sge.address,
                length: sge.length,
                key: sge.key,
            };
            self.write(at + nth * size_of::<abi::Sge>(), &entry);
        }
    }

    /// Writes any number of bytes at any offset.
    pub(crate) fn write_bytes(self, at: usize, bytes: &[u8]) {
        let to_boundary = at.wrapping_neg() % WORD;
        let (head, rest) = bytes.split_at_checked(to_boundary).unwrap_or((bytes, &[]));
        let tail = rest.chunks_exact(WORD).remainder();
        self.patch(at, head);
        self.write(at + head.len(), rest);
        self.patch(at + bytes.len() - tail.len(), tail);
    }

    /// Writes bytes that lie within one word.
    fn patch(self, at: usize, bytes: &[u8]) {
        let mut word = self.load(at, Relaxed).to_ne_bytes();
        for (to, from) in word.iter_mut().skip(at % WORD).zip(bytes) {
            *to = *from;
        }
        self.store(at, u32::from_ne_bytes(word), Relaxed);
    }
}
