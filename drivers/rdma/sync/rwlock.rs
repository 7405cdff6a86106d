// SPDX-License-Identifier: GPL-2.0

//! A spinning reader-writer lock.

use super::Bh;
use crate::bindings;
use core::cell::UnsafeCell;
use core::ops::{Deref, DerefMut};
use kernel::prelude::*;
use kernel::sync::LockClassKey;
use kernel::types::{NotThreadSafe, Opaque};

/// Makes an [`RwLock`] with a lock class of its own.
#[macro_export]
macro_rules! new_rwlock {
    ($value:expr, $name:literal) => {
        $crate::sync::RwLock::new($value, $name, ::kernel::static_lock_class!())
    };
}

/// An `rwlock_t`. Readers have bottom halves off, which lets them nest.
#[pin_data]
pub struct RwLock<T> {
    #[pin]
    raw: Opaque<bindings::rwlock_t>,
    value: UnsafeCell<T>,
}

// SAFETY: The C lock is not tied to a thread while no guard borrows it.
unsafe impl<T: Send> Send for RwLock<T> {}
// SAFETY: The lock gives `&T` to many threads or `&mut T` to one.
unsafe impl<T: Send + Sync> Sync for RwLock<T> {}

impl<T> RwLock<T> {
    /// See [`new_rwlock!`](crate::new_rwlock).
    pub fn new(
        value: T,
        name: &'static CStr,
        key: Pin<&'static LockClassKey>,
    ) -> impl PinInit<Self> {
        pin_init!(Self {
            // SAFETY: `slot` is valid for writes, and the name and key are static.
            raw <- Opaque::ffi_init(|slot| unsafe {
                bindings::shim_rwlock_init(slot, name.as_char_ptr(), key.as_ptr().cast())
            }),
            value: UnsafeCell::new(value),
        })
    }

    /// Takes the lock to read.
    #[inline]
    pub fn read<'a>(&'a self, _: &'a Bh) -> ReadGuard<'a, T> {
        // SAFETY: The lock is initialised.
        unsafe { bindings::shim_read_lock(self.raw.get()) };
        ReadGuard(self, NotThreadSafe)
    }

    /// Takes the lock to write, with interrupts off. Not in a hard interrupt, which could find a reader
    /// on its own CPU.
    pub fn write(&self) -> WriteGuard<'_, T> {
        // SAFETY: The lock is initialised.
        let flags = unsafe { bindings::shim_write_lock_irqsave(self.raw.get()) };
        WriteGuard(self, flags, NotThreadSafe)
    }
}

/// Shared access to the value of an [`RwLock`].
pub struct ReadGuard<'a, T>(&'a RwLock<T>, NotThreadSafe);

impl<T> Deref for ReadGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: The lock is held, so there is no writer.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> Drop for ReadGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: This guard holds the lock to read.
        unsafe { bindings::shim_read_unlock(self.0.raw.get()) };
    }
}

/// Sole access to the value of an [`RwLock`].
pub struct WriteGuard<'a, T>(&'a RwLock<T>, c_ulong, NotThreadSafe);

impl<T> Deref for WriteGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: The lock is held to write.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for WriteGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: The lock is held to write, and the value is not structurally pinned.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for WriteGuard<'_, T> {
    fn drop(&mut self) {
        // SAFETY: This guard holds the lock to write, and these are the flags that were saved.
        unsafe { bindings::shim_write_unlock_irqrestore(self.0.raw.get(), self.1) };
    }
}
