// SPDX-License-Identifier: GPL-2.0

//! Keeps a QP's packets from overtaking each other.
//!
//! What a CPU sends waits in that CPU's backlog, or its transmit queue, after the QP is unlocked. So a
//! packet from another CPU can pass it, and the peer would take that for a loss. To prevent this,
//! requests leave from one CPU for as long as any is unacknowledged, and what has been left to the
//! worker leaves from the worker's CPU. Other responses leave from where their requests arrive.

use roce::wire::{Header, Transport};
use roce::Unsent;

/// No kernel has more CPUs, and a QP has no bytes to spare.
type Cpu = u16;

#[derive(Default)]
pub(super) struct Order {
    /// The CPU that has sent the requests which are under way.
    home: Option<Cpu>,
    /// Whether this turn has had to keep a request for that CPU.
    is_wanted_at_home: bool,
    /// The CPU on which the worker has been queued to send more.
    worker: Option<Cpu>,
}

impl Order {
    /// Lets a packet leave from `cpu`, or says that it must not.
    #[inline]
    pub(super) fn admit(&mut self, header: &Header, cpu: u32) -> Result<(), Unsent> {
        let cpu = cpu as Cpu;
        let is_admitted = if header.transport != Transport::Rc || header.kind.is_response() {
            self.worker.is_none_or(|worker| worker == cpu)
        } else {
            self.is_wanted_at_home = *self.home.get_or_insert(cpu) != cpu;
            !self.is_wanted_at_home
        };
        is_admitted.then_some(()).ok_or(Unsent::Deferred)
    }

    /// No request is under way, or this turn is the one that was asked for: any CPU will do.
    #[inline]
    pub(super) fn leave_home(&mut self) {
        self.home = None;
    }

    /// The worker is being queued on `cpu` to send more, unless it is queued already.
    #[inline]
    pub(super) fn leave_to_worker(&mut self, cpu: u32) {
        self.worker.get_or_insert(cpu as Cpu);
    }

    /// The worker is running.
    #[inline]
    pub(super) fn resume(&mut self) {
        self.worker = None;
    }

    /// The CPU that must have the next turn, if this one has kept a request for it.
    #[inline]
    pub(super) fn take_errand(&mut self) -> Option<u32> {
        self.home
            .map(u32::from)
            .filter(|_| core::mem::take(&mut self.is_wanted_at_home))
    }
}
