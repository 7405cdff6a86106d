// SPDX-License-Identifier: GPL-2.0

//! A box whose replacement waits only for its own readers. Readers have bottom halves off, and the
//! writer may sleep.
//!
//! A reader puts the address of the value in a slot of its CPU (a hazard pointer), and then checks
//! that the box still holds that value. A writer takes the value out of the box, and then waits
//! until no slot holds its address. Each has a full barrier between its two steps, so either the
//! reader sees the change or the writer sees the slot.

use super::bh::Bh;
use crate::compat::synchronize_rcu;
use crate::{bindings, system};
use core::marker::PhantomData;
use core::ops::Deref;
use core::ptr::{self, NonNull};
use kernel::prelude::*;
use kernel::processor::cpu_relax;
use kernel::sync::atomic::{Acquire, Atomic, Full, Relaxed, Release};

/// Null, or the address of a value that is being read.
type Slot = Atomic<*mut c_void>;

type Slots = [Slot; bindings::SHIM_HAZARD_SLOTS as usize];

#[inline]
fn local_slots(_: &Bh) -> &Slots {
    // SAFETY: Bottom halves are off, so the task stays on this CPU.
    let slots = unsafe { bindings::shim_this_cpu_hazard_slots() };
    // SAFETY: It is a static array of that many pointers, which is used only through `Slot`.
    unsafe { &*slots.cast() }
}

fn all_slots() -> impl Iterator<Item = &'static Slot> {
    system::possible_cpus().flat_map(|cpu| {
        // SAFETY: A possible CPU has per-CPU data.
        let slots = unsafe { bindings::shim_per_cpu_hazard_slots(cpu) };
        // SAFETY: It is a static array of that many pointers, which is used only through `Slot`.
        unsafe { &*slots.cast::<Slots>() }
    })
}

/// An optional box that CPUs read without writing to memory that they share.
///
/// Unlike [`RcuBox`](super::RcuBox), replacing the value disturbs no other CPU, and does not wait
/// if the value is not being read. In exchange, a read costs a memory barrier.
///
/// A CPU has four slots. It can hold more guards than that, but a box that has once been read with
/// no slot free waits for an RCU grace period whenever it is replaced.
///
/// # Invariants
///
/// - `value` is null or a `KBox<T>` that this owns.
/// - A value is borrowed only by a [`HazardGuard`].
///
/// # Examples
///
/// ```
/// use kext::sync::{Bh, HazardBox};
///
/// let limit = HazardBox::new(KBox::new(10, GFP_KERNEL)?);
/// assert_eq!(limit.read(&Bh::disable()).as_deref(), Some(&10));
///
/// // Once `replace` has returned, no CPU is reading the old value.
/// assert_eq!(limit.replace(None).as_deref(), Some(&10));
/// assert!(limit.read(&Bh::disable()).is_none());
/// # Ok::<(), Error>(())
/// ```
pub struct HazardBox<T> {
    value: Atomic<*mut T>,
    /// Whether a reader has ever found no free slot.
    needs_grace_period: Atomic<bool>,
    owns: PhantomData<KBox<T>>,
}

// SAFETY: It owns a `KBox<T>` and nothing that is tied to a thread.
unsafe impl<T: Send> Send for HazardBox<T> {}
// SAFETY: Through `&self`, many threads can get `&T` and one can get the `T`.
unsafe impl<T: Send + Sync> Sync for HazardBox<T> {}

impl<T> HazardBox<T> {
    /// Makes a box that holds `value`.
    pub fn new(value: KBox<T>) -> Self {
        Self {
            // INVARIANT: The box is given up.
            value: Atomic::new(KBox::into_raw(value)),
            needs_grace_period: Atomic::new(false),
            owns: PhantomData,
        }
    }

    /// Borrows the value, if there is one.
    #[inline]
    pub fn read<'a>(&'a self, bh: &'a Bh) -> Option<HazardGuard<'a, T>> {
        let [slot, ..] = local_slots(bh);
        let value = NonNull::new(self.value.load(Relaxed))?;
        self.protect(value, slot)
            .or_else(|| self.read_contended(bh))
    }

