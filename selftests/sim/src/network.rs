// SPDX-License-Identifier: GPL-2.0

//! The wire between the two machines, and a capture of it.

use crate::nic::Frame;
use crate::time::US;
use fastrand::Rng;
use roce::wire::{is_cnp, Header, Packet};
use roce::Instant;
use std::collections::BTreeMap;

/// The chance of each impairment for each packet.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Impairments {
    pub loss: f32,
    pub duplication: f32,
    pub reordering: f32,
    pub corruption: f32,
}

/// A packet as it was sent.
pub struct Seen {
    pub from: usize,
    pub at: Instant,
    /// A CNP has the default.
    pub header: Header,
    pub bytes: Vec<u8>,
}

pub struct Network {
    rng: Rng,
    pub impairments: Impairments,
    pub latency: u64,
    /// There are no impairments before this time.
    pub unimpaired_until: Instant,
    /// Picks packets to lose whatever the impairments.
    pub lose: Box<dyn FnMut(&Seen) -> bool>,
    pub capture: Vec<Seen>,
    /// For each extra copy, the place of its original in the capture.
    pub duplicated: Vec<usize>,
    /// Each frame and its receiver, by arrival time and then by order of sending.
    in_flight: BTreeMap<(Instant, usize), (usize, Frame)>,
    launched: usize,
}

impl Network {
    pub(crate) fn new(seed: u64) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            impairments: Impairments::default(),
            latency: 10 * US,
            unimpaired_until: Instant(0),
            lose: Box::new(|_| false),
            capture: Vec::new(),
            duplicated: Vec::new(),
            in_flight: BTreeMap::new(),
            launched: 0,
        }
    }

    /// Loses the first packet that `matches`, and no other.
    pub fn lose_once(&mut self, matches: impl Fn(&Header) -> bool + 'static) {
        let mut armed = true;
        self.lose = Box::new(move |seen| matches(&seen.header) && std::mem::take(&mut armed));
    }

    pub fn sent_by(&self, side: usize) -> impl Iterator<Item = &Seen> {
        self.capture.iter().filter(move |seen| seen.from == side)
    }

    pub(crate) fn send(&mut self, from: usize, now: Instant, frame: Frame) {
        let seen = Seen {
            from,
            at: now,
            header: match is_cnp(&frame.bytes) {
                true => Header::default(),
                false => Packet::parse(&frame.bytes).unwrap().header,
            },
            bytes: frame.bytes.clone(),
        };
        if !frame.has_arrived && !(self.lose)(&seen) {
            if self.happens(now, self.impairments.duplication) {
                self.duplicated.push(self.capture.len());
                self.launch(from, now, frame.clone());
            }
            self.launch(from, now, frame);
        }
        self.capture.push(seen);
    }

    fn happens(&mut self, now: Instant, chance: f32) -> bool {
        now >= self.unimpaired_until && self.rng.f32() < chance
    }

    fn launch(&mut self, from: usize, now: Instant, mut frame: Frame) {
        if self.happens(now, self.impairments.loss) {
            return;
        }
        if self.happens(now, self.impairments.corruption) {
            let at = self.rng.usize(..frame.bytes.len());
            frame.bytes[at] ^= 1 << self.rng.u8(..8);
        }
        let mut arrival = now.plus(self.latency);
        if self.happens(now, self.impairments.reordering) {
            // From a swap of two packets to a delay longer than an ACK timeout.
            let longest = 1 << self.rng.u32(10..24);
            arrival = arrival.plus(self.rng.u64(1..longest));
        }
        self.launched += 1;
        let place = (arrival, self.launched);
        self.in_flight.insert(place, (1 - from, frame));
    }

    pub(crate) fn carries_from(&self, side: usize) -> bool {
        self.in_flight.values().any(|(to, _)| *to != side)
    }

    pub(crate) fn next_arrival(&self) -> Option<Instant> {
        self.in_flight.keys().next().map(|(arrival, _)| *arrival)
    }

    pub(crate) fn arrive(&mut self, now: Instant) -> Option<(usize, Frame)> {
        let first = self.in_flight.first_entry()?;
        (first.key().0 <= now).then(|| first.remove())
    }
}
