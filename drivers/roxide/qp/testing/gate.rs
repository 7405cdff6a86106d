// SPDX-License-Identifier: GPL-2.0

//! Stands between the send queue and the transport. Each new request is offered to the rules and, in
//! strict mode, checked and then kept waiting, as a card that is busy may keep it.

use crate::qp::host::QpHost;
use crate::qp::log::Topic;
use crate::qp::pair::Engine;
use crate::qp::test_state::{Admitted, Slots, Testing};
use crate::wq::{Detail, Wqe};
use ibcore::types::WcStatus;
use kernel::prelude::*;
use kext::fifo::Fifo;
use roce::{Operation, Psn, Qpn, State, Status};
use rules::{draw, Action, Subject};

/// The most requests that wait at once, which is as many as the send queue has under way.
const MAX_ADMITTED: usize = 256;

/// A request that uses a receive waits for one to two of these. Any other waits for four to six, so
/// that a SEND on another QP overtakes it.
const DELAY_UNIT_NS: u64 = 500_000;

/// The first requests of a QP wait this many times as long, since the code that comes after them is
/// running for the first time, and may have to be paged in.
const COLD_REQUESTS: u64 = 16;
const COLD_FACTOR: u64 = 8;

/// Of later requests, one in this many waits as the other kind would.
const SWAPPED: u64 = 8;

const RETRY_NS: u64 = 1_000_000;

fn delay_ns(seed: u64, nth: u64, wqe: &Wqe) -> u64 {
    let bits = draw(seed, nth);
    let is_cold = nth < COLD_REQUESTS;
    let is_swapped = !is_cold && (bits >> 32) % SWAPPED == 0;
    let is_send = matches!(
        wqe.request.operation,
        Operation::Send(_) | Operation::Datagram { .. }
    );
    let delay = match is_send != is_swapped {
        true => (bits % DELAY_UNIT_NS).wrapping_add(DELAY_UNIT_NS),
        false => (bits % (2 * DELAY_UNIT_NS)).wrapping_add(4 * DELAY_UNIT_NS),
    };
    delay.wrapping_mul(if is_cold { COLD_FACTOR } else { 1 })
}

impl QpHost<'_, '_> {
    /// Calls `work` with the QP's [`Testing`], which the host lacks meanwhile.
    pub(super) fn with_testing<T>(
        &mut self,
        work: impl FnOnce(&mut Self, &mut Testing) -> T,
    ) -> Option<T> {
        let mut testing = self.resources.testing.take()?;
        let result = work(self, &mut testing);
        self.resources.testing = Some(testing);
        Some(result)
    }

    /// Starts or stops testing the QP, as its scopes now say. With no memory, it starts at a later pass.
    #[cold]
    pub(in crate::qp) fn follow_scopes(&mut self) {
        let (qp, resources) = (self.qp, &mut *self.resources);
        if resources.testing.is_none() {
            resources.testing = Self::start_testing(resources.sends.fetched());
        }
        let Some(testing) = &mut resources.testing else {
            return;
        };
        // Delaying the connection manager would test nothing of a program's.
        let seed = qp.owner.strict_seed().filter(|_| qp.number != Qpn::GSI);
        let seed = seed.map(|seed| draw(seed, qp.ordinal.into()));
        if core::mem::replace(&mut testing.seed, seed).is_some() != seed.is_some() {
            testing.slots = Slots::default();
            resources.sends.set_keeps_slots(seed.is_some());
        }
        if !qp.owner.is_tested() && testing.delayed.is_empty() && testing.placement.is_none() {
            resources.testing = None;
        }
    }

    /// The requests that are `under_way` already are left alone.
    fn start_testing(under_way: u32) -> Option<KBox<Testing>> {
        let mut testing = KBox::new(Testing::default(), GFP_ATOMIC).ok()?;
        for _ in 0..under_way {
            testing.admitted.make_room(MAX_ADMITTED);
            testing.admitted.push(Admitted::default()).ok()?;
        }
        testing.released = under_way;
        Some(testing)
    }

    /// Admits what has been posted, and releases what has waited long enough.
    #[cold]
    pub(in crate::qp) fn run_gate(&mut self, engine: &Engine) {
        self.with_testing(|host, testing| {
            testing.is_flushing = matches!(engine.state(), State::SendError | State::Error);
            testing.retry = None;
            if engine.state() == State::Error {
                testing.placement = None;
                testing.delayed = Fifo::new();
            }
            if matches!(engine.state(), State::ReadyToSend | State::SendDrain) {
                host.admit(testing, engine, false);
                host.release(testing);
            }
        });
    }

    /// Makes the report that a request was waiting for, since the QP is about to be reset.
    #[cold]
    pub(in crate::qp) fn close_gate(&mut self, engine: &Engine) {
        self.with_testing(|host, testing| {
            if testing.slots.overposted.is_some() && engine.state() == State::ReadyToSend {
                host.admit(testing, engine, true);
            }
        });
    }

