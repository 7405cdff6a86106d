// SPDX-License-Identifier: GPL-2.0

//! Pauses a QP while the transmit queue is full, so that its packets are delayed and not lost.

use crate::host::TxError;
use crate::units::Instant;
use core::num::NonZeroU64;

const SHORTEST_PAUSE_NS: u64 = 20_000;
const LONGEST_PAUSE_NS: u64 = 2_000_000;

/// A device that takes nothing for this long is broken and not busy. From then on its packets
/// count as lost, so that work ends in the time that the QP's attributes imply.
const GIVE_UP_NS: u64 = 100_000_000;

#[derive(Default)]
pub(crate) struct TxBackoff {
    /// These two are times. A QP has no room for two `Option<Instant>`s.
    busy_since: Option<NonZeroU64>,
    paused_until: Option<NonZeroU64>,
    last_busy: Instant,
}

fn nonzero(time: Instant) -> NonZeroU64 {
    NonZeroU64::new(time.0).unwrap_or(NonZeroU64::MIN)
}

impl TxBackoff {
    /// The end of the pause, if there is one. Nothing may be sent until then.
    #[inline]
    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.paused_until.map(|until| Instant(until.get()))
    }

    /// Ends the pause if its time has passed.
    #[inline]
    pub(crate) fn expire(&mut self, now: Instant) {
        self.paused_until = self.paused_until.filter(|until| until.get() > now.0);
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
        let waited = now.since(Instant(self.busy_since.get_or_insert(nonzero(now)).get()));
        if waited > GIVE_UP_NS {
            return Ok(1);
        }
        self.paused_until = Some(nonzero(
            now.plus(waited.clamp(SHORTEST_PAUSE_NS, LONGEST_PAUSE_NS)),
        ));
        Err(TxError::Busy)
    }
}
