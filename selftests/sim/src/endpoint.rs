// SPDX-License-Identifier: GPL-2.0

//! A QP on its machine, driven as a driver would drive it.

use crate::work::Work;
use crate::{Machine, US};
use roce::wire::{Packet, Train, Transport, GRH_LEN};
use roce::{Instant, Progress, Qp, Qpn, Reply, State};
use std::collections::VecDeque;

const PAGE_FETCH: u64 = 30 * US;

pub struct Endpoint {
    pub qp: Qp<Vec<Reply>>,
    pub number: Qpn,
    pub host: Machine,
    /// The budget for each run.
    pub budget: u32,
    /// The most packets to take between runs.
    pub batch: usize,
    /// The most packets from the middle of a message to take as one, and how many each run had.
    pub longest_run: u32,
    pub runs: Vec<u32>,
    inbox: VecDeque<Vec<u8>>,
    stalled: bool,
    due: bool,
}

impl Endpoint {
    /// What every UD receive starts with.
    pub const GRH: [u8; GRH_LEN] = [0x6b; GRH_LEN];

    pub(crate) fn new(transport: Transport, side: usize, seed: u64) -> Self {
        let number = Qpn::new(0x11 + side as u32);
        Self {
            qp: Qp::new(transport, number),
            number,
            host: Machine::new(side, seed),
            budget: 1024,
            batch: usize::MAX,
            longest_run: 1,
            runs: Vec::new(),
            inbox: VecDeque::new(),
            stalled: false,
            due: false,
        }
    }

    /// Posts requests and rings the doorbell.
    pub fn post(&mut self, work: impl IntoIterator<Item = Work>) {
        self.host.requests.extend(work);
        self.due = true;
    }

    pub fn set_state(&mut self, state: State) {
        self.qp.set_state(state);
        self.due = true;
    }

    /// Hands over a packet whose ICRC is taken to be right.
    pub fn deliver(&mut self, bytes: Vec<u8>) {
        self.inbox.push_back(bytes);
    }

    /// Offers it a train whole, unless that would overtake a packet. Says whether it was taken.
    pub(crate) fn offer(&mut self, now: Instant, train: &Train, payload: Vec<u8>) -> bool {
        if !self.inbox.is_empty() {
            return false;
        }
        (self.host.lent, self.due) = (Some(payload), true);
        let is_taken = bounded(&mut self.host, 0, |host| {
            self.qp.receive_whole(host, now, train)
        });
        self.host.lent = None;
        is_taken
    }

    fn has_input(&self) -> bool {
        !self.stalled && !self.inbox.is_empty()
    }

    pub(crate) fn next_turn(&self, now: Instant) -> Option<Instant> {
        let soon = (self.due || self.has_input()).then_some(now);
        let times = [soon, self.qp.deadline(), self.host.pager.fetching];
        times.into_iter().flatten().min()
    }

    /// Gives the QP the oldest packet, or a run that starts with it. Says how many it took.
    fn receive(&mut self, now: Instant) -> usize {
        let Ok(mut packet) = Packet::parse(&self.inbox[0]) else {
            return 1;
        };
        let mut buffer = Vec::new();
        if self.longest_run > 1 && self.qp.is_next(&packet) {
            let segment = self.inbox[0].len();
            let alike = self.inbox.iter().take_while(|bytes| bytes.len() == segment);
            // One more than may be taken, to see that it is not.
            for bytes in alike.take(self.longest_run as usize + 1) {
                buffer.extend_from_slice(bytes);
            }
            packet.extend(&buffer, segment, self.longest_run);
            assert!(packet.psns() <= self.longest_run);
        }
        let outcome = bounded(&mut self.host, 0, |host| {
            self.qp.receive(host, now, &packet, || Self::GRH)
        });
        if outcome.is_err() {
            return 0;
        }
        self.runs
            .extend(Some(packet.psns()).filter(|packets| *packets > 1));
        packet.psns() as usize
    }

    pub(crate) fn take_turn(&mut self, now: Instant) {
        if self.next_turn(now).is_none_or(|turn| turn > now) {
            return;
        }
        let host = &mut self.host;
        host.nic.now = now;
        if host.pager.fetching.take_if(|ready| *ready <= now).is_some() {
            host.pager.grace = 4;
            self.stalled = false;
        }

        for _ in 0..self.batch {
            if !self.has_input() {
                break;
            }
            let taken = self.receive(now);
            self.stalled = taken == 0;
            self.inbox.drain(..taken);
        }

        let host = &mut self.host;
        let progress = bounded(host, self.budget, |host| {
            self.qp.run(host, now, self.budget)
        });
        self.due = progress == Progress::More;
        assert!(host.nic.queue.len() <= 2 * self.budget as usize + 1);
        assert!(self.qp.deadline().is_none_or(|deadline| deadline > now));
        if std::mem::take(&mut host.pager.wanted) {
            host.pager.fetching.get_or_insert(now.plus(PAGE_FETCH));
        }
    }
}

/// Makes a call into the engine, whose work must be in proportion to its `budget` and to the
/// requests that are under way, and not to what a packet says or to the depth of a queue.
fn bounded<T>(host: &mut Machine, budget: u32, call: impl FnOnce(&mut Machine) -> T) -> T {
    let each = 8 + host.nic.max_followers as usize;
    let limit = host.calls + each * (budget as usize + 1) + 2 * host.fetched;
    let outcome = call(host);
    assert!(host.calls <= limit, "one call did too much");
    outcome
}
