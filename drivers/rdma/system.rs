// SPDX-License-Identifier: GPL-2.0

//! Small services that the `kernel` crate lacks. They are callable from any context, unless they
//! sleep.

use crate::bindings;

/// The monotonic clock in nanoseconds, which [`crate::sync::Timer`] also follows.
#[inline]
pub fn monotonic_ns() -> u64 {
    // SAFETY: `ktime_get` has no requirements outside NMI, where nothing here runs.
    unsafe { kernel::bindings::ktime_get() as u64 }
}

/// Unpredictable bits.
pub fn random() -> u64 {
    // SAFETY: `get_random_u64` has no requirements.
    unsafe { kernel::bindings::get_random_u64() }
}

/// Continues a little-endian CRC-32, with no inversion before or after.
#[inline]
pub fn crc32(crc: u32, data: &[u8]) -> u32 {
    // SAFETY: The pointer and length come from one slice.
    unsafe { bindings::crc32_le(crc, data.as_ptr().cast(), data.len()) }
}

/// The real time, in nanoseconds since 1970, that a reading of [`monotonic_ns`] now stands for.
#[inline]
pub fn real_time_ns(monotonic_ns: u64) -> u64 {
    // SAFETY: It only reads the timekeeper.
    unsafe { bindings::ktime_mono_to_any(monotonic_ns as i64, bindings::TK_OFFS_REAL) as u64 }
}

/// Lets other threads run, in a long loop. Sleeps.
pub fn relax() {
    // SAFETY: `cond_resched` has no requirements.
    unsafe { bindings::shim_cond_resched() };
}

/// Whether the calling process has a fatal signal.
pub fn is_being_killed() -> bool {
    // SAFETY: It only reads the current task.
    unsafe { bindings::shim_fatal_signal_pending() }
}
