// SPDX-License-Identifier: GPL-2.0

//! Sends again early on a path that is known to lose packets.
//!
//! A gap is reported once, so losing the report, the retransmission or the last packets of a burst
//! costs a whole timeout, which is usually thousands of round trips. These extra tries use up no
//! retry and do not move the timeout. A path that has lost nothing never sees one.

use crate::Instant;

/// How long one loss counts against a path.
const MEMORY_NS: u64 = 1_000_000_000;

const SHORTEST_WAIT_NS: u64 = 250_000;

/// The tries between one acknowledgement and the next. Each waits twice as long as the last.
const TRIES: u8 = 3;

#[derive(Default)]
pub(super) struct Prober {
    lossy_until: Instant,
    /// When the present wait began, and how long one usually is.
    since: Instant,
    usual_ns: u64,
    tries: u8,
}

impl Prober {
    /// A wait for an acknowledgement begins.
    #[inline]
    pub(super) fn start(&mut self, now: Instant) {
        self.since = now;
    }

    /// Something has been acknowledged, and it is known whether that `took_a_retry`.
    #[inline]
    pub(super) fn progress(&mut self, now: Instant, took_a_retry: bool) {
        if took_a_retry {
            self.lossy_until = now.plus(MEMORY_NS);
        }
        // Quick to rise and slow to fall, so that needless tries stop.
        let waited = now.since(self.since);
        if waited != 0 {
            self.usual_ns = waited.max(self.usual_ns.wrapping_sub(self.usual_ns >> 3));
        }
        self.tries = 0;
    }

    #[inline]
    pub(super) fn due(&self) -> Option<Instant> {
        (self.since < self.lossy_until && self.tries < TRIES).then(|| {
            let wait = self.usual_ns.saturating_mul(2).max(SHORTEST_WAIT_NS);
            self.since
                .plus(wait.saturating_mul(1u64.wrapping_shl(self.tries.into())))
        })
    }

    /// Says whether it is time for a try, and counts it.
    #[inline]
    pub(super) fn expire(&mut self, now: Instant) -> bool {
        let is_due = self.due().is_some_and(|due| due <= now);
        if is_due {
            self.tries = self.tries.saturating_add(1);
            self.since = now;
        }
        is_due
    }
}
