// SPDX-License-Identifier: GPL-2.0

//! Packets that wait for a QP's next pass: those from QPs of this device, and those that came while
//! it was stalled on a page.

use super::arrival::Arrival;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;
use kext::fifo::Fifo;
use kext::sync::{Bh, SpinLockBh};

/// The most buffers that one backlog holds.
const MAX_BUFFERS: usize = 512;

/// The buffers that all of a device's backlogs hold, since each can keep 64 KiB that no cgroup is
/// charged for. An empty backlog takes a buffer regardless, so that no QP can stop another.
pub(super) const MAX_DEVICE_BUFFERS: usize = 1024;

/// Every QP that has a backlog writes this, so it has a cache line to itself.
#[repr(align(64))]
struct Count(Atomic<usize>);

/// How many buffers of one kind the QPs of a device hold, and the most that they may.
pub(super) struct BacklogQuota(Arc<Count>, usize);

impl BacklogQuota {
    pub(super) fn new(limit: usize) -> Result<Self> {
        Ok(Self(Arc::new(Count(Atomic::new(0)), GFP_KERNEL)?, limit))
    }

    /// Counts one more buffer, if there is room for it or it `is_first` in its queue.
    pub(super) fn charge(&self, is_first: bool) -> Option<Charge> {
        let (waiting, charge) = (self.0 .0.fetch_add(1, Relaxed), Charge(self.0.clone()));
        (is_first || waiting < self.1).then_some(charge)
    }
}

/// Keeps one buffer counted.
pub(super) struct Charge(Arc<Count>);

impl Drop for Charge {
    fn drop(&mut self) {
        self.0 .0.fetch_sub(1, Relaxed);
    }
}

#[pin_data]
pub(super) struct RxBacklog {
    #[pin]
    arrivals: SpinLockBh<Fifo<(Arrival, Charge)>>,
    is_pending: Atomic<bool>,
}

impl RxBacklog {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            arrivals <- SpinLockBh::new(kernel::new_spinlock!(Fifo::new(), "RxBacklog::arrivals")),
            is_pending: Atomic::new(false),
        })
    }

    #[inline]
    pub(super) fn is_pending(&self) -> bool {
        self.is_pending.load(Relaxed)
    }

    /// Adds an arrival, and says whether there was room.
    pub(super) fn post(&self, arrival: Arrival, quota: &BacklogQuota, bh: &Bh) -> bool {
        let mut arrivals = self.arrivals.lock(bh);
        self.is_pending.store(true, Relaxed);
        quota.charge(arrivals.is_empty()).is_some_and(|charge| {
            arrivals.make_room(MAX_BUFFERS) && arrivals.push((arrival, charge)).is_ok()
        })
    }

    #[inline]
    pub(super) fn take(&self, bh: &Bh) -> Option<Arrival> {
        let mut arrivals = self.arrivals.lock(bh);
        self.is_pending.store(arrivals.len() > 1, Relaxed);
        arrivals.pop().map(|(arrival, _)| arrival)
    }

    pub(super) fn clear(&self, bh: &Bh) {
        *self.arrivals.lock(bh) = Fifo::new();
    }
}
