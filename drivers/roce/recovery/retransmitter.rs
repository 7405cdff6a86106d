// SPDX-License-Identifier: GPL-2.0

//! A requester's timers and retry counts, and what it sends again.
//!
//! After a timeout or an RNR wait that is everything from the oldest packet that is not acknowledged.
//! For a gap it is too, unless the end that found the gap has kept what came after it.

use super::probe::TailLossProbe;
use super::rnr;
use super::rtt::RoundTrip;
use crate::attributes::Attributes;
use crate::units::{Deadline, Instant, Psn};
use crate::wqe::{Status, WqeTable};

/// The shortest wait for an ACK. Below this, the scheduler would cause most timeouts.
const SHORTEST_TIMEOUT_NS: u64 = 4_000_000;

pub(crate) const RNR_RETRY_FOR_EVER: u8 = 7;

/// A timer that has expired, and what the caller must do.
pub(crate) enum Expired {
    /// It must [`Retransmitter::retry`].
    AckTimeout,
    /// It must send a probe.
    Probe,
    /// A probe was answered, and the packets after it were not. It must send them all again.
    Tail,
    /// An answer is late, but no probe is allowed.
    Late,
}

#[derive(Default)]
pub(crate) struct Retransmitter {
    /// The end of the local ACK timeout, or of the wait that an RNR NAK asked for. The timeout starts
    /// with a packet, which may have had to wait for its turn.
    timer: Deadline,
    is_in_rnr_wait: bool,
    probe: TailLossProbe,
    round_trip: RoundTrip,
    /// The end of what was in flight at the latest probe, and at the latest loss, until it is acknowledged.
    probed: Option<Psn>,
    lossy: Option<Psn>,
    /// The retries of each kind since the last progress.
    retries: u8,
    rnr_retries: u8,
    /// Whether it has gone back for a gap, so that further signs of that gap can be ignored.
    is_recovering: bool,
    /// Whether the ACK timeout has expired since the last progress.
    has_timed_out: bool,
}

impl Retransmitter {
    /// The end of the ACK timeout or of the RNR wait.
    #[inline]
    pub(crate) fn retry_deadline(&self) -> Deadline {
        self.timer
    }

    #[inline]
    pub(crate) fn probe_deadline(&self) -> Deadline {
        self.probe.deadline()
    }

    /// Whether an RNR NAK forbids sending.
    #[inline]
    pub(crate) fn is_in_rnr_wait(&self) -> bool {
        self.is_in_rnr_wait
    }

    /// Whether an answer is overdue.
    #[inline]
    pub(crate) fn is_stalled(&self) -> bool {
        self.probe.has_expired()
    }

    /// Whether it has only just become so.
    pub(crate) fn is_first_silence(&self) -> bool {
        self.probe.expiries() == 1 && !self.has_timed_out
    }

    pub(crate) fn has_timed_out(&self) -> bool {
        self.has_timed_out
    }

    /// The retries, and the RNR retries, that have been used since the last progress.
    pub(crate) fn retries(&self) -> (u8, u8) {
        (self.retries, self.rnr_retries)
    }

    /// Takes the time of a round trip from the shared window, or zero.
    #[inline]
    pub(crate) fn set_shared_rtt(&mut self, rtt_ns: u32) {
        self.round_trip.shared_ns = rtt_ns;
    }

    /// Stops the ACK timeout if it has expired, since no answer can come to what has yet to be sent.
    pub(crate) fn excuse(&mut self, now: Instant) {
        if self.timer.is_due(now) && !self.is_in_rnr_wait {
            self.timer = Deadline::NEVER;
        }
    }

    /// Acts on the time, and returns the timer that has expired, if one has.
    #[inline]
    pub(crate) fn expire(
        &mut self,
        table: &WqeTable,
        attributes: &Attributes,
        now: Instant,
        may_probe: bool,
    ) -> Option<Expired> {
        if !self.timer.is_due(now) {
            let is_due = self.probe.deadline().is_due(now) && may_probe;
            return is_due.then(|| self.expire_probe(table, attributes, now));
        }
        self.timer = Deadline::NEVER;
        if core::mem::take(&mut self.is_in_rnr_wait) {
            return None;
        }
        self.probe.on_timeout();
        (self.is_recovering, self.has_timed_out) = (false, true);
        Some(Expired::AckTimeout)
    }

