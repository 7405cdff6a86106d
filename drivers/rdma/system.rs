// SPDX-License-Identifier: GPL-2.0

//! Small services that the `kernel` crate lacks. All are callable from any context.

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
