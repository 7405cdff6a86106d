// SPDX-License-Identifier: GPL-2.0

//! The transport's host for the length of one pass, and its view of the work queues.

use super::arrival::Verdict;
use super::pair::{QueuePair, Receives, Resources};
use crate::clock::Moment;
use crate::cq::CompletionQueue;
use crate::mr::Recent;
use crate::pd::Domain;
use crate::port::counters::Counter;
use crate::srq::SharedQueue;
use crate::wq::{Finished, SendQueue, Wqe};
use ibcore::types::{WcFlags, WcOpcode, WcStatus};
use ibcore::wq::Completion;
use kext::mem::Sink;
use kext::sync::Bh;
use roce::host::WqeState;
use roce::moderation::Urgency;
use roce::wire::{ImmOrInv, Transport};
use roce::{Instant, Queues, Received, Request, Status};
use softrdma::trace;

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
    /// What the rules want for that packet.
    pub(super) verdict: Verdict,
    /// Whether its data is in place already.
    pub(super) is_stored: bool,
    /// Whether the batch that is being filled may have more than one packet.
    pub(super) is_segmented: bool,
    /// Whether that batch is for a QP of this device.
    pub(super) is_loopback: bool,
    /// Whether the request that is failing names an address handle that its QP cannot use.
    pub(super) has_bad_ah: bool,
    /// A QP of this device that has been sent to, and must run next.
    pub(super) peer: Option<&'a QueuePair>,
    pub(super) recent: Recent<'a>,
    /// The PD whose keys are valid: the QP's own, or that of `srq`.
    pub(super) domain: Domain,
    /// The SRQ that an XRC receive QP is working for.
    srq: Option<&'a SharedQueue>,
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
            verdict: Verdict::default(),
            is_stored: false,
            is_segmented: false,
            is_loopback: false,
            has_bad_ah: false,
            peer: None,
            recent: Recent::default(),
            domain: qp.domain,
            srq: None,
            lender: None,
        }
    }

    #[inline]
    pub(super) fn is_strict(&self) -> bool {
        (self.resources.testing.as_ref()).is_some_and(|testing| testing.is_strict())
    }

    /// The request `index` places from the oldest, whether or not the transport may have it yet.
    #[inline(always)]
    pub(super) fn fetch(&mut self, index: u32) -> Option<&Wqe> {
        let qp = self.qp;
        let trace_post = move |sends: &SendQueue, index| {
            if let Some(event) = trace::post() {
                qp.trace_post(event, sends.get(index));
            }
        };
        (self.resources.sends).fetch(index, &qp.caps, qp.transport == Transport::Ud, trace_post)
    }

    /// In strict mode, spoils the fields of a process's completion that the verbs leave undefined.
    #[cold]
    fn spoil(&self, completion: &mut Completion) {
        if !self.is_strict() || self.qp.owner.is_kernel() {
            return;
        }
        if completion.status != WcStatus::SUCCESS {
            (completion.opcode, completion.length) = match completion.opcode {
                WcOpcode::RECV | WcOpcode::RECV_RDMA_WITH_IMM => (WcOpcode::SEND, 0),
                _ => (WcOpcode::RECV, 0),
            };
        } else if matches!(completion.opcode, WcOpcode::SEND | WcOpcode::RDMA_WRITE) {
            completion.length = 0;
        }
    }

    fn post(
        &mut self,
        cq: &CompletionQueue,
        finished: Finished,
        completion: &Completion,
        solicited: bool,
    ) {
        let urgency = match completion.status {
            WcStatus::SUCCESS if solicited => Urgency::Solicited,
            WcStatus::SUCCESS => Urgency::Ordinary,
            _ => Urgency::Error,
        };
        if let Some(event) = trace::completion() {
            self.qp.trace_completion(event, &finished, completion);
        }
        let added = match finished {
            Finished::ForProcess(id) => {
                cq.add(id, self.qp.number, completion, urgency, self.moment)
            }
            Finished::ForKernel(stored) => cq.announce(stored, urgency),
        };
        self.resources.overflowed |= added.is_err();
    }
}

