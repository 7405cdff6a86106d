// SPDX-License-Identifier: GPL-2.0

//! The timer of tail loss probes, as in RFC 8985.
//!
//! A responder reports a gap only once, and only if a packet follows it. So losing the NAK, the
//! retransmission or the last packets sent would cost a whole timeout, which is usually thousands of
//! round trips. A probe uses up no retry and does not move the timeout.

use crate::units::{Deadline, Instant};

/// The wait before any round trip has been timed.
const FIRST_WAIT_NS: u64 = 10_000_000;

/// The shortest wait. Below it a scheduler is a likelier cause than a loss, unless there has been one.
const SHORTEST_WAIT_NS: u64 = 2_000_000;
const SHORTEST_LOSSY_WAIT_NS: u64 = 100_000;
const LOSSY_NS: u64 = 1_000_000_000;

/// A long wait ends on a multiple of this, so that the timers of many QPs share an interrupt.
const TICK_NS: u64 = 1 << 20;

const LONGEST_WAIT_NS: u64 = 2_000_000_000;

/// The most doublings that are carried from one wait into the next, and the most in all.
const MAX_CARRIED: u8 = 3;
const MAX_DOUBLINGS: u8 = 16;

#[derive(Default)]
pub(super) struct TailLossProbe {
    deadline: Deadline,
    lossy_until: Instant,
    /// How often it has expired since the last progress. Each wait is twice as long as the last.
    expiries: u8,
    /// The doublings that earlier waits have left. A round trip can be timed only if the wait is
    /// longer, so they stay until one has been.
    carried: u8,
}

impl TailLossProbe {
    #[inline]
    pub(super) fn deadline(&self) -> Deadline {
        self.deadline
    }

    /// Whether an answer is overdue.
    #[inline]
    pub(super) fn has_expired(&self) -> bool {
        self.expiries != 0
    }

    pub(super) fn expiries(&self) -> u8 {
        self.expiries
    }

    #[inline]
    fn wait_ns(&self, now: Instant, late_ns: u64, doublings: u8) -> u64 {
        let wait = match late_ns {
            0 => FIRST_WAIT_NS,
            _ if self.is_lossy(now) => late_ns.max(SHORTEST_LOSSY_WAIT_NS),
            _ => late_ns.max(SHORTEST_WAIT_NS),
        };
        (wait.wrapping_shl(doublings.min(MAX_DOUBLINGS).into())).min(LONGEST_WAIT_NS)
    }

    /// How long an answer can be expected to take, or zero if nothing says.
    #[inline]
    pub(super) fn patience_ns(&self, now: Instant, late_ns: u64) -> u64 {
        match self.carried {
            0 => late_ns.min(LONGEST_WAIT_NS),
            doublings => self.wait_ns(now, late_ns, doublings),
        }
    }

    #[inline]
    pub(super) fn start(&mut self, now: Instant, late_ns: u64) {
        let doublings = self.carried.saturating_add(self.expiries);
        let wait = self.wait_ns(now, late_ns, doublings);
        let slack = if wait < SHORTEST_WAIT_NS {
            0
        } else {
            TICK_NS - 1
        };
        self.deadline = Deadline::at(Instant(now.plus(wait).0 | slack));
    }

    #[inline]
    pub(super) fn stop(&mut self) {
        self.deadline = Deadline::NEVER;
    }

    pub(super) fn expire(&mut self) {
        (self.deadline, self.expiries) = (Deadline::NEVER, self.expiries.saturating_add(1));
    }

    #[inline]
    pub(super) fn on_progress(&mut self, is_timed: bool) {
        let expiries = core::mem::take(&mut self.expiries).min(MAX_CARRIED);
        self.carried = match is_timed {
            true => 0,
            false => self.carried.saturating_add(expiries),
        };
    }

    /// Takes note of a gap, which shows that silence was not just a long round trip.
    pub(super) fn on_gap(&mut self, now: Instant) {
        (self.lossy_until, self.carried) = (now.plus(LOSSY_NS), 0);
    }

    pub(super) fn is_lossy(&self, now: Instant) -> bool {
        now < self.lossy_until
    }

    /// Takes note of an ACK timeout, after which the waits start again from a quarter of their length.
    pub(super) fn on_timeout(&mut self) {
        (self.deadline, self.expiries) = (Deadline::NEVER, self.expiries.saturating_sub(2).max(1));
    }
}
