// SPDX-License-Identifier: GPL-2.0

//! Polling a completion ring by its owner bits.

use crate::abi::ring::CONSUMER;
use crate::abi::{Cqe, Stamps, CQE_LAST_WORD, CQE_OWNER, CQE_STAMPS, CQE_STAMP_CONVERTED};
use crate::ring::Ring;
use crate::{Memory, RawRing, Result};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The fields of `struct ibv_wc`, and the stamps of a CQ that asked for them.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Completion {
    pub id: u64,
    pub status: u32,
    pub opcode: u32,
    pub vendor_error: u32,
    pub length: u32,
    /// Immediate data in network order, or the key that was invalidated.
    pub extra: u32,
    pub qp: u32,
    pub source_qp: u32,
    pub flags: u32,
    pub pkey_index: u16,
    pub source_lid: u16,
    pub service_level: u8,
    pub path_bits: u8,
    /// The device's clock is the NIC's, but the NIC did not make this stamp.
    pub stamp_is_converted: bool,
    pub ticks: u64,
    pub wallclock_ns: u64,
}

/// A CQ's ring.
pub struct CompletionQueue<M> {
    ring: Ring<M>,
    /// A copy of the doorbell record, so that polling reads nothing shared but the next slot.
    taken: u32,
}

impl<M: Memory> CompletionQueue<M> {
    /// The queue in `memory`, from wherever polling has got to.
    pub fn new(memory: M) -> Result<Self> {
        let ring = Ring::new(memory, CQE_STAMPS + size_of::<Stamps>())?;
        let mut queue = Self { ring, taken: 0 };
        queue.resume();
        Ok(queue)
    }

    /// Its addresses.
    pub fn raw(&self) -> RawRing {
        self.ring.raw()
    }

    /// Catches up after something else has polled the ring.
    pub fn resume(&mut self) {
        self.taken = self.ring.header().load(CONSUMER, Relaxed);
    }

    /// The owner bit that the entry at `index` has once it is ready.
    fn owner(&self, index: u32) -> u8 {
        match index & self.ring.slots() {
            0 => CQE_OWNER,
            _ => 0,
        }
    }

    #[inline(always)]
    fn entry(&self, index: u32) -> Option<(Cqe, Stamps)> {
        let slot = self.ring.slot(index);
        let [.., marks] = slot.load(CQE_LAST_WORD, Acquire).to_ne_bytes();
        (marks & CQE_OWNER == self.owner(index)).then(|| (slot.read(0), slot.read(CQE_STAMPS)))
    }

    fn release(&mut self, count: u32) {
        self.taken = self.taken.wrapping_add(count);
        self.ring.header().store(CONSUMER, self.taken, Release);
    }

    /// Drops the waiting completions of the QP numbered `qp`, and keeps the others in order.
    pub fn discard(&mut self, qp: u32) {
        let index = |nth| self.taken.wrapping_add(nth);
        let is_ready = |nth: &u32| self.entry(index(*nth)).is_some();
        let waiting = (0..self.ring.slots()).take_while(is_ready).count() as u32;
        // The kernel may be adding more, so the gap is closed from the older end.
        let mut gap = 0;
        for from in (0..waiting).rev().map(index) {
            match self.entry(from) {
                Some((mut cqe, stamps)) if cqe.qp != qp => {
                    let to = from.wrapping_add(gap);
                    cqe.marks = (cqe.marks & !CQE_OWNER) | self.owner(to);
                    self.ring.slot(to).write(0, &cqe);
                    self.ring.slot(to).write(CQE_STAMPS, &stamps);
                }
                _ => gap += 1,
            }
        }
        self.release(gap);
    }

    /// Takes the oldest completion.
    #[inline(always)]
    pub fn poll(&mut self) -> Option<Completion> {
        let (cqe, stamps) = self.entry(self.taken)?;
        self.release(1);
        Some(Completion {
            id: cqe.id,
            status: cqe.status,
            opcode: cqe.opcode,
            vendor_error: cqe.vendor_error,
            length: cqe.length,
            extra: cqe.extra,
            qp: cqe.qp,
            source_qp: cqe.source_qp,
            flags: cqe.flags,
            pkey_index: cqe.pkey_index,
            source_lid: cqe.source_lid,
            service_level: cqe.service_level,
            path_bits: cqe.path_bits,
            stamp_is_converted: cqe.marks & CQE_STAMP_CONVERTED != 0,
            ticks: stamps.ticks,
            wallclock_ns: stamps.wallclock_ns,
        })
    }
}
