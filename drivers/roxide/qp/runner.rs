// SPDX-License-Identifier: GPL-2.0

//! Runs a QP: for a doorbell, a packet, its timer or its worker.
//!
//! Whichever of those comes takes the QP's lock and makes a pass at once. The worker is only
//! for what is left when a pass's budget runs out, for page faults and timeouts, and for callers that
//! have interrupts off.

use super::arrival::{Arrival, Origin};
use super::host::QpHost;
use super::log::Topic;
use super::pair::{Engine, Inner, QueuePair, NEVER};
use crate::limits::MAX_WR;
use crate::mr::Paging;
use crate::params;
use crate::port::counters::Counter;
use crate::system;
use ibcore::types::{Event, QpState};
use kernel::prelude::*;
use kernel::sync::atomic::Relaxed;
use kernel::sync::SpinLockGuard;
use kext::net::{Incoming, NetDev};
use kext::sync::{Bh, Local, OnTimer, OnWork, Softirq, Timer, Work};
use roce::wire::Transport;
use roce::{Instant, Progress, State};
use softrdma::Interface;

/// The packets that a QP may send in one pass, as requests and again as responses.
const SEND_BUDGET: u32 = 128;

/// The buffers that a QP may take from its backlog in one pass.
const BACKLOG_BUDGET: usize = 32;

/// The passes that QPs of one device may hand on to each other before the worker takes over.
const MAX_PASSES: usize = 8;

/// The page faults that a doorbell serves itself in strict mode.
const MAX_DOORBELL_FAULTS: usize = 8;

/// How long to wait after failing to allocate.
const STARVED_NS: u64 = 1_000_000;

/// The stock provider posts a receive with no system call, so a QP in error looks for receives to
/// flush. It waits this long at first, and then twice as long each time, up to a second.
const FIRST_FLUSH_POLL_NS: u64 = 4_000_000;
const MAX_FLUSH_POLL_DOUBLINGS: u8 = 8;

impl QueuePair {
    /// Runs the QP, from any context.
    fn kick(&self) {
        match Bh::try_disable() {
            Some(bh) => self.drive(&bh, None),
            None => self.work.queue(),
        }
    }

    /// Takes note that a kernel consumer has posted receives, from any context.
    pub(crate) fn receives_posted(&self) {
        // Either this sees the error state, or the flush that follows entering it sees the receive.
        if self.state() == QpState::ERR {
            self.kick();
        }
    }

    /// Handles a buffer from the network that is for an address of `netdev`.
    #[inline]
    pub(crate) fn receive_from(
        &self,
        buffer: Incoming,
        (netdev, interface): (&NetDev, Interface),
        bh: &Bh,
    ) {
        let vlan = (self.transport == Transport::Ud).then(|| netdev.vlan_id());
        self.drive(
            bh,
            Some(Arrival::new(
                buffer,
                Origin::Network,
                vlan.flatten(),
                Some(interface),
            )),
        );
    }

    /// Answers a doorbell, from any context.
    pub(crate) fn doorbell(&self) -> Result {
        if self.state() < QpState::RTS {
            // A kernel consumer has been refused already.
            if !self.owner.is_kernel() {
                self.explain_early_post();
            }
            return Err(EINVAL);
        }
        match self.owner.is_tested() {
            false => self.send_or_hold(),
            true => self.ring_tested(),
        }
        Ok(())
    }

    #[cold]
    pub(super) fn explain_early_post(&self) {
        if self.send_cq.is_none() {
            return self.explain(fmt!("post_send: an XRC receive QP has no send queue"));
        }
        self.explain(fmt!(
            "post_send: it is in {}, and must be brought to RTS first",
            self.state().name()
        ));
    }

