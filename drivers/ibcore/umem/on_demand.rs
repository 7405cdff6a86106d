// SPDX-License-Identifier: GPL-2.0

//! A process's buffer that is not pinned.
//!
//! Softirq cannot walk a page table, so it reads a mirror of one. A thread fills the mirror on
//! request, and the memory manager empties it through an interval notifier.

use super::extent::{Extent, Miss};
use crate::device_ref::DeviceRef;
use crate::types::Access;
use core::mem::offset_of;
use kernel::error::{from_err_ptr, to_result};
use kernel::page::{PAGE_MASK, PAGE_SHIFT, PAGE_SIZE};
use kernel::prelude::*;
use kernel::sync::atomic::{atomic_load, atomic_store, Acquire, Atomic, Relaxed, Release};
use kernel::sync::{Arc, Mutex};
use kext::bindings::{self, ib_umem_odp};
use kext::mem::Span;
use kext::sync::Bh;

/// Set in a mirror entry, beside the page's address, if the page may be written.
const WRITABLE: usize = 1;

/// Set in an entry that is being cleared. Such an entry counts as absent.
const LEAVING: usize = 2;

/// The most pages in a buffer. Each has a word here and one in ib_core from the start, in arrays
/// that the OOM killer cannot trace to their owner. So together they may take an eighth of RAM, and
/// each at most 2 GiB.
pub(super) fn max_pages() -> usize {
    let ram = kext::system::total_ram_pages();
    (ram.saturating_mul(PAGE_SIZE / 16)).min(i32::MAX as usize) / size_of::<usize>()
}

/// Lets other threads run now and then, in a loop over the mirror.
fn cond_resched_at(page: usize) {
    if page % 4096 == 0 {
        kext::system::cond_resched();
    }
}

/// What pages are brought in for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Prefetch {
    /// Reading.
    Read,
    /// Writing.
    Write,
    /// Reading, but only those that the process already has mapped.
    NoFault,
}

/// What holds a buffer that is part of a larger one.
pub(super) trait Parent: Send + Sync {
    /// Returns once every walk of a child that had begun has ended.
    fn wait_for_readers(&self);

    /// Learns, from a child's notifier, that the child has lost its last page.
    fn note_emptied(&self);
}

fn mutex(umem: *mut ib_umem_odp) -> *mut kernel::bindings::mutex {
    (umem.wrapping_byte_add(offset_of!(ib_umem_odp, umem_mutex))).cast()
}

fn private(umem: *mut ib_umem_odp) -> *mut *mut c_void {
    (umem.wrapping_byte_add(offset_of!(ib_umem_odp, private))).cast()
}

/// Holds a umem's `umem_mutex`.
///
/// # Invariants
///
/// The umem is valid, and this thread holds its mutex.
struct LockedUmem(*mut ib_umem_odp);

impl LockedUmem {
    /// # Safety
    ///
    /// `umem` must be valid for as long as the result lives.
    unsafe fn lock(umem: *mut ib_umem_odp) -> Self {
        // SAFETY: The caller keeps the umem valid, and ib_core has initialised its mutex.
        unsafe { kernel::bindings::mutex_lock(mutex(umem)) };
        Self(umem)
    }

    /// The kernel address of a page, and whether the process may write it. Gives none if the page
    /// is not present, or is secret memory, which the kernel has no mapping of.
    ///
    /// # Safety
    ///
    /// The fault that took the lock must have covered page `index` of the umem.
    unsafe fn page(&self, index: usize) -> Option<(usize, bool)> {
        // SAFETY: By the type invariant the umem is valid, and its array is never replaced.
        let list = unsafe { (*self.0).map.pfn_list };
        // SAFETY: The array has an entry for each page, and the fault has just written this one.
        let pfn = unsafe { list.wrapping_add(index).read() };
        if pfn & bindings::HMM_PFN_VALID as c_ulong == 0 {
            return None;
        }
        // SAFETY: The entry is valid, and the lock holds off the invalidation of its page.
        let address = unsafe { bindings::shim_hmm_pfn_address(pfn) };
        let mut probe = 0u8;
        // SAFETY: The call handles a fault on the source, and `probe` has room for the byte.
        let error =
            unsafe { bindings::copy_from_kernel_nofault((&raw mut probe).cast(), address, 1) };
        (error == 0).then_some((
            address as usize,
            pfn & bindings::HMM_PFN_WRITE as c_ulong != 0,
        ))
    }
}

