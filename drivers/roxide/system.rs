// SPDX-License-Identifier: GPL-2.0

//! The time, and memory that one QP has to itself.

use kernel::prelude::*;

/// The time, on the clock that timers follow.
pub(crate) fn now() -> roce::Instant {
    roce::Instant(kext::system::monotonic_ns())
}

/// `count` copies of `value`, in cache lines that no other QP writes to. kmalloc aligns all but its
/// smallest sizes to one.
pub(crate) fn unshared<T: Clone>(value: T, count: usize) -> Result<KVec<T>> {
    let least = 128usize.div_ceil(size_of::<T>().max(1));
    let mut items = KVec::with_capacity(count.max(least), GFP_KERNEL_ACCOUNT)?;
    items.extend_with(count, value, GFP_KERNEL_ACCOUNT)?;
    Ok(items)
}