    /// Answers a doorbell at once, since strict mode must see each request as it was posted.
    #[cold]
    fn ring_tested(&self) {
        let Some(bh) = Bh::try_disable() else {
            return self.work.queue();
        };
        let (now, mut inner) = (system::now(), self.inner.lock(&bh));
        QpHost::new(self, &bh, now, &mut inner.resources).note_doorbell();
        self.drive_locked(inner, &bh, now);
        drop(bh);

        // That includes a buffer which is not paged in. A process's doorbell is a system call, and may sleep.
        let is_checked = !self.owner.is_kernel() && self.owner.strict_seed().is_some();
        for _ in 0..MAX_DOORBELL_FAULTS {
            if !is_checked
                || self
                    .inner
                    .lock(&Bh::disable())
                    .resources
                    .paging
                    .wanted
                    .is_none()
            {
                return;
            }
            OnWork::<Local>::run(self);
        }
    }

    /// Puts the QP in error for an injected `event`, unless it is in no state to fail.
    pub(super) fn fail(&self, event: rules::Event, bh: &Bh) {
        let (now, mut inner) = (system::now(), self.inner.lock(bh));
        if matches!(inner.engine.state(), State::Reset | State::Error) {
            return;
        }
        QpHost::new(self, bh, now, &mut inner.resources).log(
            Topic::Fatal,
            fmt!("the event {} was injected", event.name()),
        );
        inner.engine.set_state(State::Error);
        self.drive_locked(inner, bh, now);
        if event != rules::Event::DeviceFatal {
            self.notifier.event(Event::QP_FATAL);
        }
    }

    /// Sends what has been posted, or leaves it to go with the requests that are likely to follow.
    fn send_or_hold(&self) {
        if self.transport == Transport::Ud || !params::COALESCE.is_on() {
            return self.kick();
        }
        let Some(bh) = Bh::try_disable() else {
            return self.work.queue();
        };
        let (now, mut guard) = (system::now(), self.inner.lock(&bh));
        let Inner {
            engine,
            resources,
            alarm,
            ..
        } = &mut *guard;
        let resources = &mut **resources;
        let is_ahead = || resources.finished_unseen || engine.is_sending() || self.has_unpolled();
        let returned = Instant(self.returned.load(Relaxed));
        if resources.coalescer.ring(now, returned, is_ahead) {
            return self.set_alarm(alarm, resources.coalescer.deadline());
        }
        let cpu =
            (self.table.spreader.as_ref()).and_then(|_| params::SPREAD.is_on().then(|| bh.cpu()));
        if cpu.is_some_and(|cpu| self.hand_over(resources, cpu, now)) {
            return;
        }
        self.drive_locked(guard, &bh, now);
        // What that has sent to this machine is received here, and is part of its cost.
        drop(bh);
        let returned = system::now();
        self.returned.store(returned.0, Relaxed);
        if let Some((spreader, cpu)) = self.table.spreader.as_ref().zip(cpu) {
            spreader.on_sent(cpu, now, returned);
        }
    }

    /// Runs the QP, and then any QP of this device that it has sent to.
    #[inline]
    pub(super) fn drive(&self, bh: &Bh, mut arrival: Option<Arrival>) {
        self.run_passes(bh, &mut arrival);
    }

    /// Does as [`Self::drive`] does, for a caller that has the lock.
    fn drive_locked(&self, mut guard: SpinLockGuard<'_, Inner>, bh: &Bh, now: Instant) {
        let next = self.pass(&mut guard, bh, now, &mut None);
        drop(guard);
        if let Some(next) = next {
            next.drive(bh, None);
        }
    }

    fn run_passes(&self, bh: &Bh, arrival: &mut Option<Arrival>) {
        let mut qp = self;
        for _ in 0..MAX_PASSES {
            let next = qp.pass(&mut qp.inner.lock(bh), bh, system::now(), arrival);
            match next {
                Some(next) => qp = next,
                None => return,
            }
        }
        qp.work.queue();
    }

    /// Puts the QP in error, and flushes its queues before it returns. Sleeps.
    pub(crate) fn abort(&self) {
        for _ in 0..MAX_WR.div_ceil(SEND_BUDGET) {
            kext::system::cond_resched();
            let bh = Bh::disable();
            let Inner {
                engine, resources, ..
            } = &mut *self.inner.lock(&bh);
            if engine.state() == State::Reset {
                return;
            }
            engine.set_state(State::Error);
            let mut host = QpHost::new(self, &bh, system::now(), resources);
            let progress = self.send(engine, &mut host);
            host.peer.inspect(|next| next.work.queue());
            if progress == Progress::Idle {
                return;
            }
        }
    }

