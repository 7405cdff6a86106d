// SPDX-License-Identifier: GPL-2.0

//! Times one packet in each round trip, and keeps the averages of RFC 6298.

use crate::units::{Instant, Psn};

#[derive(Default)]
pub(super) struct RoundTrip {
    /// The PSN after the packet that is being timed, and when that left.
    timed: Option<Psn>,
    sent_at: Instant,
    smoothed_ns: u32,
    variation_ns: u32,
    /// What all the QPs to the peer have found. One among many seldom gets to time a packet.
    pub(super) shared_ns: u32,
}

impl RoundTrip {
    /// Times the packet before `end`, which has never been sent before, unless another is being timed.
    #[inline]
    pub(super) fn start(&mut self, end: Psn, now: Instant) {
        if self.timed.is_none() {
            (self.timed, self.sent_at) = (Some(end), now);
        }
    }

    /// An answer could now be to either of two copies.
    #[inline]
    pub(super) fn cancel(&mut self) {
        self.timed = None;
    }

    /// Returns the time of the round trip that has ended, or zero.
    #[inline]
    pub(super) fn on_ack(&mut self, unacked: Psn, now: Instant) -> u32 {
        if self.timed.take_if(|end| !unacked.is_before(*end)).is_none() {
            return 0;
        }
        let rtt = now.since(self.sent_at).clamp(1, u32::MAX.into()) as u32;
        let blend =
            |old: u32, new: u32, shift| (old.wrapping_sub(old >> shift)).wrapping_add(new >> shift);
        (self.smoothed_ns, self.variation_ns) = match self.smoothed_ns {
            0 => (rtt, rtt / 4),
            old => (
                blend(old, rtt, 3),
                blend(self.variation_ns, old.abs_diff(rtt), 2),
            ),
        };
        rtt
    }

    /// The time after which an answer is late, or zero if that is not known.
    #[inline]
    pub(super) fn late_ns(&self) -> u64 {
        let (smoothed, variation) = (u64::from(self.smoothed_ns), u64::from(self.variation_ns));
        let own = smoothed.wrapping_add(smoothed.max(variation.wrapping_mul(4)));
        own.max(u64::from(self.shared_ns).wrapping_mul(2))
    }
}
