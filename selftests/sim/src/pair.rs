// SPDX-License-Identifier: GPL-2.0

//! Two endpoints, their network and the clock.

use crate::endpoint::Endpoint;
use crate::memory::Effect;
use crate::network::Network;
use crate::time::MS;
use roce::host::Role;
use roce::wire::{Kind, Packet, Transport};
use roce::{Access, Instant, Psn, Qp, Qpn, Stat};
use std::ops::{Index, IndexMut};

pub const A: usize = 0;
pub const B: usize = 1;

/// The time that a pass takes.
const PASS_NS: u64 = 200;
/// More passes than any test needs, unless the QPs are going round in circles.
const PASS_LIMIT: u32 = 2_000_000;

pub struct Pair {
    pub now: Instant,
    pub network: Network,
    /// Whether each third ACK timeout suspends the impairments for a moment. With seven retries, no
    /// request may then fail however unlucky the seed.
    pub limits_timeouts: bool,
    transport: Transport,
    /// During one's pass, the other is moved into its machine for loopback.
    ends: [Option<Box<Endpoint>>; 2],
    timeouts: [usize; 2],
}

impl Pair {
    /// A connected pair with an MTU of 256, an ACK timeout of 4.2 ms and PSNs from zero.
    pub fn new(transport: Transport) -> Self {
        let mut pair = Self {
            now: Instant(0),
            network: Network::new(0),
            limits_timeouts: false,
            transport,
            ends: [A, B].map(|side| {
                Some(Box::new(Endpoint::new(
                    transport,
                    Qpn::new(0x11 + side as u32),
                    side,
                    0,
                )))
            }),
            timeouts: [0; 2],
        };
        pair.reconnect(0, [Psn::new(0); 2]);
        pair
    }

    /// The same, with a network whose luck depends on `seed`.
    pub fn seeded(transport: Transport, seed: u64) -> Self {
        Self {
            network: Network::new(seed),
            ..Self::new(transport)
        }
    }

    /// The same for XRC. A has the send QP, and B the receive QP.
    pub fn xrc(seed: u64) -> Self {
        let mut pair = Self::seeded(Transport::Rc, seed);
        for (side, role) in [(A, Role::Requester), (B, Role::Responder)] {
            (pair[side].qp, pair[side].host.xrc) =
                (Qp::new_xrc(role, pair[side].number), Some(role));
        }
        pair.reconnect(0, [Psn::new(0); 2]);
        pair
    }

    pub fn is_xrc(&self) -> bool {
        self[A].host.xrc.is_some()
    }

    /// Resets both QPs and connects them on fresh machines. Packets in flight stay in flight.
    pub fn reconnect(&mut self, seed: u64, first: [Psn; 2]) {
        self.timeouts = [0; 2];
        for side in [A, B] {
            let peer = self[1 - side].number;
            let fresh = Endpoint::new(self.transport, self[side].number, side, seed ^ side as u64);
            let old = std::mem::replace(&mut self[side], fresh);
            self[side].qp = old.qp;
            if let Some(role) = old.host.xrc {
                self[side].host.set_xrc(role);
            }
            self[side].connect(peer, [first[side], first[1 - side]]);
        }
    }

    /// Runs until nothing is in flight and neither QP asks to be run.
    pub fn settle(&mut self) {
        self.run_until(Instant(u64::MAX));
    }

    pub fn run_for(&mut self, nanoseconds: u64) {
        let end = self.now.plus(nanoseconds);
        self.run_until(end);
        self.now = self.now.max(end);
    }

    /// Checks that `side` has changed and disclosed only what its QP offers.
    pub fn assert_within_rights(&self, side: usize) {
        let offered = self[side].qp.attributes().access;
        for effect in &self[side].host.effects {
            match effect {
                Effect::Stored { .. } => assert!(offered.allows(Access::REMOTE_WRITE)),
                Effect::Atomic { .. } => assert!(offered.allows(Access::REMOTE_ATOMIC)),
                Effect::Invalidated(_) | Effect::Received => {}
            }
        }
        let disclosed = (self.network.sent_by(side)).any(|seen| {
            seen.header.kind == Kind::ReadResponse
                && !Packet::parse(&seen.bytes).unwrap().payload.is_empty()
        });
        assert!(!disclosed || offered.allows(Access::REMOTE_READ));
    }

    fn run_until(&mut self, end: Instant) {
        for _ in 0..PASS_LIMIT {
            let [a, b] = [A, B].map(|side| self[side].next_pass(self.now));
            let times = [a, b, self.network.next_arrival()];
            match times.into_iter().flatten().min() {
                Some(next) if next <= end => self.now = self.now.max(next),
                _ => return,
            }
            while let Some((side, frame)) = self.network.arrive(self.now) {
                if frame.is_intact() {
                    self[side].deliver(frame.bytes);
                }
            }
            self.pass(A);
            self.pass(B);
            self.now = self.now.plus(PASS_NS);
        }
        panic!("the pair never comes to rest");
    }

    fn pass(&mut self, side: usize) {
        let [a, b] = &mut self.ends;
        let (end, peer) = if side == A { (a, b) } else { (b, a) };
        let end = end.as_mut().unwrap();
        let noted = end.host.stats.len();
        let can_loop_back = end.host.nic.loopback > 0.0 && !self.network.carries_from(side);
        end.host.peer = peer.take_if(|_| can_loop_back).map(|peer| peer as _);
        end.pass(self.now);
        if let Some(moved) = end.host.peer.take() {
            *peer = moved.into_any().downcast().ok();
        }
        if self.limits_timeouts && end.host.stats[noted..].contains(&Stat::AckTimeout) {
            self.timeouts[side] += 1;
            if self.timeouts[side] % 3 == 0 {
                self.network.unimpaired_until = self.now.plus(MS);
            }
        }
        for frame in end.host.nic.queue.drain(..) {
            self.network.send(side, self.now, frame);
        }
    }
}

impl Index<usize> for Pair {
    type Output = Endpoint;

    fn index(&self, side: usize) -> &Endpoint {
        self.ends[side].as_ref().unwrap()
    }
}

impl IndexMut<usize> for Pair {
    fn index_mut(&mut self, side: usize) -> &mut Endpoint {
        self.ends[side].as_mut().unwrap()
    }
}