    /// Makes one pass, which takes the `arrival`. Returns a QP of this device that it has sent to.
    fn pass<'a>(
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
            engine.attributes_mut().mtu = self.port().mtu();
        }
        let mut host = QpHost::new(self, bh, now, resources);
        if host.resources.testing.is_some() || self.owner.is_tested() {
            host.follow_scopes();
            host.release_delayed();
        }
        let is_due = stalled.is_some() || self.backlog.is_pending();
        if is_due || arrival.is_some() {
            let is_mid_message = self.receive(engine, &mut host, stalled, arrival);
            // With no offload, most packets end here.
            if is_mid_message && !is_due && engine.owes_nothing() && host.resources.kept.is_none() {
                return host.peer;
            }
        }
        host.resources.coalescer.release(now);
        if host.resources.kept.is_some() && stalled.is_none() && host.deliver_kept(engine) {
            self.work.queue();
        }
        host.moment = Default::default();
        // A QP that had to go to another CPU for its turn at the window would lose that turn.
        if !engine.may_overtake() {
            host.resources.tx.cpu.unbind();
        }
        let progress = self.send(engine, &mut host);
        if host.resources.tx.cpu.helper.is_some() && !engine.is_sending() {
            self.release_helper(host.resources);
        }
        let peer = host.peer;
        self.schedule(inner, bh, now, progress, peer);
        peer
    }

    /// Gives the transport what has arrived, oldest first. Returns whether that was all from the middle
    /// of a message.
    fn receive(
        &self,
        engine: &mut Engine,
        host: &mut QpHost<'_, '_>,
        stalled: &mut Option<KBox<Arrival>>,
        arrival: &mut Option<Arrival>,
    ) -> bool {
        let bh = host.bh;
        if let Some(late) = arrival.take_if(|_| stalled.is_some() || self.backlog.is_pending()) {
            if !self.backlog.post(late, &self.table.backlog_quota, bh) {
                host.drop_for_room();
            }
        }
        if stalled.is_some() && host.resources.paging.wanted.is_some() {
            return false;
        }
        if let Some(oldest) = stalled.take() {
            *arrival = Some(KBox::into_inner(oldest));
        }
        let mut is_mid_message = true;
        for _ in 0..BACKLOG_BUDGET {
            if arrival.is_none() && self.backlog.is_pending() {
                *arrival = self.backlog.take(bh);
            }
            let Some(next) = arrival else {
                return is_mid_message;
            };
            let Ok(is_middle) = next.deliver(engine, host) else {
                *stalled = arrival
                    .take()
                    .and_then(|rest| KBox::new(rest, GFP_ATOMIC).ok());
                if stalled.is_none() {
                    host.drop_for_room();
                }
                break;
            };
            is_mid_message &= is_middle;
            *arrival = None;
        }
        false
    }

    /// Lets the transport send or flush, and follows any change of its state.
    fn send(&self, engine: &mut Engine, host: &mut QpHost<'_, '_>) -> Progress {
        let mut progress = Progress::Idle;
        loop {
            if host.resources.testing.is_some() {
                host.run_gate(engine);
            }
            progress = progress.max(engine.run(host, host.now, SEND_BUDGET));
            if core::mem::take(&mut host.resources.overflowed) && engine.state() != State::Error {
                host.log(Topic::Fatal, fmt!("it has failed, since its CQ overflowed"));
                engine.set_state(State::Error);
                self.notifier.event(Event::QP_FATAL);
            }
            if self.state.load(Relaxed) == engine.state() as u32 {
                return progress;
            }
            // A receive that was posted without seeing the new state must be flushed too.
            self.publish(host.resources, engine.state());
        }
    }

    /// Arranges the next pass, if nothing else is sure to.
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
        self.set_alarm(&mut inner.alarm, inner.engine.deadline());
        if inner.resources.sends.starved {
            self.set_alarm(&mut inner.alarm, Some(now.plus(STARVED_NS)));
        }
        if let Some(testing) = &inner.resources.testing {
            self.set_alarm(&mut inner.alarm, testing.deadline(now));
        }
        if inner.engine.state() == State::Error {
            self.poll_for_flush(inner, now, 0);
        }
        let is_pending = inner.stalled.is_none()
            && self.backlog.is_pending()
            && !next.is_some_and(|next| core::ptr::eq(next, self));
        let tx_cpu = &mut inner.resources.tx.cpu;
        if let Some(cpu) = tx_cpu.take_deferred() {
            self.tx_work.queue_on(cpu);
        }
        if progress == Progress::More {
            tx_cpu.worker_queued(bh.cpu());
        }
        if progress == Progress::More || is_pending || inner.resources.paging.wanted.is_some() {
            self.work.queue();
        }
    }

    /// Sets the timer to look for receives to flush, after this many `polls` have found none.
    #[cold]
    fn poll_for_flush(&self, inner: &mut Inner, now: Instant, polls: u8) {
        if let Some(count) = &mut inner.flush_polls {
            *count = polls.min(MAX_FLUSH_POLL_DOUBLINGS);
            let wait = FIRST_FLUSH_POLL_NS.wrapping_shl((*count).into());
            self.set_alarm(&mut inner.alarm, Some(now.plus(wait)));
        }
    }

    fn set_alarm(&self, alarm: &mut Instant, deadline: Option<Instant>) {
        if let Some(deadline) = deadline.filter(|deadline| deadline < alarm) {
            *alarm = deadline;
            self.timer.set(deadline.0);
        }
    }
}

