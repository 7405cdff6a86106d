// SPDX-License-Identifier: GPL-2.0

//! One congestion window for many QPs, which take turns at it a burst at a time.

use super::cubic::Cubic;
use super::delay::Delay;
use super::pacer::Pacer;
use crate::units::{Instant, Qpn};
use crate::wire::ACK_INTERVAL;

/// A burst is no more than the path carries in this time.
const BURST_NS: u64 = 1_000_000;

/// The burst of a large window, which is two full buffers or more.
pub(crate) const LARGEST_BURST: u32 = 128;

/// A window that has been unused for this long starts afresh.
const IDLE_NS: u64 = 1_000_000_000;

/// A peer that has answered nothing for this long, and for four round trips, may be dead.
const SILENCE_NS: u64 = 20_000_000;

/// A QP that waits looks for that silence so much later for each other that does.
const POLL_NS: u64 = 100_000;

/// Probes with fewer packets than this between them are put down to congestion.
const PACKETS_BETWEEN_PROBES: u32 = 256;

/// The QPs that are waiting for their turn at a [`SharedWindow`], oldest first.
pub trait Waiters {
    /// How many there are.
    fn count(&self) -> u32;

    /// The oldest.
    fn first(&self) -> Option<Qpn>;

    /// Adds one, and returns whether there was memory for that.
    fn push(&mut self, qp: Qpn) -> bool;

    /// Removes one, which is nearly always the oldest.
    fn remove(&mut self, qp: Qpn);
}

/// A sign of congestion. A later one outranks an earlier.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Signal {
    /// An answer is late.
    Probe,
    Timeout,
    Mark,
    Loss,
}

/// What a QP has done and seen since its last report.
#[derive(Default)]
pub(crate) struct Report {
    pub(crate) sent: u32,
    pub(crate) acked: u32,
    /// A round trip's time, or zero.
    pub(crate) rtt_ns: u32,
    pub(crate) signal: Option<Signal>,
}

/// A QP's place in the window.
#[derive(Default)]
pub(crate) struct Member {
    /// The packets that are counted for it.
    pub(crate) counted: u32,
    pub(crate) is_queued: bool,
}

/// What a QP wants to send. A READ counts as the packets of its response.
#[derive(Clone, Copy)]
pub(crate) struct Demand {
    /// What is left of its next request.
    pub(crate) packets: u32,
    /// If that is a READ, in how many parts it may be asked for at once. Otherwise zero.
    pub(crate) parts: u32,
    /// Whether the QP has used up a burst in this pass.
    pub(crate) is_repeat: bool,
}

/// The congestion window of all the RC QPs that lead to one peer. The host keeps it.
#[derive(Default)]
pub struct SharedWindow {
    cubic: Cubic,
    delay: Delay,
    pacer: Pacer,
    in_flight: u32,
    /// When a QP last wanted more than it got, when the window last grew, and when it was last cut.
    limited_at: Instant,
    grown_at: Instant,
    cut_at: Option<Instant>,
    /// When the first packet was sent of those since the peer last acknowledged any.
    unanswered_since: Option<Instant>,
    /// How many more packets must be acknowledged before a probe is no sign of congestion.
    suspicion: u32,
    /// The room that the oldest waiter needs, if it has said.
    needed: Option<u32>,
    /// Whether that QP is sure to run.
    is_first_woken: bool,
}

impl SharedWindow {
    /// Its size.
    #[inline]
    pub fn packets(&self) -> u32 {
        self.cubic.packets()
    }

    /// How much of it is in use.
    pub fn in_flight(&self) -> u32 {
        self.in_flight
    }

    /// The time of a round trip, or zero if none has been timed.
    pub fn rtt_ns(&self) -> u64 {
        self.delay.smoothed_ns
    }

    /// Counts `packets` for `member`, in place of what was.
    #[inline]
    pub(crate) fn recount(&mut self, member: &mut Member, packets: u32) {
        let before = core::mem::replace(&mut member.counted, packets);
        self.in_flight = self.in_flight.wrapping_sub(before).wrapping_add(packets);
    }

