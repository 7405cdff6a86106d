// SPDX-License-Identifier: GPL-2.0

//! A QP on its machine, driven as a driver would drive it.

use crate::machine::{Machine, Peer};
use crate::memory::ALL_RIGHTS;
use crate::time::US;
use crate::work::Work;
use roce::host::Waiters;
use roce::wire::{is_cnp, Packet, PacketRun, Transport, GRH_LEN};
use roce::{Attributes, Instant, Mtu, Progress, Psn, Qp, Qpn, Reply, State};
use std::any::Any;
use std::collections::VecDeque;

pub const QKEY: u32 = 0x1111_2222;

const PAGE_FETCH: u64 = 30 * US;

pub struct Endpoint {
    pub qp: Qp<Vec<Reply>>,
    pub number: Qpn,
    pub(crate) is_reliable: bool,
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

    pub(crate) fn new(transport: Transport, number: Qpn, side: usize, seed: u64) -> Self {
        Self {
            qp: Qp::new(transport, number),
            number,
            is_reliable: transport == Transport::Rc,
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

    /// Brings the QP from any state to RTS. The `first` PSNs are its own and then the peer's.
    pub(crate) fn connect(&mut self, peer: Qpn, first: [Psn; 2]) {
        let qp = &mut self.qp;
        qp.set_state(State::Reset);
        qp.set_state(State::Init);
        *qp.attributes_mut() = Attributes {
            mtu: Mtu::B256,
            peer,
            qkey: QKEY,
            access: ALL_RIGHTS,
            timeout: 10,
            retry_count: 7,
            rnr_retry: 7,
            min_rnr_timer: 1,
            max_rd_atomic: 4,
            notify_drained: true,
        };
        qp.set_receive_psn(first[1]);
        qp.set_reply_slots(vec![Reply::default(); 4]);
        qp.set_state(State::ReadyToReceive);
        qp.set_send_psn(first[0]);
        qp.set_state(State::ReadyToSend);
    }

    /// Acts on a packet that is about to be delivered, if it is a CNP or `is_marked`.
    pub fn notice(&mut self, now: Instant, bytes: &[u8], is_marked: bool) {
        if is_cnp(bytes) {
            self.due |= self.qp.receive_cnp(&mut self.host, now, bytes);
        } else if let (true, Ok(packet)) = (is_marked, Packet::parse(bytes)) {
            if let Some(cnp) = self.qp.on_mark(&mut self.host, now, &packet.header) {
                self.host.nic.send_packet(&cnp);
            }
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

    /// Checks that a QP with nothing left to do holds no packet and no part of its shared window.
    pub fn assert_at_rest(&self) {
        assert_eq!(self.host.kept_packets(), 0);
        if let Some(shared) = &self.host.shared {
            let shared = shared.borrow();
            assert_eq!((shared.window.in_flight(), shared.waiters.count()), (0, 0));
        }
    }

    fn has_input(&self) -> bool {
        !self.stalled && !self.backlog.is_empty()
    }

    pub(crate) fn next_pass(&self, now: Instant) -> Option<Instant> {
        let is_woken = (self.host.shared.as_ref())
            .is_some_and(|shared| shared.borrow().woken.contains(&self.number));
        let soon = (self.due || is_woken || self.has_input()).then_some(now);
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
        // A driver may store what proves to be damaged, and the model must not be able to tell.
        if let Some(offset) = self.qp.response_offset(&mut self.host, &packet) {
            assert_eq!(offset as usize, self.host.answered);
            let length = packet.payload.len() * packet.psns() as usize;
            let (_last, rest) = self.host.requests[0].buffer.split_last_mut().unwrap();
            rest[offset as usize..][..length].fill(0xbd);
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

    /// Gives the QP the kept packets that are next in order, until one stalls.
    fn receive_kept(&mut self, now: Instant) {
        while let Some(role) = self.qp.next_kept(&mut self.host).filter(|_| !self.stalled) {
            let (kept, payload) = self.host.kept[role as usize].pop_front().unwrap();
            let mut packet: Packet<'_> = kept;
            packet.payload = &payload;
            let outcome = bounded(&mut self.host, 0, |host| {
                self.qp.receive(host, now, &packet, || Self::GRH)
            });
            if outcome.is_err() {
                self.host.kept[role as usize].push_front((kept, payload));
                self.stalled = true;
            }
        }
    }

    pub(crate) fn pass(&mut self, now: Instant) {
        if self.next_pass(now).is_none_or(|next| next > now) {
            return;
        }
        let host = &mut self.host;
        host.nic.now = now;
        if let Some(shared) = &host.shared {
            shared.borrow_mut().woken.retain(|qp| *qp != self.number);
        }
        if host.pager.fetching.take_if(|ready| *ready <= now).is_some() {
            host.pager.grace = 4;
            self.stalled = false;
        }

        self.receive_kept(now);
        for _ in 0..self.rx_budget {
            if !self.has_input() {
                break;
            }
            let taken = self.receive(now);
            self.stalled = taken == 0;
            self.backlog.drain(..taken);
            self.receive_kept(now);
        }

        let host = &mut self.host;
        let progress = bounded(host, self.budget, |host| {
            self.qp.run(host, now, self.budget)
        });
        self.due = progress == Progress::More;
        assert!(host.nic.queue.len() <= 2 * self.budget as usize + 2);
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
    host.selected = None;
    let outcome = call(host);
    assert!(host.calls <= limit, "one call did too much");
    outcome
}
