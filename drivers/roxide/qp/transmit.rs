// SPDX-License-Identifier: GPL-2.0

//! The transport's view of the network: builds a buffer from a batch of packets, and sends it by a
//! route or to a QP of this device.

use super::arrival::{Arrival, Origin};
use super::framer::Framer;
use super::host::QpHost;
use super::kept::NotKept;
use super::log::Topic;
use crate::params;
use crate::port::counters::Counter;
use crate::scope::Mode;
use crate::wq::Detail;
use core::ops::Range;
use kernel::prelude::*;
use kext::compat::ENOBUFS;
use kext::net::Outgoing;
use roce::host::{GsoBatch, GsoLimits, Pushed, Role, SharedWindow, Waiters, Wire};
use roce::wire::icrc::Icrc;
use roce::wire::{Header, Packet, PacketRun, Source, Transport};
use roce::{Fault, Qpn, TxError};
use softrdma::{trace, Path};

/// Not every NIC can segment more packets than this.
const GSO_LIMITS: GsoLimits = GsoLimits {
    packets: 64,
    bytes: Outgoing::MAX_PAYLOAD,
};

const NO_PATH: TxError = TxError::Fault(Fault::Denied);

impl QpHost<'_, '_> {
    /// Gives a UD QP the path of the address handle of the request at `index`.
    fn set_datagram_path(&mut self, index: u32) -> Option<()> {
        let Detail::Ah(number) = self.resources.sends.get(index)?.detail else {
            return None;
        };
        let destination = self.qp.table.destinations.get(number, self.bh)?;
        (destination.domain == self.qp.domain).then(|| {
            self.resources
                .tx
                .set_path(destination.path, self.qp.number, None)
        })
    }

    /// Decides how the first run of a batch is to go, and delivers it if it can go by loopback.
    #[inline(never)]
    fn start_batch(&mut self, run: &PacketRun) -> Result<Pushed, TxError> {
        if let (Transport::Ud, Source::Request { index, .. }) = (self.qp.transport, run.source()) {
            self.has_bad_ah = self.set_datagram_path(index).is_none();
            if self.has_bad_ah {
                return Err(NO_PATH);
            }
        }
        // A capture is to show the packets that a card would see.
        let may_batch = !self.is_strict();
        let tx = &mut self.resources.tx;
        let path = tx.path.as_ref().ok_or(NO_PATH)?;
        // Another link may have the same GID, and then the stack has to take the packets to it.
        let peer = (path.is_loopback).then(|| self.qp.table.get(run.header().destination, self.bh));
        self.is_loopback = matches!(peer, Some(Some(_)));
        self.is_segmented = may_batch && (self.is_loopback || params::GSO.is_on());
        let Some(Some(peer)) = peer else {
            return (tx.cpu.admit(run.header(), self.bh.cpu())).map(|()| Pushed::Batched);
        };
        let addresses = (path.flow.source, path.flow.destination);
        Ok(match self.loopback(peer, addresses, run)? {
            true => Pushed::Delivered,
            false => Pushed::Batched,
        })
    }

    /// Allocates a buffer, and copies the packets of `batch` into it.
    fn frame<'a>(&mut self, path: &'a Path, batch: &GsoBatch) -> Result<Outgoing<'a>, TxError> {
        let has_icrc = !self.is_loopback || self.is_strict();
        let (link, tx) = (&self.qp.port().link, &mut self.resources.tx);
        let buffer = link
            .alloc(&path.flow, tx.next_id, batch.bytes(), self.bh)
            .ok_or(TxError::Busy)?;
        let icrc = has_icrc.then(|| Icrc::new(kext::system::crc32));
        let rxe_flush = batch
            .first()
            .is_some_and(|run| tx.needs_rxe_icrc(run.header()));
        let mut framer = Framer::new(buffer, icrc, rxe_flush);
        batch.try_for_each_run(self, |host, run| host.frame_run(&mut framer, run))?;
        Ok(framer.buffer)
    }

    fn frame_run(
        &mut self,
        framer: &mut Framer<'_, impl Fn(u32, &[u8]) -> u32>,
        run: &PacketRun,
    ) -> Result<(), TxError> {
        framer.begin(run);
        (self.gather(
            run.source(),
            0,
            run.payload(),
            #[inline(always)]
            |piece| framer.feed(run, piece),
        ))
        .map_err(TxError::Fault)
    }

    /// Traces a buffer of packets that are `segment` bytes long, and says whether it may be sent.
    #[inline(always)]
    pub(super) fn may_leave(&mut self, path: &Path, buffer: &Outgoing<'_>, segment: usize) -> bool {
        if let Some(event) = trace::packet_out() {
            self.qp.trace_out(event, buffer.payload(), segment);
        }
        self.resources.testing.is_none() || self.pass_tested(path, buffer)
    }

    #[inline(always)]
    pub(super) fn count_sent(&self, packets: u32, bytes: usize) {
        self.qp.port().count(Counter::SentPackets, packets.into());
        self.qp.port().count(Counter::SentBytes, bytes as u64);
    }

    /// Gives such a buffer to the stack. One that waiting would not help is lost.
    #[inline(always)]
    pub(super) fn send_by_route(
        &mut self,
        path: &Path,
        buffer: Outgoing<'_>,
        segment: usize,
        packets: u32,
    ) -> Result<(), TxError> {
        let (may_leave, bytes) = (
            self.may_leave(path, &buffer, segment),
            buffer.payload().len(),
        );
        let tx = &mut self.resources.tx;
        tx.next_id = tx.next_id.wrapping_add(packets as u16);
        if may_leave {
            match (tx.route).send((&self.qp.port().link, path), self.bh, buffer, segment) {
                Ok(()) => self.count_sent(packets, bytes),
                Err(ENOBUFS | ENOMEM) => {
                    self.trace_drop("transmit_queue_full");
                    return Err(TxError::Busy);
                }
                Err(error) => self.explain_loss(path, error),
            }
        }
        Ok(())
    }

    /// Says whether a tested QP may send `buffer`. In strict mode, one that stays on this device is shown
    /// to the captures on its netdev.
    #[cold]
    fn pass_tested(&mut self, path: &Path, buffer: &Outgoing<'_>) -> bool {
        let (port, tx, bh) = (self.qp.port(), &self.resources.tx, self.bh);
        if port.scope.is(Mode::PortDown) {
            self.trace_drop("port_down");
            return false;
        }
        if let (true, Some(netdev)) = (self.is_loopback && self.is_strict(), port.link.netdev()) {
            if let Some(mut copy) =
                port.link
                    .alloc(&path.flow, tx.next_id, buffer.payload().len(), bh)
            {
                copy.put(buffer.payload());
                let _ = copy.show_to_taps(&netdev, bh);
            }
        }
        true
    }

    #[cold]
    fn explain_loss(&mut self, path: &Path, error: Error) {
        let (from, to) = (path.flow.source, path.flow.destination);
        match error {
            EMSGSIZE => self.drop_packet(Counter::SendError, Topic::RouteMtu, fmt!("the path MTU is too large for the route to {to}: lower it, or raise the link's MTU")),
            _ => self.drop_packet(Counter::SendError, Topic::NoRoute, fmt!("no route to {to} from {from} ({error:?}): check the link, its address, routes, rules, IPsec policies and firewall")),
        }
    }
}

