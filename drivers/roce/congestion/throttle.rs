// SPDX-License-Identifier: GPL-2.0

//! Limits the rate of what nothing acknowledges: UC and UD packets, and the responses for a requester
//! that has no window for them.
//!
//! There is no limit until a CNP comes or a response is asked for again. The rate then falls with each
//! such sign, and rises with the packets that are sent and not with time. So it settles where the signs
//! come once in some hundreds of packets, however many QPs share the path.

use crate::path::Pacer;
use crate::units::{Deadline, Instant};

/// The time for each packet after the first sign, and its bounds. There is no limit below the least.
const FIRST_GAP_NS: u32 = 10_000;
const LEAST_GAP_NS: u32 = 250;
const LONGEST_GAP_NS: u32 = 500_000;

/// A burst is what the rate allows in this time, and at least two packets.
const BURST_NS: u32 = 250_000;

/// With no more than this many packets and a burst behind a lost one, no queue has overflowed.
const FEW_PACKETS: u32 = 8;

/// The rate rises by an eighth after this many packets, or two round trips' if that is more.
const LEAST_STEP: u32 = 64;

/// CNPs say nothing new until this many packets have been sent at the lower rate.
const PACKETS_BETWEEN_CNPS: u32 = 16;

const IDLE_NS: u64 = 1_000_000_000;

#[derive(Default)]
pub(crate) struct Throttle {
    /// Zero when there is no limit.
    gap_ns: u32,
    /// The packets between one rise and the next, and those sent since the rate last changed.
    step: u32,
    sent: u32,
    /// Whether the rate has risen since it last fell.
    has_risen: bool,
    pacer: Pacer,
    deadline: Deadline,
}

impl Throttle {
    /// When it will allow more, if it has refused.
    #[inline]
    pub(crate) fn deadline(&self) -> Deadline {
        self.deadline
    }

    #[inline]
    pub(crate) fn expire(&mut self) {
        self.deadline = Deadline::NEVER;
    }

    /// Returns how many packets may be sent at once.
    #[inline]
    pub(crate) fn limit(&mut self, now: Instant) -> u32 {
        match self.gap_ns {
            0 => u32::MAX,
            _ => self.paced_limit(now),
        }
    }

    #[inline(never)]
    fn paced_limit(&mut self, now: Instant) -> u32 {
        if self.pacer.idle_ns(now) > IDLE_NS {
            *self = Self::default();
        }
        self.deadline = self.pacer.wait(now).into();
        match self.deadline.get() {
            Some(_) => 0,
            None if self.gap_ns == 0 => u32::MAX,
            None => self.burst(),
        }
    }

    fn burst(&self) -> u32 {
        BURST_NS.checked_div(self.gap_ns).unwrap_or(0).max(2)
    }

    #[inline]
    pub(crate) fn on_sent(&mut self, now: Instant, packets: u32) {
        if self.gap_ns == 0 {
            return;
        }
        self.pacer.charge(now, packets, self.gap_ns.into());
        self.sent = self.sent.saturating_add(packets);
        if self.sent >= self.step {
            let gap = self.gap_ns.wrapping_sub(self.gap_ns / 9);
            self.gap_ns = if gap < LEAST_GAP_NS { 0 } else { gap };
            (self.sent, self.has_risen) = (0, true);
        }
    }

    /// Takes note that a requester has gone back over `packets`, which is about a round trip's worth.
    #[cold]
    pub(crate) fn on_loss(&mut self, now: Instant, packets: u32) {
        self.step = LEAST_STEP;
        if packets.saturating_sub(FEW_PACKETS) > self.burst() {
            // If the rate never got to rise, it is far too high.
            let tenths = if self.has_risen { 13 } else { 20 };
            self.slow_down(now, tenths, packets.saturating_mul(2));
        } else if self.gap_ns < FIRST_GAP_NS {
            // With pauses between the bursts, more requests are outstanding and show up a lost tail.
            self.slow_down(now, 13, 0);
        }
    }

    #[cold]
    pub(crate) fn on_cnp(&mut self, now: Instant) {
        if self.gap_ns == 0 || self.has_risen || self.sent >= PACKETS_BETWEEN_CNPS {
            self.slow_down(now, 12, 0);
        }
    }

    fn slow_down(&mut self, now: Instant, tenths: u32, step: u32) {
        let gap = self.gap_ns.saturating_mul(tenths) / 10;
        self.gap_ns = if gap == 0 { FIRST_GAP_NS } else { gap }.min(LONGEST_GAP_NS);
        (self.step, self.sent, self.has_risen) = (step.max(LEAST_STEP), 0, false);
        self.pacer.charge(now, 0, 0);
    }
}
