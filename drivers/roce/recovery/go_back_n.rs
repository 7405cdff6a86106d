// SPDX-License-Identifier: GPL-2.0

//! Go-back-N: after a timeout, a NAK or an RNR wait, everything is sent again from the oldest packet
//! that is not acknowledged. This module keeps the timers and the retry counts.

use super::probe::TailLossProbe;
use super::rnr;
use crate::attributes::Attributes;
use crate::units::Instant;
use crate::wqe::{Status, WqeState, WqeTable};

/// The shortest wait for an ACK. Below this, the scheduler would cause most timeouts.
const SHORTEST_TIMEOUT_NS: u64 = 4_000_000;

pub(crate) const RNR_RETRY_FOR_EVER: u8 = 7;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Timer {
    #[default]
    Off,
    /// The local ACK timeout, which ends at this time.
    Ack(Instant),
    /// The wait that an RNR NAK asked for, which ends at this time.
    Rnr(Instant),
}

/// A timer that has expired.
pub(crate) enum Expired {
    /// The ACK timeout. The caller must [`GoBackN::retry`].
    AckTimeout,
    /// The tail loss probe's. The table has been rewound.
    Probe,
}

#[derive(Default)]
pub(crate) struct GoBackN {
    timer: Timer,
    probe: TailLossProbe,
    /// The retries of each kind since the last progress.
    retries: u8,
    rnr_retries: u8,
    /// Whether it has gone back for a gap, so that further signs of that gap can be ignored.
    is_recovering: bool,
}

impl GoBackN {
    /// When [`Self::expire`] must next be called.
    #[inline]
    pub(crate) fn deadline(&self) -> Option<Instant> {
        match self.timer {
            Timer::Off => None,
            Timer::Ack(end) => Some(self.probe.deadline().map_or(end, |probe| probe.min(end))),
            Timer::Rnr(end) => Some(end),
        }
    }

    /// Whether an RNR NAK forbids sending.
    #[inline]
    pub(crate) fn is_in_rnr_wait(&self) -> bool {
        matches!(self.timer, Timer::Rnr(_))
    }

    /// The retries, and the RNR retries, that have been used since the last progress.
    pub(crate) fn retries(&self) -> (u8, u8) {
        (self.retries, self.rnr_retries)
    }

    /// Acts on the time, and returns the timer that has expired, if one has.
    #[inline]
    pub(crate) fn expire(
        &mut self,
        table: &mut WqeTable,
        attributes: &Attributes,
        now: Instant,
    ) -> Option<Expired> {
        match self.timer {
            Timer::Rnr(end) if end <= now => self.restart_timer(table, attributes, now),
            Timer::Ack(end) if end <= now => {
                self.is_recovering = false;
                return Some(Expired::AckTimeout);
            }
            Timer::Ack(_) if self.probe.expire(now) => {
                table.rewind();
                return Some(Expired::Probe);
            }
            _ => {}
        }
        None
    }

    /// Starts the ACK timeout, unless it is running.
    #[inline]
    pub(crate) fn on_sent(&mut self, table: &WqeTable, attributes: &Attributes, now: Instant) {
        if self.timer == Timer::Off {
            self.restart_timer(table, attributes, now);
        }
    }

    /// Restores the retries and restarts the timeout, because more of `wqe` has been acknowledged.
    #[inline]
    pub(crate) fn on_ack(
        &mut self,
        table: &WqeTable,
        attributes: &Attributes,
        now: Instant,
        wqe: &WqeState,
    ) {
        self.probe.on_ack(now, wqe.sent_at, self.retries != 0);
        (self.retries, self.rnr_retries, self.is_recovering) = (0, 0, false);
        self.restart_timer(table, attributes, now);
    }

    /// Notes a sign of a gap. Returns true for the first sign, and then the caller must
    /// [`Self::retry`].
    #[inline]
    pub(crate) fn on_gap(&mut self) -> bool {
        !self.is_in_rnr_wait() && !core::mem::replace(&mut self.is_recovering, true)
    }

    /// Uses up a retry to go back, or fails if none is left.
    pub(crate) fn retry(
        &mut self,
        table: &mut WqeTable,
        attributes: &Attributes,
        now: Instant,
    ) -> Result<(), Status> {
        if self.retries >= attributes.retry_count {
            return Err(Status::RetryExceeded);
        }
        self.retries = self.retries.saturating_add(1);
        self.restart_timer(table, attributes, now);
        table.rewind();
        Ok(())
    }

    /// Uses up an RNR retry to wait as `code` asks and then go back, or fails if none is left.
    pub(crate) fn on_rnr_nak(
        &mut self,
        table: &mut WqeTable,
        attributes: &Attributes,
        now: Instant,
        code: u8,
    ) -> Result<(), Status> {
        if self.is_in_rnr_wait() {
            return Ok(());
        }
        if attributes.rnr_retry != RNR_RETRY_FOR_EVER && self.rnr_retries >= attributes.rnr_retry {
            return Err(Status::RnrRetryExceeded);
        }
        self.rnr_retries = self.rnr_retries.saturating_add(1);
        (self.retries, self.is_recovering) = (0, false);
        self.timer = Timer::Rnr(now.plus(rnr::wait_ns(code)));
        table.rewind();
        Ok(())
    }

    #[inline]
    fn restart_timer(&mut self, table: &WqeTable, attributes: &Attributes, now: Instant) {
        self.probe.start(now);
        self.timer = match attributes.timeout {
            timeout @ 1.. if table.outstanding() != 0 => {
                let wait = 4096u64.wrapping_shl((timeout & 31).into());
                Timer::Ack(now.plus(wait.max(SHORTEST_TIMEOUT_NS)))
            }
            _ => Timer::Off,
        };
    }
}
