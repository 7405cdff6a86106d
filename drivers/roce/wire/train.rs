// SPDX-License-Identifier: GPL-2.0

//! Cuts a message into packets.

use super::header::{sequence_word, Header, Packet, Remote, MAX_HEADER_LEN};
use super::opcode::{Kind, Position, Transport};
use super::{BTH_LEN, ICRC_LEN};
use crate::{Data, Mtu, Operation, Psn, Request};
use core::ops::Range;

/// The packet before each PSN that is a multiple of this asks for an ACK, to keep the window open. So
/// many fill a whole number of offloaded buffers, at any MTU.
pub(crate) const ACK_INTERVAL: u32 = 60;

/// Where a train's payload comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The buffer of the request at this index, from this offset on.
    #[allow(missing_docs)]
    Request { index: u32, offset: u32 },
    /// Memory that the peer is reading, from the start of the range.
    Remote(Remote),
    /// There is no payload.
    Nothing,
}

/// Consecutive packets of one message that are ready to be sent.
#[derive(Clone, Copy, Debug)]
pub struct Train {
    /// The headers of the message, with the PSN of the first packet here.
    pub(crate) header: Header,
    pub(crate) mtu: Mtu,
    /// The packets of the message that came before.
    pub(crate) skipped: u32,
    /// The payload from here to the end of the message.
    pub(crate) remaining: u32,
    /// How many packets may go, which is at least one.
    pub(crate) count: u32,
    pub(crate) source: Source,
    /// If it is a request, the index of that.
    pub(crate) index: u32,
    pub(crate) followers: u32,
    /// How much shorter the last of them is.
    pub(crate) shortfall: u32,
    /// Whether a packet is about to follow, so that its last need not ask for an ACK.
    pub(crate) is_followed: bool,
}

/// The front of a train, cut as UDP segmentation offload needs: every packet is `segment` bytes
/// long but the last, which may be shorter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Burst {
    /// The number of packets.
    pub packets: u32,
    /// The length of the first, from BTH to ICRC.
    pub segment: usize,
    /// The length of them all.
    pub bytes: usize,
    /// How much of that is payload.
    pub payload: u32,
}

/// One packet to send: its headers, then `payload` bytes of the source, its pad and its ICRC.
pub struct Outgoing {
    headers: [u8; MAX_HEADER_LEN],
    headers_len: usize,
    /// The length of the payload.
    pub payload: u32,
}

impl Outgoing {
    /// The transport headers.
    #[inline]
    pub fn headers(&self) -> &[u8] {
        self.headers.get(..self.headers_len).unwrap_or_default()
    }

    /// The bytes that follow the payload.
    #[inline]
    pub fn pad(&self) -> &'static [u8] {
        [0; 3]
            .get(..pad_for(self.payload).into())
            .unwrap_or_default()
    }
}

/// A quicker way to the packets from the middle of a message, which differ only in their last word.
#[derive(Clone, Default)]
pub struct Middles {
    /// Where they are in their train, and the PSN that that starts with.
    indices: Range<u32>,
    psn: Psn,
    common: [u8; 8],
    payload: u32,
    /// The train's pause, if they ask for ACKs.
    pause: Option<u32>,
}

impl Middles {
    /// The headers and payload length of packet `index` of the train, if that is one of them.
    #[inline]
    pub fn get(&self, index: u32) -> Option<([u8; BTH_LEN], u32)> {
        self.indices.contains(&index).then_some(())?;
        let asks = self
            .pause
            .is_some_and(|pause| asks_for_ack(self.psn, index, pause));
        let mut bth = [0; BTH_LEN];
        *bth.first_chunk_mut()? = self.common;
        *bth.last_chunk_mut()? = sequence_word(self.psn.plus(index), asks).to_be_bytes();
        Some((bth, self.payload))
    }
}

/// Whether packet `index` from `psn` asks. The one before a pause does: its ACK is what ends the pause.
#[inline]
fn asks_for_ack(psn: Psn, index: u32, pause: u32) -> bool {
    index == pause || psn.plus(index).get() % ACK_INTERVAL == ACK_INTERVAL - 1
}

#[inline]
fn pad_for(payload: u32) -> u8 {
    (payload.wrapping_neg() & 3) as u8
}

impl Train {
    /// A train of one packet with no payload.
    pub(crate) fn bare(header: Header) -> Self {
        Self {
            header,
            mtu: Mtu::default(),
            skipped: 0,
            remaining: 0,
            count: 1,
            source: Source::Nothing,
            index: 0,
            followers: 0,
            shortfall: 0,
            is_followed: false,
        }
    }

