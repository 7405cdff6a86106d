// SPDX-License-Identifier: GPL-2.0

//! Numbers that follow from a seed.

/// The `nth` number of the SplitMix64 sequence that starts at `seed`. No state is kept, so one choice
/// does not depend on how many others were made before it.
pub fn draw(seed: u64, nth: u64) -> u64 {
    let mut bits = seed.wrapping_add(nth.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}