impl OnTimer for QueuePair {
    fn timer(&self) -> &Timer<Self> {
        &self.timer
    }

    fn expire(&self, bh: &Bh) {
        let (now, mut inner) = (system::now(), self.inner.lock(bh));
        inner.alarm = NEVER;
        let (held, timeout) = (
            inner.resources.coalescer.deadline(),
            inner.engine.deadline(),
        );
        let is_due = |deadline: Option<Instant>| deadline.is_some_and(|deadline| deadline <= now);
        let is_retry_due = is_due(inner.engine.retry_deadline());
        if is_due(held) || (is_due(timeout) && !is_retry_due) {
            self.drive_locked(inner, bh, now);
        } else if inner.resources.testing.is_some()
            && !is_retry_due
            && inner.engine.state() != State::Error
        {
            // The timer is for something that strict mode or a rule has delayed, or has fired early.
            self.drive_locked(inner, bh, now);
        } else if is_retry_due || inner.resources.sends.starved {
            // Timers that expire together run with no break, and a retry can repeat for ever.
            self.work.queue();
        } else if let (State::Error, Some(polls)) = (inner.engine.state(), inner.flush_polls) {
            match inner
                .resources
                .own_receives()
                .is_some_and(|queue| queue.len() != 0)
            {
                true => self.work.queue(),
                false => self.poll_for_flush(&mut inner, now, polls.saturating_add(1)),
            }
            self.set_alarm(&mut inner.alarm, held);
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
        let failed = wanted.filter(|request| {
            self.port().count(Counter::PageFaults, 1);
            !request.serve(&self.table.keys)
        });

        let bh = Bh::disable();
        let mut inner = self.inner.lock(&bh);
        if wanted.is_some() {
            inner.resources.paging = Paging {
                wanted: None,
                failed,
            };
        }
        inner.resources.tx.cpu.worker_running();
        self.drive_locked(inner, &bh, system::now());
        if failed.is_some() {
            self.inner.lock(&bh).resources.paging.failed = None;
        }
    }
}

impl OnWork<Softirq> for QueuePair {
    fn work(&self) -> &Work<Self, Softirq> {
        &self.tx_work
    }

    fn run(&self) {
        let bh = Bh::disable();
        let mut inner = self.inner.lock(&bh);
        // That CPU may have gone offline.
        inner.resources.tx.cpu.unbind();
        self.drive_locked(inner, &bh, system::now());
    }
}
