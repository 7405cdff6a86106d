// SPDX-License-Identifier: GPL-2.0

//! Counters that CPUs add to without sharing a cache line. They are made in process context, and
//! can be used in any.

use crate::{bindings, system};
use kernel::prelude::*;
use kernel::sync::atomic::{atomic_load, Relaxed};

/// `N` per-CPU counters.
///
/// # Invariants
///
/// The pointer is a per-CPU allocation of `N` `u64`s, owned by this.
///
/// # Examples
///
/// ```
/// use kext::sync::Counters;
///
/// let counters = Counters::<2>::new()?;
/// counters.add(1, 40);
/// counters.add(1, 2);
/// assert_eq!([counters.sum(0), counters.sum(1)], [0, 42]);
/// # Ok::<(), Error>(())
/// ```
pub struct Counters<const N: usize>(*mut u64);

// SAFETY: Per-CPU memory may be freed from any thread.
unsafe impl<const N: usize> Send for Counters<N> {}
// SAFETY: Each CPU changes only its own copy, with an operation that interrupts cannot split.
unsafe impl<const N: usize> Sync for Counters<N> {}

impl<const N: usize> Counters<N> {
    /// Makes counters that start at zero. It may sleep.
    pub fn new() -> Result<Self> {
        // SAFETY: It only allocates, and the alignment is a power of two.
        let raw = unsafe { bindings::shim_alloc_percpu(size_of::<[u64; N]>(), align_of::<u64>()) };
        if raw.is_null() {
            return Err(ENOMEM);
        }
        // INVARIANT: The allocation has that size and alignment.
        Ok(Self(raw.cast()))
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
        system::possible_cpus().fold(0, |sum: u64, cpu| {
            // SAFETY: The counter is inside the allocation, and a possible CPU has a copy of it.
            let copy = unsafe { bindings::shim_per_cpu_ptr(self.0.wrapping_add(index), cpu) };
            // SAFETY: The copy is an aligned `u64`, which `this_cpu_add` changes with one store.
            sum.wrapping_add(unsafe { atomic_load(copy, Relaxed) })
        })
    }
}

impl<const N: usize> Drop for Counters<N> {
    fn drop(&mut self) {
        // SAFETY: This owns the allocation, and `free_percpu` is callable from any context.
        unsafe { bindings::free_percpu(self.0.cast()) };
    }
}
