// SPDX-License-Identifier: GPL-2.0

//! Slows a responder down after a loss.
//!
//! READ responses are not acknowledged, so they have no window. All that is sent behind a lost
//! response is wasted, so after a loss the responder sends only a few packets each time that it is
//! run. That lets the requester's next retry arrive in between.

/// The packets in each pass just after a loss.
const SMALLEST_BUDGET: u32 = 8;

/// A pass may have one more packet for each this many that have been sent since.
const PACKETS_PER_STEP: u32 = 32;

#[derive(Default)]
pub(crate) struct ResponseThrottle {
    /// The packets sent since a reply was last asked for again, if one has been.
    since_loss: Option<u32>,
}

impl ResponseThrottle {
    /// Returns how much of `budget` may be used.
    #[inline]
    pub(crate) fn limit(&self, budget: u32) -> u32 {
        match self.since_loss {
            Some(sent) => budget.min(SMALLEST_BUDGET.saturating_add(sent / PACKETS_PER_STEP)),
            None => budget,
        }
    }

    #[inline]
    pub(crate) fn on_sent(&mut self, packets: u32) {
        self.since_loss = self.since_loss.and_then(|sent| sent.checked_add(packets));
    }

    #[inline]
    pub(crate) fn on_loss(&mut self) {
        self.since_loss = Some(0);
    }
}
