// SPDX-License-Identifier: GPL-2.0

//! The transport's view of the network: builds a buffer from a train of packets, and sends it by a
//! route or to a QP of this device.

use super::framer::Framer;
use super::order::Order;
use super::session::Session;
use super::Arrival;
use crate::counters::Counter;
use crate::log::report;
use crate::queue::Detail;
use kernel::prelude::*;
use rdma::net::{Address, Outgoing, Route};
use rdma::verbs::Path;
use roce::wire::icrc::Icrc;
use roce::wire::{self, Burst, Train, Transport, UDP_PORT};
use roce::{Fault, Psn, Qpn, Unsent, Wire};

/// The most packets in one buffer. Not every NIC can segment more.
const MAX_SEGMENTS: u32 = 64;

/// Where a QP's packets go. A UD QP keeps the path of its latest request.
#[derive(Default)]
pub(super) struct Outlet {
    pub(super) path: Option<Path>,
    route: Route,
    pub(super) order: Order,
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

    /// Whether it is the way from `source` to `destination`.
    pub(super) fn joins(&self, source: Address, destination: Address) -> bool {
        (self.path.as_ref())
            .is_some_and(|path| path.flow.source == source && path.flow.destination == destination)
    }

    pub(super) fn aim(&mut self, mut path: Path, qp: Qpn) {
        // A port for each QP, from the dynamic range, spreads QPs over paths and receive queues.
        path.flow.source_port = 0xc000 | (qp.get().wrapping_mul(0x9e37) as u16);
        path.flow.destination_port = UDP_PORT;
        if self.path != Some(path) {
            self.path = Some(path);
            self.route.forget();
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

    /// A buffer of the `burst`, which starts with `train` and goes on with its followers or `rest`.
    fn frame<'a>(
        &mut self,
        path: &'a Path,
        train: &Train,
        burst: &Burst,
        rest: Option<(&Train, Burst)>,
    ) -> Result<Outgoing<'a>, Unsent> {
        let (link, outlet) = (&self.qp.device.link, &mut self.resources.outlet);
        let buffer = Outgoing::new(link, &path.flow, outlet.next_id, burst.bytes, self.bh)
            .ok_or(Unsent::Busy)?;
        let icrc = (!path.is_local).then(|| Icrc::new(rdma::system::crc32));
        let mut framer = Framer::new(buffer, icrc, outlet.needs_rxe_icrc(train.header()));

        let own = burst.packets.min(train.count());
        self.add(&mut framer, train, own, burst.payload)?;
        if let Some((sequel, part)) = rest {
            self.add(&mut framer, sequel, part.packets, part.payload)?;
        } else if burst.packets > own {
            let mut train = *train;
            while let Some(work) =
                (train.next_follower()).and_then(|index| self.resources.sends.get(index))
            {
                train.pass_to(&work.request);
                self.add(&mut framer, &train, 1, train.payload())?;
            }
        }
        Ok(framer.buffer)
    }

    /// Adds the first `packets` of a train, whose payload is `length` bytes.
    fn add(
        &mut self,
        framer: &mut Framer<'_, impl Fn(u32, &[u8]) -> u32>,
        train: &Train,
        packets: u32,
        length: u32,
    ) -> Result<(), Unsent> {
        framer.begin(train, packets);
        (self.gather(
            train.source(),
            0,
            length,
            #[inline(always)]
            |piece| framer.feed(train, piece),
        ))
        .map_err(Unsent::Fault)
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
    fn room_behind(&self, train: &Train) -> u32 {
        let is_segmented = crate::GSO.is_on()
            && (self.resources.outlet.path.as_ref()).is_some_and(|path| !path.is_local);
        let room = Outgoing::MAX_PAYLOAD
            .checked_div(train.wire_bytes())
            .filter(|_| is_segmented);
        (room.unwrap_or(0) as u32)
            .min(MAX_SEGMENTS)
            .saturating_sub(1)
    }

    fn transmit(&mut self, train: &Train, sequel: Option<&Train>) -> Result<u32, Unsent> {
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

        if !path.is_local {
            self.resources
                .outlet
                .order
                .admit(train.header(), self.bh.cpu())?;
        } else if self.hand_over(&path, train)? {
            return Ok(train.count());
        }

        let limit = if path.is_local || crate::GSO.is_on() {
            MAX_SEGMENTS
        } else {
            1
        };
        let mut burst = match train.followers() {
            0 => train.burst(limit, Outgoing::MAX_PAYLOAD),
            _ => train.convoy(),
        };
        let mut rest = (sequel.filter(|_| burst.packets == train.count()))
            .and_then(|next| Some((next, next.join(&mut burst, limit, Outgoing::MAX_PAYLOAD)?)));
        let buffer = loop {
            match self.frame(&path, train, &burst, rest.take()) {
                // Memory can be too fragmented for a large buffer and still have a small one.
                Err(Unsent::Busy) if burst.packets > 1 => burst = train.burst(1, 0),
                // A later message's fault must wait until that is the first.
                Err(_) if burst.packets > train.count() => {
                    burst = train.burst(limit, Outgoing::MAX_PAYLOAD)
                }
                framed => break framed?,
            }
        };

        let device = &self.qp.device;
        if path.is_local {
            let arrival = Arrival::from_this_device(buffer.loop_back(burst.segment));
            self.post_here(train.header().destination, arrival)?;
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