impl Drop for LockedUmem {
    fn drop(&mut self) {
        // SAFETY: By the type invariant, this thread holds the mutex.
        unsafe { kernel::bindings::mutex_unlock(mutex(self.0)) };
    }
}

/// An on-demand paging buffer. Dropping it sleeps.
///
/// # Invariants
///
/// `umem` is null during `with_umem`, and then owned by this. A non-zero entry of `mirror` is the kernel
/// address of the page that the process has mapped there. Entries change only with the umem locked,
/// and one that a reader may be using is `LEAVING`, before it is cleared, until all readers have
/// ended. A grace period shows that, or the `parent` if there is one.
#[pin_data(PinnedDrop)]
pub struct OnDemand {
    umem: Atomic<*mut ib_umem_odp>,
    /// The user address of the first page.
    base: usize,
    extent: Extent,
    writable: bool,
    mirror: KVVec<Atomic<usize>>,
    parent: Option<Arc<dyn Parent>>,
    /// ib_core writes each fault's result to the same array, outside its own lock.
    #[pin]
    faulting: Mutex<()>,
    /// The umem points to its device until it is released.
    device: DeviceRef,
}

// SAFETY: A umem may be used and released from any thread.
unsafe impl Send for OnDemand {}
// SAFETY: The umem is reached only under `faulting` or its own lock.
unsafe impl Sync for OnDemand {}

static NOTIFIER_OPS: bindings::mmu_interval_notifier_ops = bindings::mmu_interval_notifier_ops {
    invalidate: Some(OnDemand::invalidate),
    // SAFETY: The other members are optional function pointers, for which zero is valid.
    ..unsafe { core::mem::zeroed() }
};

impl OnDemand {
    pub(crate) fn new(
        device: &DeviceRef,
        address: u64,
        len: u64,
        access: Access,
    ) -> Result<Arc<Self>> {
        // The mirror is in small pages whatever backs them.
        let flags = (access.0 & !Access::HUGETLB.0) as c_int;
        // SAFETY: The device is allocated, and the operations are static.
        let get = |ops| unsafe {
            bindings::ib_umem_odp_get(device.as_raw(), address as usize, len as usize, flags, ops)
        };
        // SAFETY: The call makes a umem of that range and that device, and there is no parent.
        unsafe { Self::with_umem(device, (address, len), access, None, get) }
    }

    /// # Safety
    ///
    /// `get` must return an error, or a new umem of `device` for that range and those rights, with the
    /// operations that it is given. A `parent` must wait for every call of [`Self::walk`].
    pub(super) unsafe fn with_umem(
        device: &DeviceRef,
        (address, len): (u64, u64),
        access: Access,
        parent: Option<Arc<dyn Parent>>,
        get: impl FnOnce(*const bindings::mmu_interval_notifier_ops) -> *mut ib_umem_odp,
    ) -> Result<Arc<Self>> {
        let extent = Extent::of_user_buffer(address, len);
        let count = (extent.start.checked_add(extent.len).ok_or(EINVAL)?).div_ceil(PAGE_SIZE);
        if count > max_pages() {
            return Err(EINVAL);
        }
        let mut mirror = KVVec::with_capacity(count, GFP_KERNEL_ACCOUNT | __GFP_NOWARN)?;
        for page in 0..count {
            (mirror.push_within_capacity(Atomic::new(0))).map_err(|_| ENOMEM)?;
            cond_resched_at(page);
        }
        let this = pin_init!(Self {
            umem: Atomic::new(core::ptr::null_mut()),
            base: address as usize - extent.start,
            extent,
            writable: access.contains(Access::LOCAL_WRITE),
            mirror,
            parent,
            device: device.clone(),
            faulting <- kernel::new_mutex!((), "OnDemand::faulting"),
        });
        let this = Arc::pin_init(this, GFP_KERNEL_ACCOUNT)?;

        let umem = from_err_ptr(get(&NOTIFIER_OPS))?;
        this.umem.store(umem, Relaxed);
        let owner = Arc::as_ptr(&this).cast_mut().cast();
        // SAFETY: The umem is valid, and `invalidate` reads the field atomically too.
        unsafe { atomic_store(private(umem), owner, Release) };
        Ok(this)
    }