    /// Whether an opcode exists for the message.
    pub(crate) fn is_defined(&self) -> bool {
        self.header.opcode(Position::Only).is_some()
    }

    /// The headers of the message.
    #[inline]
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Where the payload comes from.
    #[inline]
    pub fn source(&self) -> Source {
        self.source
    }

    /// The length of the payload of all its packets.
    #[inline]
    pub fn payload(&self) -> u32 {
        self.remaining.min(self.mtu.bytes_in(self.count))
    }

    /// How many packets may go.
    #[inline]
    pub fn count(&self) -> u32 {
        self.count
    }

    /// If it is a request of one packet: how many of the requests after it are ready to go, and are
    /// each one packet of the same length. The last may be shorter.
    #[inline]
    pub fn followers(&self) -> u32 {
        self.followers
    }

    /// The index of the request that is its next follower, if it has one.
    #[inline]
    pub fn next_follower(&self) -> Option<u32> {
        (self.followers != 0).then(|| self.index.wrapping_add(1))
    }

    /// If `request` could follow it, by how many bytes that packet is the shorter.
    #[inline]
    pub(crate) fn shortfall_of(&self, request: &Request) -> Option<u32> {
        let (kind, trailer) = match (request.operation, self.header.kind) {
            _ if request.fence => return None,
            (Operation::Read { .. }, Kind::Read) => {
                return (request.length == self.header.remote.length).then_some(0)
            }
            (_, Kind::Read) => return None,
            (Operation::Send(trailer), _) => (Kind::Send, trailer),
            (Operation::Write { trailer, .. }, _) => (Kind::Write, trailer),
            _ => return None,
        };
        let size = |header: &Header, length: u32| {
            let headers = header.opcode(Position::Only)?.header_len;
            length.checked_add(pad_for(length).wrapping_add(headers).into())
        };
        let other = Header {
            kind,
            trailer,
            ..self.header
        };
        (size(&self.header, self.remaining)?.checked_sub(size(&other, request.length)?))
            .filter(|_| request.length <= self.mtu.bytes())
    }

    /// Makes it the train of its next follower, which is `request`.
    #[inline]
    pub fn pass_to(&mut self, request: &Request) {
        let header = &mut self.header;
        let length = request.length;
        let mut psns = 1;
        match request.operation {
            Operation::Send(trailer) => (header.kind, header.trailer) = (Kind::Send, trailer),
            Operation::Write {
                address,
                key,
                trailer,
            } => {
                (header.kind, header.trailer) = (Kind::Write, trailer);
                header.remote = Remote {
                    address,
                    key,
                    length,
                };
            }
            Operation::Read { address, key } => {
                header.remote = Remote {
                    address,
                    key,
                    length,
                };
                psns = self.mtu.packets_for(length);
            }
            _ => {}
        }
        header.psn = header.psn.plus(psns);
        header.solicited = request.is_solicited();
        self.followers = self.followers.saturating_sub(1);
        self.index = self.index.wrapping_add(1);
        if let Source::Request { index, .. } = &mut self.source {
            (*index, self.remaining) = (self.index, length);
        }
    }

