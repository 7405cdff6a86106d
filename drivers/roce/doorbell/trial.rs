// SPDX-License-Identifier: GPL-2.0

//! Finds a poster that has more to post, although each of its requests is answered before the next.
//!
//! When both ends share a CPU, the answer comes before the poster runs again. A deep queue then looks
//! just like a wait for each answer, and only holding a doorbell tells them apart. So that is tried now
//! and then, and kept up for as long as it saves more than it costs.

/// Doorbells that are further apart have little to save. It is also the longest that one is held.
pub(super) const LONGEST_PERIOD_NS: u64 = 2_000_000;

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
