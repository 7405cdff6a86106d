// SPDX-License-Identifier: GPL-2.0

//! The driver's end of a kernel consumer's work queue.
//!
//! A buffer borrows the driver's one handle to its queue, and completing a request needs that
//! handle mutably. So no buffer outlives its request's completion, and requests complete once and
//! in order. A buffer also borrows a [`Bh`], so that resetting or destroying the QP can wait for
//! it with a grace period.

use super::kernel_cq::{Completion, Cqe, KernelCq, Overflow, QpAddress};
use super::work_request::{Buffer, SendWr};
use super::wr_queue::{Wqe, WrQueue};
use crate::types::{WcOpcode, WcStatus};
use kernel::prelude::*;
use kernel::sync::Arc;
use kext::mem::SharedMemory;
use kext::sync::Bh;

/// The driver's handle to a queue whose requests are `T`. It may be used in any context.
///
/// # Invariants
///
/// It is the only handle to `queue`. A request leaves the queue through `&mut self`, or else its
/// buffers stay valid for a grace period after it has left.
pub struct KernelWq<T> {
    pub(super) queue: Arc<WrQueue<T>>,
    pub(super) cq: KernelCq,
    pub(super) qp: QpAddress,
    /// What the buffers of inline requests point into.
    pub(super) _inline: Option<Arc<SharedMemory>>,
}

impl<T: Copy> KernelWq<T> {
    /// The request `index` places from the oldest.
    pub fn request(&self, index: u32) -> Option<T> {
        self.queue.requests.lock().get(index).map(|wqe| wqe.request)
    }

    /// How many requests it holds.
    pub fn waiting(&self) -> u32 {
        self.queue.requests.lock().len()
    }

    /// Buffer `nth` of that request.
    pub fn buffer<'a>(&'a self, index: u32, nth: u32, _: &'a Bh) -> Option<Buffer<'a>> {
        let sge = self.queue.requests.lock().sges(index).nth(nth as usize)?;
        // SAFETY: The borrow of `self` rules out `&mut self`, and the `Bh` holds off grace periods.
        // By the type invariant, the buffer therefore stays valid for `'a`.
        Some(unsafe { sge.buffer() })
    }

    /// Completes the oldest request, after `correct` has amended `completion` to suit it.
    #[inline]
    pub(super) fn finish(
        &mut self,
        mut completion: Completion,
        correct: impl FnOnce(&T, &mut Completion),
    ) -> Result<(), Overflow> {
        // With the lock held throughout, nothing is added to the CQ once the queue has closed.
        let mut requests = self.queue.requests.lock();
        let Some(Wqe {
            id,
            signaled,
            request,
        }) = requests.pop().filter(|_| requests.is_open())
        else {
            return Ok(());
        };
        if !signaled && completion.status == WcStatus::SUCCESS {
            return Ok(());
        }
        correct(&request, &mut completion);
        self.cq.push(Cqe {
            id,
            qp: self.qp,
            completion,
        })
    }

    /// Discards every request, with no completion.
    pub fn clear(&mut self) {
        self.queue.requests.lock().discard(false);
    }
}

impl KernelWq<SendWr> {
    /// Completes the oldest request. It is put in the CQ unless it is unsignalled and has succeeded.
    pub fn complete(&mut self, completion: &Completion) -> Result<(), Overflow> {
        self.finish(*completion, |request, completion| {
            // This bit is how a consumer tells what kind of thing the identifier points to.
            completion.opcode.0 &= !WcOpcode::RECV.0;
            completion.length = request.length;
        })
    }
}
