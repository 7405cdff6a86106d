// SPDX-License-Identifier: GPL-2.0

//! `SpinLockIrq` for a kernel that lacks it. Guards can be dropped in any order, so each cannot
//! restore flags of its own. Instead each CPU counts its guards, and the last restores the flags.

use crate::bindings;
use core::mem::forget;
use kernel::prelude::*;
use kernel::sync::lock::{spinlock::SpinLockBackend, Backend, Guard, Lock};
use kernel::types::NotThreadSafe;

/// Keeps interrupts off on this CPU.
///
/// # Invariants
///
/// It is counted in this CPU's state.
#[must_use]
pub struct LocalInterruptDisabled(NotThreadSafe);

/// Calls `change` with this CPU's count of guards, and its flags from before the first.
///
/// # Safety
///
/// Interrupts must be off.
#[inline]
unsafe fn with_state<R>(change: impl FnOnce(&mut [c_ulong; 2]) -> R) -> R {
    // SAFETY: The task cannot leave this CPU.
    let state = unsafe { bindings::shim_this_cpu_irq_state() };
    // SAFETY: It is a static array of two words, and with interrupts off nothing else can use it.
    change(unsafe { &mut *state.cast() })
}

/// Turns interrupts off until the last guard on this CPU is dropped.
#[inline]
pub fn local_interrupt_disable() -> LocalInterruptDisabled {
    let mut flags = 0;
    // SAFETY: `flags` is valid for writes.
    unsafe { bindings::shim_local_irq_save(&mut flags) };
    let enter = |[count, saved]: &mut [c_ulong; 2]| {
        if *count == 0 {
            *saved = flags;
        }
        *count = count.wrapping_add(1);
    };
    // SAFETY: Interrupts have just been turned off.
    unsafe { with_state(enter) };
    // INVARIANT: It has just been counted.
    LocalInterruptDisabled(NotThreadSafe)
}

impl Drop for LocalInterruptDisabled {
    #[inline]
    fn drop(&mut self) {
        let leave = |[count, saved]: &mut [c_ulong; 2]| {
            *count = count.wrapping_sub(1);
            (*count == 0).then_some(*saved)
        };
        // SAFETY: This guard is still counted, so interrupts are off.
        if let Some(flags) = unsafe { with_state(leave) } {
            // SAFETY: No guard is left, and the first saved these flags on this CPU.
            unsafe { bindings::shim_local_irq_restore(flags) };
        }
    }
}

/// A spinlock that may be taken in an interrupt.
pub type SpinLockIrq<T> = Lock<T, IrqBackend>;

/// Holds a [`SpinLockIrq`].
pub type SpinLockIrqGuard<'a, T> = Guard<'a, T, IrqBackend>;

/// A `spinlock_t` that is held with interrupts off, except under `PREEMPT_RT`, where it sleeps.
pub struct IrqBackend;

#[inline]
fn disable_for_lock() -> Option<LocalInterruptDisabled> {
    (!cfg!(CONFIG_PREEMPT_RT)).then(local_interrupt_disable)
}

// SAFETY: `SpinLockBackend` provides the mutual exclusion, and `relock` calls `lock`.
unsafe impl Backend for IrqBackend {
    type State = kernel::bindings::spinlock_t;
    type GuardState = ();

    #[inline]
    unsafe fn init(
        lock: *mut Self::State,
        name: *const c_char,
        key: *mut kernel::bindings::lock_class_key,
    ) {
        // SAFETY: The requirements are the same.
        unsafe { SpinLockBackend::init(lock, name, key) };
    }

    #[inline]
    unsafe fn lock(lock: *mut Self::State) {
        forget(disable_for_lock());
        // SAFETY: The requirements are the same.
        unsafe { SpinLockBackend::lock(lock) }
    }

    #[inline]
    unsafe fn try_lock(lock: *mut Self::State) -> Option<()> {
        let interrupts = disable_for_lock();
        // SAFETY: The requirements are the same.
        unsafe { SpinLockBackend::try_lock(lock) }.map(|()| forget(interrupts))
    }

    #[inline]
    unsafe fn unlock(lock: *mut Self::State, state: &()) {
        // SAFETY: The requirements are the same.
        unsafe { SpinLockBackend::unlock(lock, state) };
        if !cfg!(CONFIG_PREEMPT_RT) {
            // INVARIANT: This is the guard that was forgotten when the lock was taken.
            drop(LocalInterruptDisabled(NotThreadSafe));
        }
    }

    #[inline]
    unsafe fn assert_is_held(lock: *mut Self::State) {
        // SAFETY: The requirements are the same.
        unsafe { SpinLockBackend::assert_is_held(lock) };
    }
}
