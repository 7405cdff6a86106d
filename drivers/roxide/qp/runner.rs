// SPDX-License-Identifier: GPL-2.0

//! Runs a QP: for a doorbell, a packet, its timer or its worker.
//!
//! Whoever has the news takes the QP's lock and gives it a turn, there and then. The worker is only
//! for what is left when a turn's budget runs out, for page faults and timeouts, and for callers that
//! have interrupts off.

use super::session::Session;
use super::{Arrival, Inner, QueuePair};
use crate::limits::MAX_CQE;
use crate::log::report;
use crate::memory::Paging;
use kernel::prelude::*;
use kernel::sync::atomic::Relaxed;
use kernel::sync::SpinLockGuard;
use rdma::sync::{Bh, Local, OnTimer, OnWork, Softirq, Timer, Work};
use rdma::verbs::abi::IB_EVENT_QP_FATAL;
use roce::wire::Transport;
use roce::{Instant, Progress, Reply, State};

/// The packets that a QP may send in one turn, as requests and again as responses.
const SEND_BUDGET: u32 = 128;

/// The buffers that it may take from its inbox in one turn.
const INBOX_BUDGET: usize = 32;

/// The turns that QPs of one device may hand on to each other before the worker takes over.
const MAX_TURNS: usize = 8;

/// How long to wait after failing to allocate.
const STARVED_NS: u64 = 1_000_000;

impl QueuePair {
    /// Runs the QP, from any context.
    pub(super) fn kick(&self) {
        match Bh::try_disable() {
            Some(bh) => self.drive(&bh, None),
            None => self.work.queue(),
        }
    }

    /// Answers a doorbell, from any context.
    pub(super) fn ring(&self) {
        if self.transport == Transport::Ud || !crate::COALESCE.is_on() {
            return self.kick();
        }
        let Some(bh) = Bh::try_disable() else {
            return self.work.queue();
        };
        let (now, mut guard) = (crate::now(), self.inner.lock(&bh));
        let Inner {
            engine,
            resources,
            alarm,
            ..
        } = &mut *guard;
        let is_ahead =
            || resources.finished_unseen || engine.is_sending() || !self.send_cq.is_empty();
        let returned = Instant(self.returned.load(Relaxed));
        if resources.coalescer.ring(now, returned, is_ahead) {
            return self.set_alarm(alarm, resources.coalescer.deadline());
        }
        self.drive_locked(guard, &bh, now);
        // What that has sent to this machine is received here, and is part of its cost.
        drop(bh);
        self.returned.store(crate::now().0, Relaxed);
    }

    /// Runs the QP, and then any QP of this device that it has sent to.
    #[inline]
    pub(crate) fn drive(&self, bh: &Bh, mut arrival: Option<Arrival>) {
        self.take_turns(bh, &mut arrival);
    }

    /// The same for a caller that has the lock.
    fn drive_locked(&self, mut guard: SpinLockGuard<'_, Inner>, bh: &Bh, now: Instant) {
        let next = self.turn(&mut guard, bh, now, &mut None);
        drop(guard);
        if let Some(next) = next {
            next.drive(bh, None);
        }
    }

    fn take_turns(&self, bh: &Bh, arrival: &mut Option<Arrival>) {
        let mut qp = self;
        for _ in 0..MAX_TURNS {
            let next = qp.turn(&mut qp.inner.lock(bh), bh, crate::now(), arrival);
            match next {
                Some(next) => qp = next,
                None => return,
            }
        }
        qp.work.queue();
    }

    /// Puts the QP in error, and flushes as much as a CQ can hold before it returns. Sleeps.
    pub(super) fn abort(&self) {
        for _ in 0..MAX_CQE.div_ceil(SEND_BUDGET) {
            rdma::system::relax();
            let bh = Bh::disable();
            let Inner {
                engine, resources, ..
            } = &mut *self.inner.lock(&bh);
            if engine.state() == State::Reset {
                return;
            }
            engine.set_state(State::Error);
            if self.send(
                engine,
                &mut Session::new(self, &bh, crate::now(), resources),
            ) == Progress::Idle
            {
                return;
            }
        }
    }

