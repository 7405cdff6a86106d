// SPDX-License-Identifier: GPL-2.0

//! The queues of a kernel consumer's QP, and the consumer's end of them.

use super::kernel_cq::{KernelCq, QpAddress};
use super::kernel_rq::{CurrentReceive, KernelRq};
use super::kernel_wq::KernelWq;
use super::work_request::{total_length, SendWr, Sge};
use super::wr_queue::{Wqe, WrQueue};
use crate::types::{Lkey, SendFlags};
use crate::umem::DmaBuffer;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;
use kext::bindings::ib_sge;
use kext::mem::SharedMemory;

/// The sizes of a QP's queues, as in `struct ib_qp_cap`.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct QpCaps {
    pub max_send_wr: u32,
    pub max_recv_wr: u32,
    pub max_send_sge: u32,
    pub max_recv_sge: u32,
    pub max_inline: u32,
}

/// The driver's end of a kernel consumer's QP.
pub struct KernelQueues {
    /// The send queue.
    pub sq: KernelWq<SendWr>,
    /// Where its receives come from, which may be an SRQ.
    pub rq: KernelRq,
    /// The receive that it is filling.
    pub current: CurrentReceive,
}

/// The consumer's end of a kernel QP. Dropping it takes every buffer from the driver, and sleeps.
pub(crate) struct KernelQp {
    sq: Arc<WrQueue<SendWr>>,
    /// `max_inline` bytes for each slot of `sq`.
    inline: Option<Arc<SharedMemory>>,
    max_inline: u32,
    /// None if the QP uses an SRQ.
    pub(crate) rq: Option<KernelRq>,
    pub(crate) current: Arc<WrQueue<u32>>,
    /// Whether the consumer has put the QP in error. The requests of `ib_drain_qp` must then be
    /// accepted, whatever state the driver reports.
    pub(crate) is_draining: Atomic<bool>,
    cqs: [KernelCq; 2],
    qp: QpAddress,
}

impl KernelQp {
    /// Makes the queues for `caps`, and raises those to what the queues really offer.
    pub(crate) fn new(
        qp: QpAddress,
        caps: &mut QpCaps,
        [send_cq, recv_cq]: [&KernelCq; 2],
        srq: Option<&KernelRq>,
    ) -> Result<(Self, KernelQueues)> {
        let max_send_sge = caps.max_send_sge.max(1);
        let sq = WrQueue::new(caps.max_send_wr, max_send_sge, kernel::static_lock_class!())?;
        caps.max_send_wr = sq.capacity;
        let inline = match (caps.max_inline as usize).saturating_mul(sq.capacity as usize) {
            0 => None,
            size => Some(Arc::new(SharedMemory::new(size)?, GFP_KERNEL)?),
        };
        let rq = match srq {
            Some(shared) => shared.clone(),
            None => KernelRq::new(caps.max_recv_wr, caps.max_recv_sge)
                .inspect(|own| caps.max_recv_wr = own.capacity())?,
        };
        let current = WrQueue::new(1, rq.0.max_sge, kernel::static_lock_class!())?;

        // INVARIANT: These are the only handles to the two queues, and `revoke` waits for a grace
        // period if it takes a request from either.
        let queues = KernelQueues {
            sq: KernelWq {
                queue: sq.clone(),
                cq: send_cq.clone(),
                qp,
                _inline: inline.clone(),
            },
            rq: rq.clone(),
            current: CurrentReceive {
                slot: KernelWq {
                    queue: current.clone(),
                    cq: recv_cq.clone(),
                    qp,
                    _inline: None,
                },
                rq: rq.clone(),
            },
        };
        let this = Self {
            sq,
            inline,
            max_inline: caps.max_inline,
            rq: srq.is_none().then_some(rq),
            current,
            is_draining: Atomic::new(false),
            cqs: [send_cq.clone(), recv_cq.clone()],
            qp,
        };
        Ok((this, queues))
    }

    /// Queues `request`, whose length is taken from `list`.
    ///
    /// # Safety
    ///
    /// The arguments must be those of a request that a kernel consumer is posting.
    pub(crate) unsafe fn post_send(
        &self,
        mut request: SendWr,
        id: u64,
        list: &[ib_sge],
        signal_all: bool,
    ) -> Result {
        request.length = total_length(list);
        let writable = request.stores();
        let entry = Wqe {
            id,
            signaled: signal_all || request.flags.contains(SendFlags::SIGNALED),
            request,
        };
        let mut requests = self.sq.requests.lock();
        let copy;
        let list = match request.flags.contains(SendFlags::INLINE) {
            false => list,
            true if writable || request.length > self.max_inline => return Err(EINVAL),
            true if request.length == 0 => &[],
            true => {
                let slot = requests.free_slot()?;
                // SAFETY: The elements of an inline request hold kernel addresses.
                copy = unsafe { self.copy_inline(slot, list, request.length) }.ok_or(EINVAL)?;
                core::slice::from_ref(&copy)
            }
        };
        let sges = list.iter().map(|raw| Sge {
            raw: *raw,
            writable,
        });
        // SAFETY: The request is new, and by posting it the consumer gives up its buffers. The
        // driver's handle keeps the copy of inline data allocated.
        unsafe { requests.push(entry, sges) }
    }

    /// Gathers `length` bytes of inline data into the room of a slot, and describes that room.
    ///
    /// # Safety
    ///
    /// Each element of `list` must be readable kernel memory during the call.
    unsafe fn copy_inline(&self, slot: usize, list: &[ib_sge], length: u32) -> Option<ib_sge> {
        let memory = self.inline.as_ref()?;
        let offset = slot.wrapping_mul(self.max_inline as usize);
        let mut room = memory.span::<true>(offset, length as usize)?;
        for sge in list {
            // SAFETY: The caller guarantees that the element is readable, and the buffer does not
            // outlive the call.
            let buffer = unsafe { DmaBuffer::new(sge.addr, sge.length, false) };
            let from = buffer.span::<false>(0, sge.length)?;
            room.take(from.len()).copy_from(&from);
        }
        Some(ib_sge {
            addr: memory.as_raw().wrapping_byte_add(offset) as u64,
            length,
            lkey: Lkey::LOCAL_DMA.0,
        })
    }

    /// Makes the queues as new.
    pub(crate) fn reset(&self) {
        self.is_draining.store(false, Relaxed);
        self.revoke(false);
        self.current.set_open(true);
    }

    /// Discards every request, and every completion that the consumer has not polled.
    pub(crate) fn purge(&self, close: bool) {
        self.revoke(close);
        self.cqs.iter().for_each(|cq| cq.purge(self.qp));
    }

    /// Discards every request. If the driver could be using one, this waits until it is not.
    fn revoke(&self, close: bool) {
        if let Some(rq) = &self.rq {
            rq.0.requests.lock().discard(close);
        }
        let had_sends = self.sq.requests.lock().discard(close);
        let had_receive = self.current.requests.lock().discard(close);
        if had_sends || had_receive {
            kext::sync::synchronize_rcu_expedited();
        }
    }
}

impl Drop for KernelQp {
    fn drop(&mut self) {
        self.purge(true);
    }
}
