// SPDX-License-Identifier: GPL-2.0

//! Finds a poster that has more to post, although each of its requests is answered before the next.
//!
//! When both ends share a CPU, the answer comes before the poster runs again. A deep queue then looks
//! just like a wait for each answer, and only holding a doorbell tells them apart. So that is tried now
//! and then, and kept up for as long as it saves more than it costs.

/// Doorbells that are further apart have little to save. It is also the longest that one is held.
const LONGEST_PERIOD_NS: u64 = 2_000_000;

/// How many doorbells are sent before a trial: after one that paid, and at most.
const SHORTEST_PAUSE: u16 = 16;
const LONGEST_PAUSE: u16 = 4096;

/// Credit is counted in trips saved. A trial has paid once it has this much, and keeps no more.
const MOST_CREDIT: u8 = 24;

/// What it costs to wait in vain for another doorbell.
const VAIN_WAIT: u8 = 8;

#[derive(Clone, Copy, Debug)]
pub(super) struct Trial {
    /// The usual time from one doorbell to the next, when each is sent.
    period_ns: u32,
    pause: u16,
    /// What is left of the pause.
    countdown: u16,
    credit: u8,
}

impl Default for Trial {
    fn default() -> Self {
        Self {
            period_ns: 0,
            pause: SHORTEST_PAUSE,
            countdown: SHORTEST_PAUSE,
            credit: 0,
        }
    }
}

impl Trial {
    /// With a queue deeper than one batch, the next is gathered while that is answered.
    pub(super) const MAX_HELD: u8 = 15;

    /// Takes note of a doorbell that has come `interval_ns` after one that was sent.
    #[inline]
    pub(super) fn observe(&mut self, interval_ns: u64) {
        if self.countdown != 0 && interval_ns <= LONGEST_PERIOD_NS {
            let history = self.period_ns.saturating_sub(self.period_ns / 4);
            self.period_ns = history.saturating_add(interval_ns as u32 / 4);
            self.countdown = self.countdown.saturating_sub(1);
        }
    }

    #[inline]
    pub(super) fn is_on(&self) -> bool {
        self.countdown == 0
    }

    /// How long to wait for the next doorbell.
    #[inline]
    pub(super) fn period_ns(&self) -> u64 {
        self.period_ns.into()
    }

    /// `held` doorbells are being sent, and `in_vain` if that is because no other came in time.
    pub(super) fn judge(&mut self, held: u8, in_vain: bool) {
        let cost = if in_vain { VAIN_WAIT } else { 2 };
        match self.credit.saturating_add(held).checked_sub(cost) {
            Some(MOST_CREDIT..) => (self.credit, self.pause) = (MOST_CREDIT, SHORTEST_PAUSE),
            Some(credit) => self.credit = credit,
            None => {
                (self.credit, self.countdown) = (0, self.pause);
                self.pause = self.pause.saturating_mul(4).min(LONGEST_PAUSE);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::doorbell::Coalescer;
    use crate::Instant;

    const SEND: u64 = 10_000;
    const AWAY: u64 = 50_000;

    /// A poster that has each request answered as soon as it is sent.
    struct Poster {
        coalescer: Coalescer,
        now: Instant,
        returned: Instant,
        sends: u32,
        vain_waits: u32,
    }

    impl Poster {
        fn new(coalescer: Coalescer) -> Self {
            Self {
                coalescer,
                now: Instant::default(),
                returned: Instant::default(),
                sends: 0,
                vain_waits: 0,
            }
        }

        fn send(&mut self) {
            self.coalescer.release(self.now);
            self.now = self.now.plus(SEND);
            self.sends += 1;
        }

        /// Posts `count` requests, `away` apart, and waits whenever `depth` are unanswered.
        fn post(&mut self, count: u32, depth: u32, away: u64) {
            (self.sends, self.vain_waits) = (0, 0);
            let mut unanswered = 0;
            for _ in 0..count {
                self.now = self.now.plus(away);
                unanswered += 1;
                if !self.coalescer.ring(self.now, self.returned, || false) {
                    self.send();
                    (self.returned, unanswered) = (self.now, 0);
                } else if unanswered == depth {
                    let deadline = self.coalescer.deadline().unwrap();
                    assert!(deadline.since(self.now) <= SEND + away);
                    self.now = deadline;
                    self.send();
                    (self.vain_waits, unanswered) = (self.vain_waits + 1, 0);
                }
            }
        }
    }

    #[test]
    fn a_deep_queue_goes_in_batches_only_with_trials() {
        for (coalescer, sends) in [
            (Coalescer::with_trials(), 16 + 100),
            (Coalescer::default(), 16 + 1600),
        ] {
            let mut poster = Poster::new(coalescer);
            poster.post(16 + 1600, 32, AWAY);
            assert_eq!((poster.sends, poster.vain_waits), (sends, 0));
        }
    }

    #[test]
    fn a_shallow_queue_is_tried_more_and_more_rarely() {
        for depth in 1..8 {
            let mut poster = Poster::new(Coalescer::with_trials());
            poster.post(2000, depth, AWAY);
            assert_eq!(poster.vain_waits, 5);
            poster.post(41_000, depth, AWAY);
            assert!((9..=10).contains(&poster.vain_waits));
        }
    }

    #[test]
    fn it_follows_a_queue_that_empties_and_fills_again() {
        let mut poster = Poster::new(Coalescer::with_trials());
        poster.post(16 + 160, 32, AWAY);
        poster.post(10, 1, AWAY);
        assert_eq!(poster.vain_waits, 4);
        poster.post(1000, 32, AWAY);
        assert!(poster.sends < 100);
    }

    #[test]
    fn doorbells_that_are_far_apart_are_never_held() {
        let mut poster = Poster::new(Coalescer::with_trials());
        poster.post(1000, 32, super::LONGEST_PERIOD_NS);
        assert_eq!(poster.sends, 1000);
    }
}
