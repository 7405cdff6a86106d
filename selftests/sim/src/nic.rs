// SPDX-License-Identifier: GPL-2.0

//! Turns trains into frames as segmentation offload would, checking each burst on the way, or
//! hands them to the peer whole as between two QPs of one device.

use crate::Machine;
use roce::wire::icrc::Icrc;
use roce::wire::{Burst, Outgoing, Packet, Source, Train, UDP_PORT};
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
    /// Whether its train was handed over whole, so that it is only for the capture.
    pub(crate) has_arrived: bool,
}

impl Frame {
    pub(crate) fn is_intact(&self) -> bool {
        Icrc::new(crc32).verify(&self.headers, &self.bytes)
    }
}

/// Packets, and the payload of them all.
struct Cargo {
    packets: Vec<Outgoing>,
    data: Vec<u8>,
}

impl Cargo {
    fn append(&mut self, other: Self) {
        self.packets.extend(other.packets);
        self.data.extend(other.data);
    }
}

pub struct Nic {
    side: u8,
    id: u16,
    pub max_packets: u32,
    pub max_bytes: usize,
    /// The most requests that can share a burst with the one before them.
    pub max_followers: u32,
    /// Whether a burst can go on into the next long message.
    pub joins: bool,
    /// The chance that a train is offered whole, when it would overtake nothing.
    pub directness: f32,
    /// The chance that the queue is full.
    pub congestion: f32,
    /// The chance that a train is kept for a later turn.
    pub deferral: f32,
    /// The queue is full until this time.
    pub stopped_until: Instant,
    /// The queue is full once, after this many more bursts.
    pub bursts_left: Option<u32>,
    /// The packets in each burst sent.
    pub bursts: Vec<u32>,
    /// And in each train that was taken whole.
    pub wholes: Vec<u32>,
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
            max_followers: 0,
            joins: false,
            directness: 0.0,
            congestion: 0.0,
            deferral: 0.0,
            stopped_until: Instant(0),
            bursts_left: None,
            bursts: Vec::new(),
            wholes: Vec::new(),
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
    fn lay_out(&self, cargo: &Cargo) -> (Vec<u8>, Vec<usize>) {
        let (headers, mut icrc) = (self.headers(), Icrc::new(crc32));
        let (mut data, mut aggregate, mut ends) = (&cargo.data[..], Vec::new(), Vec::new());
        for packet in &cargo.packets {
            let start = aggregate.len();
            let payload;
            (payload, data) = data.split_at(packet.payload as usize);
            aggregate.extend([packet.headers(), payload, packet.pad()].concat());
            aggregate.extend(icrc.next(&headers, &aggregate[start..]).unwrap());
            assert_eq!(Packet::parse(&aggregate[start..]).unwrap().payload, payload);
            ends.push(aggregate.len());
        }
        (aggregate, ends)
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

    fn send(&mut self, burst: Burst, cargo: &Cargo) -> u32 {
        let (aggregate, ends) = self.lay_out(cargo);
        let cuts = (1..=burst.packets as usize).map(|nth| burst.bytes.min(nth * burst.segment));
        assert!(cuts.eq(ends), "offload would cut it elsewhere");
        assert_eq!(aggregate.len(), burst.bytes);
        assert!(burst.packets <= self.max_packets.max(1));
        assert!(burst.packets == 1 || burst.bytes <= self.max_bytes);
        for segment in aggregate.chunks(burst.segment) {
            self.enqueue(segment, false);
        }
        self.bursts.push(burst.packets);
        burst.packets
    }

    fn record_whole(&mut self, train: &Train, cargo: &Cargo) {
        let (aggregate, ends) = self.lay_out(cargo);
        assert_eq!(aggregate.len(), train.wire_bytes());
        for (start, end) in [0].iter().chain(&ends).zip(&ends) {
            self.enqueue(&aggregate[*start..*end], true);
        }
        self.wholes.push(train.count());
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

    /// The first `count` packets of a train.
    fn load(&mut self, train: &Train, count: u32) -> Result<Cargo, Fault> {
        let packet = |index| {
            let packet = train.packet(index).expect("the burst outruns its train");
            if let Some((headers, payload)) = train.middles().and_then(|all| all.get(index)) {
                assert_eq!((&headers[..], payload), (packet.headers(), packet.payload));
            }
            packet
        };
        let packets: Vec<_> = (0..count).map(packet).collect();
        let length = packets.iter().map(|packet| packet.payload).sum();
        let data = self.gather(train.source(), length)?;
        Ok(Cargo { packets, data })
    }

    /// A train and all its followers, unless one of them has a fault.
    fn load_convoy(&mut self, mut train: Train) -> Option<Cargo> {
        let mut convoy = self.load(&train, 1).ok()?;
        while let Some(index) = train.next_follower() {
            assert!((index as usize) < self.fetched, "it has not been fetched");
            train.pass_to(&self.requests[index as usize].request);
            convoy.append(self.load(&train, 1).ok()?);
        }
        Some(convoy)
    }

    /// Adds the start of the next message to a burst, unless it has a fault.
    fn join(&mut self, sequel: &Train, burst: &mut Burst, cargo: &mut Cargo) -> Option<()> {
        let mut longer = *burst;
        let part = sequel.join(&mut longer, self.nic.max_packets, self.nic.max_bytes)?;
        let rest = self.load(sequel, part.packets).ok()?;
        assert_eq!(rest.data.len(), part.payload as usize);
        cargo.append(rest);
        *burst = longer;
        Some(())
    }

    /// Offers the peer a train whole, and says whether it took it.
    fn hand_over(&mut self, train: &Train) -> Result<bool, Fault> {
        let would_overtake = || self.nic.queue.iter().any(|frame| !frame.has_arrived);
        if self.neighbour.is_none() || would_overtake() || self.rng.f32() >= self.nic.directness {
            return Ok(false);
        }
        let cargo = self.load(train, train.count())?;
        assert_eq!(cargo.data.len(), train.payload() as usize);
        let peer = self.neighbour.as_mut().unwrap();
        let is_taken = peer.offer(self.nic.now, train, cargo.data.clone());
        if is_taken {
            self.nic.record_whole(train, &cargo);
        }
        Ok(is_taken)
    }
}

impl Wire for Machine {
    fn room_behind(&self, train: &Train) -> u32 {
        let nic = &self.nic;
        let room = (nic.max_bytes / train.wire_bytes()).min(nic.max_packets as usize);
        (room as u32).saturating_sub(1).min(nic.max_followers)
    }

    fn transmit(&mut self, train: &Train, sequel: Option<&Train>) -> Result<u32, Unsent> {
        self.calls += 1;
        let is_full = self.nic.bursts_left == Some(0) || self.nic.now < self.nic.stopped_until;
        self.nic.bursts_left = self.nic.bursts_left.and_then(|left| left.checked_sub(1));
        if is_full || self.rng.f32() < self.nic.congestion {
            return Err(Unsent::Busy);
        }
        if self.rng.f32() < self.nic.deferral {
            self.pager.wanted = true;
            return Err(Unsent::Deferred);
        }
        if self.hand_over(train).map_err(Unsent::Fault)? {
            return Ok(train.count());
        }
        if train.followers() != 0 {
            if let Some(convoy) = self.load_convoy(*train) {
                return Ok(self.nic.send(train.convoy(), &convoy));
            }
        }
        let mut burst = train.burst(self.nic.max_packets, self.nic.max_bytes);
        let mut cargo = self.load(train, burst.packets).map_err(Unsent::Fault)?;
        assert_eq!(cargo.data.len(), burst.payload as usize);
        if let Some(sequel) = sequel.filter(|_| self.nic.joins && burst.packets == train.count()) {
            self.join(sequel, &mut burst, &mut cargo);
        }
        Ok(self.nic.send(burst, &cargo))
    }
}
