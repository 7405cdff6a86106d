// SPDX-License-Identifier: GPL-2.0

//! Lays packets out in a socket buffer, each with its ICRC, as their payload is fed in.

use rdma::mem::Source;
use rdma::net::Outgoing;
use roce::wire::icrc::Icrc;
use roce::wire::Train;

pub(super) struct Framer<'a, F> {
    pub(super) buffer: Outgoing<'a>,
    /// None for packets that stay on this device.
    icrc: Option<Icrc<F>>,
    rxe_flush: bool,
    /// Those of the train in hand that have yet to be opened.
    packets: core::ops::Range<u32>,
    /// Of the packet in hand: where it starts, the payload that it still needs, and its pad.
    start: usize,
    wanted: usize,
    pad: &'static [u8],
}

impl<'a, F: Fn(u32, &[u8]) -> u32> Framer<'a, F> {
    #[inline]
    pub(super) fn new(buffer: Outgoing<'a>, icrc: Option<Icrc<F>>, rxe_flush: bool) -> Self {
        Self {
            buffer,
            icrc,
            rxe_flush,
            packets: 0..0,
            start: 0,
            wanted: 0,
            pad: &[],
        }
    }

    /// Starts on the first `packets` of a train.
    #[inline]
    pub(super) fn begin(&mut self, train: &Train, packets: u32) {
        self.packets = 0..packets;
        self.open(train);
    }

    pub(super) fn feed(&mut self, train: &Train, mut source: Source<'_>) {
        while self.wanted != 0 && !source.is_empty() {
            let piece = source.take(self.wanted);
            self.buffer.put_span(&piece);
            self.wanted = self.wanted.wrapping_sub(piece.len());
            if self.wanted == 0 {
                self.close();
                self.open(train);
            }
        }
    }

    #[inline]
    fn open(&mut self, train: &Train) {
        let Some(index) = self.packets.next() else {
            return;
        };
        self.start = self.buffer.payload().len();
        match train.middle(index) {
            Some((headers, payload)) => {
                self.buffer.put(&headers);
                (self.wanted, self.pad) = (payload as usize, &[]);
            }
            None => self.open_any(train, index),
        }
    }

    #[inline(never)]
    fn open_any(&mut self, train: &Train, index: u32) {
        let Some(packet) = train.packet(index) else {
            return;
        };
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
            let value = icrc.next(self.buffer.headers(), packet)?;
            Some(if self.rxe_flush {
                icrc.as_rxe_flush(value, packet)
            } else {
                value
            })
        });
        self.buffer.put(&icrc.unwrap_or_default());
    }
}
