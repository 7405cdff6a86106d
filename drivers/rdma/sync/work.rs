// SPDX-License-Identifier: GPL-2.0

//! A work item that can be queued through a plain reference and stopped for good.

use crate::bindings;
use core::marker::PhantomData;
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

/// Marks work that runs in a thread, on any CPU.
pub struct Unbound;

/// Marks work that runs in a thread, on the CPU that queues it.
pub struct Local;

/// Marks work that runs in softirq.
pub struct Softirq;

/// An object with a [`Work`] for the queue `Q`.
pub trait OnWork<Q = Unbound>: Sized + Send + Sync + 'static {
    /// The work item.
    fn work(&self) -> &Work<Self, Q>;

    /// Runs once after each queueing.
    fn run(&self);
}

/// A work item. Queueing does nothing but between [`Work::start`] and the drop of its result.
///
/// # Invariants
///
/// `raw` is enabled only while a [`RunningWork`] keeps `owner` alive. It is only ever put on the one
/// queue that `Q` stands for, so no two calls of it overlap.
#[pin_data]
#[repr(C)]
pub struct Work<T, Q = Unbound> {
    #[pin]
    raw: Opaque<bindings::work_struct>,
    owner: Atomic<*const T>,
    queue: PhantomData<Q>,
}

// SAFETY: A `work_struct` is not tied to a thread, and only `&T` is ever made from `owner`.
unsafe impl<T: Sync, Q> Send for Work<T, Q> {}
// SAFETY: The workqueue functions may be called concurrently.
unsafe impl<T: Sync, Q> Sync for Work<T, Q> {}

impl<T: OnWork<Q>, Q> Work<T, Q> {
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
            queue: PhantomData,
        })
    }

    /// Lets the work of `owner` run. Fails with `EBUSY` if that has been done before.
    pub fn start(owner: &Arc<T>) -> Result<RunningWork<T, Q>> {
        let work = owner.work();
        (work.owner.cmpxchg(ptr::null(), Arc::as_ptr(owner), Release)).map_err(|_| EBUSY)?;
        // SAFETY: The item is initialised. INVARIANT: The result keeps the owner alive.
        unsafe { bindings::enable_work(work.raw.get()) };
        Ok(RunningWork {
            work: work.into(),
            owner: owner.clone(),
        })
    }

    /// # Safety
    ///
    /// For the workqueue to call.
    unsafe extern "C" fn call(raw: *mut bindings::work_struct) {
        // SAFETY: `raw` is the first field of a `Self`. It was enabled, so its owner is alive,
        // and `RunningWork` waits for this call before it lets go.
        unsafe { &*(*raw.cast::<Self>()).owner.load(Acquire) }.run();
    }
}

/// Leaves the choice of CPU to the queue.
const NO_CPU: c_int = bindings::WORK_CPU_UNBOUND as c_int;

impl<T> Work<T, Unbound> {
    /// Queues it.
    pub fn queue(&self) {
        // SAFETY: The item is initialised, and the system queue never changes or goes away.
        unsafe { bindings::queue_work_on(NO_CPU, bindings::system_dfl_wq, self.raw.get()) };
    }
}

impl<T> Work<T, Local> {
    /// Queues it. While it is running it stays on that CPU.
    pub fn queue(&self) {
        // SAFETY: The item is initialised, and the system queue never changes or goes away.
        unsafe { bindings::queue_work_on(NO_CPU, bindings::system_long_wq, self.raw.get()) };
    }
}

impl<T> Work<T, Softirq> {
    /// Queues it on `cpu`, or here if that is not online.
    pub fn queue_on(&self, cpu: u32) {
        // SAFETY: The item is initialised.
        unsafe { bindings::shim_queue_bh_work_on(cpu, self.raw.get()) };
    }
}

/// Keeps a [`Work`] running. Dropping it sleeps until a call in progress has returned.
pub struct RunningWork<T, Q = Unbound> {
    /// Borrowed from `owner`.
    work: NonNull<Work<T, Q>>,
    owner: Arc<T>,
}

// SAFETY: It is an `Arc<T>` and a reference into it.
unsafe impl<T: Send + Sync, Q> Send for RunningWork<T, Q> {}
// SAFETY: As above.
unsafe impl<T: Send + Sync, Q> Sync for RunningWork<T, Q> {}

impl<T, Q> RunningWork<T, Q> {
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

impl<T, Q> Drop for RunningWork<T, Q> {
    fn drop(&mut self) {
        self.stop();
    }
}
