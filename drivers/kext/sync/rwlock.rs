// SPDX-License-Identifier: GPL-2.0

//! A spinning reader-writer lock, for process context and softirq.

use super::bh::Bh;
use crate::bindings;
use crate::compat::local_interrupt_disable;
use core::cell::UnsafeCell;
use core::ops::Deref;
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
///
/// # Invariants
///
/// `raw` is initialised. `value` is borrowed only while it is held, and mutably only while it is
/// held to write.
///
/// # Examples
///
/// ```
/// use kext::sync::Bh;
///
/// let lock = KBox::pin_init(kext::new_rwlock!(1, c"example"), GFP_KERNEL)?;
/// assert_eq!(lock.write(|value| core::mem::replace(value, 2)), 1);
///
/// let bh = Bh::disable();
/// let (first, second) = (lock.read(&bh), lock.read(&bh));
/// assert_eq!(*first + *second, 4);
/// # Ok::<(), Error>(())
/// ```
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
        // INVARIANT: The lock has just been taken.
        ReadGuard(self, NotThreadSafe)
    }

    /// Calls `change` with the lock held to write and interrupts off. Under `PREEMPT_RT` the lock
    /// sleeps, so they stay on.
    ///
    /// In a hard interrupt this could deadlock with a reader on the same CPU.
    #[inline]
    pub fn write<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        // This is counted, unlike saved flags, so it stays right even if `change` drops or returns
        // the guard of another lock that turns interrupts off.
        let _interrupts = (!cfg!(CONFIG_PREEMPT_RT)).then(local_interrupt_disable);
        // SAFETY: The lock is initialised.
        unsafe { bindings::shim_write_lock(self.raw.get()) };
        // SAFETY: The lock is held to write, the borrow cannot leave `change`, and the value is not
        // structurally pinned.
        let result = change(unsafe { &mut *self.value.get() });
        // SAFETY: The lock was taken above.
        unsafe { bindings::shim_write_unlock(self.raw.get()) };
        result
    }
}

/// Shared access to the value of an [`RwLock`].
///
/// # Invariants
///
/// It holds the lock to read.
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
