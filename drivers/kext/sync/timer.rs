// SPDX-License-Identifier: GPL-2.0

//! A high-resolution timer that can be set from any context, and that fires in softirq.

use super::bh::Bh;
use crate::bindings;
use crate::compat::SpinLockIrq;
use core::ptr::{self, NonNull};
use kernel::prelude::*;
use kernel::sync::atomic::{Acquire, Atomic, Release};
use kernel::sync::Arc;
use kernel::types::Opaque;

const MODE: bindings::hrtimer_mode = bindings::HRTIMER_MODE_ABS_SOFT;

/// An object with a [`Timer`].
pub trait OnTimer: Sized + Send + Sync + 'static {
    /// The timer.
    fn timer(&self) -> &Timer<Self>;

    /// Runs when the time that was last set has come.
    fn expire(&self, bh: &Bh);
}

/// A timer inside its owner. Unlike that of the `kernel` crate, it is set through a plain
/// reference. Setting it has an effect only between [`Timer::start`] and the drop of its result.
///
/// # Invariants
///
/// `raw` is initialised. It is started only under the lock of `enabled`, which is true only while a
/// [`RunningTimer`] keeps `owner` alive.
///
/// # Examples
///
/// ```
/// use kernel::sync::{Arc, Completion};
/// use kext::sync::{Bh, OnTimer, Timer};
///
/// #[pin_data]
/// struct Alarm {
///     #[pin]
///     timer: Timer<Self>,
///     #[pin]
///     expired: Completion,
/// }
///
/// impl OnTimer for Alarm {
///     fn timer(&self) -> &Timer<Self> {
///         &self.timer
///     }
///
///     fn expire(&self, _: &Bh) {
///         self.expired.complete_all();
///     }
/// }
///
/// let alarm = pin_init!(Alarm { timer <- Timer::new(), expired <- Completion::new() });
/// let alarm = Arc::pin_init(alarm, GFP_KERNEL)?;
/// let _running = Timer::start(&alarm)?;
/// let deadline = kext::system::monotonic_ns() + 1_000_000;
/// alarm.timer.set(deadline);
/// alarm.expired.wait_for_completion();
/// assert!(kext::system::monotonic_ns() >= deadline);
/// # Ok::<(), Error>(())
/// ```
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
    /// Makes a timer that has not been started.
    pub fn new() -> impl PinInit<Self> {
        let clock = kernel::bindings::CLOCK_MONOTONIC as bindings::clockid_t;
        pin_init!(Self {
            // SAFETY: `slot` is valid for writes.
            raw <- Opaque::ffi_init(|slot| unsafe {
                bindings::hrtimer_setup(slot, Some(Self::call), clock, MODE)
            }),
            enabled <- crate::new_spinlock_irq!(false, "Timer::enabled"),
            owner: Atomic::new(ptr::null()),
        })
    }

    /// Lets the timer of `owner` be set. Fails with `EBUSY` if that has been done before.
    pub fn start(owner: &Arc<T>) -> Result<RunningTimer<T>> {
        let timer = owner.timer();
        let address = Arc::as_ptr(owner);
        (timer.owner.cmpxchg(ptr::null(), address, Release)).map_err(|_| EBUSY)?;
        // INVARIANT: The result keeps the owner alive.
        *timer.enabled.lock() = true;
        Ok(RunningTimer {
            timer: timer.into(),
            _owner: owner.clone(),
        })
    }

    /// Sets it for a time of [`crate::system::monotonic_ns`], in place of any earlier setting.
    #[inline]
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
    /// `raw` must be the field of a `Self`, and the caller must be its expiry in softirq.
    unsafe extern "C" fn call(raw: *mut bindings::hrtimer) -> bindings::hrtimer_restart {
        // SAFETY: `raw` is the first field of a `Self`, which `RunningTimer` keeps alive until
        // `hrtimer_cancel` has waited for this call.
        let timer = unsafe { &*raw.cast::<Self>() };
        // SAFETY: The timer was started, so `owner` is set, and the same `RunningTimer` holds it.
        let owner = unsafe { &*timer.owner.load(Acquire) };
        // SAFETY: A soft timer expires in softirq, and the proof does not outlive this call.
        owner.expire(&unsafe { Bh::assume() });
        bindings::HRTIMER_NORESTART
    }
}

/// Keeps a [`Timer`] running. Dropping it waits until a call in progress has returned.
///
/// # Invariants
///
/// `timer` is borrowed from `_owner`.
pub struct RunningTimer<T> {
    timer: NonNull<Timer<T>>,
    _owner: Arc<T>,
}

// SAFETY: It is an `Arc<T>` and a reference into it.
unsafe impl<T: Send + Sync> Send for RunningTimer<T> {}
// SAFETY: `&self` gives access to nothing.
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