    /// Gives the QP one turn, and takes the `arrival`. Returns a QP of this device that it has sent to.
    fn turn<'a>(
        &'a self,
        inner: &mut Inner,
        bh: &'a Bh,
        now: Instant,
        arrival: &mut Option<Arrival>,
    ) -> Option<&'a Self> {
        let Inner {
            engine,
            resources,
            stalled,
            ..
        } = inner;
        if self.transport == Transport::Ud {
            engine.attributes_mut().mtu = self.device.mtu();
        }
        resources.coalescer.release(now);
        let mut session = Session::new(self, bh, now, resources);
        if arrival.is_some() || stalled.is_some() || self.inbox.has_mail() {
            self.receive(engine, &mut session, stalled, arrival);
        }
        if !engine.is_sending() {
            session.resources.outlet.order.leave_home();
        }
        let progress = self.send(engine, &mut session);
        let peer = session.peer;
        self.schedule(inner, bh, now, progress, peer);
        peer
    }

    /// Gives the transport what has arrived, oldest first.
    fn receive(
        &self,
        engine: &mut roce::Qp<KVec<Reply>>,
        session: &mut Session<'_, '_>,
        stalled: &mut Option<KBox<Arrival>>,
        arrival: &mut Option<Arrival>,
    ) {
        let bh = session.bh;
        if let Some(late) = arrival.take_if(|_| stalled.is_some() || self.inbox.has_mail()) {
            if !self.inbox.post(late, &self.device, bh) {
                self.report_no_room();
            }
        }
        if stalled.is_some() && session.resources.paging.wanted.is_some() {
            return;
        }
        if let Some(oldest) = stalled.take() {
            *arrival = Some(KBox::into_inner(oldest));
        }
        for _ in 0..INBOX_BUDGET {
            if arrival.is_none() {
                *arrival = self.inbox.take(bh);
            }
            let Some(next) = arrival else { break };
            if next.deliver(engine, session).is_err() {
                *stalled = arrival
                    .take()
                    .and_then(|rest| KBox::new(rest, GFP_ATOMIC).ok());
                if stalled.is_none() {
                    self.report_no_room();
                }
                break;
            }
            *arrival = None;
        }
        session.moment = Default::default();
    }

    #[cold]
    fn report_no_room(&self) {
        report!(
            self.device,
            NoBuffer,
            NoBuffer,
            "QP {} dropped a packet while it waited for a page",
            self.number.get()
        );
    }

    /// Lets the transport send or flush, and follows any change of its state.
    fn send(&self, engine: &mut roce::Qp<KVec<Reply>>, session: &mut Session<'_, '_>) -> Progress {
        let mut progress = Progress::Idle;
        loop {
            progress = progress.max(engine.run(session, session.now, SEND_BUDGET));
            if core::mem::take(&mut session.resources.overflowed) && engine.state() != State::Error
            {
                engine.set_state(State::Error);
                self.notifier.event(IB_EVENT_QP_FATAL);
            }
            if self.state.load(Relaxed) == engine.state() as u32 {
                return progress;
            }
            // A receive that was posted without seeing the new state must be flushed too.
            self.publish(session.resources, engine.state());
        }
    }

    /// Arranges the next turn, if nothing else is sure to.
    fn schedule(
        &self,
        inner: &mut Inner,
        bh: &Bh,
        now: Instant,
        progress: Progress,
        next: Option<&Self>,
    ) {
        if let Some(answered) = &self.answered {
            answered.store(inner.resources.sends.answered().unwrap_or(0), Relaxed);
        }
        let starved = inner.resources.sends.starved.then(|| now.plus(STARVED_NS));
        self.set_alarm(&mut inner.alarm, inner.engine.deadline().or(starved));
        let has_mail = inner.stalled.is_none()
            && self.inbox.has_mail()
            && !next.is_some_and(|next| core::ptr::eq(next, self));
        let order = &mut inner.resources.outlet.order;
        if let Some(cpu) = order.take_errand() {
            self.errand.queue_on(cpu);
        }
        if progress == Progress::More {
            order.leave_to_worker(bh.cpu());
        }
        if progress == Progress::More || has_mail || inner.resources.paging.wanted.is_some() {
            self.work.queue();
        }
    }

    fn set_alarm(&self, alarm: &mut Option<Instant>, deadline: Option<Instant>) {
        if let Some(deadline) =
            deadline.filter(|deadline| alarm.is_none_or(|alarm| *deadline < alarm))
        {
            *alarm = Some(deadline);
            self.timer.set(deadline.0);
        }
    }
}

impl OnTimer for QueuePair {
    fn timer(&self) -> &Timer<Self> {
        &self.timer
    }

    fn expire(&self, bh: &Bh) {
        let (now, mut inner) = (crate::now(), self.inner.lock(bh));
        inner.alarm = None;
        let (held, timeout) = (
            inner.resources.coalescer.deadline(),
            inner.engine.deadline(),
        );
        let is_due = |deadline: Option<Instant>| deadline.is_some_and(|deadline| deadline <= now);
        if is_due(held) {
            self.drive_locked(inner, bh, now);
        } else if is_due(timeout) || inner.resources.sends.starved {
            // Timers that expire together run with no break, and a retry can repeat for ever.
            self.work.queue();
        } else {
            self.set_alarm(&mut inner.alarm, held);
            self.set_alarm(&mut inner.alarm, timeout);
        }
    }
}

impl OnWork<Local> for QueuePair {
    fn work(&self) -> &Work<Self, Local> {
        &self.work
    }

    fn run(&self) {
        let wanted = self.inner.lock(&Bh::disable()).resources.paging.wanted;
        let failed = wanted.filter(|request| !request.serve(&self.device));

        let bh = Bh::disable();
        let mut inner = self.inner.lock(&bh);
        if wanted.is_some() {
            inner.resources.paging = Paging {
                wanted: None,
                failed,
            };
        }
        inner.resources.outlet.order.resume();
        self.drive_locked(inner, &bh, crate::now());
        if failed.is_some() {
            self.inner.lock(&bh).resources.paging.failed = None;
        }
    }
}

impl OnWork<Softirq> for QueuePair {
    fn work(&self) -> &Work<Self, Softirq> {
        &self.errand
    }

    fn run(&self) {
        let bh = Bh::disable();
        let mut inner = self.inner.lock(&bh);
        // That CPU may have gone offline.
        inner.resources.outlet.order.leave_home();
        self.drive_locked(inner, &bh, crate::now());
    }
}
