// SPDX-License-Identifier: GPL-2.0

//! Lays packets out in a socket buffer, each with its ICRC, as their payload is fed in.

use kext::mem::{Source, WORTH_FUSING};
use kext::net::Outgoing;
use roce::wire::icrc::Icrc;
use roce::wire::{Middles, PacketRun};

pub(super) struct Framer<'a, F> {
    pub(super) buffer: Outgoing<'a>,
    /// None for packets that stay on this device.
    icrc: Option<Icrc<F>>,
    rxe_flush: bool,
    /// The packets of the current run that have yet to be opened.
    packets: core::ops::Range<u32>,
    middles: Middles,
    /// Where the current packet starts, the payload that it still needs, and its pad.
    start: usize,
    wanted: usize,
    pad: &'static [u8],
    /// Its CRC so far, if that is taken as the payload is copied.
    crc: Option<u32>,
}

impl<'a, F: Fn(u32, &[u8]) -> u32> Framer<'a, F> {
    #[inline]
    pub(super) fn new(buffer: Outgoing<'a>, icrc: Option<Icrc<F>>, rxe_flush: bool) -> Self {
        Self {
            buffer,
            icrc,
            rxe_flush,
            packets: 0..0,
            middles: Middles::default(),
            start: 0,
            wanted: 0,
            pad: &[],
            crc: None,
        }
    }

    /// Starts on the packets of a run.
    #[inline]
    pub(super) fn begin(&mut self, run: &PacketRun) {
        self.packets = 1..run.count();
        if run.count() > 1 {
            self.middles = run.middles().unwrap_or_default();
        }
        self.open_any(run, 0);
    }

    #[inline(always)]
    pub(super) fn feed(&mut self, run: &PacketRun, mut source: Source<'_>) {
        while self.wanted != 0 && !source.is_empty() {
            let piece = source.take(self.wanted);
            self.wanted = self.wanted.wrapping_sub(piece.len());
            match &mut self.crc {
                Some(crc) => *crc = self.buffer.put_span_with_crc(piece, *crc),
                None => self.buffer.put_span(&piece),
            }
            if self.wanted == 0 {
                self.close();
                self.open(run);
            }
        }
    }

    #[inline(always)]
    fn open(&mut self, run: &PacketRun) {
        let Some(index) = self.packets.next() else {
            return;
        };
        match self.middles.get(index) {
            Some((headers, payload)) => {
                self.start = self.buffer.payload().len();
                self.buffer.put(&headers);
                if let Some(xrceth) = self.middles.xrceth() {
                    self.buffer.put(xrceth);
                }
                (self.wanted, self.pad) = (payload as usize, &[]);
                self.begin_crc();
            }
            None => self.open_any(run, index),
        }
    }

    #[inline(never)]
    fn open_any(&mut self, run: &PacketRun, index: u32) {
        let Some(packet) = &run.packet(index) else {
            return;
        };
        self.start = self.buffer.payload().len();
        // Most packets have a BTH and at most an AETH or a RETH. A copy of a known length needs no call.
        let headers = packet.headers();
        if let Ok(bth) = <&[u8; 12]>::try_from(headers) {
            self.buffer.put(bth);
        } else if let Ok(with_aeth) = <&[u8; 16]>::try_from(headers) {
            self.buffer.put(with_aeth);
        } else if let Ok(with_reth) = <&[u8; 28]>::try_from(headers) {
            self.buffer.put(with_reth);
        } else {
            self.buffer.put(headers);
        }
        (self.wanted, self.pad) = (packet.payload as usize, packet.pad());
        if self.wanted == 0 {
            self.close();
        }
        self.begin_crc();
    }

    #[inline(always)]
    fn begin_crc(&mut self) {
        if let (Some(icrc), WORTH_FUSING..) = (&mut self.icrc, self.wanted) {
            let start = self.buffer.payload().get(self.start..).unwrap_or_default();
            let length = (start.len().wrapping_add(self.wanted)).wrapping_add(self.pad.len());
            self.crc = icrc.begin(self.buffer.headers(), start, length);
        }
    }

    #[inline(always)]
    fn close(&mut self) {
        if !self.pad.is_empty() {
            self.buffer.put(self.pad);
        }
        if let Some((icrc, crc)) = self.icrc.as_ref().zip(self.crc.take()) {
            return self.buffer.put(&icrc.end(crc, self.pad));
        }
        let packet = self.buffer.payload().get(self.start..).unwrap_or_default();
        let mut value = [0; 4];
        if let Some(icrc) = &mut self.icrc {
            value = icrc.next(self.buffer.headers(), packet).unwrap_or_default();
            if self.rxe_flush {
                value = icrc.as_rxe_flush(value, packet);
            }
        }
        self.buffer.put(&value);
    }
}
