// SPDX-License-Identifier: GPL-2.0

//! Lends a driver the buffers of a kernel consumer's requests, for no longer than the consumer does.
//!
//! A buffer borrows the driver's one handle to its queue, and completing a request needs that handle
//! mutably. So no buffer outlives its request's completion, and requests complete once and in order.
//! A buffer also borrows a [`Bh`], so that resetting or destroying the QP can wait it out.

use super::completions::{self, QpAddress};
use super::device::LOCAL_DMA_KEY;
use super::posted::{Entry, Posted};
use super::work_request::Sge;
use super::{abi, Buffer, Completion, Completions, Overflow, QpCaps, Receives, SendWr};
use crate::bindings::{self, ib_sge};
use crate::mem::{DmaBuffer, SharedMemory};
use crate::sync::Bh;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;

/// The driver's end of a queue whose requests are `T`.
///
/// # Invariants
///
/// It is the only one for `posted`. A request leaves that through `&mut self`, or by [`Lender::revoke`].
pub struct Loans<T> {
    posted: Arc<Posted<T>>,
    cq: Completions,
    qp: QpAddress,
    /// What the buffers of inline requests point into.
    _inline: Option<Arc<SharedMemory>>,
}

impl<T: Copy> Loans<T> {
    /// The request `index` places from the oldest.
    pub fn request(&self, index: u32) -> Option<T> {
        self.posted
            .requests
            .lock()
            .get(index)
            .map(|entry| entry.request)
    }

    /// Buffer `nth` of that request.
    pub fn buffer<'a>(&'a self, index: u32, nth: u32, _: &'a Bh) -> Option<Buffer<'a>> {
        let sge = self.posted.requests.lock().sges(index).nth(nth as usize)?;
        // SAFETY: By the invariant: `self` is borrowed, and a revocation waits for the `Bh`.
        Some(unsafe { sge.lend() })
    }

    /// Completes the oldest request, as `vet` amends `completion` for it.
    #[inline]
    fn finish(
        &mut self,
        mut completion: Completion,
        vet: impl FnOnce(&T, &mut Completion),
    ) -> Result<(), Overflow> {
        // With the lock held throughout, nothing is added to the CQ once the queue has stopped.
        let mut requests = self.posted.requests.lock();
        let Some(Entry {
            id,
            signaled,
            request,
        }) = requests.pop().filter(|_| requests.is_open())
        else {
            return Ok(());
        };
        if !signaled && completion.status == bindings::IB_WC_SUCCESS {
            return Ok(());
        }
        vet(&request, &mut completion);
        self.cq.push(completions::Entry {
            id,
            qp: self.qp,
            completion,
        })
    }

    /// Discards every request, with no completion.
    pub fn clear(&mut self) {
        self.posted.requests.lock().discard(false);
    }
}

impl Loans<SendWr> {
    /// Completes the oldest request. It is put in the CQ unless it is unsignalled and has succeeded.
    pub fn complete(&mut self, completion: &Completion) -> Result<(), Overflow> {
        self.finish(*completion, |request, completion| {
            // This bit is how a consumer tells what kind of thing the identifier points to.
            completion.opcode &= !bindings::IB_WC_RECV;
            completion.length = request.length;
        })
    }
}

/// The driver's end of a kernel consumer's QP.
pub struct KernelQueues {
    /// The send queue. Inline data has become a buffer like any other.
    pub sends: Loans<SendWr>,
    /// Where its receives come from, which may be an SRQ.
    pub receives: Receives,
    /// The receive that it is filling.
    pub held: HeldReceive,
}

/// Room for one receive.
pub struct HeldReceive {
    loan: Loans<u32>,
    from: Receives,
}

impl HeldReceive {
    /// Takes the oldest receive, if there is one and none is held, and gives its length.
    pub fn claim(&mut self) -> Option<u32> {
        let mut waiting = self.from.0.requests.lock();
        let entry = *waiting.get(0)?;
        // SAFETY: The request is moving from one queue to the other, with both locked.
        unsafe {
            self.loan
                .posted
                .requests
                .lock()
                .push(entry, waiting.sges(0))
        }
        .ok()?;
        waiting.pop().map(|entry| entry.request)
    }

    /// Buffer `nth` of the receive that is held.
    pub fn buffer<'a>(&'a self, nth: u32, bh: &'a Bh) -> Option<Buffer<'a>> {
        self.loan.buffer(0, nth, bh)
    }

    /// Completes it. A message that would not have fitted is an error.
    pub fn complete(&mut self, completion: &Completion) -> Result<(), Overflow> {
        self.loan.finish(*completion, |size, completion| {
            // The length of an RDMA WRITE is the peer's to choose, with any device.
            if completion.opcode != bindings::IB_WC_RECV_RDMA_WITH_IMM {
                completion.opcode = bindings::IB_WC_RECV;
                if completion.length > *size {
                    (completion.status, completion.length) = (bindings::IB_WC_LOC_LEN_ERR, 0);
                }
            }
        })
    }

    /// Lets go of it with no completion.
    pub fn clear(&mut self) {
        self.loan.clear();
    }
}

