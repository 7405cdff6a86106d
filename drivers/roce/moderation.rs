// SPDX-License-Identifier: GPL-2.0

//! When a completion queue raises its event.
//!
//! An armed CQ raises one event, once `count` completions have gathered or `period` has passed
//! since the first of them. Only completions that would wake an unmoderated CQ gather.

use crate::units::Instant;

/// What an armed CQ waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Arming {
    /// A solicited receive, or an error.
    Solicited,
    /// Any completion.
    Next,
}

/// How much a completion matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Urgency {
    Ordinary,
    Solicited,
    /// An error, which is never held back.
    Error,
}

/// How long an event may be held back. A `count` below two or a `period_us` of zero is not at all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Profile {
    pub count: u16,
    pub period_us: u16,
}

/// What the CQ's owner must now do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Action {
    /// Nothing new.
    None,
    /// Raise the event. The CQ is no longer armed.
    Raise,
    /// Call [`Moderator::expire`] at this time, in place of any time given before.
    Wake(Instant),
}

/// The notification state of one CQ.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moderator {
    profile: Profile,
    arming: Option<Arming>,
    gathered: u16,
    /// When the first of the gathered completions came.
    since: Instant,
}

impl Moderator {
    /// The profile in force.
    #[inline]
    pub fn profile(&self) -> Profile {
        self.profile
    }

    /// Asks for an event. Arming again before it comes can only widen what counts.
    #[inline]
    pub fn arm(&mut self, arming: Arming) {
        self.arming = self.arming.max(Some(arming));
    }

    /// Takes note of a completion. The clock is read only if a period starts.
    #[inline]
    pub fn complete(&mut self, urgency: Urgency, now: impl FnOnce() -> Instant) -> Action {
        match (self.arming, urgency) {
            (None, _) | (Some(Arming::Solicited), Urgency::Ordinary) => return Action::None,
            (_, Urgency::Error) => return self.raise(),
            _ => self.gathered = self.gathered.saturating_add(1),
        }
        if self.is_full() {
            self.raise()
        } else if self.gathered == 1 {
            self.since = now();
            Action::Wake(self.deadline())
        } else {
            Action::None
        }
    }

    /// Takes note of the time. A call that is early, or left over from an earlier event, is safe.
    #[inline]
    pub fn expire(&mut self, now: Instant) -> Action {
        if self.gathered == 0 {
            Action::None
        } else if self.is_full() || self.deadline() <= now {
            self.raise()
        } else {
            Action::Wake(self.deadline())
        }
    }

    /// Changes the profile, for the completions that have already gathered too.
    #[inline]
    pub fn set_profile(&mut self, profile: Profile, now: Instant) -> Action {
        self.profile = profile;
        self.expire(now)
    }

    #[inline]
    fn is_full(&self) -> bool {
        self.gathered >= self.profile.count || self.profile.period_us == 0
    }

    #[inline]
    fn deadline(&self) -> Instant {
        self.since
            .plus(u64::from(self.profile.period_us).wrapping_mul(1000))
    }

    #[inline]
    fn raise(&mut self) -> Action {
        self.arming = None;
        self.gathered = 0;
        Action::Raise
    }
}
