// SPDX-License-Identifier: GPL-2.0

//! A box that is read under RCU. Readers have bottom halves off, and the writer may sleep.

use super::bh::Bh;
use crate::bindings;
use core::marker::PhantomData;
use core::ptr;
use kernel::prelude::*;
use kernel::sync::atomic::{Acquire, Atomic, Full, Relaxed};

/// Set in the pointer by the first reader, so that a value which was never read needs no wait.
const SEEN: usize = 1;

/// Waits for an RCU grace period, and interrupts the other CPUs to make it short. It may sleep.
#[inline]
pub fn synchronize_rcu_expedited() {
    // SAFETY: It takes no argument, and only waits.
    unsafe { bindings::synchronize_rcu_expedited() };
}

/// An optional box that CPUs read with one load. Replacing a value that has been read forces a
/// grace period on every CPU, so prefer [`HazardBox`](super::HazardBox) if that happens often.
///
/// # Invariants
///
/// - `pointer`, less `SEEN`, is null or a `KBox<T>` that this owns.
/// - The value is borrowed only with `SEEN` set and bottom halves off.
///
/// # Examples
///
/// ```
/// use kext::sync::{Bh, RcuBox};
///
/// let limit = RcuBox::new(KBox::new(10, GFP_KERNEL)?);
/// assert_eq!(limit.get(&Bh::disable()), Some(&10));
///
/// let old = limit.replace(Some(KBox::new(20, GFP_KERNEL)?));
/// assert_eq!(old.as_deref(), Some(&10));
/// assert_eq!(limit.get(&Bh::disable()), Some(&20));
/// # Ok::<(), Error>(())
/// ```
pub struct RcuBox<T> {
    pointer: Atomic<*mut T>,
    owns: PhantomData<KBox<T>>,
}

// SAFETY: It owns a `KBox<T>` and nothing that is tied to a thread.
unsafe impl<T: Send> Send for RcuBox<T> {}
// SAFETY: Through `&self`, many threads can get `&T` and one can get the `T`.
unsafe impl<T: Send + Sync> Sync for RcuBox<T> {}

impl<T> RcuBox<T> {
    /// Makes a box that holds `value`.
    pub fn new(value: KBox<T>) -> Self {
        const_assert!(align_of::<T>() > SEEN);
        Self {
            pointer: Atomic::new(KBox::into_raw(value)),
            owns: PhantomData,
        }
    }

    /// Borrows the value, if there is one.
    #[inline]
    pub fn get<'a>(&'a self, _: &'a Bh) -> Option<&'a T> {
        let mut pointer = self.pointer.load(Acquire);
        while pointer.addr() & SEEN == 0 {
            let seen = pointer.map_addr(|address| address | SEEN);
            pointer = match self.pointer.cmpxchg(pointer, seen, Full) {
                Ok(_) => seen,
                Err(_) => self.pointer.load(Acquire),
            };
        }
        // SAFETY: The box was here with `SEEN` set, so `replace` waits for this `Bh` to end.
        unsafe { Self::untagged(pointer).as_ref() }
    }

    /// Puts `value` in the box, and returns the old value once nothing reads it. It may sleep.
    pub fn replace(&self, value: Option<KBox<T>>) -> Option<KBox<T>> {
        let new = value.map_or(ptr::null_mut(), KBox::into_raw);
        let old = self.pointer.xchg(new, Full);
        if old.addr() & SEEN != 0 && !Self::untagged(old).is_null() {
            synchronize_rcu_expedited();
        }
        // SAFETY: The box has left `pointer`, and its readers have finished.
        unsafe { Self::reclaim(old) }
    }

    #[inline]
    fn untagged(pointer: *mut T) -> *mut T {
        pointer.map_addr(|address| address & !SEEN)
    }

    /// # Safety
    ///
    /// `pointer` must be a value of the field that nothing else will use.
    unsafe fn reclaim(pointer: *mut T) -> Option<KBox<T>> {
        let pointer = Self::untagged(pointer);
        // SAFETY: Less its tag it is a box, by the invariant, and the caller gives it up.
        (!pointer.is_null()).then(|| unsafe { KBox::from_raw(pointer) })
    }
}

impl<T> Drop for RcuBox<T> {
    fn drop(&mut self) {
        // SAFETY: With no borrow of `self` left, there is no reader.
        drop(unsafe { Self::reclaim(self.pointer.load(Relaxed)) });
    }
}
