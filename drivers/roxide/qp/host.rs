// SPDX-License-Identifier: GPL-2.0

//! The transport's host for the length of one pass, and its view of the work queues.

use super::pair::{QueuePair, Receives, Resources};
use crate::clock::Moment;
use crate::cq::CompletionQueue;
use crate::mr::Recent;
use crate::port::counters::Counter;
use crate::wq::Finished;
use ibcore::types::{WcFlags, WcOpcode, WcStatus};
use ibcore::wq::Completion;
use kext::mem::Sink;
use kext::sync::Bh;
use roce::host::WqeState;
use roce::moderation::Urgency;
use roce::wire::{ImmOrInv, Transport};
use roce::{Instant, Queues, Received, Request, Status};

/// Fills a sink with what another QP is sending, from an offset on.
pub(super) type Lender<'a> = dyn FnMut(u32, Sink<'_>) -> Option<()> + 'a;

pub(super) struct QpHost<'a, 'r> {
    pub(super) qp: &'a QueuePair,
    pub(super) bh: &'a Bh,
    /// When the pass began.
    pub(super) now: Instant,
    pub(super) resources: &'r mut Resources,
    /// The VLAN of the packet that is being handled, and whether it is IPv6.
    pub(super) origin: (Option<u16>, bool),
    pub(super) moment: Moment,
    /// Whether the batch that is being filled may have more than one packet.
    pub(super) is_segmented: bool,
    /// Whether that batch is for a QP of this device.
    pub(super) is_loopback: bool,
    /// Whether the request that is failing names an address handle that its QP cannot use.
    pub(super) has_bad_ah: bool,
    /// A QP of this device that has been sent to, and must run next.
    pub(super) peer: Option<&'a QueuePair>,
    pub(super) recent: Recent<'a>,
    /// Reads the payload of a run that comes by loopback.
    pub(super) lender: Option<&'r mut Lender<'r>>,
}

impl<'a, 'r> QpHost<'a, 'r> {
    pub(super) fn new(
        qp: &'a QueuePair,
        bh: &'a Bh,
        now: Instant,
        resources: &'r mut Resources,
    ) -> Self {
        Self {
            qp,
            bh,
            now,
            resources,
            origin: (None, false),
            moment: Moment::default(),
            is_segmented: false,
            is_loopback: false,
            has_bad_ah: false,
            peer: None,
            recent: Recent::default(),
            lender: None,
        }
    }

    fn post(
        &mut self,
        cq: &CompletionQueue,
        finished: Finished,
        completion: &Completion,
        status: Status,
        solicited: bool,
    ) {
        let urgency = match status {
            Status::Success if solicited => Urgency::Solicited,
            Status::Success => Urgency::Ordinary,
            // The transport has reported that one as the peer's fault.
            _ if completion.status == WcStatus::LOC_ACCESS_ERR => Urgency::Error,
            _ => {
                self.explain(status);
                Urgency::Error
            }
        };
        let added = match finished {
            Finished::ForProcess(id) => {
                cq.add(id, self.qp.number, completion, urgency, self.moment)
            }
            Finished::ForKernel(stored) => cq.announce(stored, urgency),
        };
        self.resources.overflowed |= added.is_err();
    }
}

/// The transport numbers its statuses as the verbs API does.
fn completion(status: Status, opcode: WcOpcode, length: u32) -> Completion {
    Completion::new(WcStatus(status as u32), opcode, length)
}

impl Queues for QpHost<'_, '_> {
    #[inline(always)]
    fn request(&mut self, index: u32) -> Option<Request> {
        let is_datagram = self.qp.transport == Transport::Ud;
        (self
            .resources
            .sends
            .fetch(index, &self.qp.caps, is_datagram))
        .map(|wqe| wqe.request)
    }

    #[inline]
    fn wqe_state(&mut self, index: u32) -> Option<&mut WqeState> {
        self.resources.sends.state(index)
    }

    fn complete_request(&mut self, mut status: Status) {
        if status == Status::LocalProtection && core::mem::take(&mut self.has_bad_ah) {
            status = Status::LocalOperation;
        }
        let Some(wqe) = self.resources.sends.get(0) else {
            return;
        };
        let (qp, opcode, signaled) = (self.qp, wqe.completes_as, wqe.signaled);
        let completion = completion(status, opcode, wqe.request.length);
        // The entry is freed first, so that whoever sees the completion can post into it.
        let Some(finished) = self.resources.sends.finish(&completion) else {
            return;
        };
        if opcode == WcOpcode::SEND && status == Status::Success {
            qp.port().count(Counter::Sends, 1);
        }
        self.resources.finished_unseen = !signaled && !qp.signal_all && status == Status::Success;
        if !self.resources.finished_unseen {
            let is_acked = qp.transport == Transport::Rc
                && status == Status::Success
                && matches!(opcode, WcOpcode::SEND | WcOpcode::RDMA_WRITE);
            self.moment.is_shared &= is_acked;
            self.post(&qp.send_cq, finished, &completion, status, false);
            self.moment.is_shared = is_acked;
        }
    }

    fn claim_receive(&mut self) -> Option<u32> {
        let Resources {
            receives, receive, ..
        } = self.resources;
        if receive.size().is_none() {
            match receives {
                Receives::Own(queue) => queue.take(receive),
                Receives::Shared(shared) => shared.take(receive, self.bh),
            }?;
        }
        receive.size()
    }

    fn complete_receive(&mut self, received: &Received) {
        self.resources.coalescer.interrupt();
        self.moment.is_shared = false;
        let qp = self.qp;
        let opcode = if received.by_write {
            WcOpcode::RECV_RDMA_WITH_IMM
        } else {
            WcOpcode::RECV
        };
        let mut completion = completion(received.status, opcode, received.length);
        // The bad key of a WRITE is not the receive's own.
        if received.by_write && received.status == Status::LocalProtection {
            completion.status = WcStatus::LOC_ACCESS_ERR;
        }
        completion.source_qp = received.source.get();
        (completion.flags, completion.extra) = match received.trailer {
            ImmOrInv::None => (WcFlags::EMPTY, [0; 4]),
            ImmOrInv::Immediate(data) => (WcFlags::WITH_IMM, data),
            ImmOrInv::Invalidate(key) => (WcFlags::WITH_INVALIDATE, key.0.to_ne_bytes()),
        };
        if received.status == Status::Success {
            qp.port().count(Counter::Receives, 1);
            if qp.transport == Transport::Ud {
                completion.flags = completion.flags | WcFlags::GRH;
                (completion.vlan, completion.is_ipv6) = self.origin;
            }
        }
        if let Some(finished) = self.resources.receive.finish(&completion) {
            self.post(
                &qp.receive_cq,
                finished,
                &completion,
                received.status,
                received.solicited,
            );
        }
    }

    fn holds_receive(&self) -> bool {
        self.resources.receive.size().is_some()
    }

    fn shares_receives(&self) -> bool {
        matches!(self.resources.receives, Receives::Shared(_))
    }
}
