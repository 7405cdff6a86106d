// SPDX-License-Identifier: GPL-2.0

//! Limits the packets that one RC requester has in flight: to a fixed number, or to its part of a
//! [`SharedWindow`](crate::host::SharedWindow) if the host has one.

use crate::host::{Host, Tally};
use crate::path::{Demand, Member, Report, Signal, LARGEST_BURST, MAX_WINDOW};
use crate::units::{Deadline, Instant, Qpn};
use crate::wire::ACK_INTERVAL;
use crate::wqe::WqeTable;

/// With no shared window: the most PSNs that may be unacknowledged when a SEND or WRITE packet goes out.
const FIXED_WINDOW: u32 = 256;

/// The most PSNs that READ requests may take. This only keeps them well inside half the PSN space.
const READ_WINDOW: u32 = 1 << 22;

/// A QP that has met no congestion may have this many packets in flight without taking its turn.
const FREE_PACKETS: u32 = 8;

/// One that has needed more takes its turn until it has fallen idle this often with no such need. A burst
/// of doorbells begins with some single ones, and would otherwise be cut after its free packets.
const LULLS: u8 = 4;

/// One whose peer has stopped answering may have this many.
const STALLED_PACKETS: u32 = 4;

/// A QP takes its turn for this long after a sign of congestion.
const CONGESTED_NS: u64 = 1_000_000_000;

#[derive(Default)]
pub(crate) struct SendWindow {
    member: Member,
    report: Report,
    /// Whether the QP takes its turn, and how many more times it may fall idle and still do so.
    is_busy: bool,
    lulls: u8,
    /// Whether the shared window has anything to learn or to give back at the end of a pass.
    is_unsettled: bool,
    /// Whether it has been refused in this pass, and whether it has been given room.
    is_refused: bool,
    has_had_grant: bool,
    /// The shared window's round trip, while the QP takes its turn.
    rtt_ns: u32,
    congested_until: Instant,
    deadline: Deadline,
}

impl SendWindow {
    /// When to ask for room again, if the QP is not run before then.
    #[inline]
    pub(crate) fn deadline(&self) -> Deadline {
        self.deadline
    }

    #[inline]
    pub(crate) fn rtt_ns(&self) -> u32 {
        self.rtt_ns
    }

    #[inline]
    pub(crate) fn is_waiting(&self) -> bool {
        self.member.is_queued
    }

    /// Returns how many PSNs may be taken from the table's cursor on.
    #[inline]
    pub(crate) fn room(
        &mut self,
        (host, qp): (&mut impl Host, Qpn),
        now: Instant,
        table: &WqeTable,
        demand: Demand,
        is_stalled: bool,
    ) -> u32 {
        let ahead = table.cursor.psn.since(table.unacked());
        if !host.shares_window() {
            return match demand.parts {
                0 => fixed_room(table),
                _ if ahead == 0 => u32::MAX,
                _ if ahead.saturating_add(demand.packets) > READ_WINDOW => 0,
                _ => READ_WINDOW.saturating_sub(ahead),
            };
        }
        let in_flight = table.in_flight();
        let limit = match is_stalled {
            true => STALLED_PACKETS.saturating_sub(in_flight),
            // What the peer has kept is not in flight, and must be limited too.
            false => (2 * MAX_WINDOW).saturating_sub(ahead),
        };
        let demand = Demand {
            packets: demand.packets.min(limit),
            is_repeat: self.has_had_grant,
            ..demand
        };
        let free = FREE_PACKETS.saturating_sub(in_flight);
        if limit == 0 || (!self.is_busy && free >= demand.packets && now >= self.congested_until) {
            return free.min(limit);
        }
        let granted = self.request(
            (host, qp),
            now,
            if is_stalled { 0 } else { in_flight },
            demand,
        );
        match demand.parts {
            // A burst that the window cuts short ends with a packet that would have asked for an ACK anyway.
            0 if (ACK_INTERVAL..LARGEST_BURST).contains(&granted) => {
                granted.wrapping_sub(table.cursor.psn.plus(granted).get() % ACK_INTERVAL)
            }
            _ => granted,
        }
        .min(limit)
    }

