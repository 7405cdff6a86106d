// SPDX-License-Identifier: GPL-2.0

//! Polling a completion ring by its owner bits.

use crate::abi::ring::CONSUMER;
use crate::abi::{Cqe, Stamps, CQE_LAST_WORD, CQE_OWNER, CQE_STAMPS, CQE_STAMP_CONVERTED};
use crate::error::Result;
use crate::ring::{Memory, RawRing, Ring};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// A work completion, with the fields of `struct ibv_wc` and its timestamps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Completion {
    /// The request's `wr_id`.
    pub id: u64,
    /// A value of `enum ibv_wc_status`.
    pub status: u32,
    /// A value of `enum ibv_wc_opcode`.
    pub opcode: u32,
    /// `vendor_err`.
    pub vendor_error: u32,
    /// `byte_len`.
    pub length: u32,
    /// Immediate data in network order, or the key that was invalidated.
    pub extra: u32,
    /// `qp_num`.
    pub qp: u32,
    /// `src_qp`.
    pub source_qp: u32,
    /// `wc_flags`.
    pub flags: u32,
    /// `pkey_index`.
    pub pkey_index: u16,
    /// `slid`.
    pub source_lid: u16,
    /// `sl`.
    pub service_level: u8,
    /// `dlid_path_bits`.
    pub path_bits: u8,
    /// The device's clock is the NIC's, but the NIC did not make this stamp.
    pub stamp_is_converted: bool,
    /// The time of completion on the device's clock, if the CQ has timestamps.
    pub ticks: u64,
    /// The same time in nanoseconds of `CLOCK_REALTIME`.
    pub wallclock_ns: u64,
}

/// A CQ's ring.
///
/// # Examples
///
/// ```
/// use roxidedv::{CompletionQueue, Error};
///
/// # use core::sync::atomic::AtomicU32;
/// # let mut words = [0; 512];
/// # words[..2].copy_from_slice(&[6, 3]); // The entry size and index mask.
/// # words[96] = 7; // The first entry's `wr_id`, and then its owner bit.
/// # words[107] = u32::from_ne_bytes([0, 0, 0, 1]);
/// # let memory = words.map(AtomicU32::new);
/// # let mut cq = CompletionQueue::new(&memory)?;
/// const IBV_WC_SUCCESS: u32 = 0;
///
/// let completion = loop {
///     match cq.poll() {
///         Some(completion) => break completion,
///         None => core::hint::spin_loop(),
///     }
/// };
/// assert_eq!((completion.id, completion.status), (7, IBV_WC_SUCCESS));
/// assert_eq!(cq.poll(), None);
/// # Ok::<(), Error>(())
/// ```
pub struct CompletionQueue<M> {
    ring: Ring<M>,
    /// This is a copy of the doorbell record, so that polling reads nothing shared but the next
    /// slot.
    consumer_index: u32,
}

impl<M: Memory> CompletionQueue<M> {
    /// Opens the ring in `memory`, at its current consumer index.
    pub fn new(memory: M) -> Result<Self> {
        let ring = Ring::new(memory, CQE_STAMPS + size_of::<Stamps>())?;
        let mut queue = Self {
            ring,
            consumer_index: 0,
        };
        queue.resume();
        Ok(queue)
    }

    /// The ring's addresses.
    pub fn raw(&self) -> RawRing {
        self.ring.raw()
    }

    /// Reads the consumer index again, after something else has polled the ring.
    pub fn resume(&mut self) {
        self.consumer_index = self.ring.header().load(CONSUMER, Relaxed);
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
        self.consumer_index = self.consumer_index.wrapping_add(count);
        self.ring
            .header()
            .store(CONSUMER, self.consumer_index, Release);
    }

    /// Drops the waiting completions of the QP numbered `qp`, and keeps the others in order.
    pub fn discard(&mut self, qp: u32) {
        let index = |nth| self.consumer_index.wrapping_add(nth);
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
        let (cqe, stamps) = self.entry(self.consumer_index)?;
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
