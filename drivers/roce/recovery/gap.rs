// SPDX-License-Identifier: GPL-2.0

//! Tells loss from reordering, at the end where packets have come early.
//!
//! A gap is a loss once it has not shrunk for a while. If a packet then comes twice it was only late,
//! and the wait grows. Otherwise the wait shrinks.

use crate::host::{Host, Role};
use crate::path::MAX_WINDOW;
use crate::units::{Deadline, Instant, Mtu, Psn};
use crate::wire::Kind;

/// A packet that is further ahead than this is not kept, since no window is that large.
pub(crate) const KEEP_SPAN: u32 = 2 * MAX_WINDOW;

const FIRST_WAIT_NS: u32 = 250_000;
const SHORTEST_WAIT_NS: u32 = 25_000;
const LONGEST_WAIT_NS: u32 = 8_000_000;

/// Fewer packets than this may just have taken a quicker way, so the wait is longer.
const ENOUGH_PACKETS: u8 = 3;
const PATIENCE: u64 = 4;

/// Packets are kept for this long after those before them were last asked for.
const KEEP_NS: u64 = 2_000_000_000;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Closed,
    Waiting,
    /// The PSNs from `first` up to this one have been asked for.
    Asked(Psn),
}

pub(crate) struct Gap {
    phase: Phase,
    /// When it opened or last shrank.
    since: Instant,
    /// The packets that have come early since it opened.
    early: u8,
    wait_ns: u32,
    /// The PSN that was last asked for first, and how long it had been missing.
    first: Option<Psn>,
    missing_since: Instant,
}

impl Default for Gap {
    fn default() -> Self {
        Self {
            phase: Phase::Closed,
            since: Instant(0),
            early: 0,
            wait_ns: FIRST_WAIT_NS,
            first: None,
            missing_since: Instant(0),
        }
    }
}

impl Gap {
    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        self.phase != Phase::Closed
    }

    /// Whether it has yet to be taken for a loss.
    #[inline]
    pub(crate) fn is_waiting(&self) -> bool {
        self.phase == Phase::Waiting
    }

    #[inline]
    pub(crate) fn deadline(&self) -> Deadline {
        Deadline::at(self.since.plus(match self.phase {
            Phase::Closed => return Deadline::NEVER,
            Phase::Waiting if self.early >= ENOUGH_PACKETS => self.wait_ns.into(),
            Phase::Waiting => PATIENCE.wrapping_mul(self.wait_ns.into()),
            Phase::Asked(_) => KEEP_NS,
        }))
    }

    /// Takes note that `psn` has come for the first time, ahead of `expected`.
    pub(crate) fn on_early(&mut self, now: Instant, psn: Psn, expected: Psn) {
        let is_new = match self.phase {
            Phase::Closed => true,
            Phase::Waiting => false,
            // Some of what was sent again has been lost too. No PSN is asked for twice.
            Phase::Asked(end) => psn.is_before(end) && self.first != Some(expected),
        };
        if is_new {
            (self.phase, self.since) = (Phase::Waiting, now);
        }
        self.early = self.early.saturating_add(1);
    }

    /// Takes note that `expected` has moved on, and whether anything `is_ahead` of it still.
    pub(crate) fn on_progress(&mut self, now: Instant, expected: Psn, is_ahead: bool) {
        self.since = now;
        match self.phase {
            _ if !is_ahead => self.close(),
            Phase::Asked(end) if expected.is_before(end) => {}
            _ => self.phase = Phase::Waiting,
        }
    }

    pub(crate) fn close(&mut self) {
        (self.phase, self.early) = (Phase::Closed, 0);
    }

    /// Returns whether it is time to ask for what is missing, and then the caller must [`Self::on_asked`]
    /// or close it. If asking has long been in vain, the packets are given up instead.
    #[cold]
    pub(crate) fn expire(
        &mut self,
        host: &mut impl Host,
        role: Role,
        expected: Psn,
        now: Instant,
    ) -> bool {
        if !self.deadline().is_due(now) {
            return false;
        }
        if self.phase != Phase::Waiting {
            host.forget_kept(role, 0..u32::MAX);
            self.close();
            return false;
        }
        // The next packet may be here, and waiting for a page or for a later pass.
        let is_here = (host.kept(role, 0)).is_some_and(|first| first.psn == expected);
        if is_here {
            self.since = now;
        }
        !is_here
    }

    pub(crate) fn on_asked(&mut self, now: Instant, first: Psn, psns: u32) {
        (self.phase, self.first) = (Phase::Asked(first.plus(psns)), Some(first));
        self.missing_since = core::mem::replace(&mut self.since, now);
        self.wait_ns = (self.wait_ns.wrapping_sub(self.wait_ns / 16)).max(SHORTEST_WAIT_NS);
    }

    #[cold]
    pub(crate) fn on_duplicate(&mut self, now: Instant, psn: Psn) {
        if self.first.take_if(|first| *first == psn).is_some() {
            let longest = self.wait_ns.saturating_mul(8).min(LONGEST_WAIT_NS);
            let enough = now.since(self.missing_since).saturating_mul(2);
            self.wait_ns = self.wait_ns.max(enough.min(longest.into()) as u32);
        }
    }
}

/// How many gaps to ask for at once. Only one range can be asked for in each round trip, and the packets
/// between its gaps come again too.
pub(crate) enum Gaps {
    /// Half of them, or the first.
    Half,
    All,
}

/// Returns how many PSNs to ask for from `expected` on, unless no packet is kept beyond it.
#[cold]
pub(crate) fn missing(
    host: &impl Host,
    role: Role,
    expected: Psn,
    mtu: Mtu,
    wanted: Gaps,
) -> Option<u32> {
    let gap_ends = || {
        let headers = (0..u32::MAX).map_while(|index| host.kept(role, index));
        let ends = headers.scan(expected, |next, header| {
            let psns = match header.kind {
                Kind::Read => mtu.packets_for(header.remote.length),
                _ => 1,
            };
            let follows = core::mem::replace(next, header.psn.plus(psns)) == header.psn;
            Some((!follows).then_some(header.psn))
        });
        ends.flatten()
    };
    let gaps = gap_ends().fold(0usize, |count, _| count.wrapping_add(1));
    let gaps = match wanted {
        Gaps::Half => gaps / 2,
        Gaps::All => gaps,
    };
    let end = gap_ends().nth(gaps.saturating_sub(1))?;
    Some(end.since(expected))
}
