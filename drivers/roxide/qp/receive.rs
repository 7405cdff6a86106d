// SPDX-License-Identifier: GPL-2.0

//! Checks the packets of a received buffer, and gives them to the transport one by one.

use super::arrival::{Arrival, Origin, Verdict};
use super::host::QpHost;
use super::log::Topic;
use super::pair::Engine;
use crate::clock::Moment;
use crate::port::counters::Counter;
use kernel::prelude::*;
use roce::wire::{is_cnp, Packet, Position, Transport, GRH_LEN};
use roce::Stalled;
use softrdma::trace;

/// The kept packets that are delivered at once.
const KEPT_BUDGET: usize = 128;

impl Arrival {
    /// Says why a packet is dropped.
    #[cold]
    fn reject(&self, host: &mut QpHost<'_, '_>, bytes: &[u8], is_intact: bool) {
        let (source, destination) = (self.buffer.source(), self.buffer.destination());
        match Packet::parse(bytes) {
            Err(why) if !is_cnp(bytes) => host.drop_packet(
                Counter::Malformed,
                Topic::Malformed,
                fmt!("dropped a malformed packet from {source} ({why:?})"),
            ),
            _ if !is_intact => host.drop_packet(
                Counter::BadIcrc,
                Topic::BadIcrc,
                fmt!("dropped a packet from {source} with a bad ICRC: it was damaged or rewritten"),
            ),
            _ => host.drop_packet(
                Counter::Misdirected,
                Topic::Misdirected,
                fmt!(
                    "dropped a packet from {source} to {destination}, which is not its connection"
                ),
            ),
        }
    }

    /// Offers packet `index` to the rules, unless they have seen it. Returns how to deliver it, if at all.
    #[cold]
    fn screen(
        &self,
        engine: &Engine,
        host: &mut QpHost<'_, '_>,
        index: u32,
        bytes: &[u8],
    ) -> Option<Verdict> {
        let packet = Packet::parse(bytes).ok()?;
        let verdict = (self.verdict.filter(|_| index == self.handled))
            .or_else(|| host.filter(engine, self, index, (*bytes.first()?, &packet.header)))?;
        if !verdict.is_repeat {
            host.inspect(engine, &packet);
        }
        Some(verdict)
    }

    #[inline(always)]
    fn count(&self, host: &QpHost<'_, '_>, packets: u32) {
        let port = host.qp.port();
        if self.origin != Origin::Delayed {
            port.count(Counter::ReceivedPackets, packets.into());
            port.count(Counter::ReceivedBytes, self.buffer.payload().len() as u64);
            if self.buffer.is_congested() {
                port.count(Counter::EcnMarked, packets.into());
            }
        }
    }

    /// Handles it in one pass over its payload, and says whether that could be done.
    fn deliver_in_place(&self, engine: &mut Engine, host: &mut QpHost<'_, '_>) -> bool {
        let is_new = self.origin == Origin::Network && self.handled == 0;
        let Some(packet) = is_new
            .then(|| host.store_responses(engine, &self.buffer))
            .flatten()
        else {
            return false;
        };
        host.is_stored = true;
        let outcome = engine.receive(host, host.now, &packet, || [0; GRH_LEN]);
        host.is_stored = false;
        outcome.map(|()| self.count(host, packet.psns())).is_ok()
    }

