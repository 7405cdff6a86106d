// SPDX-License-Identifier: GPL-2.0

//! DIM for a process's CQ. The kernel never sees it polled, but it is re-armed after each event,
//! and that is when DIM gets its sample.

use ibcore::dim::Dim;
use kernel::prelude::*;
use roce::moderation::Profile;
use roce::Instant;

/// DIM learns only from events, so it cannot notice silence. After this much, it starts again.
const QUIET_NS: u64 = 10_000_000;

/// DIM never leaves its first level for a load that is steady, even one that gains nothing there. So
/// it also starts again after this many events in a row have each waited for one completion.
const WASTED_EVENTS: u32 = 3;

/// Nor does it try moderation for a load that is steady. So it is nudged once the unmoderated
/// events that came close enough behind another to have shared it outnumber the rest by this many.
const CROWDED_EVENTS: u32 = 512;
const CROWDED_NS: u64 = PROFILES[1].1 as u64 * 1000;

/// The count and the period in microseconds of each level.
///
/// ib_core's own periods start at 1 µs, which suits a card. Here that is less than one message takes,
/// so DIM would see no gain from its first steps and would never take the later ones.
const PROFILES: [(u16, u16); Dim::LEVELS] = [
    (1, 0),
    (2, 64),
    (4, 64),
    (4, 128),
    (8, 128),
    (8, 256),
    (16, 256),
    (16, 512),
    (32, 512),
];

pub(super) struct Adaptive {
    dim: Dim,
    level: usize,
    /// The counts, since the level last changed, towards `WASTED_EVENTS` and `CROWDED_EVENTS`.
    wasted: u32,
    crowded: u32,
    /// The CQ's totals, and the time, at the last sample.
    events: u64,
    completions: u64,
    sampled: Instant,
}

impl Adaptive {
    pub(super) fn new() -> Result<Self> {
        Ok(Self {
            dim: Dim::new()?,
            level: 0,
            wasted: 0,
            crowded: 0,
            events: 0,
            completions: 0,
            sampled: Instant::default(),
        })
    }

    /// Whether the CQ has been quiet for so long that its profile no longer applies.
    pub(super) fn is_stale(&self, now: Instant) -> bool {
        now.since(self.sampled) > QUIET_NS
    }

    /// The CQ, with these totals, is being armed. Gives the profile to use, if there is news.
    pub(super) fn rearmed(
        &mut self,
        events: u64,
        completions: u64,
        now: Instant,
    ) -> Option<Profile> {
        if events == self.events {
            return None;
        }
        let gathered = completions.wrapping_sub(self.completions);
        match self.level {
            0 if now.since(self.sampled) < CROWDED_NS => {
                self.crowded = self.crowded.saturating_add(1)
            }
            0 => self.crowded = self.crowded.saturating_sub(1),
            _ if gathered <= 1 => self.wasted = self.wasted.saturating_add(1),
            _ => self.wasted = 0,
        }
        if self.is_stale(now) || self.wasted >= WASTED_EVENTS {
            self.dim.restart();
        } else if self.crowded >= CROWDED_EVENTS {
            self.dim.probe();
        }
        let level = self.dim.sample(gathered);
        if core::mem::replace(&mut self.level, level) != level {
            (self.wasted, self.crowded) = (0, 0);
        }
        let (count, period_us) = *PROFILES.get(level)?;
        (self.events, self.completions, self.sampled) = (events, completions, now);
        Some(Profile { count, period_us })
    }

    /// An event is about to be held back. Gives the profile to use instead, if the CQ has been quiet.
    pub(super) fn period_starts(&self, now: Instant) -> Option<Profile> {
        self.is_stale(now).then(Profile::default)
    }
}
