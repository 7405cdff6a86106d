// SPDX-License-Identifier: GPL-2.0

//! Pauses a QP while the transmit queue is full, so that its packets are delayed and not lost.

use crate::host::TxError;
use crate::units::{Deadline, Instant};

const SHORTEST_PAUSE_NS: u64 = 20_000;
const LONGEST_PAUSE_NS: u64 = 2_000_000;

/// A device that takes nothing for this long is broken and not busy. From then on its packets
/// count as lost, so that work ends in the time that the QP's attributes imply.
const GIVE_UP_NS: u64 = 100_000_000;

#[derive(Default)]
pub(crate) struct TxBackoff {
    busy_since: Option<Instant>,
    paused_until: Deadline,
    last_busy: Instant,
}

impl TxBackoff {
    /// The end of the pause, if there is one. Nothing may be sent until then.
    #[inline]
    pub(crate) fn deadline(&self) -> Deadline {
        self.paused_until
    }

    /// Ends the pause if its time has passed.
    #[inline]
    pub(crate) fn expire(&mut self, now: Instant) {
        if self.paused_until.is_due(now) {
            self.paused_until = Deadline::NEVER;
        }
    }

    #[inline]
    pub(crate) fn on_sent(&mut self) {
        self.busy_since = None;
    }

    /// Starts a pause as long as the wait so far, or gives up and counts one packet as sent.
    #[cold]
    pub(crate) fn on_busy(&mut self, now: Instant) -> Result<u32, TxError> {
        // An ACK can make a waiting retransmission needless, so an old refusal may be unrelated.
        if now.since(core::mem::replace(&mut self.last_busy, now)) > GIVE_UP_NS / 2 {
            self.busy_since = None;
        }
        let waited = now.since(*self.busy_since.get_or_insert(now));
        if waited > GIVE_UP_NS {
            return Ok(1);
        }
        self.paused_until =
            Deadline::at(now.plus(waited.clamp(SHORTEST_PAUSE_NS, LONGEST_PAUSE_NS)));
        Err(TxError::Busy)
    }
}
