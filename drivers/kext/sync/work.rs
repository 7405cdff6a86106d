// SPDX-License-Identifier: GPL-2.0

//! A work item that can be queued through a plain reference and stopped for good. It is queued
//! from any context, and stopped in process context.

use crate::{bindings, system, workqueue};
use core::marker::PhantomData;
use core::ptr::{self, NonNull};
use kernel::cpu::nr_cpu_ids;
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

/// Set in the address of the owner of a [`Local`] item that is for the module's own queue.
const FOR_RECLAIM: usize = 1;

/// An object with a [`Work`] for the queue `Q`.
pub trait OnWork<Q = Unbound>: Sized + Send + Sync + 'static {
    /// The work item.
    fn work(&self) -> &Work<Self, Q>;

    /// Runs once after each queueing.
    fn run(&self);
}

/// A work item inside its owner. Unlike that of the `kernel` crate, queueing it takes no reference
/// count, and has an effect only between [`Work::start`] and the drop of its result.
///
/// # Invariants
///
/// - `raw` is initialised, and is enabled only while a [`RunningWork`] keeps `owner` alive.
/// - It is only ever put on one queue, so no two calls of it overlap. `Q` and the [`FOR_RECLAIM`] bit
///   of `owner` say which.
///
/// # Examples
///
/// ```
/// use kernel::sync::{Arc, Completion};
/// use kext::sync::{OnWork, Work};
///
/// #[pin_data]
/// struct Job {
///     #[pin]
///     work: Work<Self>,
///     #[pin]
///     done: Completion,
/// }
///
/// impl OnWork for Job {
///     fn work(&self) -> &Work<Self> {
///         &self.work
///     }
///
///     fn run(&self) {
///         self.done.complete_all();
///     }
/// }
///
/// let job = pin_init!(Job { work <- kext::new_work!(c"Job::work"), done <- Completion::new() });
/// let job = Arc::pin_init(job, GFP_KERNEL)?;
/// let _running = Work::start(&job)?;
/// job.work.queue();
/// job.done.wait_for_completion();
/// assert_eq!(Work::start(&job).err(), Some(EBUSY));
/// # Ok::<(), Error>(())
/// ```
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
            raw <- Opaque::ffi_init(|slot| {
                let (name, key) = (name.as_char_ptr(), key.as_ptr().cast());
                // SAFETY: `slot` is valid for writes, and the name and key are static.
                unsafe { bindings::shim_init_work(slot, Some(Self::call), name, key) };
                // SAFETY: The item has just been initialised.
                unsafe { bindings::disable_work(slot) };
            }),
            owner: Atomic::new(ptr::null()),
            queue: PhantomData,
        })
    }

    /// Lets the work of `owner` run. Fails with `EBUSY` if that has been done before.
    pub fn start(owner: &Arc<T>) -> Result<RunningWork<T, Q>> {
        Self::start_tagged(owner, 0)
    }

    fn start_tagged(owner: &Arc<T>, tag: usize) -> Result<RunningWork<T, Q>> {
        const_assert!(align_of::<T>() > FOR_RECLAIM);
        let work = owner.work();
        let tagged = Arc::as_ptr(owner).map_addr(|address| address | tag);
        (work.owner.cmpxchg(ptr::null(), tagged, Release)).map_err(|_| EBUSY)?;
        // SAFETY: The item is initialised. INVARIANT: The result keeps the owner alive.
        unsafe { bindings::enable_work(work.raw.get()) };
        Ok(RunningWork {
            work: work.into(),
            owner: owner.clone(),
        })
    }

    /// # Safety
    ///
    /// `raw` must be the field of a `Self`, and the caller must be the workqueue that runs it.
    unsafe extern "C" fn call(raw: *mut bindings::work_struct) {
        // SAFETY: `raw` is the first field of a `Self`, which `RunningWork` keeps alive until
        // `disable_work_sync` has waited for this call.
        let work = unsafe { &*raw.cast::<Self>() };
        let owner = (work.owner.load(Acquire)).map_addr(|address| address & !FOR_RECLAIM);
        // SAFETY: The item was enabled, so `owner` is set, and the same `RunningWork` holds it.
        unsafe { &*owner }.run();
    }
}