    /// Takes a report, and returns whether that has cut the window.
    #[inline]
    pub(crate) fn update(&mut self, now: Instant, report: Report) -> bool {
        if self.in_flight == 0 && self.pacer.idle_ns(now) > IDLE_NS {
            *self = Self {
                needed: self.needed,
                is_first_woken: self.is_first_woken,
                ..Self::default()
            };
            self.pacer.charge(now, 0, 0);
        }
        if report.rtt_ns != 0 {
            self.delay.on_round_trip(report.rtt_ns.into());
        }
        if report.acked != 0 {
            self.on_ack(now, report.acked);
        }
        if report.sent != 0 {
            self.unanswered_since.get_or_insert(now);
            self.pacer.charge(now, report.sent, self.gap_ns());
        }
        (report.signal).is_some_and(|signal| self.on_signal(now, signal))
    }

    /// Packets are paced a quarter faster than the window alone would let them go, or twice as fast
    /// while it doubles.
    fn gap_ns(&self) -> u64 {
        let quarters: u64 = if self.cubic.is_in_slow_start() { 8 } else { 5 };
        (self.delay.smoothed_ns.saturating_mul(4))
            .checked_div(quarters.wrapping_mul(self.packets().into()))
            .unwrap_or(0)
    }

    /// Whether the window was cut too lately for that to have shown.
    fn is_recovering(&self, now: Instant) -> bool {
        (self.cut_at).is_some_and(|cut| now.since(cut) <= self.delay.smoothed_ns)
    }

    /// Whether what is being acknowledged now was held back by the window.
    fn is_limiting(&self, now: Instant) -> bool {
        now.since(self.limited_at) / 2 <= self.delay.smoothed_ns
    }

    fn is_doubling(&self) -> bool {
        self.cubic.is_in_slow_start() && !self.delay.is_rising()
    }

    fn silence_ns(&self) -> u64 {
        SILENCE_NS.max(self.delay.smoothed_ns.saturating_mul(4))
    }

    fn is_silent(&self, now: Instant) -> bool {
        (self.unanswered_since).is_some_and(|since| now.since(since) >= self.silence_ns())
    }

    fn on_ack(&mut self, now: Instant, packets: u32) {
        self.unanswered_since = None;
        self.suspicion = self.suspicion.saturating_sub(packets);
        self.delay.on_ack(now, packets);
        let step = now.since(core::mem::replace(&mut self.grown_at, now));
        if self.delay.is_enough(self.packets()) || !self.is_limiting(now) || self.is_recovering(now)
        {
            return;
        }
        let rtt = self.delay.smoothed_ns;
        match self.is_doubling() {
            true => self.cubic.grow_fast(packets),
            false => self.cubic.grow(packets, step.min(rtt), rtt),
        }
    }

    #[cold]
    fn on_signal(&mut self, now: Instant, signal: Signal) -> bool {
        let is_outage = signal == Signal::Timeout && self.is_silent(now);
        let tenths = match signal {
            // The path may just be longer than the first guess.
            Signal::Probe | Signal::Timeout if self.delay.least_ns == 0 => return false,
            // The fault may be that QP's own, or its peer's.
            Signal::Timeout if !is_outage => return false,
            Signal::Probe => {
                let is_repeat =
                    core::mem::replace(&mut self.suspicion, PACKETS_BETWEEN_PROBES) != 0;
                if !is_repeat || !self.is_limiting(now) {
                    return false;
                }
                7
            }
            _ if self.cubic.is_in_slow_start() => 5,
            // A mark comes before the queue is full (RFC 8511).
            Signal::Mark => 8,
            _ => 7,
        };
        let is_same_outage = is_outage && self.cut_at > self.unanswered_since;
        let before = self.packets();
        let is_cut = !self.is_recovering(now) && !is_same_outage;
        if is_cut {
            self.cubic.cut(tenths);
            self.cut_at = Some(now);
            // The queue drains by what has been given up, so that what is sent next finds room.
            let gap = self.delay.smoothed_ns.checked_div(before.into());
            (self.pacer).charge(now, before.saturating_sub(self.packets()), gap.unwrap_or(0));
        }
        if is_outage {
            self.cubic.collapse();
        }
        is_cut
    }

