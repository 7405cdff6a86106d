// SPDX-License-Identifier: GPL-2.0

//! Relates a NIC's clock to the host's, so that every completion has a time on both.

use crate::units::Instant;

/// Rates are kept as their difference from one, in units of two to the minus this.
const RATE_SHIFT: u32 = 32;

/// A reading that is further than this from the line, plus a thousandth of the time since the last
/// one, is taken for a step.
const NOISE_NS: u64 = 100_000;

/// `delta` times one plus `skew`.
#[inline]
fn scale(delta: u64, skew: i64) -> u64 {
    let extra = i128::from(delta as i64).wrapping_mul(skew.into()) >> RATE_SHIFT;
    delta.wrapping_add(extra as u64)
}

/// The skew that takes `from` to `to`, if they are within a quarter of each other.
fn skew(from: u64, to: u64) -> Option<i64> {
    let difference = (to as i64).wrapping_sub(from as i64);
    (difference.unsigned_abs() < from >> 2).then_some(())?;
    (difference.checked_mul(1 << RATE_SHIFT)?).checked_div(from.try_into().ok()?)
}

/// A straight line through the latest reading of both clocks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Line {
    host: Instant,
    nic: u64,
    to_nic: i64,
    to_host: i64,
    /// Whether the latest reading bore the rate out.
    settled: bool,
    steps: u32,
}

impl Line {
    /// The line through one reading. It assumes equal rates until it has followed another.
    pub fn new(host: Instant, nic: u64) -> Self {
        Self {
            host,
            nic,
            ..Self::default()
        }
    }

    /// Takes a later reading. One that is off the line is a step; two in a row are a new rate.
    pub fn follow(&mut self, host: Instant, nic: u64) {
        let (host_ns, nic_ns) = (host.since(self.host), nic.wrapping_sub(self.nic));
        let is_on_line =
            self.nic_time(host).abs_diff(nic) <= NOISE_NS.saturating_add(host_ns >> 10);
        let rates = skew(host_ns, nic_ns).zip(skew(nic_ns, host_ns));
        match rates.filter(|_| is_on_line || !self.settled) {
            Some(rates) => {
                (self.to_nic, self.to_host) = rates;
                self.settled = true;
            }
            None => {
                self.steps = self.steps.wrapping_add(1);
                self.settled = false;
            }
        }
        (self.host, self.nic) = (host, nic);
    }

    /// What the NIC's clock read, or will, at a time of the host's.
    #[inline]
    pub fn nic_time(&self, host: Instant) -> u64 {
        (self.nic).wrapping_add(scale(host.0.wrapping_sub(self.host.0), self.to_nic))
    }

    /// The other way round.
    #[inline]
    pub fn host_time(&self, nic: u64) -> Instant {
        let delta = scale(nic.wrapping_sub(self.nic), self.to_host) as i64;
        Instant(self.host.0.saturating_add_signed(delta))
    }
}

/// When a piece of work completed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    /// By the NIC's clock.
    pub nic: u64,
    /// By the host's.
    pub host: Instant,
    /// Whether `nic` was worked out, and not read by the NIC.
    pub converted: bool,
}

/// The stamps of one CQ. They run backwards only when the NIC's clock has been stepped.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stamps {
    latest: Stamp,
    steps: u32,
}

impl Stamps {
    /// The stamp for work that completes `now`, by a packet that the NIC may have stamped.
    #[inline]
    pub fn next(&mut self, line: &Line, now: Instant, packet: Option<u64>) -> Stamp {
        if core::mem::replace(&mut self.steps, line.steps) != line.steps {
            self.latest.nic = 0;
        }
        let nic = packet.unwrap_or_else(|| line.nic_time(now));
        let host = packet.map_or(now, |nic| line.host_time(nic).min(now));
        self.latest = Stamp {
            converted: packet.is_none() || nic < self.latest.nic,
            nic: nic.max(self.latest.nic),
            host: host.max(self.latest.host),
        };
        self.latest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;
    const OFFSET: u64 = 1_700_000_000_000 * MS;

    /// A clock that runs 5% fast.
    fn nic(host_ms: u64) -> u64 {
        OFFSET + host_ms * MS * 21 / 20
    }

    fn line_until(host_ms: u64) -> Line {
        let mut line = Line::new(Instant(0), nic(0));
        for time in (100..=host_ms).step_by(100) {
            line.follow(Instant(time * MS), nic(time));
        }
        line
    }

    #[test]
    fn offset_and_rate_are_followed_both_ways() {
        let line = line_until(300);
        for time in [250, 300, 399] {
            assert!(line.nic_time(Instant(time * MS)).abs_diff(nic(time)) <= 1);
            assert!(line.host_time(nic(time)).0.abs_diff(time * MS) <= 1);
        }
    }

    #[test]
    fn a_step_is_not_taken_for_a_rate() {
        for step in [MS, 5000 * MS] {
            let mut line = line_until(300);
            line.follow(Instant(400 * MS), nic(400) - step);
            assert!(line.nic_time(Instant(480 * MS)).abs_diff(nic(480) - step) <= 1);
        }
    }

    #[test]
    fn a_new_rate_is_learned_from_two_readings() {
        let mut line = line_until(300);
        let slow = |time: u64| nic(300) + (time - 300) * MS * 9 / 10;
        line.follow(Instant(400 * MS), slow(400));
        line.follow(Instant(500 * MS), slow(500));
        assert!(line.nic_time(Instant(590 * MS)).abs_diff(slow(590)) <= 1);
    }

    #[test]
    fn a_stamp_is_raised_and_marked_rather_than_run_backwards() {
        let (line, mut stamps) = (line_until(300), Stamps::default());
        let own = stamps.next(&line, Instant(310 * MS), Some(nic(305)));
        assert_eq!((own.nic, own.converted), (nic(305), false));
        let flushed = stamps.next(&line, Instant(320 * MS), None);
        assert!(flushed.converted && flushed.nic.abs_diff(nic(320)) <= 1);
        assert_eq!(
            stamps.next(&line, Instant(321 * MS), Some(nic(315))),
            flushed
        );
    }

    #[test]
    fn stamps_follow_a_step_backwards() {
        let (mut line, mut stamps) = (line_until(300), Stamps::default());
        let before = stamps.next(&line, Instant(310 * MS), None);
        line.follow(Instant(400 * MS), nic(400) - OFFSET);
        let after = stamps.next(&line, Instant(410 * MS), Some(nic(405) - OFFSET));
        assert_eq!((after.nic, after.converted), (nic(405) - OFFSET, false));
        assert!(after.host > before.host);
    }
}
