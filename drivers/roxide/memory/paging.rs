// SPDX-License-Identifier: GPL-2.0

//! Page faults in on-demand regions. The data path cannot sleep, so it leaves a request for its
//! QP's worker and stalls; the worker pages the range in and runs the QP again.

use super::region::Backing;
use crate::counters::Counter;
use crate::device::Device;
use rdma::sync::Bh;
use roce::Fault;

#[derive(Clone, Copy)]
pub(crate) struct PageRequest {
    pub(super) region: u32,
    pub(super) offset: usize,
    pub(super) len: usize,
    pub(super) write: bool,
}

impl PageRequest {
    /// Pages the range in, and says whether that worked. Sleeps.
    pub(crate) fn serve(&self, device: &Device) -> bool {
        device.count(Counter::PageFaults, 1);
        let bh = Bh::disable();
        let memory = device.regions.get(self.region, &bh).and_then(|region| {
            match &region.state.read(&bh).backing {
                Backing::OnDemand(memory) => Some(memory.clone()),
                _ => None,
            }
        });
        drop(bh);
        memory.is_some_and(|memory| memory.fault_in(self.offset, self.len, self.write).is_ok())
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
        if self
            .failed
            .take_if(|failed| failed.overlaps(&request))
            .is_some()
        {
            return Fault::Denied;
        }
        self.wanted.get_or_insert(request);
        Fault::Absent
    }
}
