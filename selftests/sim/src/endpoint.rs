// SPDX-License-Identifier: GPL-2.0

//! A QP on its machine, driven as a driver would drive it.

use crate::machine::{Machine, Peer};
use crate::time::US;
use crate::work::Work;
use roce::wire::{Packet, PacketRun, Transport, GRH_LEN};
use roce::{Instant, Progress, Qp, Qpn, Reply, State};
use std::any::Any;
use std::collections::VecDeque;

const PAGE_FETCH: u64 = 30 * US;

pub struct Endpoint {
    pub qp: Qp<Vec<Reply>>,
    pub number: Qpn,
    pub host: Machine,
    /// The most packets to send in each pass.
    pub budget: u32,
    /// The most packets to receive in each pass.
    pub rx_budget: usize,
    /// The most MIDDLE packets to merge into one, and how many each merged packet had.
    pub max_merged: u32,
    pub merged: Vec<u32>,
    backlog: VecDeque<Vec<u8>>,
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
            rx_budget: usize::MAX,
            max_merged: 1,
            merged: Vec::new(),
            backlog: VecDeque::new(),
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
        self.backlog.push_back(bytes);
    }

    fn has_input(&self) -> bool {
        !self.stalled && !self.backlog.is_empty()
    }

    pub(crate) fn next_pass(&self, now: Instant) -> Option<Instant> {
        let soon = (self.due || self.has_input()).then_some(now);
        let times = [soon, self.qp.deadline(), self.host.pager.fetching];
        times.into_iter().flatten().min()
    }

    /// Gives the QP the oldest packet, merged with any that it can be. Returns how many it took.
    fn receive(&mut self, now: Instant) -> usize {
        let Ok(mut packet) = Packet::parse(&self.backlog[0]) else {
            return 1;
        };
        let mut buffer = Vec::new();
        if self.max_merged > 1 && self.qp.is_next(&packet) {
            let segment = self.backlog[0].len();
            let alike = self
                .backlog
                .iter()
                .take_while(|bytes| bytes.len() == segment);
            // One more than may be taken, to see that it is not.
            for bytes in alike.take(self.max_merged as usize + 1) {
                buffer.extend_from_slice(bytes);
            }
            packet.extend(&buffer, segment, self.max_merged);
            assert!(packet.psns() <= self.max_merged);
        }
        let outcome = bounded(&mut self.host, 0, |host| {
            self.qp.receive(host, now, &packet, || Self::GRH)
        });
        if outcome.is_err() {
            return 0;
        }
        self.merged
            .extend(Some(packet.psns()).filter(|packets| *packets > 1));
        packet.psns() as usize
    }

    pub(crate) fn pass(&mut self, now: Instant) {
        if self.next_pass(now).is_none_or(|next| next > now) {
            return;
        }
        let host = &mut self.host;
        host.nic.now = now;
        if host.pager.fetching.take_if(|ready| *ready <= now).is_some() {
            host.pager.grace = 4;
            self.stalled = false;
        }

        for _ in 0..self.rx_budget {
            if !self.has_input() {
                break;
            }
            let taken = self.receive(now);
            self.stalled = taken == 0;
            self.backlog.drain(..taken);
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

impl Peer for Endpoint {
    fn receive_loopback(&mut self, now: Instant, run: &PacketRun, payload: Vec<u8>) -> bool {
        if !self.backlog.is_empty() {
            return false;
        }
        (self.host.loopback_payload, self.due) = (Some(payload), true);
        let is_taken = bounded(&mut self.host, 0, |host| {
            self.qp.receive_loopback(host, now, run)
        });
        self.host.loopback_payload = None;
        is_taken
    }

    fn into_any(self: Box<Self>) -> Box<dyn Any> {
        self
    }
}

/// Makes a call into the engine, whose work must be in proportion to its `budget` and to the
/// requests that are under way, and not to what a packet says or to the depth of a queue.
fn bounded<T>(host: &mut Machine, budget: u32, call: impl FnOnce(&mut Machine) -> T) -> T {
    let each = 8 + 3 * host.nic.limits.packets as usize;
    let limit = host.calls + each * (budget as usize + 1) + 2 * host.table.len();
    let outcome = call(host);
    assert!(host.calls <= limit, "one call did too much");
    outcome
}
