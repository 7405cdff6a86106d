// SPDX-License-Identifier: GPL-2.0

//! A process's buffer that is not pinned. Softirq sees a mirror of its page table, which a thread
//! fills on request and the memory manager empties when it likes.

use super::span::{Extent, Miss, Span};
use super::DeviceRef;
use crate::bindings;
use crate::sync::Bh;
use kernel::error::{from_err_ptr, to_result};
use kernel::page::{PAGE_MASK, PAGE_SHIFT, PAGE_SIZE};
use kernel::prelude::*;
use kernel::sync::atomic::{atomic_load, atomic_store, Acquire, Atomic, Relaxed, Release};
use kernel::sync::{Arc, Mutex};

/// Set in a mirror entry, beside the page's address, if the page may be written.
const WRITABLE: usize = 1;

/// Set in one that is being cleared. It counts as absent.
const LEAVING: usize = 2;

/// The most pages in a buffer. Each has a word here and one in ib_core from the start, in arrays that
/// the OOM killer cannot trace to their owner. So they may take an eighth of RAM, and 2 GiB each.
fn max_pages() -> usize {
    // SAFETY: It only reads a counter.
    let ram = unsafe { bindings::shim_totalram_pages() };
    (ram.saturating_mul(PAGE_SIZE / 16)).min(i32::MAX as usize) / size_of::<usize>()
}

/// Lets other threads run now and then, in a loop over the mirror.
fn relax_at(page: usize) {
    if page % 4096 == 0 {
        crate::system::relax();
    }
}

/// What pages are wanted for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Want {
    /// Reading.
    Read,
    /// Writing.
    Write,
    /// Reading, but only those that the process already has mapped.
    Present,
}

/// An on-demand paging buffer. Dropping it sleeps.
///
/// # Invariants
///
/// A non-zero entry of `mirror` is the kernel address of the page that the process has mapped
/// there. Entries change with the umem locked, and one that is in use is `LEAVING` for a grace period
/// before it is cleared.
#[pin_data(PinnedDrop)]
pub struct OnDemand {
    umem: Atomic<*mut bindings::ib_umem_odp>,
    /// The user address of the first page.
    base: usize,
    extent: Extent,
    writable: bool,
    mirror: KVVec<Atomic<usize>>,
    /// ib_core writes each fault's result to the same array, outside its own lock.
    #[pin]
    faulting: Mutex<()>,
    device: DeviceRef,
}

// SAFETY: A umem may be used and released from any thread.
unsafe impl Send for OnDemand {}
// SAFETY: The umem is reached under `faulting` or its own lock.
unsafe impl Sync for OnDemand {}

static NOTIFIER: bindings::mmu_interval_notifier_ops = bindings::mmu_interval_notifier_ops {
    invalidate: Some(OnDemand::invalidate),
    // SAFETY: The other members are optional function pointers.
    ..unsafe { core::mem::zeroed() }
};

impl OnDemand {
    pub(crate) fn new(
        device: &DeviceRef,
        address: u64,
        len: u64,
        access: c_int,
    ) -> Result<Arc<Self>> {
        let extent = Extent::of_user_buffer(address, len);
        let count = (extent.start.checked_add(extent.len).ok_or(EINVAL)?).div_ceil(PAGE_SIZE);
        if count > max_pages() {
            return Err(EINVAL);
        }
        let mut mirror = KVVec::with_capacity(count, GFP_KERNEL_ACCOUNT | __GFP_NOWARN)?;
        for page in 0..count {
            (mirror.push_within_capacity(Atomic::new(0))).map_err(|_| ENOMEM)?;
            relax_at(page);
        }
        let this = Arc::pin_init(
            pin_init!(Self {
                umem: Atomic::new(core::ptr::null_mut()),
                base: address as usize - extent.start,
                extent,
                writable: access as u32 & bindings::IB_ACCESS_LOCAL_WRITE != 0,
                mirror,
                device: device.clone(),
                faulting <- kernel::new_mutex!((), "OnDemand::faulting"),
            }),
            GFP_KERNEL_ACCOUNT,
        )?;

        // The mirror is in small pages whatever backs them.
        let access = access & !(bindings::IB_ACCESS_HUGETLB as c_int);
        // SAFETY: The device is valid and the operations are static.
        let umem = from_err_ptr(unsafe {
            bindings::ib_umem_odp_get(
                device.as_raw(),
                address as usize,
                len as usize,
                access,
                &NOTIFIER,
            )
        })?;
        this.umem.store(umem, Relaxed);
        let owner = Arc::as_ptr(&this).cast_mut().cast();
        // SAFETY: The umem is valid, and is released before `this` is freed.
        unsafe { atomic_store(&raw mut (*umem).private, owner, Release) };
        Ok(this)
    }