    /// Fails if `slot` is in use, or if the box no longer holds `expected`.
    #[inline]
    fn protect<'a>(&'a self, expected: NonNull<T>, slot: &'a Slot) -> Option<HazardGuard<'a, T>> {
        // One operation takes the slot, since whatever interrupts this may read a box too. Its
        // barrier pairs with that of the exchange in `replace`.
        slot.cmpxchg(ptr::null_mut(), expected.as_ptr().cast(), Full)
            .ok()?;
        // The address may have been freed and used again, so only this second load may be followed.
        let value = NonNull::new(self.value.load(Acquire)).filter(|value| *value == expected);
        let Some(value) = value else {
            slot.store(ptr::null_mut(), Relaxed);
            return None;
        };
        // INVARIANT: The value was in the box after its address was in the slot.
        Some(HazardGuard::new(value, Some(slot)))
    }

    #[cold]
    fn read_contended<'a>(&'a self, bh: &'a Bh) -> Option<HazardGuard<'a, T>> {
        for slot in local_slots(bh) {
            let value = NonNull::new(self.value.load(Relaxed))?;
            if let Some(guard) = self.protect(value, slot) {
                return Some(guard);
            }
        }
        // This barrier also pairs with that of the exchange in `replace`.
        self.needs_grace_period.xchg(true, Full);
        // INVARIANT: The value was in the box after the flag was set, and `bh` outlives the guard.
        NonNull::new(self.value.load(Acquire)).map(|value| HazardGuard::new(value, None))
    }

    /// Puts `value` in the box, and returns the old value once nothing reads it. It may sleep, and
    /// it never returns if a guard of the old value has been leaked.
    pub fn replace(&self, value: Option<KBox<T>>) -> Option<KBox<T>> {
        kernel::task::might_sleep();
        let new = value.map_or(ptr::null_mut(), KBox::into_raw);
        // INVARIANT: `new` is null or a box that was given up.
        let old = NonNull::new(self.value.xchg(new, Full))?.as_ptr();
        for slot in all_slots() {
            while slot.load(Acquire) == old.cast() {
                if cfg!(CONFIG_PREEMPT_RT) {
                    // This task may have preempted the reader, which RCU can boost.
                    synchronize_rcu();
                } else {
                    // The wait is as short as that for a spinlock.
                    cpu_relax();
                    system::cond_resched();
                }
            }
        }
        if self.needs_grace_period.load(Relaxed) {
            synchronize_rcu();
        }
        // SAFETY: The exchange took over the box, and its guards have been dropped: those with a
        // slot have cleared it, and the others had bottom halves off before the grace period.
        Some(unsafe { KBox::from_raw(old) })
    }
}

impl<T> Drop for HazardBox<T> {
    fn drop(&mut self) {
        let value = *self.value.get_mut();
        if !value.is_null() {
            // SAFETY: This owns the box, and no guard is left because each borrows `self`.
            drop(unsafe { KBox::from_raw(value) });
        }
    }
}

/// A borrow of the value of a [`HazardBox`]. Replacing that value waits until this is dropped.
///
/// # Invariants
///
/// For `'a`, the box is borrowed and bottom halves are off. `value` was in the box at a time when
/// `slot` held its address, as it still does, or else when `needs_grace_period` was set.
pub struct HazardGuard<'a, T> {
    value: NonNull<T>,
    slot: Option<&'a Slot>,
    borrows: PhantomData<(&'a T, &'a Bh)>,
}

impl<'a, T> HazardGuard<'a, T> {
    #[inline]
    fn new(value: NonNull<T>, slot: Option<&'a Slot>) -> Self {
        Self {
            value,
            slot,
            borrows: PhantomData,
        }
    }
}

impl<T> Deref for HazardGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: By the invariants, `replace` does not return this value while the guard lives.
        unsafe { self.value.as_ref() }
    }
}

impl<T> Drop for HazardGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(slot) = self.slot {
            // This orders the reads of the value before the end of the wait in `replace`.
            slot.store(ptr::null_mut(), Release);
        }
    }
}