    #[cold]
    fn expire_probe(&mut self, table: &WqeTable, attributes: &Attributes, now: Instant) -> Expired {
        let was_answered = !self.probe.has_expired() && self.probed.is_some();
        self.probe.expire();
        // After a timeout the peer is likely to be dead, unless the path has been losing packets.
        let is_futile = self.has_timed_out && !self.probe.is_lossy(now);
        if attributes.timeout == 0 || attributes.retry_count == 0 || is_futile {
            return Expired::Late;
        }
        self.round_trip.cancel();
        self.probed = (!was_answered).then(|| table.sent_psn());
        match was_answered {
            true => Expired::Tail,
            false => Expired::Probe,
        }
    }

    /// Starts the timers that are not running. `is_new` says that the last packet was sent for the
    /// first time.
    #[inline]
    pub(crate) fn on_sent(
        &mut self,
        table: &WqeTable,
        attributes: &Attributes,
        now: Instant,
        is_new: bool,
    ) {
        if is_new {
            self.round_trip.start(table.next_psn(), now);
        }
        if !self.probe.deadline().is_set() {
            self.probe.start(now, self.round_trip.late_ns());
        }
        if !self.timer.is_set() {
            self.start_timeout(attributes, now);
        }
    }

    /// Restores the retries and restarts the timers, because more has been acknowledged. Returns the
    /// time of a round trip, or zero.
    #[inline]
    pub(crate) fn on_ack(
        &mut self,
        table: &mut WqeTable,
        attributes: &Attributes,
        now: Instant,
    ) -> u32 {
        let unacked = table.unacked();
        let rtt_ns = self.round_trip.on_ack(unacked, now);
        // What was late may be in a queue after all.
        table.end_skip(self.probe.has_expired());
        self.probe.on_progress(rtt_ns != 0);
        self.probed = self.probed.filter(|end| unacked.is_before(*end));
        self.lossy = self.lossy.filter(|end| unacked.is_before(*end));
        (self.retries, self.rnr_retries) = (0, 0);
        (self.is_recovering, self.has_timed_out) = (false, false);
        (self.timer, self.is_in_rnr_wait) = (Deadline::NEVER, false);
        self.probe.stop();
        if table.sent_psn() != unacked {
            self.on_sent(table, attributes, now, false);
        }
        rtt_ns
    }

    /// Notes a sign of a gap. Returns true for the first sign, and then the caller must
    /// [`Self::retry`].
    #[inline]
    pub(crate) fn on_gap(&mut self, now: Instant) -> bool {
        self.probe.on_gap(now);
        !self.is_in_rnr_wait() && !core::mem::replace(&mut self.is_recovering, true)
    }

    /// Notes a loss. Returns false if it is of a packet that was in flight at the previous one.
    pub(crate) fn on_loss(&mut self, table: &WqeTable) -> bool {
        let is_new = self.lossy.is_none();
        self.lossy.get_or_insert(table.next_psn());
        is_new
    }

    /// Uses up a retry, or fails if none is left. The caller must then move the cursor back.
    pub(crate) fn retry(&mut self, attributes: &Attributes) -> Result<(), Status> {
        if self.retries >= attributes.retry_count {
            return Err(Status::RetryExceeded);
        }
        self.retries = self.retries.saturating_add(1);
        self.stop_timers();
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
        (self.retries, self.is_recovering, self.has_timed_out) = (0, false, false);
        self.probe.on_progress(true);
        self.stop_timers();
        (self.timer, self.is_in_rnr_wait) = (Deadline::at(now.plus(rnr::wait_ns(code))), true);
        table.rewind();
        Ok(())
    }

    fn stop_timers(&mut self) {
        (self.timer, self.probed) = (Deadline::NEVER, None);
        self.probe.stop();
        self.round_trip.cancel();
    }

    /// A timeout that is shorter than the path's round trip would fail requests for delay alone.
    #[inline]
    fn start_timeout(&mut self, attributes: &Attributes, now: Instant) {
        if attributes.timeout != 0 {
            let wait = 4096u64.wrapping_shl((attributes.timeout & 31).into());
            let least = self.probe.patience_ns(now, self.round_trip.late_ns());
            self.timer = Deadline::at(now.plus(wait.max(least).max(SHORTEST_TIMEOUT_NS)));
        }
    }
}
