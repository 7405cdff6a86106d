// SPDX-License-Identifier: GPL-2.0

//! The transport's view of the network: builds a buffer from a train of packets, and sends it by a
//! route or to the inbox of a QP of this device.

use super::session::Session;
use super::Arrival;
use crate::counters::Counter;
use crate::log::report;
use crate::queue::Detail;
use kernel::prelude::*;
use rdma::mem::Source;
use rdma::net::{Outgoing, Route};
use rdma::verbs::Path;
use roce::wire::icrc::Icrc;
use roce::wire::{self, Burst, Train, Transport, UDP_PORT};
use roce::{Access, Fault, Psn, Qpn, Unsent, Wire};

/// The most packets in one buffer. Not every NIC can segment more.
const MAX_SEGMENTS: u32 = 64;

/// Where a QP's packets go. A UD QP keeps the path of its latest request.
#[derive(Default)]
pub(super) struct Outlet {
    pub(super) path: Option<Path>,
    route: Route,
    next_id: u16,
    last_flush: Option<Psn>,
    flushes_as_rxe: bool,
}

impl Outlet {
    /// Whether a packet is to have rxe's ICRC for a FLUSH. rxe drops the specification's and nothing
    /// says who the peer is, so each retry of a FLUSH tries the other, and the last one used is kept.
    fn needs_rxe_icrc(&mut self, header: &wire::Header) -> bool {
        if header.kind != wire::Kind::Flush {
            return false;
        }
        let last = self.last_flush.replace(header.psn);
        self.flushes_as_rxe ^= last.is_some_and(|last| !last.is_before(header.psn));
        self.flushes_as_rxe
    }

    pub(super) fn aim(&mut self, mut path: Path, qp: Qpn) {
        // A port for each QP, from the dynamic range, spreads QPs over paths and receive queues.
        path.flow.source_port = 0xc000 | (qp.get().wrapping_mul(0x9e37) as u16);
        path.flow.destination_port = UDP_PORT;
        if self.path != Some(path) {
            self.path = Some(path);
            self.route = Route::default();
        }
    }
}

/// Lays out the packets of a burst as their payload is fed to it.
struct Framer<'a, F> {
    buffer: Outgoing<'a>,
    train: &'a Train,
    icrc: Option<Icrc<F>>,
    rxe_flush: bool,
    packets: core::ops::Range<u32>,
    /// Of the packet in hand: where it starts, the payload that it still needs, and its pad.
    start: usize,
    wanted: usize,
    pad: &'static [u8],
}

impl<F: Fn(u32, &[u8]) -> u32> Framer<'_, F> {
    fn open(&mut self) {
        let Some(packet) = self
            .packets
            .next()
            .and_then(|index| self.train.packet(index))
        else {
            return;
        };
        self.start = self.buffer.payload().len();
        self.buffer.put(packet.headers());
        (self.wanted, self.pad) = (packet.payload as usize, packet.pad());
        if self.wanted == 0 {
            self.close();
        }
    }

    fn close(&mut self) {
        if !self.pad.is_empty() {
            self.buffer.put(self.pad);
        }
        let packet = self.buffer.payload().get(self.start..).unwrap_or_default();
        let icrc = self.icrc.as_mut().and_then(|icrc| {
            let value = icrc.next(packet)?;
            Some(if self.rxe_flush {
                icrc.as_rxe_flush(value, packet)
            } else {
                value
            })
        });
        self.buffer.put(&icrc.unwrap_or_default());
    }

    fn feed(&mut self, mut source: Source<'_>) {
        while self.wanted != 0 && !source.is_empty() {
            let piece = source.take(self.wanted);
            self.buffer.put_span(&piece);
            self.wanted = self.wanted.wrapping_sub(piece.len());
            if self.wanted == 0 {
                self.close();
                self.open();
            }
        }
    }
}

impl Session<'_, '_> {
    /// Points a UD QP at the address handle of the request at `index`.
    fn aim_datagram(&mut self, index: u32) -> Option<()> {
        let Detail::Ah(number) = self.resources.sends.get(index)?.detail else {
            return None;
        };
        let destination = self.qp.device.destinations.get(number, self.bh)?;
        (destination.domain == self.qp.domain)
            .then(|| self.resources.outlet.aim(destination.path, self.qp.number))
    }

