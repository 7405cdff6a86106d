// SPDX-License-Identifier: GPL-2.0

//! Many connections through one bottleneck, each of which always has work to do.

use crate::endpoint::Endpoint;
use crate::link::{Link, Shape};
use crate::pair::{A, B};
use crate::shared::Shared;
use crate::tcp::{Tcp, SEGMENT};
use crate::work::Work;
use fastrand::Rng;
use roce::wire::Transport;
use roce::{Instant, Mtu, Operation, Psn, Qpn, Reply, Status};
use std::collections::BTreeMap;

/// The most that an event is late by, so that flows do not fall into step.
const JITTER_NS: u64 = 20_000;

/// The time that a host takes to send a packet, if it has more.
const SEND_NS: u64 = 1000;

/// A connection whose end `A` sends the requests.
pub struct Flow {
    pub ends: [Endpoint; 2],
    /// What is posted, and how many at once.
    pub work: Work,
    pub depth: usize,
    /// The bytes of the requests that have succeeded.
    pub delivered: u64,
    pub failures: Vec<(Instant, Status)>,
    /// Whether all that it sends is lost.
    pub is_cut_off: bool,
    alarms: [Option<Instant>; 2],
    /// When the latest packet of each end reaches the bottleneck.
    sent_until: [Instant; 2],
}

enum Event {
    /// These have a flow and the side that is to send, to receive or to run.
    Queue(usize, usize, Vec<u8>),
    Arrive(usize, usize, Vec<u8>, bool),
    Run(usize, usize),
    /// TCP learns of a packet that it sent at that time, and whether that was lost.
    Answer(Instant, bool),
}

pub struct Dumbbell {
    pub now: Instant,
    pub flows: Vec<Flow>,
    shape: Shape,
    rng: Rng,
    /// By the side that sends.
    links: [Link; 2],
    tcp: Option<(Tcp, Instant)>,
    events: BTreeMap<(Instant, u64), Event>,
    scheduled: u64,
}

impl Dumbbell {
    pub fn new(shape: Shape) -> Self {
        Self {
            now: Instant(0),
            flows: Vec::new(),
            shape,
            rng: Rng::with_seed(0),
            links: [1, 2].map(|seed| Link::new(shape, seed)),
            tcp: None,
            events: BTreeMap::new(),
            scheduled: 0,
        }
    }

    /// Adds a connection with an MTU of 1,024 and an ACK timeout of 67 ms. A side with no window is
    /// as rxe is: it has a fixed one, keeps no packet and knows nothing of ECN.
    pub fn connect(
        &mut self,
        transport: Transport,
        windows: [Option<&Shared>; 2],
        work: Work,
    ) -> &mut Flow {
        let index = self.flows.len();
        let number = |side: usize| Qpn::new((2 * index + side) as u32);
        let ends = [A, B].map(|side| {
            let mut end = Endpoint::new(transport, number(side), side, 0);
            end.connect(number(1 - side), [Psn::new(0); 2]);
            let attributes = end.qp.attributes_mut();
            (attributes.mtu, attributes.timeout, attributes.max_rd_atomic) = (Mtu::B1024, 14, 16);
            end.qp.set_reply_slots(vec![Reply::default(); 16]);
            end.budget = 128;
            end.host.shared = windows[side].cloned();
            end.host.kept_limit = windows[side].map_or(0, |_| 4096);
            end.host.records_effects = false;
            end
        });
        self.flows.push(Flow {
            ends,
            work,
            depth: 64,
            delivered: 0,
            failures: Vec::new(),
            is_cut_off: false,
            alarms: [None; 2],
            sent_until: [Instant(0); 2],
        });
        self.schedule(self.now, Event::Run(index, A));
        &mut self.flows[index]
    }

    /// Starts a TCP flow from side `A`.
    pub fn start_tcp(&mut self) {
        self.tcp = Some((Tcp::new(), self.now));
        self.send_tcp();
    }

    /// Runs for a time, and returns the share of the link's rate that each flow's payload has had.
    /// TCP's is last.
    pub fn shares(&mut self, nanoseconds: u64) -> Vec<f64> {
        let delivered = |this: &Self| {
            let flows = this.flows.iter().map(|flow| flow.delivered);
            Vec::from_iter(flows.chain(this.tcp.iter().map(|(tcp, _)| tcp.delivered)))
        };
        let (before, end) = (delivered(self), self.now.plus(nanoseconds));
        for link in &mut self.links {
            (link.offered, link.dropped) = (0, 0);
        }
        while let Some(first) = self
            .events
            .first_entry()
            .filter(|first| first.key().0 <= end)
        {
            let ((time, _), event) = first.remove_entry();
            self.now = time;
            self.handle(event);
        }
        self.now = end;
        let capacity = (self.shape.megabits * nanoseconds / 8000) as f64;
        let shares = delivered(self).into_iter().zip(before);
        shares
            .map(|(after, before)| (after - before) as f64 / capacity)
            .collect()
    }