    fn admit(&mut self, testing: &mut Testing, engine: &Engine, last_chance: bool) {
        let (mtu, first) = (engine.attributes().mtu, testing.admitted.len() as u32);
        let mut next_psn = None;
        for index in first..MAX_ADMITTED as u32 {
            let Some(wqe) = self.fetch(index).copied() else {
                return;
            };
            let is_checked = testing.is_strict() && !self.qp.owner.is_kernel();
            // The device itself may yet change the buffer, with a response.
            let is_summed = is_checked && !testing.awaits_response();
            let sum = is_summed.then(|| self.sum(index, &wqe)).flatten();
            let is_absent = is_summed && sum.is_none() && self.resources.paging.wanted.is_some();
            if (is_absent && !last_chance)
                || !testing.admitted.make_room(MAX_ADMITTED)
                || (is_checked && !self.check_slot(&mut testing.slots, index, &wqe, last_chance))
            {
                testing.retry = Some(self.now.plus(RETRY_NS));
                return;
            }
            let after = |psn: Psn, wqe: &Wqe| psn.plus(wqe.request.psns(mtu));
            let earlier = (0..index).filter_map(|nth| self.resources.sends.get(nth));
            let psn =
                next_psn.unwrap_or_else(|| earlier.fold(engine.send_status().oldest_psn, after));
            next_psn = Some(after(psn, &wqe));
            testing.slots.latest_id = wqe.id;

            let mut admitted = Admitted::default();
            if is_checked {
                self.check_fence(&testing.admitted, index, &wqe);
                self.check_mapped(index, &wqe);
                (admitted.sink, admitted.sum) = (self.sink(index, &wqe), sum);
            }
            if let Some(seed) = testing.seed {
                self.check_attributes(engine, index, &wqe);
                admitted.release = self.now.plus(delay_ns(seed, testing.requests, &wqe));
                testing.requests = testing.requests.wrapping_add(1);
            }
            self.apply_request_rules(index, &wqe, psn);
            let _ = testing.admitted.push(admitted);
        }
    }

    fn apply_request_rules(&mut self, index: u32, wqe: &Wqe, psn: Psn) {
        let (qp, mut status) = (self.qp, None);
        let subject = Subject::Request(wqe.opcode.into());
        qp.owner
            .apply_rules(subject, Some(qp.number), Some(psn.get()), |action| {
                if let Action::FailWr(first) = action {
                    status.get_or_insert(WcStatus(first.into()));
                }
            });
        if let Some(status) = status {
            (self.resources.sends).fail(index, Status::LocalOperation, Detail::Injected(status));
        }
    }

    /// Reports what the specification lets pass, and cards do not.
    fn check_attributes(&mut self, engine: &Engine, index: u32, wqe: &Wqe) {
        let (attributes, request) = (engine.attributes(), &wqe.request);
        let mtu = attributes.mtu.bytes();
        if matches!(request.operation, Operation::Datagram { .. }) && request.length > mtu {
            self.report_misuse(
                Topic::OversizedDatagram,
                fmt!("{wqe} is longer than the port's MTU of {mtu}, which a card fails: split it"),
            );
            (self.resources.sends).fail(index, Status::LocalLength, Detail::Oversized);
        }
        let is_reliable = self.qp.transport == roce::wire::Transport::Rc;
        if is_reliable && request.expects_reply() && attributes.max_rd_atomic == 0 {
            self.report_misuse(Topic::NoInitiatorDepth, fmt!(
                "{wqe} was posted with a max_rd_atomic of 0, so another device may never send it: set that, or rdma_cm's initiator_depth, to 1 or more"
            ));
        }
    }

    fn release(&mut self, testing: &mut Testing) {
        let (now, is_strict) = (self.now, testing.is_strict());
        let is_due = |next: &&Admitted| next.release <= now || !is_strict;
        while let Some(next) = testing
            .admitted
            .get(testing.released as usize)
            .filter(is_due)
        {
            if let Some(sum) = next.sum.filter(|_| is_strict) {
                self.check_unchanged(testing.released, sum);
            }
            testing.released = testing.released.wrapping_add(1);
        }
    }

    /// Takes note that the oldest request is finishing, and says whether the process may have its slot.
    #[cold]
    pub(in crate::qp) fn retire(&mut self, has_completion: bool) -> bool {
        let retire = |host: &mut Self, testing: &mut Testing| {
            if testing.admitted.len() == MAX_ADMITTED {
                testing.retry = Some(host.now);
            }
            testing.admitted.pop();
            testing.released = testing.released.saturating_sub(1);
            !testing.is_strict()
                || host.qp.owner.is_kernel()
                || host.retire_slot(&mut testing.slots, has_completion)
        };
        self.with_testing(retire).unwrap_or(true)
    }
}
