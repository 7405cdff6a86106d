// SPDX-License-Identifier: GPL-2.0

//! What round trips say of the queue on a path.

use crate::units::Instant;

/// Less delay than this may be the schedulers', as in HyStart++ (RFC 9406).
const NOISE_NS: u64 = 4_000_000;

/// A queue is long enough with this much delay beyond a round trip's worth.
const ENOUGH_NS: u64 = 10_000_000;

/// It is also long enough with this window, which fills every batch.
const ENOUGH_PACKETS: u32 = 256;

#[derive(Default)]
pub(super) struct Delay {
    /// These three are zero until a round trip has been timed.
    pub(super) smoothed_ns: u64,
    pub(super) least_ns: u64,
    latest_ns: u64,
    /// The packets that have been acknowledged since a time.
    acked: u32,
    since: Instant,
    /// The least time that each has taken over such a span.
    best_gap_ns: u64,
    /// Whether they took over a third longer in the latest.
    is_crowded: bool,
}

impl Delay {
    #[inline]
    pub(super) fn on_round_trip(&mut self, rtt_ns: u64) {
        if self.least_ns == 0 {
            (self.smoothed_ns, self.least_ns) = (rtt_ns, rtt_ns);
        }
        // A QP times only one packet in each round trip, so each time counts for much.
        self.smoothed_ns = self.smoothed_ns.saturating_add(rtt_ns) / 2;
        self.least_ns = self.least_ns.min(rtt_ns);
        self.latest_ns = rtt_ns;
    }

    #[inline]
    pub(super) fn on_ack(&mut self, now: Instant, packets: u32) {
        self.acked = self.acked.saturating_add(packets);
        let span = now.since(self.since);
        if span < self.smoothed_ns.max(NOISE_NS).saturating_mul(4) {
            return;
        }
        let gap = span.checked_div(self.acked.into()).unwrap_or(span);
        if self.best_gap_ns == 0 || gap < self.best_gap_ns {
            self.best_gap_ns = gap;
        }
        self.is_crowded = gap.wrapping_sub(gap / 4) > self.best_gap_ns;
        (self.acked, self.since) = (0, now);
    }

    /// Whether a queue has begun to form, so that the window should stop doubling.
    #[inline]
    pub(super) fn is_rising(&self) -> bool {
        self.latest_ns.saturating_sub(self.least_ns) > NOISE_NS.max(self.least_ns / 8)
    }

    /// Whether a larger `window` would only add delay. That is not so if others are filling the queue,
    /// and would take all of the path from a window that stood still.
    #[inline]
    pub(super) fn is_enough(&self, window: u32) -> bool {
        let excess =
            (self.latest_ns.max(self.smoothed_ns)).saturating_sub(self.least_ns.saturating_mul(2));
        !self.is_crowded && (excess > ENOUGH_NS || (excess != 0 && window >= ENOUGH_PACKETS))
    }
}
