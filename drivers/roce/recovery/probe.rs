// SPDX-License-Identifier: GPL-2.0

//! Retransmits before the ACK timeout, on a path that has lately lost packets.
//!
//! A responder reports a gap only once. So losing the NAK, the retransmission or the last packets
//! sent costs a whole timeout, which is usually thousands of round trips. A probe uses up no retry
//! and does not move the timeout. A path that has lost nothing is never probed.

use crate::units::Instant;

/// How long after a loss a path is probed.
const LOSSY_NS: u64 = 1_000_000_000;

const SHORTEST_WAIT_NS: u64 = 250_000;

/// The most probes between one acknowledgement and the next. Each waits twice as long as the last.
const MAX_PROBES: u8 = 3;

#[derive(Default)]
pub(super) struct TailLossProbe {
    lossy_until: Instant,
    /// When the present wait for an acknowledgement began.
    since: Instant,
    /// How long such a wait usually is.
    usual_ns: u64,
    probes: u8,
}

impl TailLossProbe {
    /// Starts a wait for an acknowledgement.
    #[inline]
    pub(super) fn start(&mut self, now: Instant) {
        self.since = now;
    }

    /// Ends the wait, because a request that was last sent at `sent_at` has made progress.
    #[inline]
    pub(super) fn on_ack(&mut self, now: Instant, sent_at: Instant, took_a_retry: bool) {
        if took_a_retry {
            self.lossy_until = now.plus(LOSSY_NS);
        }
        // Time that passed before the request left says nothing about the path.
        let waited = now.since(self.since.max(sent_at));
        // The estimate rises at once and falls slowly, so that needless probes stop.
        if waited != 0 {
            self.usual_ns = waited.max(self.usual_ns.wrapping_sub(self.usual_ns >> 3));
        }
        self.probes = 0;
    }

    /// The time of the next probe, if there is to be one.
    #[inline]
    pub(super) fn deadline(&self) -> Option<Instant> {
        (self.since < self.lossy_until && self.probes < MAX_PROBES).then(|| {
            let wait = self.usual_ns.saturating_mul(2).max(SHORTEST_WAIT_NS);
            (self.since).plus(wait.saturating_mul(1u64.wrapping_shl(self.probes.into())))
        })
    }

    /// Returns whether it is time for a probe, and if so counts one.
    #[inline]
    pub(super) fn expire(&mut self, now: Instant) -> bool {
        let is_due = self.deadline().is_some_and(|deadline| deadline <= now);
        if is_due {
            self.probes = self.probes.saturating_add(1);
            self.since = now;
        }
        is_due
    }
}
