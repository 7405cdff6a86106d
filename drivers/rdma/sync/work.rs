// SPDX-License-Identifier: GPL-2.0

//! A work item that can be queued through a plain reference and stopped for good.

use crate::bindings;
use core::ptr::{self, NonNull};
use kernel::prelude::*;
use kernel::sync::atomic::{Acquire, Atomic, Release};
use kernel::sync::{Arc, LockClassKey};
use kernel::types::Opaque;

/// Makes a [`Work`] with a lock class of its own.
#[macro_export]
macro_rules! new_work {
    ($name:literal) => {
        $crate::sync::Work::new($name, ::kernel::static_lock_class!())
    };
}

/// An object with a [`Work`].
pub trait OnWork: Sized + Send + Sync + 'static {
    /// The work item.
    fn work(&self) -> &Work<Self>;

    /// Runs once after each queueing, in the context that it was queued for.
    fn run(&self);
}

/// A work item. Queueing does nothing but between [`Work::start`] and the drop of its result.
///
/// # Invariants
///
/// `raw` is enabled only while a [`RunningWork`] keeps `owner` alive.
#[pin_data]
#[repr(C)]
pub struct Work<T> {
    #[pin]
    raw: Opaque<bindings::work_struct>,
    owner: Atomic<*const T>,
}

// SAFETY: A `work_struct` is not tied to a thread, and only `&T` is ever made from `owner`.
unsafe impl<T: Sync> Send for Work<T> {}
// SAFETY: The workqueue functions may be called concurrently.
unsafe impl<T: Sync> Sync for Work<T> {}

impl<T: OnWork> Work<T> {
    /// See [`new_work!`](crate::new_work).
    pub fn new(name: &'static CStr, key: Pin<&'static LockClassKey>) -> impl PinInit<Self> {
        pin_init!(Self {
            // SAFETY: `slot` is valid for writes, and the name and key are static.
            raw <- Opaque::ffi_init(|slot| unsafe {
                let key = key.as_ptr().cast();
                bindings::shim_init_work(slot, Some(Self::call), name.as_char_ptr(), key);
                bindings::disable_work(slot);
            }),
            owner: Atomic::new(ptr::null()),
        })
    }

    /// Lets the work of `owner` run. Fails with `EBUSY` if that has been done before.
    pub fn start(owner: &Arc<T>) -> Result<RunningWork<T>> {
        let work = owner.work();
        (work.owner.cmpxchg(ptr::null(), Arc::as_ptr(owner), Release)).map_err(|_| EBUSY)?;
        // SAFETY: The item is initialised. INVARIANT: The result keeps the owner alive.
        unsafe { bindings::enable_work(work.raw.get()) };
        Ok(RunningWork {
            work: work.into(),
            owner: owner.clone(),
        })
    }

    /// Queues it to run in a thread on any CPU.
    pub fn queue(&self) {
        let any_cpu = bindings::WORK_CPU_UNBOUND as c_int;
        // SAFETY: The item is initialised, and the system queue never changes or goes away.
        unsafe { bindings::queue_work_on(any_cpu, bindings::system_dfl_wq, self.raw.get()) };
    }

    /// Queues it to run in softirq on `cpu`.
    pub(crate) fn queue_softirq(&self, cpu: u32) {
        // SAFETY: The item is initialised.
        unsafe { bindings::shim_queue_bh_work_on(cpu, self.raw.get()) };
    }

    /// # Safety
    ///
    /// For the workqueue to call.
    unsafe extern "C" fn call(raw: *mut bindings::work_struct) {
        // SAFETY: `raw` is the first field of a `Work<T>`. It was enabled, so its owner is alive,
        // and `RunningWork` waits for this call before it lets go.
        unsafe { &*(*raw.cast::<Self>()).owner.load(Acquire) }.run();
    }
}

/// Keeps a [`Work`] running. Dropping it sleeps until a call in progress has returned.
pub struct RunningWork<T> {
    /// Borrowed from `owner`.
    work: NonNull<Work<T>>,
    owner: Arc<T>,
}

// SAFETY: It is an `Arc<T>` and a reference into it.
unsafe impl<T: Send + Sync> Send for RunningWork<T> {}
// SAFETY: As above.
unsafe impl<T: Send + Sync> Sync for RunningWork<T> {}

impl<T> RunningWork<T> {
    /// The object whose work this is.
    pub fn owner(&self) -> &Arc<T> {
        &self.owner
    }

    /// Does what dropping it would, but keeps the owner.
    pub(crate) fn stop(&self) {
        // SAFETY: `owner` is held, so the item is alive.
        unsafe { bindings::disable_work_sync(self.work.as_ref().raw.get()) };
    }
}

impl<T> Drop for RunningWork<T> {
    fn drop(&mut self) {
        self.stop();
    }
}
