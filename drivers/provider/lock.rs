// SPDX-License-Identifier: GPL-2.0

//! The lock of a queue, which does nothing if the user has promised one thread.

use crate::sys;
use core::cell::UnsafeCell;

pub(crate) struct Lock<T> {
    /// It is a bare `int`, so it can be moved while unused and needs no destruction.
    spin: Option<UnsafeCell<core::ffi::c_int>>,
    value: UnsafeCell<T>,
}

impl<T> Lock<T> {
    /// # Safety
    ///
    /// If `is_single_threaded`, no two threads may use it at once.
    pub(crate) unsafe fn new(value: T, is_single_threaded: bool) -> Self {
        let spin = (!is_single_threaded).then(|| {
            let mut spin = 0;
            // SAFETY: `spin` is writable.
            unsafe { sys::pthread_spin_init(&mut spin, sys::PTHREAD_PROCESS_PRIVATE as _) };
            UnsafeCell::new(spin)
        });
        Self {
            spin,
            value: UnsafeCell::new(value),
        }
    }

    /// Starts a critical section that lasts from one verb to another.
    pub(crate) fn acquire(&self) {
        if let Some(spin) = &self.spin {
            // SAFETY: `new` initialised it.
            unsafe { sys::pthread_spin_lock(spin.get()) };
        }
    }

    /// # Safety
    ///
    /// The caller must be in the critical section, and have no other reference to the value.
    #[allow(clippy::mut_from_ref)]
    pub(crate) unsafe fn held(&self) -> &mut T {
        // SAFETY: That makes this the only reference.
        unsafe { &mut *self.value.get() }
    }

    /// # Safety
    ///
    /// The caller must be in the critical section, and be done with the value.
    pub(crate) unsafe fn release(&self) {
        if let Some(spin) = &self.spin {
            // SAFETY: The caller holds it.
            unsafe { sys::pthread_spin_unlock(spin.get()) };
        }
    }

    /// Runs `work`, which does not use this lock, in the critical section.
    #[inline]
    pub(crate) fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        self.acquire();
        // SAFETY: The section has just begun, and the reference ends with `work`.
        unsafe {
            let result = work(self.held());
            self.release();
            result
        }
    }
}
