// SPDX-License-Identifier: GPL-2.0

//! Turns a full transmit queue into a short pause and not a lost packet.

use crate::wire::Train;
use crate::{Instant, Unsent, Wire};

const SHORTEST_PAUSE_NS: u64 = 20_000;
const LONGEST_PAUSE_NS: u64 = 2_000_000;

/// A device that takes nothing for this long is broken and not busy. From then on its packets
/// count as lost, so that work ends in the time that the QP's attributes imply.
const PATIENCE_NS: u64 = 100_000_000;

#[derive(Default)]
pub(super) struct Pacer {
    busy_since: Option<Instant>,
    last_busy: Instant,
    paused_until: Option<Instant>,
}

impl Pacer {
    #[inline]
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.paused_until
    }

    #[inline]
    pub(super) fn expire(&mut self, now: Instant) {
        self.paused_until = self.paused_until.filter(|until| *until > now);
    }

    pub(super) fn transmit(
        &mut self,
        wire: &mut impl Wire,
        now: Instant,
        train: &Train,
        sequel: Option<&Train>,
    ) -> Result<u32, Unsent> {
        if self.paused_until.is_some() {
            return Err(Unsent::Busy);
        }
        match wire.transmit(train, sequel) {
            Ok(sent) => {
                self.busy_since = None;
                let company = sequel.map_or(train.followers, Train::joinable);
                Ok(sent.min(train.count.saturating_add(company)).max(1))
            }
            Err(Unsent::Busy) => {
                // A packet that became needless while it waited says nothing of the time since.
                if now.since(core::mem::replace(&mut self.last_busy, now)) > PATIENCE_NS / 2 {
                    self.busy_since = None;
                }
                let waited = now.since(*self.busy_since.get_or_insert(now));
                if waited > PATIENCE_NS {
                    return Ok(1);
                }
                let pause = waited.clamp(SHORTEST_PAUSE_NS, LONGEST_PAUSE_NS);
                self.paused_until = Some(now.plus(pause));
                Err(Unsent::Busy)
            }
            other => other,
        }
    }
}
