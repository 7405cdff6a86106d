// SPDX-License-Identifier: GPL-2.0

//! Cuts each batch into frames as segmentation offload would, and checks it on the way.

use roce::host::{GsoBatch, GsoLimits};
use roce::wire::icrc::Icrc;
use roce::wire::{Outgoing, Packet, PacketRun, UDP_PORT};
use roce::Instant;

/// Continues a CRC-32 as the kernel's `crc32_le` does.
pub fn crc32(crc: u32, data: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(!crc);
    hasher.update(data);
    !hasher.finalize()
}

/// One packet on the wire.
#[derive(Clone)]
pub struct Frame {
    /// Its IPv4 and UDP headers, less the lengths and checksums.
    headers: [u8; 28],
    /// From the BTH to the ICRC.
    pub bytes: Vec<u8>,
    /// Whether its run went by loopback, so that it is only for the capture.
    pub(crate) has_arrived: bool,
}

impl Frame {
    pub(crate) fn is_intact(&self) -> bool {
        Icrc::new(crc32).verify(&self.headers, &self.bytes)
    }
}

/// Packets, and the payload of them all.
#[derive(Default)]
pub(crate) struct Packets {
    pub(crate) headers: Vec<Outgoing>,
    pub(crate) payload: Vec<u8>,
}

pub struct Nic {
    side: u8,
    id: u16,
    pub limits: GsoLimits,
    /// The chance that a run is offered by loopback, when it would overtake nothing.
    pub loopback: f32,
    /// The chance that the queue is full.
    pub busy: f32,
    /// The chance that a run is deferred to a later pass.
    pub deferral: f32,
    /// The chance that there is memory for only the first packet of a batch.
    pub low_memory: f32,
    /// The queue is full until this time.
    pub stopped_until: Instant,
    /// The queue is full once, after this many more batches.
    pub batches_left: Option<u32>,
    /// The packets in each batch that was sent.
    pub batches: Vec<u32>,
    /// The packets in each run that went by loopback.
    pub loopbacks: Vec<u32>,
    pub(crate) now: Instant,
    pub(crate) queue: Vec<Frame>,
}

impl Nic {
    pub(crate) fn new(side: usize) -> Self {
        Self {
            side: side as u8,
            id: 0,
            limits: GsoLimits {
                packets: 64,
                bytes: 65_000,
            },
            loopback: 0.0,
            busy: 0.0,
            deferral: 0.0,
            low_memory: 0.0,
            stopped_until: Instant(0),
            batches_left: None,
            batches: Vec::new(),
            loopbacks: Vec::new(),
            now: Instant(0),
            queue: Vec::new(),
        }
    }

    /// The headers of the next frame: between 10.0.0.1 and 10.0.0.2, from port 49152.
    fn headers(&self) -> [u8; 28] {
        let mut headers = [0; 28];
        headers[0] = 0x45;
        headers[4..6].copy_from_slice(&self.id.to_be_bytes());
        headers[6..10].copy_from_slice(&[0x40, 0, 64, 17]);
        headers[12..20].copy_from_slice(&[10, 0, 0, 1 + self.side, 10, 0, 0, 2 - self.side]);
        headers[20] = 0xc0;
        headers[22..24].copy_from_slice(&UDP_PORT.to_be_bytes());
        headers
    }

    /// Lays packets out in one buffer as a driver would, and gives where each ends.
    fn lay_out(&self, packets: &Packets) -> (Vec<u8>, Vec<usize>) {
        let (headers, mut icrc) = (self.headers(), Icrc::new(crc32));
        let (mut data, mut buffer, mut ends) = (&packets.payload[..], Vec::new(), Vec::new());
        for packet in &packets.headers {
            let start = buffer.len();
            let payload;
            (payload, data) = data.split_at(packet.payload as usize);
            buffer.extend([packet.headers(), payload, packet.pad()].concat());
            buffer.extend(icrc.next(&headers, &buffer[start..]).unwrap());
            assert_eq!(Packet::parse(&buffer[start..]).unwrap().payload, payload);
            ends.push(buffer.len());
        }
        (buffer, ends)
    }

    fn enqueue(&mut self, bytes: &[u8], has_arrived: bool) {
        let frame = Frame {
            headers: self.headers(),
            bytes: bytes.to_vec(),
            has_arrived,
        };
        assert!(frame.is_intact());
        self.queue.push(frame);
        self.id = self.id.wrapping_add(1);
    }

    /// Sends a packet that lacks only its ICRC.
    pub(crate) fn send_packet(&mut self, packet: &[u8]) {
        let icrc = Icrc::new(crc32).next(&self.headers(), packet).unwrap();
        self.enqueue(&[packet, &icrc].concat(), false);
    }

    pub(crate) fn send(&mut self, batch: &GsoBatch, packets: &Packets) {
        let (buffer, ends) = self.lay_out(packets);
        let cuts =
            (1..=batch.packets() as usize).map(|nth| batch.bytes().min(nth * batch.segment()));
        assert!(cuts.eq(ends), "offload would cut it elsewhere");
        assert_eq!(buffer.len(), batch.bytes());
        assert!(batch.packets() <= self.limits.packets.max(1));
        assert!(batch.packets() == 1 || batch.bytes() <= self.limits.bytes);
        for segment in buffer.chunks(batch.segment()) {
            self.enqueue(segment, false);
        }
        self.batches.push(batch.packets());
    }

    pub(crate) fn record_loopback(&mut self, run: &PacketRun, packets: &Packets) {
        let (buffer, ends) = self.lay_out(packets);
        assert_eq!(buffer.len(), run.wire_bytes());
        for (start, end) in [0].iter().chain(&ends).zip(&ends) {
            self.enqueue(&buffer[*start..*end], true);
        }
        self.loopbacks.push(run.count());
    }
}