    /// The share of the packets from `side` that were lost during the latest [`Self::shares`].
    pub fn loss(&self, side: usize) -> f64 {
        self.links[side].dropped as f64 / self.links[side].offered as f64
    }

    fn schedule(&mut self, time: Instant, event: Event) {
        self.scheduled += 1;
        self.events.insert((time, self.scheduled), event);
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Queue(flow, side, bytes) => {
                if let Some((time, is_marked)) = self.links[side].carry(self.now, bytes.len()) {
                    self.schedule(time, Event::Arrive(flow, 1 - side, bytes, is_marked));
                }
            }
            Event::Arrive(flow, side, bytes, is_marked) => {
                let end = &mut self.flows[flow].ends[side];
                if end.host.shared.is_some() {
                    end.notice(self.now, &bytes, is_marked);
                }
                end.deliver(bytes);
                self.run(flow, side);
            }
            Event::Run(flow, side) => {
                self.flows[flow].alarms[side].take_if(|alarm| *alarm <= self.now);
                self.run(flow, side);
            }
            Event::Answer(sent_at, is_lost) => {
                self.tcp
                    .as_mut()
                    .unwrap()
                    .0
                    .on_answer(self.now, sent_at, is_lost);
                self.send_tcp();
            }
        }
    }

    fn send_tcp(&mut self) {
        while self.tcp.as_mut().unwrap().0.send() {
            let arrival = self.links[A].carry(self.now, SEGMENT);
            let latest = &mut self.tcp.as_mut().unwrap().1;
            let answer = arrival.map_or(self.now, |(time, _)| time.plus(self.shape.delay));
            *latest = answer.plus(self.rng.u64(1..JITTER_NS)).max(*latest);
            let time = *latest;
            self.schedule(time, Event::Answer(self.now, arrival.is_none()));
        }
    }

    fn run(&mut self, index: usize, side: usize) {
        let (now, flow) = (self.now, &mut self.flows[index]);
        flow.ends[side].pass(now);
        flow.refill(now);
        let end = &mut flow.ends[side];
        let frames = std::mem::take(&mut end.host.nic.queue);
        let woken =
            (end.host.shared.as_ref()).map_or(Vec::new(), |shared| shared.borrow().woken.clone());
        let is_free_at = now.plus(frames.len() as u64 * SEND_NS);
        let next = end.next_pass(now).map(|next| next.max(is_free_at));
        let alarm = next.filter(|next| flow.alarms[side].is_none_or(|alarm| *next < alarm));
        flow.alarms[side] = alarm.or(flow.alarms[side]);
        let sent = now
            .plus(self.rng.u64(..JITTER_NS))
            .max(flow.sent_until[side]);
        flow.sent_until[side] = sent;

        for frame in frames {
            if !self.flows[index].is_cut_off {
                self.schedule(sent, Event::Queue(index, side, frame.bytes));
            }
        }
        if let Some(alarm) = alarm {
            self.schedule(alarm.max(now), Event::Run(index, side));
        }
        for qp in woken {
            self.schedule(now, Event::Run(qp.get() as usize / 2, side));
        }
    }
}

impl Flow {
    /// Takes the completions, and posts as much again.
    fn refill(&mut self, now: Instant) {
        let [requester, responder] = &mut self.ends;
        let (length, is_reliable) = (self.work.request.length, requester.is_reliable);
        for done in requester.host.done.drain(..) {
            match done.status {
                Status::Success => self.delivered += u64::from(length) * u64::from(is_reliable),
                status => self.failures.push((now, status)),
            }
        }
        for _ in responder.host.deliveries.drain(..) {
            self.delivered += u64::from(length) * u64::from(!is_reliable);
        }
        let uses_receives = matches!(self.work.request.operation, Operation::Send(_));
        while uses_receives && responder.host.pending_receives() < 2 * self.depth {
            responder.host.post_receive(length);
        }
        let room = self.depth.saturating_sub(requester.host.requests.len());
        if room != 0 && self.failures.is_empty() {
            requester.post(vec![self.work.clone(); room]);
        }
    }
}