    /// The most packets to send at once. The last of them asks for an ACK.
    fn burst(&self) -> u32 {
        let window = self.packets();
        // More bursts cost more ACKs, and are gentler on a queue.
        let burst = match window
            >> if window < 24 || self.is_doubling() {
                1
            } else {
                2
            } {
            part @ ..ACK_INTERVAL => part,
            _ => LARGEST_BURST,
        };
        let burst = burst.min(window);
        // Until there has been congestion, any queue may be this machine's own, and need full batches.
        let rtt = match self.cut_at {
            Some(_) => self.delay.smoothed_ns,
            None => self.delay.least_ns,
        };
        let timely = (BURST_NS.wrapping_mul(window.into())).checked_div(rtt);
        timely.map_or(burst, |timely| timely.max(2).min(burst.into()) as u32)
    }

    fn room(&self) -> u32 {
        self.packets().saturating_sub(self.in_flight)
    }

    /// Returns how many packets `qp` may send, or else queues it and returns when it must ask again.
    #[inline]
    pub(crate) fn request(
        &mut self,
        waiters: &mut dyn Waiters,
        (qp, member): (Qpn, &mut Member),
        demand: Demand,
        now: Instant,
    ) -> Result<u32, Option<Instant>> {
        let (count, is_idle) = (waiters.count(), member.counted == 0);
        let mut burst = self.burst();
        if count == u32::from(member.is_queued) {
            // With no other QP to fill the window, a few parts must.
            burst = burst.max(self.packets().checked_div(demand.parts).unwrap_or(0));
        }
        // Less room than this is left to grow, or bursts would break up into ever smaller ones.
        let step = burst.min(ACK_INTERVAL);
        let wanted = if demand.parts == 0 { step } else { burst }.min(demand.packets);
        let needed = if is_idle { wanted } else { wanted.max(step) };
        let is_first = count == 0 || waiters.first() == Some(qp);
        let has_room = self.room() >= needed;
        let wait = self.pacer.wait(now);
        if is_first && has_room && wait.is_none() {
            if burst < LARGEST_BURST && (demand.is_repeat || demand.packets > burst) {
                self.limited_at = now;
            }
            self.dequeue(waiters, qp, member);
            return Ok(self.room().min(burst));
        }

        self.limited_at = now;
        // Each QP must find out for itself, in its own time, whether the peer is dead.
        let is_free = is_idle && self.is_silent(now);
        member.is_queued = member.is_queued || (!is_free && waiters.push(qp));
        if is_free || !member.is_queued {
            return is_idle.then_some(1).ok_or(None);
        }
        if is_first {
            (self.needed, self.is_first_woken) = (Some(needed), has_room);
            if has_room {
                return Err(wait);
            }
        }
        let poll = POLL_NS.saturating_mul(count.into());
        Err(is_idle.then(|| now.plus(self.silence_ns()).plus(poll)))
    }

    /// Takes `qp` out of the queue, if it is in it.
    #[inline]
    pub(crate) fn dequeue(&mut self, waiters: &mut dyn Waiters, qp: Qpn, member: &mut Member) {
        if core::mem::take(&mut member.is_queued) {
            if waiters.first() == Some(qp) {
                (self.needed, self.is_first_woken) = (None, false);
            }
            waiters.remove(qp);
        }
    }

    /// Returns a QP whose turn has come, and which the caller must have run.
    #[inline]
    pub(crate) fn next_turn(&mut self, waiters: &dyn Waiters) -> Option<Qpn> {
        let first = waiters.first().filter(|_| !self.is_first_woken)?;
        let needed = (self.needed).unwrap_or_else(|| self.burst().min(ACK_INTERVAL));
        self.is_first_woken = self.room() >= needed.min(self.packets());
        self.is_first_woken.then_some(first)
    }
}
