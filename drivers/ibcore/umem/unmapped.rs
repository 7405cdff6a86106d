// SPDX-License-Identifier: GPL-2.0

//! Records which pages of a buffer its process has unmapped. A pin keeps such pages for the device,
//! but the process can no longer see them.

use core::marker::PhantomPinned;
use kernel::error::to_result;
use kernel::page::{PAGE_MASK, PAGE_SHIFT};
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::types::Opaque;
use kext::bindings::{self, mmu_interval_notifier, mmu_notifier_range};

#[repr(C)]
struct Watched {
    notifier: Opaque<mmu_interval_notifier>,
    /// The address of the buffer's first byte.
    address: usize,
    /// One byte would do for each page, but no atomic is that small.
    pages: KVVec<Atomic<u32>>,
    /// Whether the whole address space has gone, which no program can be blamed for.
    has_exited: Atomic<bool>,
    _pin: PhantomPinned,
}

/// Follows the mapping of a buffer of the calling process. Dropping it sleeps.
///
/// # Invariants
///
/// The notifier is inserted.
pub(super) struct UnmapWatch(Pin<KBox<Watched>>);

// SAFETY: A notifier may be removed from any thread.
unsafe impl Send for UnmapWatch {}
// SAFETY: `&self` reaches only atomics and values that never change.
unsafe impl Sync for UnmapWatch {}

static OPS: bindings::mmu_interval_notifier_ops = bindings::mmu_interval_notifier_ops {
    invalidate: Some(invalidate),
    // SAFETY: The other members are optional function pointers, for which zero is valid.
    ..unsafe { core::mem::zeroed() }
};

impl Watched {
    /// The marks of the pages that hold the addresses from `start` up to `end`.
    fn marks(&self, start: usize, end: usize) -> &[Atomic<u32>] {
        let page = |address: usize| address.saturating_sub(self.address & PAGE_MASK) >> PAGE_SHIFT;
        let after = page(end.saturating_add(!PAGE_MASK)).min(self.pages.len());
        self.pages.get(page(start)..after).unwrap_or_default()
    }
}

impl UnmapWatch {
    /// The `len` bytes at `address` lie in `pages` pages.
    pub(super) fn new(address: usize, len: usize, pages: usize) -> Result<Self> {
        let mut marks = KVVec::with_capacity(pages, GFP_KERNEL_ACCOUNT | __GFP_NOWARN)?;
        for _ in 0..pages {
            (marks.push_within_capacity(Atomic::new(0))).map_err(|_| ENOMEM)?;
        }
        let watched = Watched {
            notifier: Opaque::zeroed(),
            address,
            pages: marks,
            has_exited: Atomic::new(false),
            _pin: PhantomPinned,
        };
        let watched = KBox::pin(watched, GFP_KERNEL_ACCOUNT)?;
        let mm = current!().mm().ok_or(EINVAL)?.as_raw().cast();
        // SAFETY: The notifier is pinned, and `drop` removes it. The current task holds its `mm`.
        to_result(unsafe {
            bindings::mmu_interval_notifier_insert(watched.notifier.get(), mm, address, len, &OPS)
        })?;
        Ok(Self(watched))
    }

    /// Whether any of the `len` bytes at `offset` has been unmapped.
    pub(super) fn is_unmapped(&self, offset: usize, len: usize) -> bool {
        let start = self.0.address.saturating_add(offset);
        let marks = self.0.marks(start, start.saturating_add(len));
        len != 0 && marks.iter().any(|mark| mark.load(Relaxed) != 0)
    }
}

impl Drop for UnmapWatch {
    fn drop(&mut self) {
        // SAFETY: By the type invariant it is inserted. The call waits for `invalidate`.
        unsafe { bindings::mmu_interval_notifier_remove(self.0.notifier.get()) };
    }
}

/// # Safety
///
/// The memory manager must be calling this for the notifier of an [`UnmapWatch`].
unsafe extern "C" fn invalidate(
    notifier: *mut mmu_interval_notifier,
    range: *const mmu_notifier_range,
    sequence: c_ulong,
) -> bool {
    // SAFETY: The notifier is the first field of a `Watched`, whose removal waits for this call.
    let watched = unsafe { &*notifier.cast::<Watched>() };
    // SAFETY: The memory manager keeps the range valid and unchanged during the call.
    let range = unsafe { &*range };
    // SAFETY: It only stores the number, which nothing here waits on.
    unsafe { bindings::shim_mmu_interval_set_seq(notifier, sequence) };
    match range.event {
        bindings::MMU_NOTIFY_RELEASE => watched.has_exited.store(true, Relaxed),
        // The other events also come for pages that stay where they are.
        bindings::MMU_NOTIFY_UNMAP if !watched.has_exited.load(Relaxed) => {
            for mark in watched.marks(range.start, range.end) {
                mark.store(1, Relaxed);
            }
        }
        _ => {}
    }
    true
}