impl Queues for QpHost<'_, '_> {
    #[inline(always)]
    fn request(&mut self, index: u32) -> Option<Request> {
        if (self.resources.testing.as_ref()).is_some_and(|testing| !testing.has_released(index)) {
            return None;
        }
        self.fetch(index).map(|wqe| wqe.request)
    }

    #[inline]
    fn wqe_state(&mut self, index: u32) -> Option<&mut WqeState> {
        self.resources.sends.state(index)
    }

    fn complete_request(&mut self, status: Status) {
        let is_success = status == Status::Success;
        let status = match is_success {
            true => WcStatus::SUCCESS,
            false => self.explain_request(status),
        };
        let Some(wqe) = self.resources.sends.get(0) else {
            return;
        };
        let (qp, opcode) = (self.qp, wqe.completes_as);
        let is_seen = wqe.signaled || qp.signal_all || !is_success;
        let mut completion = Completion::new(status, opcode, wqe.request.length);
        let mut frees = true;
        if self.resources.testing.is_some() {
            frees = self.retire(is_seen);
            self.spoil(&mut completion);
        }
        // The entry is freed first, so that whoever sees the completion can post into it.
        let Some(finished) = self.resources.sends.finish(&completion, frees) else {
            return;
        };
        if opcode == WcOpcode::SEND && is_success {
            qp.port().count(Counter::Sends, 1);
        }
        self.resources.finished_unseen = !is_seen;
        if let Some(cq) = qp.send_cq.as_ref().filter(|_| is_seen) {
            let is_acked = qp.transport == Transport::Rc
                && is_success
                && matches!(opcode, WcOpcode::SEND | WcOpcode::RDMA_WRITE);
            self.moment.is_shared &= is_acked;
            self.post(cq, finished, &completion, false);
            self.moment.is_shared = is_acked;
        }
    }

    fn claim_receive(&mut self) -> Option<u32> {
        if self.verdict.has_no_receive {
            return None;
        }
        let Resources {
            receives, receive, ..
        } = self.resources;
        if receive.size().is_none() {
            match receives {
                Receives::Own(queue) => queue.take(receive),
                Receives::Shared(shared) => shared.take(receive, self.bh),
                Receives::Xrc(_) | Receives::None => self.srq?.take(receive, self.bh),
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
        let status = match received.status {
            Status::Success => WcStatus::SUCCESS,
            // The bad key of a WRITE is not the receive's own.
            Status::LocalProtection if received.by_write => WcStatus::LOC_ACCESS_ERR,
            status => self.explain_receive(status),
        };
        let mut completion = Completion::new(status, opcode, received.length);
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
        if self.resources.testing.is_some() {
            if self.is_strict() && !received.by_write {
                self.check_receive_mapped(received.length);
            }
            self.spoil(&mut completion);
        }
        // An XRC SRQ can be destroyed in the middle of a message, and its receive goes with it.
        let cq = (qp.receive_cq.as_ref()).or_else(|| Some(&self.srq?.xrc.as_ref()?.1));
        if let Some((finished, cq)) = self.resources.receive.finish(&completion).zip(cq) {
            self.post(cq, finished, &completion, received.solicited);
        }
    }

    fn holds_receive(&self) -> bool {
        self.resources.receive.size().is_some()
    }

    fn shares_receives(&self) -> bool {
        matches!(
            self.resources.receives,
            Receives::Shared(_) | Receives::Xrc(_)
        )
    }

    #[inline(never)]
    fn srq_number(&mut self, index: u32) -> u32 {
        self.resources.sends.srq_number(index).unwrap_or(0)
    }

    #[inline(never)]
    fn select_srq(&mut self, number: u32) -> bool {
        let Receives::Xrc(own) = self.resources.receives else {
            return false;
        };
        let found = self.qp.table.srqs.get(number, self.bh).map(|srq| &**srq);
        self.srq = found.filter(|srq| srq.xrc.as_ref().is_some_and(|(xrcd, _)| *xrcd == own));
        self.domain = self.srq.map_or(Domain::NONE, |srq| srq.domain);
        self.srq.is_some()
    }
}