/// Leaves the choice of CPU to the queue.
const ANY_CPU: c_int = bindings::WORK_CPU_UNBOUND as c_int;

impl<T> Work<T, Unbound> {
    /// Queues the item.
    #[inline]
    pub fn queue(&self) {
        // SAFETY: The pointer is set during boot, and never changes.
        let queue = unsafe { bindings::system_dfl_wq };
        // SAFETY: The item is initialised, and a system queue never goes away.
        unsafe { bindings::queue_work_on(ANY_CPU, queue, self.raw.get()) };
    }
}

impl<T: OnWork<Local>> Work<T, Local> {
    /// Like [`Self::start`], for work that swap or writeback may be waiting for. It then runs even
    /// when there is no memory for a new thread, so it must not itself wait for memory. It runs only
    /// while the module holds a [`ModuleGuard`](crate::ModuleGuard).
    pub fn start_for_reclaim(owner: &Arc<T>) -> Result<RunningWork<T, Local>> {
        Self::start_tagged(owner, FOR_RECLAIM)
    }

    /// Queues the item on this CPU, or on the one where it is running.
    #[inline]
    pub fn queue(&self) {
        let owner = self.owner.load(Acquire);
        if owner.is_null() {
            return;
        }
        if owner.addr() & FOR_RECLAIM != 0 {
            // SAFETY: The item is initialised, and is enabled only while `RunningWork` keeps it.
            return unsafe { workqueue::RECLAIM.queue(self.raw.get()) };
        }
        // SAFETY: The pointer is set during boot, and never changes.
        let queue = unsafe { bindings::system_long_wq };
        // SAFETY: The item is initialised, and a system queue never goes away.
        unsafe { bindings::queue_work_on(ANY_CPU, queue, self.raw.get()) };
    }
}

impl<T> Work<T, Softirq> {
    /// Queues the item on `cpu`, or on this CPU if that one is not online.
    #[inline]
    pub fn queue_on(&self, cpu: u32) {
        // SAFETY: The pointer is set during boot, and never changes.
        let queue = unsafe { bindings::system_bh_wq };
        // SAFETY: The matching call is below, and nothing in between sleeps.
        unsafe { bindings::shim_preempt_disable() };
        // SAFETY: A number below `nr_cpu_ids` is inside the mask.
        let online = cpu < nr_cpu_ids() && unsafe { bindings::shim_cpu_online(cpu) };
        let cpu = if online { cpu } else { system::current_cpu() };
        // SAFETY: The item is initialised, a system queue never goes away, and no CPU goes offline
        // while preemption is off.
        unsafe { bindings::queue_work_on(cpu as c_int, queue, self.raw.get()) };
        // SAFETY: Preemption was turned off above.
        unsafe { bindings::shim_preempt_enable() };
    }
}

/// Keeps a [`Work`] running. Dropping it sleeps until a call in progress has returned.
///
/// # Invariants
///
/// `work` is borrowed from `owner`.
pub struct RunningWork<T, Q = Unbound> {
    work: NonNull<Work<T, Q>>,
    owner: Arc<T>,
}

// SAFETY: It is an `Arc<T>` and a reference into it.
unsafe impl<T: Send + Sync, Q> Send for RunningWork<T, Q> {}
// SAFETY: `&self` gives `&Arc<T>`, and `disable_work_sync` may be called concurrently.
unsafe impl<T: Send + Sync, Q> Sync for RunningWork<T, Q> {}

impl<T, Q> RunningWork<T, Q> {
    /// The object whose work this is.
    #[inline]
    pub fn owner(&self) -> &Arc<T> {
        &self.owner
    }

    /// Stops the work for good, as dropping this would, but keeps the owner. It may sleep.
    pub fn stop(&self) {
        // SAFETY: `owner` is held, so the item is alive.
        let work = unsafe { self.work.as_ref() };
        // SAFETY: The item is initialised.
        unsafe { bindings::disable_work_sync(work.raw.get()) };
    }
}

impl<T, Q> Drop for RunningWork<T, Q> {
    fn drop(&mut self) {
        self.stop();
    }
}
