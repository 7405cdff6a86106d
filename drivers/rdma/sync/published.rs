// SPDX-License-Identifier: GPL-2.0

//! A value that CPUs read without writing to anything that they share.

use super::Bh;
use crate::bindings;
use core::marker::PhantomData;
use core::ptr;
use kernel::prelude::*;
use kernel::sync::atomic::{Acquire, Atomic, Full, Relaxed};

/// Set in the pointer by the first reader, so that a value which was never read needs no wait.
const SEEN: usize = 1;

/// An optional box behind an RCU pointer.
///
/// # Invariants
///
/// `pointer`, less `SEEN`, is null or a `KBox<T>` that this owns. It is borrowed only with `SEEN` set.
pub struct Published<T> {
    pointer: Atomic<*mut T>,
    owns: PhantomData<KBox<T>>,
}

// SAFETY: It is a box of `T`.
unsafe impl<T: Send> Send for Published<T> {}
// SAFETY: `&self` gives `&T` to many threads, or `T` to one.
unsafe impl<T: Send + Sync> Sync for Published<T> {}

impl<T> Published<T> {
    /// Publishes `value`.
    pub fn new(value: KBox<T>) -> Self {
        const_assert!(align_of::<T>() > SEEN);
        Self {
            pointer: Atomic::new(KBox::into_raw(value)),
            owns: PhantomData,
        }
    }

    /// The value.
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
        unsafe { Self::bare(pointer).as_ref() }
    }

    /// Publishes `value`, and returns the old one once nothing reads it. Sleeps.
    pub fn replace(&self, value: Option<KBox<T>>) -> Option<KBox<T>> {
        let new = value.map_or(ptr::null_mut(), KBox::into_raw);
        let old = self.pointer.xchg(new, Full);
        if old.addr() & SEEN != 0 && !Self::bare(old).is_null() {
            // SAFETY: It only waits.
            unsafe { bindings::synchronize_rcu_expedited() };
        }
        // SAFETY: The box has left `pointer`, and its readers have finished.
        unsafe { Self::reclaim(old) }
    }

    #[inline]
    fn bare(pointer: *mut T) -> *mut T {
        pointer.map_addr(|address| address & !SEEN)
    }

    /// # Safety
    ///
    /// `pointer` must be a value of the field that nothing else will use.
    unsafe fn reclaim(pointer: *mut T) -> Option<KBox<T>> {
        let pointer = Self::bare(pointer);
        // SAFETY: By the requirement above and the invariant.
        (!pointer.is_null()).then(|| unsafe { KBox::from_raw(pointer) })
    }
}

impl<T> Drop for Published<T> {
    fn drop(&mut self) {
        // SAFETY: With no borrow of `self` left, there is no reader.
        drop(unsafe { Self::reclaim(self.pointer.load(Relaxed)) });
    }
}
