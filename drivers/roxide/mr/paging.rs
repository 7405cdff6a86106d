// SPDX-License-Identifier: GPL-2.0

//! Page faults in on-demand regions. The data path cannot sleep, so it leaves a request for its
//! QP's worker and stalls; the worker pages the range in and runs the QP again.

use super::keys::Keys;
use super::region::Backing;
use super::unpinned::Unpinned;
use ibcore::umem::Prefetch;
use kernel::prelude::*;
use kext::sync::Bh;
use roce::Fault;

/// How much a prefetch pages in before it looks for a signal.
const PREFETCH_STEP: usize = 2 << 20;

/// Pages a range in for a process that has asked for that. Sleeps.
pub(super) fn prefetch(
    memory: &Unpinned,
    mut offset: usize,
    mut len: usize,
    purpose: Prefetch,
) -> Result {
    while len != 0 {
        let step = len.min(PREFETCH_STEP);
        memory.fault_in(offset, step, purpose)?;
        (offset, len) = (offset.saturating_add(step), len.saturating_sub(step));
        if kext::system::fatal_signal_pending() {
            return Err(EINTR);
        }
    }
    Ok(())
}

#[derive(Clone, Copy)]
pub(crate) struct PageRequest {
    pub(super) region: u32,
    pub(super) offset: usize,
    pub(super) len: usize,
    pub(super) write: bool,
}

impl PageRequest {
    /// Pages the range in, and says whether that worked. Sleeps.
    pub(crate) fn serve(&self, keys: &Keys) -> bool {
        let bh = Bh::disable();
        let memory = keys.regions.get(self.region, &bh).and_then(|region| {
            match &region.entry.read(&bh)?.backing {
                Backing::OnDemand(memory) => Some(memory.clone()),
                _ => None,
            }
        });
        drop(bh);
        let purpose = if self.write {
            Prefetch::Write
        } else {
            Prefetch::Read
        };
        memory.is_some_and(|memory| memory.fault_in(self.offset, self.len, purpose).is_ok())
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.region == other.region
            && self.offset < other.offset.saturating_add(other.len)
            && other.offset < self.offset.saturating_add(self.len)
    }
}

/// The faults of one QP.
#[derive(Default)]
pub(crate) struct Paging {
    /// What the QP is waiting for.
    pub(crate) wanted: Option<PageRequest>,
    /// What could not be paged in, for the retry to find.
    pub(crate) failed: Option<PageRequest>,
}

impl Paging {
    /// What an access that has found a page absent should report.
    #[cold]
    pub(super) fn miss(&mut self, request: PageRequest) -> Fault {
        if self.failed.is_some_and(|failed| failed.overlaps(&request)) {
            return Fault::Denied;
        }
        self.wanted.get_or_insert(request);
        Fault::Absent
    }
}
