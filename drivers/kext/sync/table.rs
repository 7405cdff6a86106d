// SPDX-License-Identifier: GPL-2.0

//! Numbered objects that softirq can look up with no lock and no reference count. A table can be
//! changed from any context.

use super::bh::Bh;
use crate::module::{ModuleGuard, PendingCallback};
use crate::{bindings, system};
use core::marker::PhantomData;
use core::ops::RangeInclusive;
use core::ptr;
use kernel::bindings::XA_PRESENT;
use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::Arc;
use kernel::types::Opaque;

/// Whether a caller may sleep.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sleep {
    /// It is in process context, and holds no spinlock.
    Allowed,
    /// It may be in atomic context.
    Forbidden,
}

impl Sleep {
    /// The flags to allocate with. Memory is charged to the caller's cgroup where there is one.
    #[inline]
    pub fn flags(self) -> kernel::alloc::Flags {
        match self {
            Self::Allowed => GFP_KERNEL_ACCOUNT,
            Self::Forbidden => GFP_ATOMIC,
        }
    }

    /// The flags for an XArray, which adds the accounting itself.
    fn gfp(self) -> bindings::gfp_t {
        match self {
            Self::Allowed => kernel::bindings::GFP_KERNEL,
            Self::Forbidden => kernel::bindings::GFP_ATOMIC,
        }
    }
}

#[repr(C)]
struct Entry<T> {
    rcu: Opaque<bindings::callback_head>,
    value: Arc<T>,
    /// It is set on removal. As the last field, it is dropped after the value.
    pending: Option<PendingCallback>,
}

impl<T> Entry<T> {
    /// Frees `entry` after a grace period, or leaks it if the module has no guard.
    ///
    /// # Safety
    ///
    /// `entry` must be a box that the caller has just taken out of a table.
    unsafe fn free_rcu(entry: *mut Self)
    where
        T: Send + Sync + 'static,
    {
        let Some(pending) = PendingCallback::new() else {
            return;
        };
        // SAFETY: The caller owns the entry, and readers borrow only its `value`.
        unsafe { (*entry).pending = Some(pending) };
        // SAFETY: The entry starts with an unused `callback_head`. `pending` makes the module's
        // guard wait for the callback, which may drop a `T` on any CPU at any later time.
        unsafe { bindings::call_rcu(entry.cast(), Some(Self::free)) };
    }

    /// # Safety
    ///
    /// `head` must be the start of a boxed entry that nothing else can reach.
    unsafe extern "C" fn free(head: *mut bindings::callback_head) {
        // SAFETY: The caller gives up the box.
        drop(unsafe { KBox::from_raw(head.cast::<Self>()) });
    }
}

/// An XArray of `Arc<T>`. Unlike that of the `kernel` crate, it chooses the numbers, is read under
/// RCU, and can be changed in an interrupt.
///
/// The table's reference to a removed object is dropped after a grace period, in softirq, so
/// dropping a `T` must not sleep. The module must hold a [`ModuleGuard`], which waits for that.
///
/// # Invariants
///
/// - `array` is initialised, and each of its entries is reserved or is a `KBox<Entry<T>>` that the
///   table owns.
/// - An entry that leaves `array` is freed no sooner than a grace period later.
/// - `next` is used only under the lock of `array`.
///
/// # Examples
///
/// ```
/// use kernel::sync::Arc;
/// use kext::sync::{Bh, Sleep, Table};
///
/// let _guard = kext::ModuleGuard::new(c"example")?;
/// let table = KBox::pin_init(Table::new(), GFP_KERNEL)?;
/// let id = *table.insert(10..=19, Sleep::Allowed, |id| Ok(Arc::new(id, GFP_KERNEL)?))?;
///
/// let bh = Bh::disable();
/// let found = table.get(id, &bh).ok_or(ENOENT)?;
/// table.remove(id);
/// assert!(table.get(id, &bh).is_none());
/// // What has been found stays valid for as long as bottom halves are off.
/// assert_eq!(**found, 10);
/// # Ok::<(), Error>(())
/// ```
#[pin_data(PinnedDrop)]
pub struct Table<T> {
    #[pin]
    array: Opaque<bindings::xarray>,
    #[pin]
    next: Opaque<u32>,
    owns: PhantomData<Arc<T>>,
}

