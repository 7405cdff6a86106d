// SPDX-License-Identifier: GPL-2.0

//! Proof that bottom halves are off, and a lock that asks for it.

use crate::{bindings, system};
use kernel::prelude::*;
use kernel::sync::{SpinLock, SpinLockGuard};
use kernel::types::NotThreadSafe;

/// Proof that the CPU is in softirq or has bottom halves off. Its holder must not sleep, and holds
/// off RCU grace periods. Under `PREEMPT_RT` it stays on its CPU too, but another holder may
/// preempt it there.
///
/// # Invariants
///
/// Bottom halves are off on this CPU for as long as the value lives.
///
/// # Examples
///
/// ```
/// use kext::sync::{Bh, SpinLockBh};
///
/// let count = KBox::pin_init(SpinLockBh::new(kernel::new_spinlock!(0)), GFP_KERNEL)?;
/// let bh = Bh::disable();
/// *count.lock(&bh) += 1;
/// assert_eq!(*count.lock(&bh), 1);
/// # Ok::<(), Error>(())
/// ```
pub struct Bh(NotThreadSafe);

impl Bh {
    /// Turns bottom halves off. Interrupts must be on.
    #[inline]
    pub fn disable() -> BhGuard {
        // SAFETY: The guard makes the matching call, on this CPU since it is not `Send`.
        unsafe { bindings::shim_local_bh_disable() };
        // INVARIANT: They stay off until the guard is dropped.
        BhGuard(Self(NotThreadSafe))
    }

    /// Turns bottom halves off, unless the caller may be relying on softirqs not running: they do
    /// when the guard is dropped.
    #[inline]
    pub fn try_disable() -> Option<BhGuard> {
        let is_unsafe =
            system::in_irq_or_irqs_off() || cfg!(CONFIG_PREEMPT_RT) && may_hold_rt_lock();
        (!is_unsafe).then(Self::disable)
    }

    /// The CPU that this is on.
    #[inline]
    pub fn cpu(&self) -> u32 {
        system::current_cpu()
    }

    /// Makes the proof in a callback that the kernel calls with bottom halves off.
    ///
    /// # Safety
    ///
    /// Bottom halves must be off for as long as the result lives.
    #[inline]
    pub unsafe fn assume() -> Self {
        // INVARIANT: The caller guarantees it.
        Self(NotThreadSafe)
    }
}

/// Under `PREEMPT_RT`, `spin_lock_irqsave` leaves interrupts on. All that shows of it is an RCU
/// read-side critical section, which is harmless if bottom halves are off already.
#[inline]
fn may_hold_rt_lock() -> bool {
    // SAFETY: It only reads this CPU's preemption count and flags.
    let is_preemptible = unsafe { bindings::shim_preemptible() };
    // SAFETY: It only reads the current task.
    let rcu_depth = unsafe { bindings::shim_rcu_preempt_depth() };
    !is_preemptible || rcu_depth != 0 && !system::in_softirq()
}

/// Keeps bottom halves off. Those that were raised meanwhile run when it is dropped.
///
/// # Invariants
///
/// It stands for one call of `local_bh_disable` on this CPU.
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
        // SAFETY: By the invariant, this undoes a call that was made on this CPU.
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
