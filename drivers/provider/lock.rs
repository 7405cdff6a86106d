// SPDX-License-Identifier: GPL-2.0

//! The spin lock of a queue, which is left out if the program has promised to use one thread.

use crate::sys;
use core::cell::UnsafeCell;
use core::ffi::c_int;
use core::ops::{Deref, DerefMut};

/// Whether a [`Lock`] really locks. By default it does.
#[derive(Clone, Copy, Default)]
pub(crate) struct Locking {
    is_single_threaded: bool,
}

impl Locking {
    /// # Safety
    ///
    /// A lock that is made with this must be used by one thread at a time, which must not lock it
    /// while it has a guard for it or a reference from [`Lock::held`].
    pub(crate) unsafe fn single_threaded() -> Self {
        Self {
            is_single_threaded: true,
        }
    }
}

pub(crate) struct Lock<T> {
    /// A `pthread_spinlock_t` is a bare `int`, so it can be moved while unlocked and needs no
    /// destruction.
    spin: Option<UnsafeCell<c_int>>,
    value: UnsafeCell<T>,
}

/// A critical section of a [`Lock`], which ends when the guard is dropped.
pub(crate) struct Guard<'a, T>(&'a Lock<T>);

impl<T> Lock<T> {
    pub(crate) fn new(value: T, locking: Locking) -> Self {
        let spin = (!locking.is_single_threaded).then(|| {
            let mut spin = 0;
            // SAFETY: `spin` is a writable `pthread_spinlock_t` that no thread is using.
            unsafe { sys::pthread_spin_init(&mut spin, sys::PTHREAD_PROCESS_PRIVATE as _) };
            UnsafeCell::new(spin)
        });
        Self {
            spin,
            value: UnsafeCell::new(value),
        }
    }

    pub(crate) fn lock(&self) -> Guard<'_, T> {
        if let Some(spin) = &self.spin {
            // SAFETY: `new` initialised the spin lock.
            unsafe { sys::pthread_spin_lock(spin.get()) };
        }
        Guard(self)
    }

    /// Takes back the guard that [`Guard::keep_locked`] gave up.
    ///
    /// # Safety
    ///
    /// This thread must have kept the lock, and have no other guard for it.
    pub(crate) unsafe fn resume(&self) -> Guard<'_, T> {
        Guard(self)
    }

    /// Gives access to the value within a critical section that is to stay open.
    ///
    /// # Safety
    ///
    /// This thread must have kept the lock, and must neither release it nor access the value in
    /// another way while the result lives.
    #[allow(clippy::mut_from_ref)]
    pub(crate) unsafe fn held(&self) -> &mut T {
        // SAFETY: The lock keeps other threads out, and the caller has no other reference.
        unsafe { &mut *self.value.get() }
    }
}

impl<T> Guard<'_, T> {
    /// Leaves the critical section open, for a later verb to [`resume`](Lock::resume).
    pub(crate) fn keep_locked(self) {
        core::mem::forget(self);
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: A lock has one guard at a time, so nothing changes the value during this borrow.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: The lock's only guard is borrowed exclusively, so this is the only reference.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    fn drop(&mut self) {
        if let Some(spin) = &self.0.spin {
            // SAFETY: The guard shows that this thread holds the spin lock.
            unsafe { sys::pthread_spin_unlock(spin.get()) };
        }
    }
}