// SAFETY: It is a collection of `Arc<T>`, and an XArray is not tied to a thread.
unsafe impl<T: Send + Sync> Send for Table<T> {}
// SAFETY: Changes take the XArray's lock, and readers are covered by RCU.
unsafe impl<T: Send + Sync> Sync for Table<T> {}

impl<T: Send + Sync + 'static> Table<T> {
    /// Makes an empty table.
    pub fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            // SAFETY: `slot` is valid for writes.
            array <- Opaque::ffi_init(|slot| unsafe {
                bindings::shim_xa_init_flags(slot, bindings::SHIM_XA_FLAGS)
            }),
            next: Opaque::new(0),
            owns: PhantomData,
        })
    }

    /// Finds a free number in `ids`, and inserts what `make` makes for it. Numbers go round the
    /// range before one is used again.
    ///
    /// Fails with `EBUSY` if none is free, and with `ENODEV` if the module has no [`ModuleGuard`].
    pub fn insert(
        &self,
        ids: RangeInclusive<u32>,
        sleep: Sleep,
        make: impl FnOnce(u32) -> Result<Arc<T>>,
    ) -> Result<Arc<T>> {
        // A fixed number must not send the search for other numbers back to the start.
        let start = (ids.start() == ids.end()).then_some(*ids.start());
        self.insert_from(start, ids, sleep, make)
    }

    /// Like [`Self::insert`], but starts the search at a random number. It may sleep.
    pub fn insert_at_random(
        &self,
        ids: RangeInclusive<u32>,
        make: impl FnOnce(u32) -> Result<Arc<T>>,
    ) -> Result<Arc<T>> {
        let count = u64::from(ids.end().saturating_sub(*ids.start())) + 1;
        let start = ids.start() + (((system::random() >> 32) * count) >> 32) as u32;
        self.insert_from(Some(start), ids, Sleep::Allowed, make)
    }

    fn insert_from(
        &self,
        start: Option<u32>,
        ids: RangeInclusive<u32>,
        sleep: Sleep,
        make: impl FnOnce(u32) -> Result<Arc<T>>,
    ) -> Result<Arc<T>> {
        if !ModuleGuard::exists() {
            return Err(ENODEV);
        }
        let entry = KBox::<Entry<T>>::new_uninit(sleep.flags())?;
        let id = self.reserve(start, ids, sleep)?;
        let value = make(id).inspect_err(|_| self.remove(id))?;
        let contents = Entry {
            rcu: Opaque::zeroed(),
            value: value.clone(),
            pending: None,
        };
        self.fill(id, KBox::write(entry, contents))?;
        Ok(value)
    }

    /// Reserves the first free number from `start`, or from where the last search ended.
    fn reserve(
        &self,
        mut start: Option<u32>,
        ids: RangeInclusive<u32>,
        sleep: Sleep,
    ) -> Result<u32> {
        let (min, max) = ids.into_inner();
        let limit = bindings::xa_limit { min, max };
        let next = start.as_mut().map_or(self.next.get(), ptr::from_mut);
        let mut id = 0;
        // SAFETY: The array is locked, as it must be for this call and for `self.next`. A null
        // entry only reserves the number.
        to_result(self.locked(|array| unsafe {
            bindings::__xa_alloc_cyclic(array, &mut id, ptr::null_mut(), limit, next, sleep.gfp())
        }))?;
        Ok(id)
    }

    /// Stores `entry` under a reserved number. That allocates, and so can fail, only if the number
    /// was removed while it was reserved.
    fn fill(&self, id: u32, entry: KBox<Entry<T>>) -> Result {
        let entry = KBox::into_raw(entry);
        // SAFETY: The array is locked. INVARIANT: The entry is a box that was given up.
        let old = self.locked(|array| unsafe {
            bindings::__xa_store(array, id as usize, entry.cast(), Sleep::Forbidden.gfp())
        });
        // SAFETY: `xa_err` only decodes the pointer.
        if let Err(error) = to_result(unsafe { kernel::bindings::xa_err(old) }) {
            // SAFETY: The array did not take the box.
            drop(unsafe { KBox::from_raw(entry) });
            return Err(error);
        }
        if !old.is_null() {
            // SAFETY: `old` has just left the array, and a reserved entry is returned as null.
            unsafe { Entry::<T>::free_rcu(old.cast()) };
        }
        Ok(())
    }

    /// Takes `id` out of the table. Readers that have found the object may still be using it.
    pub fn remove(&self, id: u32) {
        // SAFETY: The array is locked.
        let old = self.locked(|array| unsafe { bindings::__xa_erase(array, id as usize) });
        if !old.is_null() {
            // SAFETY: `old` has just left the array, and a reserved entry is returned as null.
            unsafe { Entry::<T>::free_rcu(old.cast()) };
        }
    }

    /// Calls `change` with the array locked and interrupts off.
    fn locked<R>(&self, change: impl FnOnce(*mut bindings::xarray) -> R) -> R {
        let mut flags = 0;
        // SAFETY: The array is initialised, and `flags` is valid for writes.
        unsafe { bindings::shim_xa_lock_irqsave(self.array.get(), &mut flags) };
        let result = change(self.array.get());
        // SAFETY: The lock was taken above, which saved these flags.
        unsafe { bindings::shim_xa_unlock_irqrestore(self.array.get(), flags) };
        result
    }

    /// The object numbered `id`.
    #[inline]
    pub fn get<'a>(&'a self, id: u32, bh: &'a Bh) -> Option<&'a Arc<T>> {
        // SAFETY: The array is initialised, and `xa_load` needs no lock.
        let entry = unsafe { bindings::xa_load(self.array.get(), id as usize) };
        // SAFETY: The entry has just been loaded from this table.
        unsafe { self.value_of(entry, bh) }
    }

    /// The first object numbered `from` or higher, with its number.
    pub fn next<'a>(&'a self, from: u32, bh: &'a Bh) -> Option<(u32, &'a Arc<T>)> {
        let (id, entry) = self.find(from as usize)?;
        // SAFETY: The entry has just been loaded from this table.
        Some((id as u32, unsafe { self.value_of(entry, bh) }?))
    }

    /// Calls `visit` with each object in turn, and lets other threads run between the calls.
    pub fn for_each(&self, mut visit: impl FnMut(&Arc<T>, &Bh)) {
        let mut from = Some(0);
        while let Some(id) = from {
            crate::system::cond_resched();
            let bh = Bh::disable();
            from = self.next(id, &bh).and_then(|(id, object)| {
                visit(object, &bh);
                id.checked_add(1)
            });
        }
    }

    /// # Safety
    ///
    /// `entry` must be null, or have been loaded from this table since the `Bh` was obtained.
    #[inline]
    unsafe fn value_of<'a>(&'a self, entry: *mut c_void, _: &'a Bh) -> Option<&'a Arc<T>> {
        // SAFETY: The `Bh` holds off the grace period that must pass before the entry is freed, and
        // `value` never changes.
        (!entry.is_null()).then(|| unsafe { &(*entry.cast::<Entry<T>>()).value })
    }
}

impl<T> Table<T> {
    /// The first entry numbered `id` or higher that is not merely reserved.
    fn find(&self, mut id: usize) -> Option<(usize, *mut c_void)> {
        // SAFETY: The array is initialised, and `xa_find` needs no lock.
        let entry = unsafe { bindings::xa_find(self.array.get(), &mut id, usize::MAX, XA_PRESENT) };
        (!entry.is_null()).then_some((id, entry))
    }
}

#[pinned_drop]
impl<T> PinnedDrop for Table<T> {
    fn drop(self: Pin<&mut Self>) {
        let mut from = 0;
        while let Some((id, entry)) = self.find(from) {
            // SAFETY: The table owns the box, and each reader would have to borrow the table.
            drop(unsafe { KBox::from_raw(entry.cast::<Entry<T>>()) });
            from = id.wrapping_add(1);
        }
        // SAFETY: The array is initialised, and is not used again.
        unsafe { bindings::xa_destroy(self.array.get()) };
    }
}
