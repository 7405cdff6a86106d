// SPDX-License-Identifier: GPL-2.0

//! The timer field of an RNR NAK.

const LONG_WAIT_NS: u64 = 250_000_000;

/// Returns the wait in nanoseconds that `code` stands for, as the kernel's `enum ib_rnr_timeout`
/// lists them.
///
/// In units of 10 µs the codes from 1 run 1, 2, 3, 4, 6, 8, 12, 16 and so on, and 0 follows 31.
pub(super) fn wait_ns(code: u8) -> u64 {
    let units = match u32::from(code & 31) {
        0 => 1 << 16,
        1 => 1,
        even if even & 1 == 0 => 1u64.wrapping_shl(even >> 1),
        odd => 3u64.wrapping_shl(odd >> 1) >> 1,
    };
    units.wrapping_mul(10_000)
}

/// Whether this many RNR NAKs in a row, each with `code`, are more than a program that is only late
/// with its receives would cause.
pub(crate) fn is_long_wait(naks: u8, code: u8) -> bool {
    naks == u8::MAX || wait_ns(code).saturating_mul(naks.into()) >= LONG_WAIT_NS
}

#[cfg(test)]
mod tests {
    #[test]
    fn rnr_codes_follow_the_specification() {
        let codes = [0, 1, 2, 3, 4, 5, 12, 13, 30, 31];
        assert_eq!(
            codes.map(|code| super::wait_ns(code) / 1000),
            [655_360, 10, 20, 30, 40, 60, 640, 960, 327_680, 491_520]
        );
    }
}
