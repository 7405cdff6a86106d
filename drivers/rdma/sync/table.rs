// SPDX-License-Identifier: GPL-2.0

//! Numbered objects that softirq can look up with no lock and no reference count.

use super::Bh;
use crate::bindings;
use core::marker::PhantomData;
use core::ops::RangeInclusive;
use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::Arc;
use kernel::types::Opaque;

/// `XA_PRESENT`, the filter that matches every entry.
const PRESENT: bindings::xa_mark_t = 8;

/// Whether a caller may sleep.
#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Sleep {
    Allowed,
    Forbidden,
}

impl Sleep {
    /// The flags to allocate with. Memory is charged to the caller's cgroup where there is one.
    pub fn flags(self) -> kernel::alloc::Flags {
        match self {
            Self::Allowed => GFP_KERNEL_ACCOUNT,
            Self::Forbidden => GFP_ATOMIC,
        }
    }
}

#[repr(C)]
struct Entry<T> {
    rcu: Opaque<bindings::callback_head>,
    value: Arc<T>,
}

/// An XArray of `Arc<T>`. The table's reference to a removed object is dropped after a grace
/// period, in softirq, so dropping a `T` must not sleep.
///
/// # Invariants
///
/// Each entry of `array` is a `KBox<Entry<T>>` that the table owns. `next` belongs to its lock.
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
    /// An empty table.
    pub fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            // SAFETY: `slot` is valid for writes.
            array <- Opaque::ffi_init(|slot| unsafe { bindings::shim_xa_init(slot) }),
            next: Opaque::new(0),
            owns: PhantomData,
        })
    }

    /// Finds a free number in `ids` and lists what `make` makes for it. Numbers go round the range
    /// before one is used again. Fails with `EBUSY` if none is free.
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

    /// The same, with a number that cannot be foretold.
    pub fn insert_at_random(
        &self,
        ids: RangeInclusive<u32>,
        make: impl FnOnce(u32) -> Result<Arc<T>>,
    ) -> Result<Arc<T>> {
        let count = u64::from(ids.end().saturating_sub(*ids.start())) + 1;
        let start = ids.start() + (((crate::system::random() >> 32) * count) >> 32) as u32;
        self.insert_from(Some(start), ids, Sleep::Allowed, make)
    }

    fn insert_from(
        &self,
        mut start: Option<u32>,
        ids: RangeInclusive<u32>,
        sleep: Sleep,
        make: impl FnOnce(u32) -> Result<Arc<T>>,
    ) -> Result<Arc<T>> {
        let entry = KBox::<Entry<T>>::new_uninit(sleep.flags())?;
        let (first, last) = ids.into_inner();
        let mut id = 0;
        let next = start.as_mut().map_or(self.next.get(), core::ptr::from_mut);
        let may_sleep = sleep == Sleep::Allowed;
        // SAFETY: The array is initialised, and `next` is local or touched only under its lock.
        to_result(unsafe {
            bindings::shim_xa_reserve_cyclic(
                self.array.get(),
                &mut id,
                first,
                last,
                next,
                may_sleep,
            )
        })?;

        let value = make(id).inspect_err(|_| self.remove(id))?;
        let contents = Entry {
            rcu: Opaque::zeroed(),
            value: value.clone(),
        };
        self.replace(id, KBox::into_raw(KBox::write(entry, contents)));
        Ok(value)
    }

    /// Takes `id` out of the table. Readers that have found the object may still be using it.
    pub fn remove(&self, id: u32) {
        self.replace(id, core::ptr::null_mut());
    }

    fn replace(&self, id: u32, entry: *mut Entry<T>) {
        // SAFETY: The array is initialised. INVARIANT: `entry` is null or a box that is given up.
        let old = unsafe { bindings::shim_xa_replace(self.array.get(), id, entry.cast()) };
        if !old.is_null() {
            // SAFETY: `old` was the table's, and starts with its `callback_head`. The module waits
            // for callbacks before it unloads: see `link::Registration`.
            unsafe { bindings::call_rcu(old.cast(), Some(Self::free)) };
        }
    }

    /// The object numbered `id`.
    #[inline]
    pub fn get<'a>(&'a self, id: u32, bh: &'a Bh) -> Option<&'a Arc<T>> {
        // SAFETY: The array is initialised, and the entry is loaded from it while `bh` is held.
        unsafe { self.open(bindings::xa_load(self.array.get(), id as usize), bh) }
    }

    /// The first object numbered `from` or higher, with its number.
    pub fn next<'a>(&'a self, from: u32, bh: &'a Bh) -> Option<(u32, &'a Arc<T>)> {
        let mut id = from as usize;
        // SAFETY: The array is initialised, and the entry is loaded from it while `bh` is held.
        let value = unsafe {
            let entry = bindings::xa_find(self.array.get(), &mut id, usize::MAX, PRESENT);
            self.open(entry, bh)
        }?;
        Some((id as u32, value))
    }

    #[inline]
    pub(crate) fn as_raw(&self) -> *mut bindings::xarray {
        self.array.get()
    }

    /// # Safety
    ///
    /// `entry` must be null, or have been loaded from this table since the `Bh` was obtained.
    #[inline]
    pub(crate) unsafe fn open<'a>(&'a self, entry: *mut c_void, _: &'a Bh) -> Option<&'a Arc<T>> {
        // SAFETY: An entry is freed only a grace period after it leaves the table.
        unsafe { entry.cast::<Entry<T>>().as_ref() }.map(|entry| &entry.value)
    }

    /// # Safety
    ///
    /// `head` must start a boxed entry that nothing else can reach.
    unsafe extern "C" fn free(head: *mut bindings::callback_head) {
        // SAFETY: By the requirement above.
        drop(unsafe { KBox::from_raw(head.cast::<Entry<T>>()) });
    }
}

#[pinned_drop]
impl<T> PinnedDrop for Table<T> {
    fn drop(self: Pin<&mut Self>) {
        let mut id = 0usize;
        // SAFETY: The array is initialised, and with no borrow left its entries have no readers.
        unsafe {
            loop {
                let entry = bindings::xa_find(self.array.get(), &mut id, usize::MAX, PRESENT);
                if entry.is_null() {
                    break;
                }
                drop(KBox::from_raw(entry.cast::<Entry<T>>()));
                id = id.wrapping_add(1);
            }
            bindings::xa_destroy(self.array.get());
        }
    }
}