    #[inline(never)]
    fn request(
        &mut self,
        (host, qp): (&mut impl Host, Qpn),
        now: Instant,
        in_flight: u32,
        demand: Demand,
    ) -> u32 {
        let (member, report) = (&mut self.member, core::mem::take(&mut self.report));
        let answer = host.with_shared_window(|shared, waiters| {
            let is_cut = shared.update(now, report);
            shared.recount(member, in_flight);
            let answer = shared.request(waiters, (qp, member), demand, now);
            shared.recount(member, in_flight.saturating_add(answer.unwrap_or(0)));
            self.rtt_ns = shared.rtt_ns() as u32;
            (answer, is_cut)
        });
        let (answer, is_cut) = answer.unwrap_or((Ok(1), false));
        if is_cut {
            host.tally(Tally::WindowCuts, 1);
        }
        (self.is_busy, self.is_unsettled, self.is_refused) = (true, true, answer.is_err());
        self.has_had_grant = true;
        self.deadline = answer.err().flatten().into();
        answer.unwrap_or(0)
    }

    #[inline]
    pub(crate) fn on_sent(&mut self, psns: u32) {
        if self.is_busy {
            self.report.sent = self.report.sent.saturating_add(psns);
        }
    }

    /// `rtt_ns` is zero unless the ACK has timed a round trip.
    #[inline]
    pub(crate) fn on_ack(&mut self, psns: u32, rtt_ns: u32) {
        if self.is_busy {
            self.report.acked = self.report.acked.saturating_add(psns);
            self.report.rtt_ns = self.report.rtt_ns.max(rtt_ns);
        }
    }

    #[cold]
    pub(crate) fn on_signal(&mut self, now: Instant, signal: Signal) {
        self.report.signal = self.report.signal.max(Some(signal));
        (self.is_busy, self.is_unsettled) = (true, true);
        self.congested_until = now.plus(CONGESTED_NS);
    }

    /// Ends a pass: gives back the room that is not in flight, and hands the turn on. A QP that
    /// `is_stalled` keeps none, since its peer may be dead.
    #[inline]
    pub(crate) fn settle(
        &mut self,
        (host, qp): (&mut impl Host, Qpn),
        now: Instant,
        table: &WqeTable,
        is_stalled: bool,
    ) {
        if self.is_unsettled {
            self.settle_busy((host, qp), now, table, is_stalled);
        }
    }

    #[inline(never)]
    fn settle_busy(
        &mut self,
        (host, qp): (&mut impl Host, Qpn),
        now: Instant,
        table: &WqeTable,
        is_stalled: bool,
    ) {
        let (member, report) = (&mut self.member, core::mem::take(&mut self.report));
        let is_refused = core::mem::take(&mut self.is_refused);
        let outcome = host.with_shared_window(|shared, waiters| {
            let is_cut = shared.update(now, report);
            shared.recount(member, if is_stalled { 0 } else { table.in_flight() });
            // Finding any other place in the queue would take long, so the QP leaves when it is first.
            if !is_refused && waiters.first() == Some(qp) {
                shared.dequeue(waiters, qp, member);
            }
            (shared.next_turn(waiters), is_cut, waiters.count())
        });
        let (next, is_cut, waiting) = outcome.unwrap_or_default();
        if is_cut {
            host.tally(Tally::WindowCuts, 1);
        }
        if let Some(next) = next {
            host.wake(next);
        }
        if !is_refused {
            self.deadline = Deadline::NEVER;
        }
        self.has_had_grant = false;
        if waiting != 0 || self.member.counted > FREE_PACKETS {
            self.lulls = LULLS;
        }
        if table.outstanding() == 0 && !self.member.is_queued {
            (self.is_busy, self.is_unsettled) = (self.lulls != 0, false);
            self.lulls = self.lulls.saturating_sub(1);
            self.rtt_ns = 0;
        }
    }

    /// Gives back all that the QP has of the shared window.
    pub(crate) fn leave(&mut self, host: &mut impl Host, qp: Qpn) {
        let member = &mut core::mem::take(self).member;
        let next = host.with_shared_window(|shared, waiters| {
            shared.recount(member, 0);
            shared.dequeue(waiters, qp, member);
            shared.next_turn(waiters)
        });
        if let Some(next) = next.flatten() {
            host.wake(next);
        }
    }
}

/// The room for SENDs and WRITEs in a fixed window. It moves in whole steps, or each small ACK would
/// release a smaller batch.
#[inline]
fn fixed_room(table: &WqeTable) -> u32 {
    let excess = table.unacked().plus(FIXED_WINDOW).get() % ACK_INTERVAL;
    (FIXED_WINDOW.saturating_sub(excess)).saturating_sub(table.cursor.psn.since(table.unacked()))
}
