// SPDX-License-Identifier: GPL-2.0

//! Checks the packets of a received buffer, and gives them to the transport one by one.

use super::session::Session;
use crate::counters::Counter;
use crate::log::report;
use kernel::prelude::*;
use rdma::net::Incoming;
use roce::wire::icrc::Icrc;
use roce::wire::{Packet, Transport, GRH_LEN};
use roce::{Instant, Reply, Stalled};

/// A buffer of packets for one QP.
pub(crate) struct Arrival {
    buffer: Incoming,
    /// Whether it came by a netdev. One from a QP of this device has no ICRCs.
    from_network: bool,
    /// How many of its packets were handled before it stalled.
    handled: u16,
}

impl Arrival {
    pub(crate) fn from_network(buffer: Incoming) -> Self {
        Self {
            buffer,
            from_network: true,
            handled: 0,
        }
    }

    pub(super) fn from_this_device(buffer: Incoming) -> Self {
        Self {
            from_network: false,
            ..Self::from_network(buffer)
        }
    }

    /// Handles its packets. If one stalls, the arrival comes back, to be delivered again later.
    pub(super) fn deliver(
        mut self,
        engine: &mut roce::Qp<KVec<Reply>>,
        session: &mut Session<'_, '_>,
        now: Instant,
    ) -> Result<(), Self> {
        let (qp, device) = (session.qp, &session.qp.device);
        let (Some(headers), Some((source, destination))) =
            (self.buffer.headers(), self.buffer.addresses())
        else {
            return Ok(());
        };
        let is_from_peer = qp.transport == Transport::Ud
            || (session.resources.outlet.path).is_some_and(|path| {
                (path.flow.destination, path.flow.source) == (source, destination)
            });
        let expected = if destination.is_multicast() {
            roce::Qpn::MULTICAST
        } else {
            qp.number
        };
        let mut icrc = Icrc::new(headers, rdma::system::crc32).filter(|_| self.from_network);
        session.origin = (self.buffer.vlan(), source.ipv4().is_none());
        session.stamp = self.buffer.stamp();

        let mut packets = 0u16;
        for bytes in self.buffer.datagrams() {
            let index = packets;
            packets = packets.wrapping_add(1);
            // This also keeps count of the IPv4 id, so it is not skipped for handled packets.
            let is_intact = icrc.as_mut().is_none_or(|icrc| icrc.verify(bytes));
            if index < self.handled {
                continue;
            }
            match Packet::parse(bytes) {
                Err(why) => {
                    report!(
                        device,
                        Malformed,
                        Malformed,
                        "dropped a malformed packet from {source} ({why:?})"
                    );
                }
                Ok(_) if !is_intact => {
                    report!(device, BadIcrc, BadIcrc, "dropped a packet from {source} with a bad ICRC: it was damaged or rewritten");
                }
                Ok(packet) if !is_from_peer || packet.header.destination != expected => {
                    report!(
                        device,
                        Misdirected,
                        Misdirected,
                        "QP {} is not connected from {source} to {destination}: packet dropped",
                        qp.number.get()
                    );
                }
                Ok(packet) => {
                    if engine.receive(session, now, &packet, || grh(headers)) == Err(Stalled) {
                        self.handled = index;
                        return Err(self);
                    }
                }
            }
        }
        device.count(Counter::ReceivedPackets, packets.into());
        device.count(Counter::ReceivedBytes, self.buffer.size() as u64);
        Ok(())
    }
}

/// What a UD receive starts with: the IPv6 header, or 20 zeros and the IPv4 header.
fn grh(headers: &[u8]) -> [u8; GRH_LEN] {
    let mut grh = [0; GRH_LEN];
    let ip = headers
        .split_last_chunk::<8>()
        .map_or(&[][..], |(ip, _udp)| ip);
    for (to, from) in grh.iter_mut().rev().zip(ip.iter().rev()) {
        *to = *from;
    }
    grh
}