/// The consumer's end of a kernel QP. Dropping it ends every loan, and sleeps.
pub(super) struct Lender {
    sends: Arc<Posted<SendWr>>,
    /// `max_inline` bytes for each slot of `sends`.
    inline: Option<Arc<SharedMemory>>,
    max_inline: u32,
    /// None if they are an SRQ's.
    pub(super) own_receives: Option<Receives>,
    pub(super) held: Arc<Posted<u32>>,
    /// Whether the consumer has put the QP in error. Its drain must then be let in, whatever the driver says.
    pub(super) is_draining: Atomic<bool>,
    cqs: [Completions; 2],
    qp: QpAddress,
}

impl Lender {
    /// Makes the queues for `caps`, and raises those to what the queues really offer.
    pub(super) fn new(
        qp: QpAddress,
        caps: &mut QpCaps,
        [send_cq, receive_cq]: [&Completions; 2],
        srq: Option<&Receives>,
    ) -> Result<(Self, KernelQueues)> {
        let sends = Posted::new(
            caps.max_send_wr,
            caps.max_send_sge.max(1),
            kernel::static_lock_class!(),
        )?;
        caps.max_send_wr = sends.capacity;
        let inline = match (caps.max_inline as usize).saturating_mul(sends.capacity as usize) {
            0 => None,
            size => Some(Arc::new(SharedMemory::new(size)?, GFP_KERNEL)?),
        };
        let receives = match srq {
            Some(shared) => shared.clone(),
            None => Receives::new(caps.max_recv_wr, caps.max_recv_sge)
                .inspect(|own| caps.max_recv_wr = own.capacity())?,
        };
        let held = Posted::new(1, receives.0.max_sge, kernel::static_lock_class!())?;

        let queues = KernelQueues {
            sends: Loans {
                posted: sends.clone(),
                cq: send_cq.clone(),
                qp,
                _inline: inline.clone(),
            },
            receives: receives.clone(),
            held: HeldReceive {
                loan: Loans {
                    posted: held.clone(),
                    cq: receive_cq.clone(),
                    qp,
                    _inline: None,
                },
                from: receives.clone(),
            },
        };
        let lender = Self {
            sends,
            inline,
            max_inline: caps.max_inline,
            own_receives: srq.is_none().then_some(receives),
            held,
            is_draining: Atomic::new(false),
            cqs: [send_cq.clone(), receive_cq.clone()],
            qp,
        };
        Ok((lender, queues))
    }

    /// # Safety
    ///
    /// The arguments must be those of a request that a kernel consumer is posting.
    pub(super) unsafe fn post_send(
        &self,
        request: SendWr,
        id: u64,
        list: &[ib_sge],
        signal_all: bool,
    ) -> Result {
        let signaled = signal_all || request.flags & abi::IB_SEND_SIGNALED != 0;
        let (entry, writable) = (
            Entry {
                id,
                signaled,
                request,
            },
            request.fetches(),
        );
        let mut requests = self.sends.requests.lock();
        let copy;
        let list = match request.flags & abi::IB_SEND_INLINE {
            0 => list,
            _ if writable || request.length > self.max_inline => return Err(EINVAL),
            _ if request.length == 0 => &[],
            _ => {
                // SAFETY: By the requirement above.
                copy = unsafe { self.copy_inline(requests.free_slot()?, list, request.length) }
                    .ok_or(EINVAL)?;
                core::slice::from_ref(&copy)
            }
        };
        // SAFETY: By the requirement above. The driver's handle keeps a copy allocated.
        unsafe {
            requests.push(
                entry,
                list.iter().map(|raw| Sge {
                    raw: *raw,
                    writable,
                }),
            )
        }
    }

    /// Gathers `length` bytes of inline data into the room of a slot, and describes that.
    ///
    /// # Safety
    ///
    /// Each entry of `list` must be a buffer of kernel memory.
    unsafe fn copy_inline(&self, slot: usize, list: &[ib_sge], length: u32) -> Option<ib_sge> {
        let (memory, offset) = (
            self.inline.as_ref()?,
            slot.wrapping_mul(self.max_inline as usize),
        );
        let mut room = memory.span::<true>(offset, length as usize)?;
        for sge in list {
            // SAFETY: By the requirement above.
            let from = unsafe { DmaBuffer::new(sge.addr, sge.length, false) }
                .span::<false>(0, sge.length)?;
            room.take(from.len()).copy_from(&from);
        }
        Some(ib_sge {
            addr: memory.as_raw().wrapping_byte_add(offset) as u64,
            length,
            lkey: LOCAL_DMA_KEY,
        })
    }

    /// Makes the queues as new.
    pub(super) fn reset(&self) {
        self.is_draining.store(false, Relaxed);
        self.revoke(false);
        self.held.requests.lock().set_open(true);
    }

    /// Discards every request, and every completion that the consumer has not polled.
    pub(super) fn recall(&self, for_good: bool) {
        self.revoke(for_good);
        self.cqs.iter().for_each(|cq| cq.forget(self.qp));
    }

    /// Discards every request. If the driver has left any that it could be using, this waits for it.
    fn revoke(&self, for_good: bool) {
        if let Some(receives) = &self.own_receives {
            receives.0.requests.lock().discard(for_good);
        }
        let had_sends = self.sends.requests.lock().discard(for_good);
        let had_receive = self.held.requests.lock().discard(for_good);
        if had_sends || had_receive {
            // SAFETY: It only waits.
            unsafe { bindings::synchronize_rcu_expedited() };
        }
    }
}

impl Drop for Lender {
    fn drop(&mut self) {
        self.recall(true);
    }
}
