// SPDX-License-Identifier: GPL-2.0

//! A process's whole address space as one buffer: implicit on-demand paging.
//!
//! It is cut into children of one size. Each is an [`OnDemand`], which is made at the first fault in
//! its range and freed some time after its last page has gone.

use super::extent::{Extent, Miss};
use super::on_demand::{max_pages, OnDemand, Parent, Prefetch};
use crate::device_ref::DeviceRef;
use crate::types::Access;
use kernel::error::from_err_ptr;
use kernel::mm::Mm;
use kernel::page::PAGE_SHIFT;
use kernel::prelude::*;
use kernel::rbtree::{RBTree, RBTreeNode};
use kernel::sync::aref::ARef;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;
use kext::bindings::{self, ib_umem_odp};
use kext::mem::{charge_to, Span};
use kext::sync::{Bh, OnWork, RunningWork, RwLock, Work};

/// With this many pages, a child takes less memory than one of them.
const CHILD_PAGES: usize = 128;
const CHILD_SIZE: usize = CHILD_PAGES << PAGE_SHIFT;

/// The address space, with children in place of pages.
const SPACE: Extent = Extent {
    page_shift: CHILD_SIZE.ilog2(),
    start: 0,
    len: usize::MAX,
};

/// A sweep visits every child, so it waits until one in this many has been emptied.
const SWEEP_SHARE: usize = 8;

/// The children, by their places in [`SPACE`]. Dropping one sleeps, so that is done after the lock.
#[pin_data]
struct Children {
    #[pin]
    tree: RwLock<RBTree<usize, Arc<OnDemand>>>,
    count: Atomic<usize>,
    /// How many have lost their last page since the latest sweep began.
    emptied: Atomic<usize>,
    #[pin]
    sweep: Work<Self>,
}

impl Parent for Children {
    fn wait_for_readers(&self) {
        self.tree.write(|_| ());
    }

    /// A child cannot be freed from its own notifier, so that is left to a worker.
    fn note_emptied(&self) {
        if self.emptied.fetch_add(1, Relaxed) >= self.count.load(Relaxed) / SWEEP_SHARE {
            self.sweep.queue();
        }
    }
}

impl Children {
    /// Looks at the first child from `place` on, and frees it if it is `unwanted`. Returns its place.
    fn free_next(
        &self,
        place: usize,
        unwanted: impl FnOnce(usize, &OnDemand) -> bool,
    ) -> Option<usize> {
        let (found, _node) = self.tree.write(|tree| {
            let cursor = tree.cursor_lower_bound_mut(&place)?;
            let (&found, child) = cursor.current();
            let node = unwanted(found, child).then(|| {
                self.count.fetch_sub(1, Relaxed);
                cursor.remove_current().1
            });
            Some((found, node))
        })?;
        Some(found)
    }

    fn free_each(&self, unwanted: impl Fn(usize, &OnDemand) -> bool) {
        let mut place = 0;
        while let Some(found) = self.free_next(place, &unwanted) {
            place = found.wrapping_add(1);
            kext::system::cond_resched();
        }
    }

    /// Adds a child, unless another thread has just done so, and returns the one that is there.
    fn add(&self, place: usize, child: Arc<OnDemand>) -> Result<Arc<OnDemand>> {
        // They mirror no more than the largest explicit buffer. One that is given up is faulted in again.
        if self.count.load(Relaxed) >= max_pages() / CHILD_PAGES {
            let _ = (self.free_next(place, |_, _| true)).or_else(|| self.free_next(0, |_, _| true));
        }
        let node = RBTreeNode::new(place, child.clone(), GFP_KERNEL_ACCOUNT)?;
        let (earlier, _unused) = self.tree.write(|tree| match tree.get(&place) {
            Some(earlier) => (Some(earlier.clone()), Some(node)),
            None => {
                self.count.fetch_add(1, Relaxed);
                (None, tree.insert(node))
            }
        });
        Ok(earlier.unwrap_or(child))
    }
}

impl OnWork for Children {
    fn work(&self) -> &Work<Self> {
        &self.sweep
    }

    fn run(&self) {
        self.emptied.store(0, Relaxed);
        self.free_each(|_, child| child.is_empty());
    }
}