impl Wire for QpHost<'_, '_> {
    #[inline(always)]
    fn push(&mut self, batch: &mut GsoBatch, run: &PacketRun) -> Result<Pushed, TxError> {
        if batch.packets() == 0 && self.start_batch(run)? == Pushed::Delivered {
            return Ok(Pushed::Delivered);
        }
        batch.add(
            run,
            if self.is_segmented {
                GSO_LIMITS
            } else {
                GsoLimits::ONE_PACKET
            },
        );
        Ok(Pushed::Batched)
    }

    fn flush(&mut self, batch: &GsoBatch) -> Result<u32, TxError> {
        let path = self.resources.tx.path.ok_or(NO_PATH)?;
        if batch.packets() > 1 && !self.is_loopback {
            let route = &mut self.resources.tx.route;
            if !route.can_segment((&self.qp.port().link, &path), self.bh) {
                return self.send_singly(&path, batch);
            }
        }
        let (mut batch, mut smaller) = (batch, None);
        let buffer = loop {
            match self.frame(&path, batch) {
                // Memory can be too fragmented for a large buffer and still have a small one.
                Err(TxError::Busy) if batch.packets() > 1 => {
                    let first = batch.first_packet();
                    batch = smaller.insert(first);
                }
                framed => break framed?,
            }
        };

        if !self.is_loopback {
            self.send_by_route(&path, buffer, batch.segment(), batch.packets())?;
        } else if self.may_leave(&path, &buffer, batch.segment()) {
            let to = batch.first().ok_or(NO_PATH)?.header().destination;
            let buffer = buffer.loop_back(batch.segment());
            self.post_to_backlog(
                to,
                Arrival::new(buffer, Origin::Loopback, path.loopback_vlan(), None),
            )?;
            self.count_sent(batch.packets(), batch.bytes());
        }
        Ok(batch.packets())
    }

    #[inline]
    fn shares_window(&self) -> bool {
        self.resources.window.is_some()
    }

    #[inline]
    fn with_shared_window<T>(
        &mut self,
        work: impl FnOnce(&mut SharedWindow, &mut dyn Waiters) -> T,
    ) -> Option<T> {
        Some(self.resources.window.as_ref()?.with(self.bh, work))
    }

    /// A QP that is not found is being destroyed, and hands its turn on as it leaves.
    fn wake(&mut self, qp: Qpn) {
        if let Some(qp) = self.qp.table.get(qp, self.bh) {
            self.run_next(qp);
        }
    }

    #[cold]
    fn keep(&mut self, role: Role, packet: &Packet<'_>) -> bool {
        let kept = &mut self.resources.kept;
        if kept.is_none() {
            *kept = KBox::new(Default::default(), GFP_ATOMIC | __GFP_NOWARN).ok();
        }
        let quota = &self.qp.table.keep_quota;
        let added =
            (kept.as_mut()).map_or(Err(NotKept::NoRoom), |kept| kept.add(role, packet, quota));
        match added {
            Ok(()) => self.qp.port().count(Counter::Kept, 1),
            Err(NotKept::Duplicate) => self.trace_drop(Counter::DuplicateRequest.name()),
            Err(NotKept::NoRoom) => self.drop_packet(
                Counter::KeepOverflows,
                Topic::NoRoom,
                fmt!("dropped a packet that came out of order, since too many are kept: it will be sent again"),
            ),
        }
        added.is_ok()
    }

    #[inline]
    fn kept(&self, role: Role, index: u32) -> Option<&Header> {
        self.resources.kept.as_ref()?.header(role, index as usize)
    }

    fn forget_kept(&mut self, role: Role, indices: Range<u32>) {
        if let Some(kept) = &mut self.resources.kept {
            kept.forget(role, indices);
        }
    }
}
