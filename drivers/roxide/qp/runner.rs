// SPDX-License-Identifier: GPL-2.0

//! Runs a QP: for a doorbell, a packet, its timer or its worker.
//!
//! Whoever has the news takes the QP's lock and gives it a turn, there and then. The worker is only
//! for what is left when a turn's budget runs out, for page faults, and for callers that have
//! interrupts off.

use super::session::Session;
use super::{Arrival, Inner, QueuePair};
use crate::log::report;
use kernel::sync::atomic::Relaxed;
use rdma::sync::{Bh, OnTimer, OnWork, Timer, Work};
use rdma::verbs::abi::IB_EVENT_QP_FATAL;
use roce::wire::Transport;
use roce::{Instant, Progress, State};

/// The packets that a QP may send in one turn, as requests and again as responses.
const SEND_BUDGET: u32 = 128;

/// The buffers that it may take from its inbox in one turn.
const INBOX_BUDGET: usize = 32;

/// The buffers that an inbox holds.
const INBOX_LIMIT: usize = 512;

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

    /// Runs the QP, and then any QP of this device that it has sent to.
    pub(crate) fn drive(&self, bh: &Bh, mut arrival: Option<Arrival>) {
        let mut qp = self;
        for _ in 0..MAX_TURNS {
            match qp.turn(bh, arrival.take()) {
                Some(next) => qp = next,
                None => return,
            }
        }
        qp.work.queue();
    }

    /// Leaves an arrival for the QP's next turn, and says whether there was room.
    pub(super) fn post_to_inbox(&self, arrival: Arrival, bh: &Bh) -> bool {
        let mut inbox = self.inbox.lock(bh);
        self.has_mail.store(true, Relaxed);
        inbox.make_room(INBOX_LIMIT) && inbox.push(arrival).is_ok()
    }

    fn take_from_inbox(&self, bh: &Bh) -> Option<Arrival> {
        if !self.has_mail.load(Relaxed) {
            return None;
        }
        let mut inbox = self.inbox.lock(bh);
        self.has_mail.store(inbox.len() > 1, Relaxed);
        inbox.pop()
    }

    /// Gives the QP one turn. Returns a QP that now has mail from it.
    fn turn<'a>(&'a self, bh: &'a Bh, mut arrival: Option<Arrival>) -> Option<&'a Self> {
        let mut guard = self.inner.lock(bh);
        let Inner {
            engine,
            resources,
            stalled,
            alarm,
            ..
        } = &mut *guard;
        let now = crate::now();
        if self.transport == Transport::Ud {
            engine.attributes_mut().mtu = self.device.mtu();
        }
        let was_paging = resources.paging.wanted.is_some();
        let mut session = Session::new(self, bh, resources);

        // A new arrival must not overtake those that are waiting.
        if let Some(late) = arrival.take_if(|_| stalled.is_some() || self.has_mail.load(Relaxed)) {
            if !self.post_to_inbox(late, bh) {
                report!(
                    self.device,
                    NoBuffer,
                    NoBuffer,
                    "QP {} dropped a packet while it waited for a page",
                    self.number.get()
                );
            }
        }
        if stalled.is_none() || !was_paging {
            for _ in 0..INBOX_BUDGET {
                let Some(next) = (arrival.take().or_else(|| stalled.take()))
                    .or_else(|| self.take_from_inbox(bh))
                else {
                    break;
                };
                *stalled = next.deliver(engine, &mut session, now).err();
                if stalled.is_some() {
                    break;
                }
            }
        }

        session.stamp = Default::default();
        let mut progress = engine.run(&mut session, now, SEND_BUDGET);
        if session.overflowed && engine.state() != State::Error {
            engine.set_state(State::Error);
            self.notifier.event(IB_EVENT_QP_FATAL);
        }
        if self.state.load(Relaxed) != engine.state() as u32 {
            self.publish(session.resources, engine.state());
            // A receive that was posted without seeing the new state must be flushed too.
            progress = progress.max(engine.run(&mut session, now, SEND_BUDGET));
        }
        let peer = session.peer;

        let starved = resources.sends.starved.then(|| now.plus(STARVED_NS));
        self.set_alarm(alarm, engine.deadline().or(starved));
        let has_mail = stalled.is_none()
            && self.has_mail.load(Relaxed)
            && !peer.is_some_and(|peer| core::ptr::eq(peer, self));
        if progress == Progress::More || has_mail || resources.paging.wanted.is_some() {
            self.work.queue();
        }
        peer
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
        self.inner.lock(bh).alarm = None;
        self.drive(bh, None);
    }
}

impl OnWork for QueuePair {
    fn work(&self) -> &Work<Self> {
        &self.work
    }

    fn run(&self) {
        let wanted = self.inner.lock(&Bh::disable()).resources.paging.wanted;
        let Some(request) = wanted else {
            return self.drive(&Bh::disable(), None);
        };
        let failed = (!request.serve(&self.device)).then_some(request);

        let bh = Bh::disable();
        self.inner.lock(&bh).resources.paging = crate::memory::Paging {
            wanted: None,
            failed,
        };
        self.drive(&bh, None);
        self.inner.lock(&bh).resources.paging.failed = None;
    }
}
