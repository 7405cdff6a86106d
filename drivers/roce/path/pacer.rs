// SPDX-License-Identifier: GPL-2.0

//! Spreads packets over time.

use crate::units::Instant;

/// How early a packet may leave. A timer that is this late costs nothing.
const SLACK_NS: u64 = 250_000;

#[derive(Default)]
pub(crate) struct Pacer {
    /// When the packets so far would have left at an even rate.
    done: Instant,
}

impl Pacer {
    /// Counts `packets` that each take `gap_ns`.
    #[inline]
    pub(crate) fn charge(&mut self, now: Instant, packets: u32, gap_ns: u64) {
        self.done = (self.done.max(now)).plus(gap_ns.saturating_mul(packets.into()));
    }

    /// When more may be sent, if that is not now.
    #[inline]
    pub(crate) fn wait(&self, now: Instant) -> Option<Instant> {
        (self.done > now.plus(SLACK_NS)).then_some(Instant(self.done.0.wrapping_sub(SLACK_NS / 2)))
    }

    #[inline]
    pub(crate) fn idle_ns(&self, now: Instant) -> u64 {
        now.since(self.done)
    }
}
