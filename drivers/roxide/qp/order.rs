// SPDX-License-Identifier: GPL-2.0

//! Keeps a QP's packets from overtaking each other.
//!
//! What a CPU sends waits in that CPU's backlog, or its transmit queue, after the QP is unlocked. So a
//! packet from another CPU can pass it, and the peer would take that for a loss. To prevent this,
//! requests leave from one CPU for as long as any is unacknowledged, and what has been left to the
//! worker is sent by no one else. Other responses leave from where their requests arrive.

use roce::wire::{Header, Transport};
use roce::Unsent;

#[derive(Default)]
pub(super) struct Order {
    /// The CPU that has sent the requests which are under way.
    home: Option<u32>,
    /// Whether this turn has had to keep a request for that CPU.
    is_wanted_at_home: bool,
    is_left_to_worker: bool,
}

impl Order {
    /// Lets a packet leave from `cpu`, or says that it must not.
    #[inline]
    pub(super) fn admit(&mut self, header: &Header, cpu: u32) -> Result<(), Unsent> {
        let is_admitted = if header.transport != Transport::Rc || header.kind.is_response() {
            !self.is_left_to_worker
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

    /// The worker has been queued to send more, or else is now running.
    #[inline]
    pub(super) fn set_left_to_worker(&mut self, is_left: bool) {
        self.is_left_to_worker = is_left;
    }

    /// The CPU that must have the next turn, if this one has kept a request for it.
    #[inline]
    pub(super) fn take_errand(&mut self) -> Option<u32> {
        self.home
            .filter(|_| core::mem::take(&mut self.is_wanted_at_home))
    }
}
