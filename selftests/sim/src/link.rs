// SPDX-License-Identifier: GPL-2.0

//! One direction of a routed path: a queue that drains at a fixed rate, and then a delay.

use fastrand::Rng;
use roce::Instant;
use std::collections::VecDeque;

/// Ethernet, IPv4 and UDP.
const OVERHEAD: u64 = 42;

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub megabits: u64,
    /// The packets that the queue holds, and how many must be in it for the next to be marked.
    pub limit: usize,
    pub marks_from: usize,
    pub delay: u64,
    /// The chance that a packet is lost, and that it takes `lateness` longer.
    pub loss: f32,
    pub reordering: f32,
    pub lateness: u64,
}

pub(crate) struct Link {
    shape: Shape,
    rng: Rng,
    /// When each packet in the queue will have left it.
    queue: VecDeque<Instant>,
    pub(crate) offered: u64,
    pub(crate) dropped: u64,
}

impl Link {
    pub(crate) fn new(shape: Shape, seed: u64) -> Self {
        Self {
            shape,
            rng: Rng::with_seed(seed),
            queue: VecDeque::new(),
            offered: 0,
            dropped: 0,
        }
    }

    /// Returns when a packet arrives and whether it is marked, unless it is lost.
    pub(crate) fn carry(&mut self, now: Instant, bytes: usize) -> Option<(Instant, bool)> {
        let shape = self.shape;
        while self.queue.front().is_some_and(|left| *left <= now) {
            self.queue.pop_front();
        }
        self.offered += 1;
        if self.queue.len() >= shape.limit || self.rng.f32() < shape.loss {
            self.dropped += 1;
            return None;
        }
        let start = self.queue.back().copied().unwrap_or(now);
        let left = start.plus((bytes as u64 + OVERHEAD) * 8000 / shape.megabits);
        self.queue.push_back(left);
        let lateness = u64::from(self.rng.f32() < shape.reordering) * shape.lateness;
        Some((
            left.plus(shape.delay + lateness),
            self.queue.len() > shape.marks_from,
        ))
    }
}
