// SPDX-License-Identifier: GPL-2.0

//! Cuts a message into packets.

use super::header::{Header, Remote, MAX_HEADER_LEN};
use super::opcode::{Position, Transport};
use super::ICRC_LEN;
use crate::Mtu;

/// A long message asks for an ACK this often, to keep the window open.
const ACK_INTERVAL: u32 = 64;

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
        }
    }

    /// Whether an opcode exists for the message.
    pub(crate) fn is_defined(&self) -> bool {
        self.header.opcode(Position::Only).encode().is_some()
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
        (self.header.opcode(position).header_len())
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
        while burst.packets < self.count.min(max_packets) {
            let len = self.wire_len(burst.packets);
            let bytes = burst.bytes.wrapping_add(len);
            if len > segment || bytes > max_bytes {
                break;
            }
            burst.packets = burst.packets.wrapping_add(1);
            burst.bytes = bytes;
            if len < segment {
                break;
            }
        }
        burst.payload = self.remaining.min(self.mtu.bytes_in(burst.packets));
        burst
    }

    /// Packet `index` of the train, if it has that many.
    #[inline]
    pub fn packet(&self, index: u32) -> Option<Outgoing> {
        let later = self.count.checked_sub(index)?.checked_sub(1)?;
        let (position, payload) = self.cut(index);
        let number = self.skipped.wrapping_add(index).wrapping_add(1);
        let header = Header {
            position,
            psn: self.header.psn.plus(index),
            solicited: self.header.solicited && position.ends(),
            // The last packet before a pause asks too: its ACK is what ends the pause.
            ack_request: self.header.transport == Transport::Rc
                && !self.header.kind.is_response()
                && (later == 0 || number % ACK_INTERVAL == 0),
            ..self.header
        };
        let mut headers = [0; MAX_HEADER_LEN];
        header.encode(pad_for(payload), &mut headers)?;
        Some(Outgoing {
            headers,
            headers_len: header.opcode(position).header_len(),
            payload,
        })
    }
}
