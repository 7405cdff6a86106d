// SPDX-License-Identifier: GPL-2.0

//! Traffic between QPs of this device. A train goes from memory to memory, through the receiver's
//! transport as any packet would; what cannot go so is left, as packets, in the receiver's inbox.

use super::session::Session;
use super::{Arrival, Inner, QueuePair};
use crate::counters::Counter;
use crate::log::report;
use rdma::mem::Sink;
use rdma::verbs::Path;
use roce::wire::Train;
use roce::{Qpn, Unsent};

impl<'a> Session<'a, '_> {
    /// Gives the receiver the whole train, and says whether it was able to take it.
    pub(super) fn hand_over(&mut self, path: &Path, train: &Train) -> Result<bool, Unsent> {
        let (device, bh, now) = (&self.qp.device, self.bh, self.now);
        let Some(peer) = device.qps.get(train.header().destination.get(), bh) else {
            return Ok(false);
        };
        // Waiting could deadlock with a peer that is sending this way, or that is this QP.
        let Some(mut guard) = peer.inner.try_lock(bh) else {
            return Ok(false);
        };
        let Inner {
            engine,
            resources,
            stalled,
            ..
        } = &mut *guard;
        if stalled.is_some()
            || peer.inbox.has_mail()
            || !resources
                .outlet
                .joins(path.flow.destination, path.flow.source)
        {
            return Ok(false);
        }

        // The sender's fault comes first, though the receiver may refuse without reading.
        self.gather(train.source(), 0, train.payload(), |_| ())
            .map_err(Unsent::Fault)?;
        let mut read = Ok(());
        let mut lend = |offset, mut sink: Sink<'_>| {
            read = self.gather(train.source(), offset, sink.len() as u32, |piece| {
                sink.take(piece.len()).copy_from(&piece)
            });
            read.ok()
        };
        let mut session = Session::new(peer, bh, now, resources);
        session.lender = Some(&mut lend);
        let is_taken = engine.receive_whole(&mut session, now, train);
        drop(guard);
        self.run_next(peer);
        read.map_err(Unsent::Fault)?;

        if is_taken {
            let (packets, bytes) = (train.count().into(), train.wire_bytes() as u64);
            device.count(Counter::SentPackets, packets);
            device.count(Counter::SentBytes, bytes);
            device.count(Counter::ReceivedPackets, packets);
            device.count(Counter::ReceivedBytes, bytes);
        }
        Ok(is_taken)
    }

    pub(super) fn post_here(&mut self, to: Qpn, arrival: Arrival) -> Result<(), Unsent> {
        let qp = self.qp;
        let Some(peer) = qp.device.qps.get(to.get(), self.bh) else {
            report!(
                qp.device,
                Misdirected,
                Misdirected,
                "dropped a packet from QP {} for QP {}, which does not exist",
                qp.number.get(),
                to.get()
            );
            return Ok(());
        };
        let posted = peer.inbox.post(arrival, &qp.device, self.bh);
        self.run_next(peer);
        posted.then_some(()).ok_or(Unsent::Busy)
    }

    /// Only one QP can run next, so any other is left to its worker.
    fn run_next(&mut self, peer: &'a QueuePair) {
        if !core::ptr::eq(*self.peer.get_or_insert(peer), peer) {
            peer.work.queue();
        }
    }
}