    /// Handles its packets, and returns whether they were all from the middle of a message. If one
    /// stalls, deliver it again later.
    pub(super) fn deliver(
        &mut self,
        engine: &mut Engine,
        host: &mut QpHost<'_, '_>,
    ) -> Result<bool, Stalled> {
        let (qp, buffer) = (host.qp, &self.buffer);
        let (is_from_peer, expected) = match qp.transport {
            Transport::Ud if buffer.destination().is_multicast() => (true, roce::Qpn::MULTICAST),
            Transport::Ud => (true, qp.number),
            _ => (
                (host.resources.tx).joins(buffer.destination(), buffer.source()),
                qp.number,
            ),
        };
        host.origin = (self.vlan, buffer.is_ipv6());
        host.moment = Moment {
            packet: buffer.stamp(),
            is_shared: false,
        };

        let (payload, segment) = (buffer.payload(), buffer.segment());
        if let Some(event) = trace::packet_in().filter(|_| self.verdict.is_none()) {
            qp.trace_in(event, payload, segment);
        }
        let (is_tested, is_congested) = (host.resources.testing.is_some(), buffer.is_congested());
        if Packet::is_middle_response(payload)
            && is_from_peer
            && !is_tested
            && !is_congested
            && self.deliver_in_place(engine, host)
        {
            return Ok(true);
        }
        let (mut next, mut middles, all_intact) = (self.handled, 0, self.intact());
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
                Err(_) if intact & 1 != 0 && is_cnp(bytes) => {
                    host.receive_cnp(engine, bytes, is_from_peer);
                    continue;
                }
                _ => {
                    self.reject(host, bytes, intact & 1 != 0);
                    continue;
                }
            };
            if is_tested {
                let Some(verdict) = self.screen(engine, host, index, bytes) else {
                    continue;
                };
                host.verdict = verdict;
            } else if packet.header.position == Position::Middle && engine.is_next(packet) {
                packet.extend(rest, segment, intact.trailing_ones());
                (next, middles) = (index.wrapping_add(packet.psns()), packet.psns());
            }
            let is_marked = host.verdict.is_marked;
            if is_marked || is_congested {
                host.answer_mark(engine, self, &packet.header);
            }
            if engine.receive(host, host.now, packet, || grh(buffer.headers(), is_marked))
                == Err(Stalled)
            {
                self.handled = index;
                self.verdict = Some(Verdict {
                    is_repeat: true,
                    ..core::mem::take(&mut host.verdict)
                });
                return Err(Stalled);
            }
        }
        host.verdict = Verdict::default();
        self.count(host, next);
        Ok(middles == next)
    }
}

impl QpHost<'_, '_> {
    /// Gives the transport the kept packets that are now in order. Returns whether the budget ran out.
    #[cold]
    pub(super) fn deliver_kept(&mut self, engine: &mut Engine) -> bool {
        for _ in 0..KEPT_BUDGET {
            let role = engine
                .next_kept(self)
                .filter(|_| self.resources.paging.wanted.is_none());
            let first =
                role.and_then(|role| Some((role, self.resources.kept.as_mut()?.take_first(role)?)));
            let Some((role, mut kept)) = first else {
                self.resources.kept.take_if(|kept| kept.is_empty());
                return false;
            };
            let packet = kept.packet();
            if self.resources.testing.is_some() && !kept.is_repeat {
                self.inspect(engine, &packet);
            }
            if engine.receive(self, self.now, &packet, || [0; GRH_LEN]) == Err(Stalled) {
                kept.is_repeat = true;
                if let Some(all) = &mut self.resources.kept {
                    all.put_back(role, kept);
                }
                return false;
            }
        }
        true
    }
}

/// What a UD receive starts with: the IPv6 header, or 20 zeros and the IPv4 header.
#[inline(never)]
fn grh(headers: &[u8], is_marked: bool) -> [u8; GRH_LEN] {
    let mut grh = [0; GRH_LEN];
    let ip = headers
        .split_last_chunk::<8>()
        .map_or(&[][..], |(ip, _udp)| ip);
    for (to, from) in grh.iter_mut().rev().zip(ip.iter().rev()) {
        *to = *from;
    }
    if is_marked {
        mark(&mut grh);
    }
    grh
}

/// Sets congestion experienced in a GRH, as a router would have.
#[cold]
fn mark(grh: &mut [u8; GRH_LEN]) {
    if grh[0] >> 4 == 6 {
        grh[1] |= 0x30;
        return;
    }
    // RFC 1624: the checksum falls by what the first word gains. rdma-core goes by that checksum.
    let gain = !grh[21] & 0x03;
    grh[21] |= gain;
    let (sum, carry) = (!u16::from_be_bytes([grh[30], grh[31]])).overflowing_add(gain.into());
    [grh[30], grh[31]] = (!sum.wrapping_add(carry.into())).to_be_bytes();
}
