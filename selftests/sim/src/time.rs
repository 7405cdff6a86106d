// SPDX-License-Identifier: GPL-2.0

//! Units of virtual time.

/// A microsecond, in the nanoseconds that time is counted in.
pub const US: u64 = 1000;
/// A millisecond.
pub const MS: u64 = 1000 * US;
