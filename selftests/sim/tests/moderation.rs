// SPDX-License-Identifier: GPL-2.0

//! Completion moderation, held to a model that keeps a list of completions and has no timer.

use crate::generator::pick;
use fastrand::Rng;
use roce::moderation::{Action, Arming, Moderator, Profile, Urgency};
use roce::Instant;
use sim::{for_each_seed, US};

#[derive(Default)]
struct Model {
    profile: Profile,
    armed_for_all: bool,
    armed_for_solicited: bool,
    /// The completions that would have woken an unmoderated CQ.
    waiting: Vec<(Instant, Urgency)>,
}

impl Model {
    fn complete(&mut self, now: Instant, urgency: Urgency) {
        if self.armed_for_all || (self.armed_for_solicited && urgency != Urgency::Ordinary) {
            self.waiting.push((now, urgency));
        }
    }

    fn takes_event(&mut self, now: Instant) -> bool {
        let period = u64::from(self.profile.period_us) * US;
        let full = self.waiting.len() >= self.profile.count.into();
        let late = matches!(self.waiting[..], [(first, _), ..] if now.since(first) >= period);
        let failed = matches!(self.waiting[..], [.., (_, Urgency::Error)]);
        let due = !self.waiting.is_empty() && (full || late || failed);
        if due {
            (self.armed_for_all, self.armed_for_solicited) = (false, false);
            self.waiting.clear();
        }
        due
    }
}

/// A CQ whose timer is never cancelled, and so also fires for events long gone.
#[derive(Default)]
struct Cq {
    moderator: Moderator,
    timer: Option<Instant>,
    model: Model,
    now: Instant,
    /// Whether it has been armed since its last event.
    armed: bool,
}

impl Cq {
    /// Obeys `action`, which must raise an event exactly when the model does.
    fn obey(&mut self, action: Action) {
        assert_eq!(action == Action::Raise, self.model.takes_event(self.now));
        match action {
            Action::None => {}
            Action::Raise => assert!(std::mem::take(&mut self.armed), "two events for an arming"),
            Action::Wake(time) => {
                assert!(time > self.now);
                self.timer = Some(time);
            }
        }
    }

    fn expire(&mut self) {
        let action = self.moderator.expire(self.now);
        self.obey(action);
    }

    fn wait(&mut self, nanoseconds: u64) {
        let end = self.now.plus(nanoseconds);
        while let Some(time) = self.timer.take_if(|time| *time <= end) {
            assert!(!self.model.takes_event(Instant(time.0 - 1)), "late timer");
            self.now = time;
            self.expire();
        }
        self.now = end;
        assert!(!self.model.takes_event(end), "an event is overdue");
    }

    fn arm(&mut self, arming: Arming) {
        self.moderator.arm(arming);
        self.armed = true;
        self.model.armed_for_all |= arming == Arming::Next;
        self.model.armed_for_solicited |= arming == Arming::Solicited;
    }

    fn complete(&mut self, urgency: Urgency) {
        self.model.complete(self.now, urgency);
        let action = self.moderator.complete(urgency, || self.now);
        self.obey(action);
    }

    fn set_profile(&mut self, profile: Profile) {
        self.model.profile = profile;
        let action = self.moderator.set_profile(profile, self.now);
        self.obey(action);
    }
}

fn profile(rng: &mut Rng) -> Profile {
    Profile {
        count: pick(rng, &[0, 1, 2, 3, 8, u16::MAX]),
        period_us: pick(rng, &[0, 1, 2, 10, 50, u16::MAX]),
    }
}

#[test]
fn each_arming_gets_one_event_at_the_count_or_the_period() {
    for_each_seed(2000, |rng| {
        let mut cq = Cq::default();
        for _ in 0..300 {
            match rng.u32(..32) {
                0..4 => cq.arm(pick(rng, &[Arming::Next, Arming::Solicited])),
                4..14 => cq.complete(Urgency::Ordinary),
                14..19 => cq.complete(Urgency::Solicited),
                19 => cq.complete(Urgency::Error),
                20..22 => cq.set_profile(profile(rng)),
                22 => cq.expire(),
                _ => cq.wait(pick(rng, &[1, US - 1, US, 9 * US, 100 * US])),
            }
        }
        cq.wait(u64::from(u16::MAX) * US);
        assert!(cq.model.waiting.is_empty(), "an event was lost");
    });
}

#[test]
fn the_largest_count_is_reached() {
    let mut cq = Cq::default();
    cq.set_profile(Profile {
        count: u16::MAX,
        period_us: 1,
    });
    cq.arm(Arming::Next);
    (0..u16::MAX).for_each(|_| cq.complete(Urgency::Ordinary));
    assert!(!cq.armed);
}

#[test]
fn an_unmoderated_cq_never_reads_the_clock() {
    let mut moderator = Moderator::default();
    moderator.arm(Arming::Next);
    let action = moderator.complete(Urgency::Ordinary, || panic!("it read the clock"));
    assert_eq!(action, Action::Raise);
}
