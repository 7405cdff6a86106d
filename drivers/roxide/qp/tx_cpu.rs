// SPDX-License-Identifier: GPL-2.0

//! Keeps a QP's packets from overtaking each other.
//!
//! What a CPU sends waits in that CPU's backlog, or its transmit queue, after the QP is unlocked. So a
//! packet from another CPU can pass it, and the peer would take that for a loss. To prevent this,
//! requests leave from one CPU for as long as any is unacknowledged, and what has been left to the
//! worker leaves from the worker's CPU. Other responses leave from where their requests arrive.

use roce::wire::{Header, Transport};
use roce::TxError;

/// No kernel has more CPUs.
type Cpu = u16;

/// The CPUs that a QP's packets must leave from.
#[derive(Default)]
pub(super) struct TxCpu {
    /// The CPU that has sent the requests which are under way.
    requests: Option<Cpu>,
    /// Whether this pass has deferred a request to that CPU.
    is_deferred: bool,
    /// The CPU on which the worker has been queued to send more.
    worker: Option<Cpu>,
    /// The CPU that a doorbell has been handed to, until the QP has nothing more to send.
    pub(super) helper: Option<Cpu>,
}

impl TxCpu {
    /// Lets a packet leave from `cpu`, or says that it must not.
    #[inline]
    pub(super) fn admit(&mut self, header: &Header, cpu: u32) -> Result<(), TxError> {
        let cpu = cpu as Cpu;
        let is_admitted = if header.transport != Transport::Rc || header.kind.is_response() {
            self.worker.is_none_or(|worker| worker == cpu)
        } else {
            self.is_deferred = *self.requests.get_or_insert(cpu) != cpu;
            !self.is_deferred
        };
        is_admitted.then_some(()).ok_or(TxError::Deferred)
    }

    pub(super) fn is_bound(&self) -> bool {
        self.requests.is_some()
    }

    /// Lets the next request leave from any CPU.
    #[inline]
    pub(super) fn unbind(&mut self) {
        self.requests = None;
    }

    /// Records that the worker is being queued on `cpu` to send more, unless it is queued already.
    #[inline]
    pub(super) fn worker_queued(&mut self, cpu: u32) {
        self.worker.get_or_insert(cpu as Cpu);
    }

    /// Records that the worker is running.
    #[inline]
    pub(super) fn worker_running(&mut self) {
        self.worker = None;
    }

    /// The CPU to queue `tx_work` on, if a send was deferred.
    #[inline]
    pub(super) fn take_deferred(&mut self) -> Option<u32> {
        self.requests
            .map(u32::from)
            .filter(|_| core::mem::take(&mut self.is_deferred))
    }
}
