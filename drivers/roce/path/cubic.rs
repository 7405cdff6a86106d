// SPDX-License-Identifier: GPL-2.0

//! The size of a window, by CUBIC (RFC 9438). Most TCP uses that, so the two share a path evenly.

const INITIAL_WINDOW: u32 = 16;
const MIN_WINDOW: u32 = 2;

/// The most packets in flight to one peer.
pub(crate) const MAX_WINDOW: u32 = 16_384;

/// Windows are counted in this many parts of a packet.
const UNIT: u64 = 1024;

/// The curve rises by a unit when the cube of its time, in milliseconds, does by this: C is 0.4.
const CUBE_PER_UNIT: u64 = 2_500_000_000 / UNIT;

pub(super) struct Cubic {
    window: u64,
    /// The window doubles in each round trip until it is this large.
    threshold: u64,
    /// The level part of the curve, and how long it takes to get there.
    plateau: u64,
    plateau_ms: u64,
    /// The time spent growing since the curve began.
    elapsed_ns: u64,
    /// The window that Reno would have, or zero until the curve begins.
    reno: u64,
}

impl Default for Cubic {
    fn default() -> Self {
        Self {
            window: units(INITIAL_WINDOW),
            threshold: units(MAX_WINDOW),
            plateau: 0,
            plateau_ms: 0,
            elapsed_ns: 0,
            reno: 0,
        }
    }
}

fn units(packets: u32) -> u64 {
    u64::from(packets).wrapping_mul(UNIT)
}

fn cube(value: u64) -> u64 {
    value.saturating_mul(value).saturating_mul(value)
}

fn cube_root(value: u64) -> u64 {
    let with_bit = |root: u64, bit: u32| root | 1u64.wrapping_shl(bit);
    (0..21)
        .rev()
        .fold(0, |root, bit| match with_bit(root, bit) {
            larger if cube(larger) <= value => larger,
            _ => root,
        })
}

impl Cubic {
    #[inline]
    pub(super) fn packets(&self) -> u32 {
        (self.window / UNIT) as u32
    }

    #[inline]
    pub(super) fn is_in_slow_start(&self) -> bool {
        self.window < self.threshold
    }

    /// Grows by as many packets as have been `acked`.
    #[inline]
    pub(super) fn grow_fast(&mut self, acked: u32) {
        self.window = self.window.saturating_add(units(acked)).min(self.threshold);
        self.reno = 0;
    }

    /// Follows the curve, which has moved on by `step_ns`.
    pub(super) fn grow(&mut self, acked: u32, step_ns: u64, rtt_ns: u64) {
        if self.reno == 0 {
            self.reno = self.window;
            self.plateau = self.plateau.max(self.window);
            let rise = self.plateau.saturating_sub(self.window);
            self.plateau_ms = cube_root(rise.saturating_mul(CUBE_PER_UNIT));
            self.elapsed_ns = 0;
        }
        let window = self.window;
        let per_round_trip = |gain: u64| {
            let gained = gain.saturating_mul(units(acked).min(window));
            gained.checked_div(window).unwrap_or(0)
        };
        // The RFC gains about half a packet. RoCE's are smaller than TCP's, and go in bursts.
        self.reno = self.reno.saturating_add(per_round_trip(UNIT));

        self.elapsed_ns = self.elapsed_ns.saturating_add(step_ns);
        let time_ms = self.elapsed_ns.saturating_add(rtt_ns) / 1_000_000;
        let distance = cube(time_ms.abs_diff(self.plateau_ms)) / CUBE_PER_UNIT;
        let target = match time_ms < self.plateau_ms {
            true => self.plateau.saturating_sub(distance),
            false => self.plateau.saturating_add(distance),
        };
        let cubic = per_round_trip(target.saturating_sub(window).min(window / 2));
        self.window = (window.saturating_add(cubic).max(self.reno)).min(units(MAX_WINDOW));
    }

    /// Keeps this many tenths of the window.
    pub(super) fn cut(&mut self, tenths: u64) {
        let kept = self.window.saturating_mul(tenths) / 10;
        // A window that did not get as far as last time makes way for whoever has come since.
        self.plateau = match self.window < self.plateau || self.is_in_slow_start() {
            true => self.window.saturating_add(kept) / 2,
            false => self.window,
        };
        self.window = kept.max(units(MIN_WINDOW));
        (self.threshold, self.reno) = (self.window, 0);
    }

    /// Starts again from the smallest window, after a [`Self::cut`].
    pub(super) fn collapse(&mut self) {
        self.window = units(MIN_WINDOW);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// RFC 9438, section 4.2: K is the cube root of 300 / 0.4, or 9.09 s.
    #[test]
    fn a_large_window_regains_its_size_in_the_time_that_the_rfc_gives() {
        let mut cubic = Cubic::default();
        cubic.grow_fast(1984);
        cubic.cut(5);
        cubic.plateau = 0;
        cubic.cut(7);
        assert_eq!(cubic.packets(), 700);
        let sizes = [45, 46, 45].map(|round_trips| {
            (0..round_trips).for_each(|_| cubic.grow(cubic.packets(), 100_000_000, 0));
            cubic.packets()
        });
        assert_eq!(sizes, [961, 999, 1036]);
    }
}
