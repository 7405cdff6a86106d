// SPDX-License-Identifier: GPL-2.0

//! Counters that CPUs add to without sharing a cache line.

use crate::bindings;
use kernel::prelude::*;

/// `N` per-CPU counters.
///
/// # Invariants
///
/// The pointer is a per-CPU allocation of `N` `u64`s, owned by this.
pub struct Counters<const N: usize>(*mut u64);

// SAFETY: Per-CPU memory may be freed from any thread.
unsafe impl<const N: usize> Send for Counters<N> {}
// SAFETY: Each CPU changes only its own copy, with an operation that interrupts cannot split.
unsafe impl<const N: usize> Sync for Counters<N> {}

impl<const N: usize> Counters<N> {
    /// Counters that start at zero. May sleep.
    pub fn new() -> Result<Self> {
        // SAFETY: It only allocates.
        let raw = unsafe { bindings::shim_alloc_percpu_u64(N) };
        if raw.is_null() {
            return Err(ENOMEM);
        }
        Ok(Self(raw))
    }

    /// Adds to counter `index`, if there is one.
    #[inline]
    pub fn add(&self, index: usize, amount: u64) {
        if index < N {
            // SAFETY: The counter is inside the allocation.
            unsafe { bindings::shim_this_cpu_add(self.0.wrapping_add(index), amount) };
        }
    }

    /// The total of counter `index`, or zero if there is none.
    pub fn sum(&self, index: usize) -> u64 {
        if index >= N {
            return 0;
        }
        // SAFETY: The counter is inside the allocation.
        unsafe { bindings::shim_sum_percpu(self.0.wrapping_add(index)) }
    }
}

impl<const N: usize> Drop for Counters<N> {
    fn drop(&mut self) {
        // SAFETY: This owns the allocation, and `free_percpu` is callable from any context.
        unsafe { bindings::free_percpu(self.0.cast()) };
    }
}
