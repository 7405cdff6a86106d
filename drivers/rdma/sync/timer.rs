// SPDX-License-Identifier: GPL-2.0

//! A high-resolution timer that can be set from any context, and that fires in softirq.

use super::Bh;
use crate::bindings;
use core::ptr::{self, NonNull};
use kernel::prelude::*;
use kernel::sync::atomic::{Acquire, Atomic, Release};
use kernel::sync::{Arc, SpinLockIrq};
use kernel::types::Opaque;

const MODE: bindings::hrtimer_mode = bindings::HRTIMER_MODE_ABS_SOFT;

/// An object with a [`Timer`].
pub trait OnTimer: Sized + Send + Sync + 'static {
    /// The timer.
    fn timer(&self) -> &Timer<Self>;

    /// Runs when the time that was last set has come.
    fn expire(&self, bh: &Bh);
}

/// A timer. Setting it does nothing but between [`Timer::start`] and the drop of its result.
///
/// # Invariants
///
/// `raw` is started only under `enabled`, which is true only while a [`RunningTimer`] keeps `owner`
/// alive.
#[pin_data]
#[repr(C)]
pub struct Timer<T> {
    #[pin]
    raw: Opaque<bindings::hrtimer>,
    #[pin]
    enabled: SpinLockIrq<bool>,
    owner: Atomic<*const T>,
}

// SAFETY: An `hrtimer` is not tied to a thread, and only `&T` is ever made from `owner`.
unsafe impl<T: Sync> Send for Timer<T> {}
// SAFETY: The hrtimer functions may be called concurrently.
unsafe impl<T: Sync> Sync for Timer<T> {}

impl<T: OnTimer> Timer<T> {
    /// A timer that has not been started.
    pub fn new() -> impl PinInit<Self> {
        let clock = kernel::bindings::CLOCK_MONOTONIC as bindings::clockid_t;
        pin_init!(Self {
            // SAFETY: `slot` is valid for writes.
            raw <- Opaque::ffi_init(|slot| unsafe {
                bindings::hrtimer_setup(slot, Some(Self::call), clock, MODE)
            }),
            enabled <- kernel::new_spinlock_irq!(false, "Timer::enabled"),
            owner: Atomic::new(ptr::null()),
        })
    }

    /// Lets the timer of `owner` be set. Fails with `EBUSY` if that has been done before.
    pub fn start(owner: &Arc<T>) -> Result<RunningTimer<T>> {
        let timer = owner.timer();
        (timer
            .owner
            .cmpxchg(ptr::null(), Arc::as_ptr(owner), Release))
        .map_err(|_| EBUSY)?;
        // INVARIANT: The result keeps the owner alive.
        *timer.enabled.lock() = true;
        Ok(RunningTimer {
            timer: timer.into(),
            _owner: owner.clone(),
        })
    }

    /// Sets it for a time of [`crate::system::monotonic_ns`], in place of any earlier setting.
    pub fn set(&self, time_ns: u64) {
        let time = i64::try_from(time_ns).unwrap_or(i64::MAX);
        let enabled = self.enabled.lock();
        if *enabled {
            // SAFETY: The timer is initialised, and `RunningTimer` has yet to cancel it.
            unsafe { bindings::hrtimer_start_range_ns(self.raw.get(), time, 0, MODE) };
        }
    }

    /// # Safety
    ///
    /// For the hrtimer core to call.
    unsafe extern "C" fn call(raw: *mut bindings::hrtimer) -> bindings::hrtimer_restart {
        // SAFETY: `raw` is the first field of a `Timer<T>`. It was started, so its owner is alive,
        // and `RunningTimer` waits for this call before it lets go.
        let owner = unsafe { &*(*raw.cast::<Self>()).owner.load(Acquire) };
        // SAFETY: A soft timer runs in softirq.
        owner.expire(&unsafe { Bh::assume() });
        bindings::HRTIMER_NORESTART
    }
}

/// Keeps a [`Timer`] running. Dropping it waits until a call in progress has returned.
pub struct RunningTimer<T> {
    /// Borrowed from `_owner`.
    timer: NonNull<Timer<T>>,
    _owner: Arc<T>,
}

// SAFETY: It is an `Arc<T>` and a reference into it.
unsafe impl<T: Send + Sync> Send for RunningTimer<T> {}
// SAFETY: As above.
unsafe impl<T: Send + Sync> Sync for RunningTimer<T> {}

impl<T> Drop for RunningTimer<T> {
    fn drop(&mut self) {
        // SAFETY: `_owner` is still held, so the timer is alive.
        let timer = unsafe { self.timer.as_ref() };
        *timer.enabled.lock() = false;
        // SAFETY: The timer is initialised.
        unsafe { bindings::hrtimer_cancel(timer.raw.get()) };
    }
}
