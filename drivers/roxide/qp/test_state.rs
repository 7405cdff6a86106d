// SPDX-License-Identifier: GPL-2.0

//! The state of a QP that is being tested.

use super::arrival::Arrival;
use super::backlog::Charge;
use kext::fifo::Fifo;
use roce::wire::Reth;
use roce::Instant;

/// No deadline is sooner than this, so one that cannot be met does not keep a CPU in softirq.
const SHORTEST_WAIT_NS: u64 = 20_000;

/// How many bytes at the start of a WRITE are stored last.
pub(super) const LATE_BYTES: usize = 64;

/// A request that the gate has seen.
#[derive(Clone, Copy, Default)]
pub(super) struct Admitted {
    /// When the transport may have it.
    pub(super) release: Instant,
    /// A checksum of its data when it was posted.
    pub(super) sum: Option<u32>,
    /// Where its response goes, as far as its first SGE says.
    pub(super) sink: Option<Reth>,
}

/// The slots of requests that have finished, but that a card would not have freed.
#[derive(Default)]
pub(super) struct Slots {
    /// How many there are.
    pub(super) unfreed: u32,
    /// How many of those have had no completion after them.
    pub(super) unsignalled: u32,
    /// The completions that may not have been polled: how many the CQ had had before each, and how
    /// many slots it frees.
    pub(super) completions: Fifo<(u64, u32)>,
    /// Since when the next request has seemed to be one too many, and whether that has been reported.
    pub(super) overposted: Option<(Instant, bool)>,
    /// The identifier of the newest request.
    pub(super) latest_id: u64,
    /// The ring's producer index at the latest doorbell.
    pub(super) rung_at: Option<u32>,
}

/// A WRITE whose first bytes are being kept back.
pub(super) struct Placement {
    pub(super) range: Reth,
    pub(super) first: [u8; LATE_BYTES],
    /// When to store them, once all the others have been.
    pub(super) due: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Testing {
    /// The QP's own seed, in strict mode.
    pub(super) seed: Option<u64>,
    /// The oldest requests of the send queue, and how many of them have been released.
    pub(super) admitted: Fifo<Admitted>,
    pub(super) released: u32,
    /// Whether the QP is flushing its requests, which nothing may delay.
    pub(super) is_flushing: bool,
    /// When to look for requests again, if some could not be admitted.
    pub(super) retry: Option<Instant>,
    /// How many requests have been delayed, and how many WRITEs.
    pub(super) requests: u64,
    pub(super) writes: u64,
    pub(super) slots: Slots,
    pub(super) placement: Option<Placement>,
    /// Packets that a rule has delayed, the soonest due first.
    pub(super) delayed: Fifo<(Instant, Arrival, Charge)>,
}

impl Testing {
    pub(super) fn is_strict(&self) -> bool {
        self.seed.is_some()
    }

    /// Whether an admitted request has a buffer to fill.
    pub(super) fn awaits_response(&self) -> bool {
        (0..self.admitted.len())
            .filter_map(|nth| self.admitted.get(nth))
            .any(|request| request.sink.is_some())
    }

    /// Whether the transport may have the request at `index`.
    #[cold]
    pub(super) fn has_released(&self, index: u32) -> bool {
        index < self.released || self.is_flushing
    }

    /// When the QP needs another pass.
    pub(super) fn deadline(&self, now: Instant) -> Option<Instant> {
        let deadlines = [
            (self.admitted.get(self.released as usize)).map(|next| next.release),
            self.retry,
            self.placement.as_ref().and_then(|write| write.due),
            self.delayed.get(0).map(|(due, ..)| *due),
        ];
        let soonest = deadlines.into_iter().flatten().min()?;
        Some(soonest.max(now.plus(SHORTEST_WAIT_NS)))
    }
}