    fn frame<'a>(
        &mut self,
        path: &'a Path,
        train: &'a Train,
        burst: &Burst,
    ) -> Result<Outgoing<'a>, Unsent> {
        let buffer = Outgoing::new(
            &path.flow,
            self.resources.outlet.next_id,
            burst.bytes,
            self.bh,
        )
        .ok_or(Unsent::Busy)?;
        let mut framer = Framer {
            icrc: Icrc::new(buffer.headers(), rdma::system::crc32).filter(|_| !path.is_local),
            rxe_flush: self.resources.outlet.needs_rxe_icrc(train.header()),
            buffer,
            train,
            packets: 0..burst.packets,
            start: 0,
            wanted: 0,
            pad: &[],
        };
        framer.open();
        let (length, feed) = (burst.payload, |piece: Source<'_>| framer.feed(piece));
        match train.source() {
            _ if length == 0 => Ok(()),
            wire::Source::Request { index, offset } => self.gather(index, offset, length, feed),
            wire::Source::Remote(range) => {
                (self.reach()).remote(wire::Remote { length, ..range }, Access::REMOTE_READ, feed)
            }
            wire::Source::Nothing => Err(Fault::Denied),
        }
        .map_err(Unsent::Fault)?;
        Ok(framer.buffer)
    }

    fn send_here(&mut self, to: Qpn, arrival: Arrival) -> Result<(), Unsent> {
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
        let posted = peer.post_to_inbox(arrival, self.bh);
        // Only one QP can run next, so any other is left to its worker.
        if !core::ptr::eq(*self.peer.get_or_insert(peer), &**peer) {
            peer.work.queue();
        }
        posted.then_some(()).ok_or(Unsent::Busy)
    }

    #[cold]
    fn explain_loss(&self, path: &Path, error: Error) {
        let (device, number, to) = (&self.qp.device, self.qp.number.get(), path.flow.destination);
        let from = path.flow.source;
        match error {
            EMSGSIZE => report!(device, SendError, RouteMtu, "QP {number}: the path MTU is too large for the route to {to}: lower it, or raise the link's MTU"),
            _ => report!(device, SendError, NoRoute, "QP {number}: no route to {to} from {from} ({error:?}): check the link, its address, routes and firewall"),
        }
    }
}

impl Wire for Session<'_, '_> {
    fn transmit(&mut self, train: &Train) -> Result<u32, Unsent> {
        if let (Transport::Ud, wire::Source::Request { index, .. }) =
            (self.qp.transport, train.source())
        {
            self.aim_datagram(index)
                .ok_or(Unsent::Fault(Fault::Denied))?;
        }
        let path = self
            .resources
            .outlet
            .path
            .ok_or(Unsent::Fault(Fault::Denied))?;

        let limit = if path.is_local || crate::GSO.is_on() {
            MAX_SEGMENTS
        } else {
            1
        };
        let mut burst = train.burst(limit, Outgoing::MAX_PAYLOAD);
        let buffer = loop {
            match self.frame(&path, train, &burst) {
                // Memory can be too fragmented for a large buffer and still have a small one.
                Err(Unsent::Busy) if burst.packets > 1 => burst = train.burst(1, 0),
                framed => break framed?,
            }
        };

        let device = &self.qp.device;
        if path.is_local {
            let arrival = Arrival::from_this_device(buffer.loop_back(burst.segment));
            self.send_here(train.header().destination, arrival)?;
        } else {
            let outlet = &mut self.resources.outlet;
            outlet.next_id = outlet.next_id.wrapping_add(burst.packets as u16);
            match outlet
                .route
                .send(&device.link, self.bh, buffer, burst.segment)
            {
                Ok(()) => {}
                Err(ENOBUFS | ENOMEM) => return Err(Unsent::Busy),
                Err(error) => {
                    self.explain_loss(&path, error);
                    return Ok(burst.packets);
                }
            }
        }
        device.count(Counter::SentPackets, burst.packets.into());
        device.count(Counter::SentBytes, burst.bytes as u64);
        Ok(burst.packets)
    }
}
