// SPDX-License-Identifier: GPL-2.0

//! Checks the ICRCs of a READ's MIDDLE responses in the pass that stores them.
//!
//! All else is checked first and stored after. Only here is a wrong byte sure to be replaced before
//! anyone may look at it: see [`roce::Qp::response_offset`].

use super::host::QpHost;
use super::pair::Engine;
use core::slice::ChunksExact;
use kext::compat::smp_wmb;
use kext::mem::Sink;
use kext::net::Incoming;
use roce::wire::icrc::Icrc;
use roce::wire::Packet;

/// Spreads the payloads of packets that have only a BTH over the pieces of memory that it is shown.
struct Checker<'a, F> {
    icrc: Icrc<F>,
    headers: &'a [u8],
    packets: ChunksExact<'a, u8>,
    /// What is left of the current packet's payload, its CRC so far, and the ICRC that it has.
    left: &'a [u8],
    crc: u32,
    given: [u8; 4],
    intact: u32,
}

impl<F: Fn(u32, &[u8]) -> u32> Checker<'_, F> {
    #[inline(always)]
    fn open(&mut self) -> Option<()> {
        let (covered, given) = self.packets.next()?.split_last_chunk()?;
        let (bth, payload) = covered.split_first_chunk::<12>()?;
        self.crc = self.icrc.begin(self.headers, bth, covered.len())?;
        (self.left, self.given) = (payload, *given);
        Some(())
    }

    #[inline(always)]
    fn fill(&mut self, mut piece: Sink<'_>) {
        while !piece.is_empty() && (!self.left.is_empty() || self.open().is_some()) {
            (self.left, self.crc) =
                (piece.take(self.left.len())).fill_with_crc(self.left, self.crc);
            if self.left.is_empty() && self.icrc.end(self.crc, &[]) == self.given {
                self.intact = self.intact.wrapping_add(1);
            }
        }
    }
}

impl QpHost<'_, '_> {
    /// Stores a buffer from the QP's peer if it has only such responses. Returns them as one packet if
    /// that has worked and all are intact. Otherwise the buffer is still to be delivered.
    #[inline(never)]
    pub(super) fn store_responses<'b>(
        &mut self,
        engine: &Engine,
        buffer: &'b Incoming,
    ) -> Option<Packet<'b>> {
        let (payload, segment) = (
            buffer.payload(),
            buffer.segment().min(buffer.payload().len()),
        );
        let mut packet = Packet::parse(payload.get(..segment)?).ok()?;
        if segment != payload.len() {
            packet.extend(payload, segment, u32::MAX)?;
        }
        let is_whole =
            segment != 0 && segment.wrapping_mul(packet.psns() as usize) == payload.len();
        (is_whole && packet.header.destination == self.qp.number).then_some(())?;
        let offset = engine.response_offset(self, &packet)?;

        let mut checker = Checker {
            icrc: Icrc::new(kext::system::crc32),
            headers: buffer.headers(),
            packets: payload.chunks_exact(segment),
            left: &[],
            crc: 0,
            given: [0; 4],
            intact: 0,
        };
        let length = (packet.payload.len() as u32).wrapping_mul(packet.psns());
        // As for any other data: earlier messages are to be seen first.
        smp_wmb();
        let (mut access, sends, _) = self.parts();
        let buffers = sends.buffers(0, access.bh);
        (access.local(buffers, offset, length, |piece| checker.fill(piece))).ok()?;
        (checker.intact == packet.psns()).then_some(packet)
    }
}
