// SPDX-License-Identifier: GPL-2.0

//! When a doorbell waits for the next.
//!
//! Sending at each doorbell is quickest for one message, but each then pays for its own trip through
//! the stack, its own ACK and its own wake-up. So requests are held while their poster is seen to be
//! in a burst: it keeps coming back in less time than sending took, and waits for nothing between.
//! They go once it has been away for that long, so the last of a burst is late by one send's time.

mod trial;

use crate::units::Instant;
use trial::Trial;

/// The most doorbells that are held.
const MAX_HELD: u8 = 127;

/// The longest that the poster is waited for.
const LONGEST_WAIT_NS: u64 = 250_000;

/// How many doorbells must come close behind another before one is held: after a long burst, at first,
/// and once holding has gathered nothing.
const FEWEST: u8 = 1;
const USUAL: u8 = 2;
const MOST: u8 = 8;

/// A burst is long if it has had more than this held.
const LONG_BURST: u8 = 32;

/// The doorbells of one QP.
#[derive(Clone, Copy, Debug, Default)]
pub struct Coalescer {
    /// When the latest doorbell came, and whether it was sent.
    rang: Instant,
    was_sent: bool,
    /// How long the last two that were sent took.
    costs: [u32; 2],
    streak: u8,
    threshold: Option<u8>,
    held: u8,
    trial: Option<Trial>,
}

impl Coalescer {
    /// One that also holds a doorbell now and then although its poster seems to wait for each answer, to
    /// see if that is so.
    pub fn with_trials() -> Self {
        Self {
            trial: Some(Trial::default()),
            ..Self::default()
        }
    }

    /// Takes note of a doorbell, and says whether to hold it. `returned` is when the last one that was
    /// sent returned. `is_ahead` says whether the poster cannot have seen its last request complete.
    #[inline]
    pub fn ring(
        &mut self,
        now: Instant,
        returned: Instant,
        is_ahead: impl FnOnce() -> bool,
    ) -> bool {
        if self.was_sent {
            let cost = returned.since(self.rang).min(LONGEST_WAIT_NS);
            self.costs = [cost as u32, self.costs[0]];
        }
        let is_close = now.since(returned.max(self.rang)) < self.send_ns();
        self.streak = match is_close && (self.held != 0 || is_ahead()) {
            true => self.streak.saturating_add(1),
            false => 0,
        };
        if let (Some(trial), true, 0) = (&mut self.trial, self.was_sent, self.streak) {
            trial.observe(now.since(self.rang));
        }
        let hold = match self.trial.filter(Trial::is_on) {
            Some(_) => self.held < Trial::MAX_HELD,
            None => self.streak >= self.threshold.unwrap_or(USUAL) && self.held < MAX_HELD,
        };
        self.held = self.held.saturating_add(hold.into());
        (self.rang, self.was_sent) = (now, !hold);
        hold
    }

    /// The shorter of the two, since the poster may have been preempted during one.
    #[inline]
    fn send_ns(&self) -> u64 {
        self.costs[0].min(self.costs[1]).into()
    }

    /// When to send what is held, if nothing else has by then.
    #[inline]
    pub fn deadline(&self) -> Option<Instant> {
        (self.held != 0).then(|| {
            let trial = self.trial.filter(Trial::is_on);
            (self.rang).plus(trial.map_or(self.send_ns(), |trial| trial.period_ns()))
        })
    }

    /// The QP is about to send all that it can.
    #[inline]
    pub fn release(&mut self, now: Instant) {
        let Some(deadline) = self.deadline() else {
            return;
        };
        let (held, has_expired) = (core::mem::take(&mut self.held), deadline <= now);
        if let Some(trial) = self.trial.as_mut().filter(|trial| trial.is_on()) {
            trial.judge(held, has_expired);
        } else if held > LONG_BURST {
            self.threshold = Some(FEWEST);
        } else if self.streak >= MOST {
            self.threshold = self.threshold.filter(|threshold| *threshold != MOST);
        } else if held == 1 && has_expired {
            self.threshold = Some(MOST);
        }
    }

    /// A message has come from the peer, so the next doorbell may be an answer that it waits for.
    #[inline]
    pub fn interrupt(&mut self) {
        self.streak = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const COST: u64 = 10_000;

    #[derive(Default)]
    struct Poster {
        coalescer: Coalescer,
        now: Instant,
        returned: Instant,
    }

    impl Poster {
        /// Rings `count` times, `gap` apart, then leaves. Returns how many were held.
        fn burst(&mut self, count: usize, gap: u64, is_ahead: bool) -> usize {
            let held = (0..count).filter(|_| {
                self.now = self.now.plus(gap);
                let held = self.coalescer.ring(self.now, self.returned, || is_ahead);
                if !held {
                    self.coalescer.release(self.now);
                    self.now = self.now.plus(COST);
                    self.returned = self.now;
                }
                held
            });
            let held = held.count();
            assert!(self.coalescer.deadline() <= Some(self.now.plus(COST)));
            self.now = self.now.plus(2 * COST);
            self.coalescer.release(self.now);
            held
        }
    }

    #[test]
    fn a_long_burst_goes_in_batches() {
        assert_eq!(
            Poster::default().burst(2 + 128 * 10, COST / 10, true),
            127 * 10
        );
    }

    #[test]
    fn a_poster_that_waits_for_each_completion_is_never_held() {
        assert_eq!(Poster::default().burst(1000, COST / 10, false), 0);
    }

    #[test]
    fn a_poster_that_is_slower_than_sending_is_never_held() {
        assert_eq!(Poster::default().burst(1000, COST, true), 0);
    }

    #[test]
    fn short_bursts_stop_being_held_once_that_has_gained_nothing() {
        let mut poster = Poster::default();
        let held: usize = (0..100).map(|_| poster.burst(3, COST / 10, true)).sum();
        assert_eq!(held, 1);
        assert!(poster.burst(100, COST / 10, true) > 80);
    }
}

#[cfg(test)]
mod trial_tests {
    use super::*;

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
        poster.post(1000, 32, trial::LONGEST_PERIOD_NS);
        assert_eq!(poster.sends, 1000);
    }
}