    /// As [`super::PageList::walk`]. If a page is absent, earlier pieces have been visited.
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
            // SAFETY: The page stays mapped while bottom halves are off, as `forget` must wait.
            visit(unsafe { Span::new(start, piece) });
            Ok(())
        })
    }

    /// Pages in the `len` bytes at `offset`. Sleeps.
    pub fn fault_in(&self, offset: usize, len: usize, want: Want) -> Result {
        let (write, fault) = (want == Want::Write, want != Want::Present);
        if len == 0
            || offset
                .checked_add(len)
                .is_none_or(|end| end > self.extent.len)
        {
            return Err(EFAULT);
        }
        let umem = self.umem.load(Relaxed);
        let start = self.extent.start.wrapping_add(offset);
        let rights = if write { bindings::HMM_PFN_WRITE } else { 0 };

        let _faulting = self.faulting.lock();
        // SAFETY: The umem is valid, and the range is inside it.
        to_result(unsafe {
            let address = self.base.wrapping_add(start) as u64;
            bindings::ib_umem_odp_map_dma_and_lock(umem, address, len as u64, rights as u64, fault)
        })?;
        let mut outcome = Ok(());
        for page in start >> PAGE_SHIFT..start.wrapping_add(len).div_ceil(PAGE_SIZE) {
            let mut writable = false;
            // SAFETY: The umem is locked, and the fault has just described this page.
            let address = unsafe { bindings::shim_odp_page_address(umem, page, &mut writable) };
            if fault && address.is_null() {
                outcome = Err(EFAULT);
            }
            if let Some(entry) = self.mirror.get(page).filter(|_| !address.is_null()) {
                // A page that is only read need not be made dirty when it goes.
                let rights = (entry.load(Relaxed) & WRITABLE) | usize::from(writable && write);
                entry.store(address as usize | rights, Release);
            }
        }
        // SAFETY: The fault returned with the umem locked.
        unsafe { bindings::shim_odp_unlock(umem) };
        outcome
    }

    /// Clears the entries for a range of user addresses, with the umem locked.
    fn forget(&self, start: usize, end: usize) {
        let first = start.saturating_sub(self.base) >> PAGE_SHIFT;
        let last = end.saturating_sub(self.base).div_ceil(PAGE_SIZE);
        let entries = self.mirror.get(first..last.min(self.mirror.len()));
        let in_use = || {
            (first..last)
                .zip(entries.unwrap_or_default())
                .filter_map(|(page, entry)| {
                    relax_at(page);
                    Some((entry, entry.load(Relaxed))).filter(|(_, value)| *value != 0)
                })
        };
        let mut any = false;
        for (entry, value) in in_use() {
            entry.store(value | LEAVING, Relaxed);
            any = true;
        }
        if !any {
            return;
        }
        // SAFETY: It only waits.
        unsafe { bindings::synchronize_rcu_expedited() };
        for (entry, value) in in_use() {
            entry.store(0, Relaxed);
            if value & WRITABLE != 0 {
                // SAFETY: The process still has the page mapped, since the umem is locked. Writes
                // by the kernel's address have left no trace in its page table.
                unsafe { bindings::shim_set_page_dirty((value & PAGE_MASK) as *const c_void) };
            }
        }
    }

    /// # Safety
    ///
    /// For the memory manager to call.
    unsafe extern "C" fn invalidate(
        notifier: *mut bindings::mmu_interval_notifier,
        range: *const bindings::mmu_notifier_range,
        sequence: c_ulong,
    ) -> bool {
        let (mut start, mut end) = (0, 0);
        // SAFETY: The notifier is in a umem that is alive until it has been removed, and whose
        // `private` is null or an `OnDemand` that outlives it.
        unsafe {
            let umem = kernel::container_of!(notifier, bindings::ib_umem_odp, notifier);
            if !bindings::shim_odp_begin_invalidate(umem, range, sequence, &mut start, &mut end) {
                return false;
            }
            let owner = atomic_load(&raw mut (*umem).private, Acquire);
            if let Some(this) = owner.cast::<Self>().as_ref() {
                this.forget(start, end);
            }
            bindings::shim_odp_unlock(umem);
        }
        true
    }
}

#[pinned_drop]
impl PinnedDrop for OnDemand {
    fn drop(self: Pin<&mut Self>) {
        let umem = self.umem.load(Relaxed);
        if !umem.is_null() {
            // SAFETY: This owns the umem. The release waits for `invalidate`, before any field drops.
            unsafe {
                bindings::shim_odp_lock(umem);
                self.forget(0, usize::MAX);
                bindings::shim_odp_unlock(umem);
                bindings::ib_umem_odp_release(umem);
            }
        }
    }
}
