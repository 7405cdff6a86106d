// SPDX-License-Identifier: GPL-2.0

//! The network: the one way by which packets leave the transport, and what a host may keep about it.

use super::memory::Fault;
use crate::gso::GsoBatch;
use crate::path::{SharedWindow, Waiters};
use crate::units::Qpn;
use crate::wire::{Header, Packet, PacketRun};
use core::ops::Range;

/// Why no packet was sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TxError {
    /// A queue is full or memory is short. The QP tries again soon.
    Busy,
    /// The packet must leave from another CPU. The host runs the QP again there.
    Deferred,
    /// The payload could not be read.
    Fault(Fault),
}

/// What [`Wire::push`] did with a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pushed {
    /// As much of it as fits has been added to the batch.
    Batched,
    /// All of it has been delivered with no buffer, as it can be to a QP of the same device. This
    /// is allowed only while the batch is empty.
    Delivered,
}

/// The half of an RC QP that a packet is for. Each has its own sequence of PSNs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It gets responses.
    Requester,
    /// It gets requests.
    Responder,
}

/// The network.
///
/// With only the two required methods, an RC QP has a fixed window, and drops packets that come early.
///
/// The QP pushes runs into an empty [`GsoBatch`] until one does not fit or it has no more, and then
/// flushes the batch. It advances only over the packets that were flushed or delivered, and offers
/// the rest again. The QP owns the batch, so a `Wire` holds no state between the calls.
///
/// # Examples
///
/// One `Wire` can wrap another. This one loses every tenth buffer.
///
/// ```
/// use roce::host::{GsoBatch, Pushed, TxError, Wire};
/// use roce::wire::PacketRun;
///
/// struct Lossy<W> {
///     inner: W,
///     buffers: u64,
/// }
///
/// impl<W: Wire> Wire for Lossy<W> {
///     fn push(&mut self, batch: &mut GsoBatch, run: &PacketRun) -> Result<Pushed, TxError> {
///         self.inner.push(batch, run)
///     }
///
///     fn flush(&mut self, batch: &GsoBatch) -> Result<u32, TxError> {
///         self.buffers += 1;
///         match self.buffers % 10 {
///             0 => Ok(batch.packets()),
///             _ => self.inner.flush(batch),
///         }
///     }
/// }
/// ```
pub trait Wire {
    /// Takes a run to send, usually by calling [`GsoBatch::add`] with the limits of its path.
    fn push(&mut self, batch: &mut GsoBatch, run: &PacketRun) -> Result<Pushed, TxError>;

    /// Sends the batch as one buffer, and returns how many packets from its front were sent. That
    /// is at least one. A packet that waiting would not help, such as one with no route, counts as
    /// sent and lost.
    ///
    /// After a [`TxError::Fault`] the QP flushes the first run alone, so that a fault is always
    /// reported against the message that has it.
    fn flush(&mut self, batch: &GsoBatch) -> Result<u32, TxError>;

    /// Whether the QP has a [`SharedWindow`]. Call
    /// [`Qp::leave_shared_window`](crate::Qp::leave_shared_window) before it loses that or is reset.
    #[inline]
    fn shares_window(&self) -> bool {
        false
    }

    /// Calls `work` with the sole use of that window and of its queue, if there is one.
    #[inline]
    fn with_shared_window<T>(
        &mut self,
        _work: impl FnOnce(&mut SharedWindow, &mut dyn Waiters) -> T,
    ) -> Option<T>
    where
        Self: Sized,
    {
        None
    }

    /// Has another QP of that window run soon.
    #[inline]
    fn wake(&mut self, _qp: Qpn) {}

    /// Keeps a [copy](Packet::without_payload) of a packet that has come early, in order of PSN, until
    /// [`Qp::next_kept`](crate::Qp::next_kept) asks for it. Returns false if there is no room, or if one
    /// with that PSN is kept already.
    #[inline]
    fn keep(&mut self, _role: Role, _packet: &Packet<'_>) -> bool {
        false
    }

    /// The header of the packet that has `index` kept ones before it.
    #[inline]
    fn kept(&self, _role: Role, _index: u32) -> Option<&Header> {
        None
    }

    /// Drops the kept packets that have these `indices`.
    #[inline]
    fn forget_kept(&mut self, _role: Role, _indices: Range<u32>) {}
}
