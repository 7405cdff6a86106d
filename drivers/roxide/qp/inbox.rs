// SPDX-License-Identifier: GPL-2.0

//! Packets that wait for a QP's next turn: those from QPs of this device, and those that came while
//! it was stalled on a page.

use super::Arrival;
use crate::device::Device;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;
use rdma::fifo::Fifo;
use rdma::sync::{Bh, SpinLockBh};

/// The buffers that one inbox holds.
const MAX_BUFFERS: usize = 512;

/// Those that all of a device's hold, since each can keep 64 KiB that no cgroup is charged for. An empty
/// inbox takes a buffer regardless, so that no QP can stop another.
const MAX_DEVICE_BUFFERS: usize = 1024;

/// One of those places.
struct Place(Arc<Device>);

impl Drop for Place {
    fn drop(&mut self) {
        self.0.waiting.fetch_sub(1, Relaxed);
    }
}

#[pin_data]
pub(super) struct Inbox {
    #[pin]
    arrivals: SpinLockBh<Fifo<(Arrival, Place)>>,
    has_mail: Atomic<bool>,
}

impl Inbox {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            arrivals <- SpinLockBh::new(kernel::new_spinlock!(Fifo::new(), "Inbox::arrivals")),
            has_mail: Atomic::new(false),
        })
    }

    #[inline]
    pub(super) fn has_mail(&self) -> bool {
        self.has_mail.load(Relaxed)
    }

    /// Adds an arrival, and says whether there was room.
    pub(super) fn post(&self, arrival: Arrival, device: &Arc<Device>, bh: &Bh) -> bool {
        let (waiting, place) = (device.waiting.fetch_add(1, Relaxed), Place(device.clone()));
        let mut arrivals = self.arrivals.lock(bh);
        self.has_mail.store(true, Relaxed);
        (arrivals.is_empty() || waiting < MAX_DEVICE_BUFFERS)
            && arrivals.make_room(MAX_BUFFERS)
            && arrivals.push((arrival, place)).is_ok()
    }

    #[inline]
    pub(super) fn take(&self, bh: &Bh) -> Option<Arrival> {
        if !self.has_mail() {
            return None;
        }
        let mut arrivals = self.arrivals.lock(bh);
        self.has_mail.store(arrivals.len() > 1, Relaxed);
        arrivals.pop().map(|(arrival, _)| arrival)
    }

    pub(super) fn clear(&self, bh: &Bh) {
        *self.arrivals.lock(bh) = Fifo::new();
    }
}
