// SPDX-License-Identifier: GPL-2.0

//! Traffic between QPs of this device. A run is copied from memory to memory, through the
//! receiver's transport as any packet would be. If that cannot be done, its packets are left in the
//! receiver's backlog.

use super::arrival::Arrival;
use super::host::QpHost;
use super::log::Topic;
use super::pair::{Inner, QueuePair};
use crate::port::counters::Counter;
use kernel::prelude::*;
use kext::mem::Sink;
use kext::net::Address;
use roce::wire::PacketRun;
use roce::{Qpn, TxError};
use softrdma::trace;

/// Declines a run. Being cold, it keeps the compiler from taking the rest of the path for unlikely.
#[cold]
#[inline(never)]
fn as_packets() -> Result<bool, TxError> {
    Ok(false)
}

impl<'a> QpHost<'a, '_> {
    /// Gives the receiver the whole run, and says whether it was able to take it.
    pub(super) fn loopback(
        &mut self,
        peer: &'a QueuePair,
        (source, destination): (Address, Address),
        run: &PacketRun,
    ) -> Result<bool, TxError> {
        let (port, bh, now) = (self.qp.port(), self.bh, self.now);
        // Rules and traces act on packets.
        let is_traced = trace::packet_out().is_some() || trace::packet_in().is_some();
        if is_traced || self.resources.testing.is_some() || peer.owner.is_tested() {
            return as_packets();
        }
        // Waiting could deadlock with a peer that is sending this way, or that is this QP.
        let Some(mut guard) = peer.inner.try_lock(bh) else {
            return as_packets();
        };
        let Inner {
            engine,
            resources,
            stalled,
            ..
        } = &mut *guard;
        if stalled.is_some()
            || resources.testing.is_some()
            || peer.backlog.is_pending()
            || !resources.tx.joins(destination, source)
        {
            return as_packets();
        }

        // The sender's fault comes first, though the receiver may refuse without reading.
        self.gather(run.source(), 0, run.payload(), |_| ())
            .map_err(TxError::Fault)?;
        let mut read = Ok(());
        let mut lend = |offset, mut sink: Sink<'_>| {
            read = self.gather(run.source(), offset, sink.len() as u32, |piece| {
                sink.take(piece.len()).copy_from(&piece)
            });
            read.ok()
        };
        let mut host = QpHost::new(peer, bh, now, resources);
        host.lender = Some(&mut lend);
        let is_taken = engine.receive_loopback(&mut host, now, run);
        drop(guard);
        self.run_next(peer);
        read.map_err(TxError::Fault)?;

        if is_taken {
            let (packets, bytes) = (run.count().into(), run.wire_bytes() as u64);
            port.count(Counter::SentPackets, packets);
            port.count(Counter::SentBytes, bytes);
            port.count(Counter::ReceivedPackets, packets);
            port.count(Counter::ReceivedBytes, bytes);
        }
        Ok(is_taken)
    }

    /// Leaves packets for the next pass of a QP of this device.
    pub(super) fn post_to_backlog(&mut self, to: Qpn, arrival: Arrival) -> Result<(), TxError> {
        let qp = self.qp;
        let Some(peer) = qp.table.get(to, self.bh) else {
            self.drop_packet(
                Counter::Misdirected,
                Topic::Misdirected,
                fmt!("sent a packet to QP {}, which does not exist", to.get()),
            );
            return Ok(());
        };
        let posted = peer.backlog.post(arrival, &qp.table.backlog_quota, self.bh);
        self.run_next(peer);
        posted.then_some(()).ok_or(TxError::Busy)
    }

    /// Only one QP can run next, so any other is left to its worker.
    pub(super) fn run_next(&mut self, peer: &'a QueuePair) {
        if !core::ptr::eq(*self.peer.get_or_insert(peer), peer) {
            peer.work.queue();
        }
    }
}
