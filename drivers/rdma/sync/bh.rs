// SPDX-License-Identifier: GPL-2.0

//! Proof that bottom halves are off, and a lock that asks for it.

use crate::bindings;
use kernel::prelude::*;
use kernel::sync::{SpinLock, SpinLockGuard};
use kernel::types::NotThreadSafe;

/// A reference to this proves that the CPU is in softirq or has bottom halves off. It cannot
/// sleep, and it holds off RCU grace periods.
pub struct Bh(NotThreadSafe);

impl Bh {
    /// Turns bottom halves off. Interrupts must be on.
    #[inline]
    pub fn disable() -> BhGuard {
        // SAFETY: The guard makes the matching call, on this CPU since it is not `Send`.
        unsafe { bindings::shim_local_bh_disable() };
        BhGuard(Self(NotThreadSafe))
    }

    /// Turns bottom halves off, unless interrupts are off or being served.
    #[inline]
    pub fn try_disable() -> Option<BhGuard> {
        // SAFETY: It only reads this CPU's state.
        (!unsafe { bindings::shim_in_irq_or_irqs_off() }).then(Self::disable)
    }

    /// The CPU that this is on.
    #[inline]
    pub fn cpu(&self) -> u32 {
        kernel::cpu::CpuId::current().as_u32()
    }

    /// # Safety
    ///
    /// Bottom halves must be off for as long as the result lives.
    #[inline]
    pub(crate) unsafe fn assume() -> Self {
        Self(NotThreadSafe)
    }
}

/// Keeps bottom halves off. Those that were raised meanwhile run when it is dropped.
#[must_use]
pub struct BhGuard(Bh);

impl core::ops::Deref for BhGuard {
    type Target = Bh;

    #[inline]
    fn deref(&self) -> &Bh {
        &self.0
    }
}

impl Drop for BhGuard {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: `Bh::disable` made the matching call.
        unsafe { bindings::shim_local_bh_enable() };
    }
}

/// A spinlock that is shared with softirq.
#[pin_data]
pub struct SpinLockBh<T> {
    #[pin]
    lock: SpinLock<T>,
}

impl<T> SpinLockBh<T> {
    /// Wraps what `new_spinlock!` makes, so that each caller has its own lock class.
    pub fn new(lock: impl PinInit<SpinLock<T>>) -> impl PinInit<Self> {
        pin_init!(Self { lock <- lock })
    }

    /// Takes the lock.
    #[inline]
    pub fn lock<'a>(&'a self, _: &'a Bh) -> SpinLockGuard<'a, T> {
        self.lock.lock()
    }

    /// Takes the lock if it is free.
    #[inline]
    pub fn try_lock<'a>(&'a self, _: &'a Bh) -> Option<SpinLockGuard<'a, T>> {
        self.lock.try_lock()
    }
}
