// SPDX-License-Identifier: GPL-2.0

//! Turns trains into frames as segmentation offload would, checking each burst on the way.

use crate::Machine;
use roce::wire::icrc::Icrc;
use roce::wire::{Packet, Source, Train, UDP_PORT};
use roce::{Access, Fault, Instant, Unsent, Wire};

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
}

impl Frame {
    pub(crate) fn is_intact(&self) -> bool {
        Icrc::new(&self.headers, crc32).unwrap().verify(&self.bytes)
    }
}

pub struct Nic {
    side: u8,
    id: u16,
    pub max_packets: u32,
    pub max_bytes: usize,
    /// The chance that the queue is full.
    pub congestion: f32,
    /// The queue is full until this time.
    pub stopped_until: Instant,
    /// The packets in each burst sent.
    pub bursts: Vec<u32>,
    pub(crate) now: Instant,
    pub(crate) queue: Vec<Frame>,
}

impl Nic {
    pub(crate) fn new(side: usize) -> Self {
        Self {
            side: side as u8,
            id: 0,
            max_packets: 64,
            max_bytes: 65_000,
            congestion: 0.0,
            stopped_until: Instant(0),
            bursts: Vec::new(),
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
}

impl Machine {
    fn gather(&mut self, source: Source, length: u32) -> Result<Vec<u8>, Fault> {
        let bytes = match source {
            Source::Request { index, offset } => {
                self.touch(self.requests[index as usize].denied)?;
                &self.requests[index as usize].buffer[offset as usize..]
            }
            // No key is checked for an empty response.
            Source::Remote(range) if range.length != 0 => {
                let range = self.reach(range, Access::REMOTE_READ)?;
                &self.memory[range]
            }
            _ => &[],
        };
        Ok(bytes[..length as usize].to_vec())
    }
}

impl Wire for Machine {
    fn transmit(&mut self, train: &Train) -> Result<u32, Unsent> {
        self.calls += 1;
        if self.nic.now < self.nic.stopped_until || self.rng.f32() < self.nic.congestion {
            return Err(Unsent::Busy);
        }
        let burst = train.burst(self.nic.max_packets, self.nic.max_bytes);
        let packets: Vec<_> = (0..burst.packets)
            .map(|index| train.packet(index).expect("the burst outruns its train"))
            .collect();
        let length = packets.iter().map(|packet| packet.payload).sum();
        let data = self.gather(train.source(), length).map_err(Unsent::Fault)?;

        let nic = &mut self.nic;
        let mut icrc = Icrc::new(&nic.headers(), crc32).unwrap();
        let mut data = &data[..];
        let mut aggregate = Vec::new();
        for packet in &packets {
            let start = aggregate.len();
            assert_eq!(start % burst.segment, 0, "a short packet is not the last");
            let payload;
            (payload, data) = data.split_at(packet.payload as usize);
            aggregate.extend([packet.headers(), payload, packet.pad()].concat());
            aggregate.extend(icrc.next(&aggregate[start..]).unwrap());
            assert!(aggregate.len() - start <= burst.segment);
            assert_eq!(Packet::parse(&aggregate[start..]).unwrap().payload, payload);
        }
        assert_eq!(aggregate.len(), burst.bytes);
        assert!(burst.packets <= nic.max_packets.max(1));
        assert!(burst.packets == 1 || burst.bytes <= nic.max_bytes);

        for segment in aggregate.chunks(burst.segment) {
            let frame = Frame {
                headers: nic.headers(),
                bytes: segment.to_vec(),
            };
            assert!(frame.is_intact());
            nic.queue.push(frame);
            nic.id = nic.id.wrapping_add(1);
        }
        nic.bursts.push(burst.packets);
        Ok(burst.packets)
    }
}
