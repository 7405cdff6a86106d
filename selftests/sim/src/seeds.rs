// SPDX-License-Identifier: GPL-2.0

//! Runs a randomised test so that any failure can be replayed.

use fastrand::Rng;
use std::panic::{catch_unwind, RefUnwindSafe};

fn setting(name: &str) -> Option<u64> {
    let value = std::env::var(name).ok()?;
    let number = value.parse();
    Some(number.unwrap_or_else(|_| panic!("{name}={value} is not a number")))
}

/// Runs `test` with `count` seeds, or `ROXIDE_SCHEDULES` of them, or with `ROXIDE_SEED` alone.
pub fn for_each_seed(count: u64, test: impl Fn(&mut Rng) + RefUnwindSafe) {
    let seeds = match setting("ROXIDE_SEED") {
        Some(seed) => seed..=seed,
        None => 1..=setting("ROXIDE_SCHEDULES").unwrap_or(count),
    };
    assert!(!seeds.is_empty(), "ROXIDE_SCHEDULES must be at least 1");
    for seed in seeds {
        if catch_unwind(|| test(&mut Rng::with_seed(seed))).is_err() {
            panic!("replay this with ROXIDE_SEED={seed}");
        }
    }
}