/// An implicit on-demand paging buffer, whose offsets are the addresses of the process that made it.
/// Dropping it sleeps.
///
/// # Invariants
///
/// It owns `root`, which is an implicit umem of `device` and `mm`, with the rights `access`.
pub struct Implicit {
    root: *mut ib_umem_odp,
    access: Access,
    children: RunningWork<Children>,
    /// The root points to it, and takes no reference.
    mm: ARef<Mm>,
    device: DeviceRef,
}

// SAFETY: A umem may be used and released from any thread.
unsafe impl Send for Implicit {}
// SAFETY: The root is only ever read, to make a child.
unsafe impl Sync for Implicit {}

impl Implicit {
    pub(crate) fn new(device: &DeviceRef, access: Access) -> Result<Arc<Self>> {
        let mm = ARef::from(&**current!().mm().ok_or(EINVAL)?);
        let children = pin_init!(Children {
            tree <- kext::new_rwlock!(RBTree::new(), c"Children::tree"),
            count: Atomic::new(0),
            emptied: Atomic::new(0),
            sweep <- kext::new_work!(c"Children::sweep"),
        });
        let children = Work::start(&Arc::pin_init(children, GFP_KERNEL_ACCOUNT)?)?;
        // SAFETY: The device is allocated, and the caller has an address space.
        let root = from_err_ptr(unsafe {
            bindings::ib_umem_odp_alloc_implicit(device.as_raw(), access.0 as c_int)
        })?;
        let this = Self {
            root,
            access,
            children,
            mm,
            device: device.clone(),
        };
        Ok(Arc::new(this, GFP_KERNEL_ACCOUNT)?)
    }

    /// Does as [`OnDemand::walk`] does.
    pub fn walk<const WRITE: bool>(
        &self,
        bh: &Bh,
        address: usize,
        len: usize,
        mut visit: impl FnMut(Span<'_, WRITE>),
    ) -> Result<(), Miss> {
        if WRITE && !self.access.contains(Access::LOCAL_WRITE) {
            return Err(Miss::Denied);
        }
        let tree = self.children.owner().tree.read(bh);
        SPACE.walk(address, len, |place, within, piece| {
            (tree.get(&place).ok_or(Miss::Absent)?).walk(bh, within, piece, &mut visit)
        })
    }

    /// Pages in the `len` bytes at `address`. Sleeps.
    pub fn fault_in(&self, address: usize, len: usize, purpose: Prefetch) -> Result {
        let mut error = EFAULT;
        let outcome = SPACE.walk(address, len, |place, within, piece| {
            charge_to(&self.mm, || {
                self.fault_in_child(place, within, piece, purpose)
            })
            .map_err(|cause| {
                // The last child would end beyond the largest address.
                error = if cause == EOVERFLOW { EFAULT } else { cause };
                Miss::Absent
            })
        });
        outcome.map_err(|_| error)
    }

    fn fault_in_child(&self, place: usize, offset: usize, len: usize, purpose: Prefetch) -> Result {
        let children = self.children.owner();
        let found = children.tree.read(&Bh::disable()).get(&place).cloned();
        let child = match found {
            Some(child) => child,
            None => children.add(place, self.new_child(place)?)?,
        };
        let outcome = child.fault_in(offset, len, purpose);
        // A peer can name any address, and one that is not mapped must leave nothing behind.
        if child.is_empty() {
            children.free_next(place, |found, child| found == place && child.is_empty());
        }
        outcome
    }

    fn new_child(&self, place: usize) -> Result<Arc<OnDemand>> {
        let address = place.wrapping_mul(CHILD_SIZE);
        let get = |ops| {
            // SAFETY: By the type invariant the root is implicit and its `mm` is allocated. The call
            // fails if that has exited.
            unsafe { bindings::ib_umem_odp_alloc_child(self.root, address, CHILD_SIZE, ops) }
        };
        let range = (address as u64, CHILD_SIZE as u64);
        let parent: Arc<Children> = self.children.owner().clone();
        // SAFETY: A child has the root's device and rights. Only `walk` reads it, under the lock
        // that the parent waits for.
        unsafe { OnDemand::with_umem(&self.device, range, self.access, Some(parent), get) }
    }
}

impl Drop for Implicit {
    fn drop(&mut self) {
        self.children.stop();
        // Each child holds the tree that it is in.
        self.children.owner().free_each(|_, _| true);
        // SAFETY: This owns the root.
        unsafe { bindings::ib_umem_odp_release(self.root) };
    }
}
