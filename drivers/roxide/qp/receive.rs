// SPDX-License-Identifier: GPL-2.0

//! Checks the packets of a received buffer, and gives them to the transport one by one.

use super::arrival::Arrival;
use super::host::QpHost;
use super::pair::QueuePair;
use crate::clock::Moment;
use crate::port::{counters::Counter, log::report};
use kernel::prelude::*;
use roce::wire::{is_cnp, Packet, Position, Transport, GRH_LEN};
use roce::{Reply, Stalled};

impl Arrival {
    /// Says why a packet is dropped.
    #[cold]
    fn reject(&self, qp: &QueuePair, bytes: &[u8], is_intact: bool) {
        let (port, source, destination) =
            (qp.port(), self.buffer.source(), self.buffer.destination());
        match Packet::parse(bytes) {
            Err(_) if is_cnp(bytes) && is_intact => port.count(Counter::CnpIgnored, 1),
            Err(why) if !is_cnp(bytes) => report!(
                port,
                Malformed,
                Malformed,
                "dropped a malformed packet from {source} ({why:?})"
            ),
            _ if !is_intact => report!(
                port,
                BadIcrc,
                BadIcrc,
                "dropped a packet from {source} with a bad ICRC: it was damaged or rewritten"
            ),
            _ => report!(
                port,
                Misdirected,
                Misdirected,
                "QP {} is not connected from {source} to {destination}: packet dropped",
                qp.number.get()
            ),
        }
    }

    /// Handles its packets. If one stalls, deliver it again later.
    pub(super) fn deliver(
        &mut self,
        engine: &mut roce::Qp<KVec<Reply>>,
        host: &mut QpHost<'_, '_>,
    ) -> Result<(), Stalled> {
        let (qp, port, buffer) = (host.qp, host.qp.port(), &self.buffer);
        let is_from_peer = qp.transport == Transport::Ud
            || (host.resources.tx).joins(buffer.destination(), buffer.source());
        let expected = match buffer.destination().is_multicast() {
            true => roce::Qpn::MULTICAST,
            false => qp.number,
        };
        host.origin = (self.vlan, buffer.is_ipv6());
        host.moment = Moment {
            packet: buffer.stamp(),
            is_shared: false,
        };

        let (payload, segment, all_intact) = (buffer.payload(), buffer.segment(), self.intact());
        let mut next = self.handled;
        while let Some(rest @ [_, ..]) = payload.get(segment.wrapping_mul(next as usize)..) {
            let (index, bytes) = (next, rest.get(..segment).unwrap_or(rest));
            let intact = all_intact.checked_shr(index).unwrap_or(0);
            next = next.wrapping_add(1);
            let mut parsed = Packet::parse(bytes);
            let packet = match &mut parsed {
                Ok(packet)
                    if intact & 1 != 0 && is_from_peer && packet.header.destination == expected =>
                {
                    packet
                }
                _ => {
                    self.reject(qp, bytes, intact & 1 != 0);
                    continue;
                }
            };
            if packet.header.position == Position::Middle && engine.is_next(packet) {
                packet.extend(rest, segment, intact.trailing_ones());
                next = index.wrapping_add(packet.psns());
            }
            if engine.receive(host, host.now, packet, || grh(buffer.headers())) == Err(Stalled) {
                self.handled = index;
                return Err(Stalled);
            }
        }
        port.count(Counter::ReceivedPackets, next.into());
        port.count(Counter::ReceivedBytes, payload.len() as u64);
        Ok(())
    }
}

/// What a UD receive starts with: the IPv6 header, or 20 zeros and the IPv4 header.
#[inline(never)]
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
