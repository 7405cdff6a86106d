// SPDX-License-Identifier: GPL-2.0

//! A kernel consumer's receive queue, and the receive that a QP has taken from it.

use super::kernel_cq::{Completion, Overflow};
use super::kernel_wq::KernelWq;
use super::work_request::{total_length, Buffer, Sge};
use super::wr_list::{sg_list, WrList};
use super::wr_queue::{Wqe, WrQueue};
use crate::types::{WcOpcode, WcStatus};
use kernel::prelude::*;
use kernel::sync::Arc;
use kext::bindings::ib_recv_wr;
use kext::sync::Bh;

/// The receives that a kernel consumer has posted to a QP or an SRQ, each with its length. It may
/// be used in any context.
#[derive(Clone)]
pub struct KernelRq(pub(super) Arc<WrQueue<u32>>);

impl KernelRq {
    pub(crate) fn new(entries: u32, max_sge: u32) -> Result<Self> {
        WrQueue::new(entries, max_sge, kernel::static_lock_class!()).map(Self)
    }

    /// Posts a list of receives to `queue`, or fails the first with the error that that holds.
    ///
    /// # Safety
    ///
    /// `first` and `bad` must be the arguments of a kernel consumer's call to post receives.
    #[inline]
    pub(crate) unsafe fn post_list(
        queue: Result<&Self>,
        first: *const ib_recv_wr,
        bad: *mut *const ib_recv_wr,
    ) -> Result {
        // SAFETY: The consumer leaves each request alone until it is queued.
        let list = unsafe { WrList::new(first) };
        // SAFETY: The list yields only valid requests, of a kernel consumer.
        let post = |wr| unsafe { queue?.post(wr) };
        // SAFETY: `ib_post_recv` and `ib_post_srq_recv` always pass a place for the pointer.
        unsafe { list.post_each(bad, post) }
    }

    /// # Safety
    ///
    /// `wr` must be a valid receive that a kernel consumer is posting.
    unsafe fn post(&self, wr: *const ib_recv_wr) -> Result {
        // SAFETY: The request is valid. It is copied, since it may be freed once it is queued.
        let wr = unsafe { wr.read() };
        // SAFETY: A valid request has `num_sge` elements.
        let list = unsafe { sg_list(wr.sg_list, wr.num_sge) }?;
        let entry = Wqe {
            // SAFETY: The union holds an integer or a pointer, and either is a valid `u64`.
            id: unsafe { wr.__bindgen_anon_1.wr_id },
            signaled: true,
            request: total_length(list),
        };
        let sges = list.iter().map(|raw| Sge {
            raw: *raw,
            writable: true,
        });
        // SAFETY: The request is new, and by posting it the consumer gives up its buffers.
        unsafe { self.0.requests.lock().push(entry, sges) }
    }

    /// How many receives are waiting.
    pub fn waiting(&self) -> u32 {
        self.0.requests.lock().len()
    }

    /// How many receives it can hold.
    pub fn capacity(&self) -> u32 {
        self.0.capacity
    }
}

/// The receive that a QP is filling, if it has one.
pub struct CurrentReceive {
    pub(super) slot: KernelWq<u32>,
    pub(super) rq: KernelRq,
}

impl CurrentReceive {
    /// Takes the oldest receive, if there is one and none is held, and returns its length.
    pub fn claim(&mut self) -> Option<u32> {
        let mut waiting = self.rq.0.requests.lock();
        let entry = *waiting.get(0)?;
        let mut slot = self.slot.queue.requests.lock();
        // SAFETY: The request leaves the other queue before that is unlocked.
        unsafe { slot.push(entry, waiting.sges(0)) }.ok()?;
        drop(slot);
        waiting.pop().map(|entry| entry.request)
    }

    /// Buffer `nth` of the receive.
    pub fn buffer<'a>(&'a self, nth: u32, bh: &'a Bh) -> Option<Buffer<'a>> {
        self.slot.buffer(0, nth, bh)
    }

    /// Completes the receive. A length that would not have fitted in it becomes an error.
    pub fn complete(&mut self, completion: &Completion) -> Result<(), Overflow> {
        self.slot.finish(*completion, |size, completion| {
            // The length of an RDMA WRITE is the peer's to choose, with any device.
            if completion.opcode != WcOpcode::RECV_RDMA_WITH_IMM {
                completion.opcode = WcOpcode::RECV;
                if completion.length > *size {
                    (completion.status, completion.length) = (WcStatus::LOC_LEN_ERR, 0);
                }
            }
        })
    }

    /// Discards the receive, with no completion.
    pub fn clear(&mut self) {
        self.slot.clear();
    }
}