    /// Calls `visit` with each contiguous piece of the `len` bytes at `offset`, in order. If a
    /// page is absent, the pieces before it have been visited.
    pub fn walk<const WRITE: bool>(
        &self,
        _: &Bh,
        offset: usize,
        len: usize,
        mut visit: impl FnMut(Span<'_, WRITE>),
    ) -> Result<(), Miss> {
        if WRITE && !self.writable {
            return Err(Miss::Denied);
        }
        self.extent.walk(offset, len, |page, within, piece| {
            let entry = self.mirror.get(page).ok_or(Miss::Denied)?.load(Acquire);
            if entry == 0 || entry & LEAVING != 0 || (WRITE && entry & WRITABLE == 0) {
                return Err(Miss::Absent);
            }
            let start = (entry & !WRITABLE).wrapping_add(within) as *mut u8;
            // SAFETY: The entry was not `LEAVING` during this walk, which `unmap` waits for before
            // the page can go.
            visit(unsafe { Span::new(start, piece) });
            Ok(())
        })
    }

    /// Pages in the `len` bytes at `offset`. Sleeps.
    pub fn fault_in(&self, offset: usize, len: usize, purpose: Prefetch) -> Result {
        let (write, fault) = (purpose == Prefetch::Write, purpose != Prefetch::NoFault);
        let end = offset.checked_add(len);
        if len == 0 || end.is_none_or(|end| end > self.extent.len) {
            return Err(EFAULT);
        }
        let umem = self.umem.load(Relaxed);
        let start = self.extent.start.wrapping_add(offset);
        let address = self.base.wrapping_add(start) as u64;
        let rights = if write { bindings::HMM_PFN_WRITE } else { 0 };

        let _faulting = self.faulting.lock();
        // SAFETY: This owns the umem, and the range is inside it.
        to_result(unsafe {
            bindings::ib_umem_odp_map_dma_and_lock(umem, address, len as u64, rights as u64, fault)
        })?;
        // INVARIANT: A fault that succeeds returns with the mutex held.
        let umem = LockedUmem(umem);
        let mut outcome = Ok(());
        for page in start >> PAGE_SHIFT..start.wrapping_add(len).div_ceil(PAGE_SIZE) {
            // SAFETY: The page is in the range of the fault above.
            match unsafe { umem.page(page) }.zip(self.mirror.get(page)) {
                Some(((address, is_writable), entry)) => {
                    // A page that is only read need not be made dirty when it goes.
                    let rights =
                        (entry.load(Relaxed) & WRITABLE) | usize::from(is_writable && write);
                    entry.store(address | rights, Release);
                }
                None if fault => outcome = Err(EFAULT),
                None => {}
            }
        }
        outcome
    }

    /// Whether no page is mirrored.
    pub(super) fn is_empty(&self) -> bool {
        self.mirror.iter().all(|entry| entry.load(Relaxed) == 0)
    }

    /// The entries that are in use for a range of user addresses, each with its value.
    fn entries(&self, start: usize, end: usize) -> impl Iterator<Item = (&Atomic<usize>, usize)> {
        let first = start.saturating_sub(self.base) >> PAGE_SHIFT;
        let last = end.saturating_sub(self.base).div_ceil(PAGE_SIZE);
        let entries = self.mirror.get(first..last.min(self.mirror.len()));
        (first..last)
            .zip(entries.unwrap_or_default())
            .filter_map(|(page, entry)| {
                cond_resched_at(page);
                Some((entry, entry.load(Relaxed))).filter(|(_, value)| *value != 0)
            })
    }

    /// Clears the entries for a range of user addresses. No reader may be using them.
    fn clear(&self, _: &LockedUmem, start: usize, end: usize) {
        for (entry, value) in self.entries(start, end) {
            entry.store(0, Relaxed);
            // Writes by the kernel's address have left no trace in the process's page table.
            if value & WRITABLE != 0 {
                // SAFETY: The umem is locked, so the process still has the page mapped.
                unsafe { bindings::shim_set_page_dirty((value & PAGE_MASK) as *const c_void) };
            }
        }
    }

    /// Waits for the readers of a range of user addresses, and clears its entries.
    fn unmap(&self, umem: &LockedUmem, start: usize, end: usize) {
        let mut is_in_use = false;
        for (entry, value) in self.entries(start, end) {
            entry.store(value | LEAVING, Relaxed);
            is_in_use = true;
        }
        if !is_in_use {
            return;
        }
        match &self.parent {
            // One call of `munmap` can reach thousands of children, and a grace period for each is slow.
            Some(parent) => parent.wait_for_readers(),
            None => kext::sync::synchronize_rcu_expedited(),
        }
        self.clear(umem, start, end);
        if let Some(parent) = self.parent.as_ref().filter(|_| self.is_empty()) {
            parent.note_emptied();
        }
    }

    /// # Safety
    ///
    /// The memory manager must be calling this for the notifier of a umem that `with_umem` took.
    unsafe extern "C" fn invalidate(
        notifier: *mut bindings::mmu_interval_notifier,
        range: *const bindings::mmu_notifier_range,
        sequence: c_ulong,
    ) -> bool {
        // SAFETY: The memory manager keeps the range valid and unchanged during the call.
        let range = unsafe { &*range };
        // SAFETY: The wrapper only reads the range's flags.
        if !unsafe { bindings::shim_mmu_notifier_range_blockable(range) } {
            return false;
        }
        #[allow(clippy::multiple_unsafe_ops_per_block)]
        // SAFETY: `NOTIFIER_OPS` is given only to notifiers that are inside an `ib_umem_odp`.
        let raw = unsafe { kernel::container_of!(notifier, ib_umem_odp, notifier) };
        // SAFETY: Releasing the umem removes the notifier first, which waits for this call.
        let umem = unsafe { LockedUmem::lock(raw) };
        // SAFETY: The lock that faults check the sequence number under is held.
        unsafe { bindings::shim_mmu_interval_set_seq(notifier, sequence) };
        // SAFETY: The umem is valid, and `with_umem` writes the field atomically too.
        let owner = unsafe { atomic_load(private(raw), Acquire) };
        // SAFETY: The field is null or points to the `OnDemand`, which outlives its umem.
        if let Some(this) = unsafe { owner.cast::<Self>().as_ref() } {
            this.unmap(&umem, range.start, range.end);
        }
        true
    }
}

#[pinned_drop]
impl PinnedDrop for OnDemand {
    fn drop(self: Pin<&mut Self>) {
        let umem = self.umem.load(Relaxed);
        if umem.is_null() {
            return;
        }
        // A reader borrows `self`, so none is left and no grace period is needed.
        // SAFETY: This owns the umem, and the lock is released before the umem is.
        self.clear(&unsafe { LockedUmem::lock(umem) }, 0, usize::MAX);
        // SAFETY: This owns the umem. The call waits for `invalidate`, before any field is dropped.
        unsafe { bindings::ib_umem_odp_release(umem) };
    }
}