    /// All its packets as one, whose payload stays where it is.
    #[inline]
    pub(crate) fn as_whole(&self) -> Packet<'static> {
        let length = self.payload();
        let position = Position::new(self.skipped == 0, length == self.remaining);
        let trailer = Some(self.header.trailer).filter(|_| position.ends());
        Packet {
            header: Header {
                position,
                solicited: self.header.solicited && position.ends(),
                ack_request: self.wants_acks(),
                trailer: trailer.unwrap_or_default(),
                ..self.header
            },
            payload: &[],
            several: Some((self.count, Data::Lent(length))),
        }
    }

    /// The length of all its packets, from each BTH to its ICRC.
    #[inline]
    pub fn wire_bytes(&self) -> usize {
        let Some(between) = self.count.checked_sub(2) else {
            return self.wire_len(0);
        };
        (self.wire_len(1).wrapping_mul(between as usize))
            .wrapping_add(self.wire_len(0))
            .wrapping_add(self.wire_len(between.wrapping_add(1)))
    }

    #[inline]
    fn wants_acks(&self) -> bool {
        self.header.transport == Transport::Rc && !self.header.kind.is_response()
    }

    /// The position and payload length of packet `index`.
    #[inline]
    fn cut(&self, index: u32) -> (Position, u32) {
        let left = self.remaining.saturating_sub(self.mtu.bytes_in(index));
        let position = Position::new(self.skipped | index == 0, left <= self.mtu.bytes());
        (position, left.min(self.mtu.bytes()))
    }

    #[inline]
    fn wire_len(&self, index: u32) -> usize {
        let (position, payload) = self.cut(index);
        (self.header.opcode(position))
            .map_or(0, |opcode| usize::from(opcode.header_len))
            .wrapping_add(payload as usize)
            .wrapping_add(pad_for(payload).into())
            .wrapping_add(ICRC_LEN)
    }

    /// The longest burst within the limits. It has one packet however low they are.
    #[inline]
    pub fn burst(&self, max_packets: u32, max_bytes: usize) -> Burst {
        let segment = self.wire_len(0);
        let mut burst = Burst {
            packets: 1,
            segment,
            bytes: segment,
            payload: 0,
        };
        let limit = self.count.min(max_packets);
        // All between the first and the last are of one length, so they can be taken at once.
        if limit > 2 && self.wire_len(1) == segment {
            let room = max_bytes.checked_div(segment).unwrap_or(0).max(1);
            burst.packets = (limit.wrapping_sub(1) as usize).min(room) as u32;
            burst.bytes = segment.wrapping_mul(burst.packets as usize);
        }
        if burst.packets < limit {
            let len = self.wire_len(burst.packets);
            let bytes = burst.bytes.wrapping_add(len);
            if len <= segment && bytes <= max_bytes {
                (burst.packets, burst.bytes) = (burst.packets.wrapping_add(1), bytes);
            }
        }
        burst.payload = self.remaining.min(self.mtu.bytes_in(burst.packets));
        burst
    }

    /// How many of its packets can join another train's burst. The last of its message is kept
    /// back, since whether that asks for an ACK depends on what comes after it.
    #[inline]
    pub(crate) fn joinable(&self) -> u32 {
        (self.count).min(self.mtu.packets_for(self.remaining).saturating_sub(1))
    }

    /// Adds to `burst`, which must be the whole of the train before it, as much as the limits allow,
    /// and returns that part. The `payload` of `burst` stays that of the first train.
    #[inline]
    pub fn join(&self, burst: &mut Burst, max_packets: u32, max_bytes: usize) -> Option<Burst> {
        let packets = max_packets.checked_sub(burst.packets)?.min(self.joinable());
        let bytes = max_bytes.checked_sub(burst.bytes)?;
        let fits = packets != 0 && bytes >= burst.segment;
        let is_even = burst.bytes == burst.segment.wrapping_mul(burst.packets as usize);
        (fits && is_even && self.wire_len(0) == burst.segment).then_some(())?;
        let part = self.burst(packets, bytes);
        burst.packets = burst.packets.wrapping_add(part.packets);
        burst.bytes = burst.bytes.wrapping_add(part.bytes);
        Some(part)
    }

    /// The burst of it and all its followers. Its `payload` is that of the first.
    #[inline]
    pub fn convoy(&self) -> Burst {
        let (packets, segment) = (self.followers.saturating_add(1), self.wire_len(0));
        Burst {
            packets,
            segment,
            bytes: segment
                .wrapping_mul(packets as usize)
                .wrapping_sub(self.shortfall as usize),
            payload: self.remaining,
        }
    }

    /// The index of the packet after which nothing is about to follow, or else one that it lacks.
    #[inline]
    fn pause(&self) -> u32 {
        self.count.wrapping_sub((!self.is_followed).into())
    }

    /// Its packets from the middle of the message, if it has any.
    #[inline]
    pub fn middles(&self) -> Option<Middles> {
        let indices = u32::from(self.skipped == 0)..self.joinable();
        (!indices.is_empty()).then_some(())?;
        let bth = self
            .header
            .bth(self.header.opcode(Position::Middle)?, 0, 0, false);
        Some(Middles {
            indices,
            common: *bth.first_chunk()?,
            psn: self.header.psn,
            payload: self.mtu.bytes(),
            pause: self.wants_acks().then(|| self.pause()),
        })
    }

    /// Packet `index` of the train, if it has that many.
    #[inline]
    pub fn packet(&self, index: u32) -> Option<Outgoing> {
        (index < self.count).then_some(())?;
        let (position, payload) = self.cut(index);
        let opcode = self.header.opcode(position)?;
        let asks = self.wants_acks() && asks_for_ack(self.header.psn, index, self.pause());
        let bth = self.header.bth(opcode, index, pad_for(payload), asks);
        let mut packet = Outgoing {
            headers: [0; MAX_HEADER_LEN],
            headers_len: opcode.header_len.into(),
            payload,
        };
        self.header.encode(opcode, bth, &mut packet.headers)?;
        Some(packet)
    }
}
