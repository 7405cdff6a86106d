// SPDX-License-Identifier: GPL-2.0

//! Cuts a message into the packets that are sent.

use super::constants::{BTH_LEN, ICRC_LEN, XRCETH_LEN};
use super::header::{sequence_word, Header, Reth, MAX_HEADER_LEN, SRQ_MASK};
use super::hint::Hint;
use super::opcode::{Kind, Opcode, Position, Transport};
use super::packet::Packet;
use super::payload::Data;
use crate::units::{Mtu, Psn};
use core::ops::Range;

/// AckReq is set on the packet before each PSN that is a multiple of this, to keep the window open.
/// At every MTU, this many packets fill a whole number of GSO buffers.
pub(crate) const ACK_INTERVAL: u32 = 60;

/// Where the payload of a run comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The buffer of the request at this index, from this offset on.
    #[allow(missing_docs)]
    Request { index: u32, offset: u32 },
    /// Memory that the peer is reading, from the start of the range.
    Remote(Reth),
    /// There is no payload.
    Nothing,
}

/// Consecutive packets of one message that are ready to be sent.
#[derive(Clone, Copy, Debug)]
pub struct PacketRun {
    /// The headers of the message, with the PSN of the run's first packet.
    pub(crate) header: Header,
    pub(crate) mtu: Mtu,
    /// How many packets of the message come before the run.
    pub(crate) skipped: u32,
    /// The bytes of payload from the start of the run to the end of the message.
    pub(crate) remaining: u32,
    /// How many packets the run has, which is at least one.
    pub(crate) count: u32,
    pub(crate) source: Source,
    /// The index of its WQE, if it is a request.
    pub(crate) index: u32,
    /// Whether another packet is about to be sent, so that the run's last need not set AckReq.
    pub(crate) is_followed: bool,
    /// Only a run of one packet has one, and no run follows it in a batch.
    pub(crate) hint: Hint,
    /// If it is XRC: the SRQ that a request names, or zero in a response.
    pub(crate) xrc: Option<u32>,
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

/// A header template for the MIDDLE packets of a run, which differ only in the last word of the BTH.
/// It is quicker than [`PacketRun::packet`].
#[derive(Clone, Default)]
pub struct Middles {
    /// Their indices in the run.
    indices: Range<u32>,
    /// The PSN of the run's first packet.
    psn: Psn,
    common: [u8; 8],
    xrceth: Option<[u8; XRCETH_LEN]>,
    payload: u32,
    /// The run's [`PacketRun::stop_index`], if its packets can set AckReq.
    stop_index: Option<u32>,
}

impl Middles {
    /// Returns the BTH and payload length of packet `index` of the run, if it is a MIDDLE packet.
    #[inline]
    pub fn get(&self, index: u32) -> Option<([u8; BTH_LEN], u32)> {
        self.indices.contains(&index).then_some(())?;
        let ack_request = (self.stop_index).is_some_and(|stop| sets_ack_req(self.psn, index, stop));
        let mut bth = [0; BTH_LEN];
        *bth.first_chunk_mut()? = self.common;
        *bth.last_chunk_mut()? = sequence_word(self.psn.plus(index), ack_request).to_be_bytes();
        Some((bth, self.payload))
    }

    /// What follows each BTH, if the run is an XRC request.
    #[inline]
    pub fn xrceth(&self) -> Option<&[u8; XRCETH_LEN]> {
        self.xrceth.as_ref()
    }
}

/// Whether to set AckReq: on every 60th PSN, and on the last packet before sending stops.
#[inline]
fn sets_ack_req(first: Psn, index: u32, stop_index: u32) -> bool {
    index == stop_index || first.plus(index).get() % ACK_INTERVAL == ACK_INTERVAL - 1
}

#[inline]
fn pad_for(payload: u32) -> u8 {
    (payload.wrapping_neg() & 3) as u8
}

impl PacketRun {
    /// Returns a run of one packet with no payload.
    #[inline]
    pub(crate) fn bare(header: Header, is_xrc: bool) -> Self {
        Self {
            header,
            mtu: Mtu::default(),
            skipped: 0,
            remaining: 0,
            count: 1,
            source: Source::Nothing,
            index: 0,
            is_followed: false,
            hint: Hint::default(),
            xrc: is_xrc.then_some(0),
        }
    }

    /// The headers of the message, with the PSN of the run's first packet.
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

    /// How many packets it has, which is at least one.
    #[inline]
    pub fn count(&self) -> u32 {
        self.count
    }

    /// The length of all its packets, each from its BTH to its ICRC.
    #[inline]
    pub fn wire_bytes(&self) -> usize {
        let Some(between) = self.count.checked_sub(2) else {
            return self.wire_len(0);
        };
        (self.wire_len(1).wrapping_mul(between as usize))
            .wrapping_add(self.wire_len(0))
            .wrapping_add(self.wire_len(between.wrapping_add(1)))
    }

    /// Returns packet `index`, if the run has that many.
    #[inline(always)]
    pub fn packet(&self, index: u32) -> Option<Outgoing> {
        (index < self.count).then_some(())?;
        let (position, payload) = self.position_and_payload(index);
        let opcode = self.opcode(position)?;
        let ack_request =
            self.needs_acks() && sets_ack_req(self.header.psn, index, self.stop_index());
        let mut bth = (self.header).bth(opcode, index, pad_for(payload), ack_request);
        bth[4] = self.hint.bits();
        let mut packet = Outgoing {
            headers: [0; MAX_HEADER_LEN],
            headers_len: opcode.header_len.into(),
            payload,
        };
        self.header
            .encode(opcode, bth, self.xrc.unwrap_or(0), &mut packet.headers)?;
        Some(packet)
    }

    /// Returns the template for its MIDDLE packets, if it has any.
    #[inline]
    pub fn middles(&self) -> Option<Middles> {
        let indices = u32::from(self.skipped == 0)..self.packets_before_last();
        (!indices.is_empty() && self.hint == Hint::default()).then_some(())?;
        let opcode = self.opcode(Position::Middle)?;
        let bth = self.header.bth(opcode, 0, 0, false);
        Some(Middles {
            indices,
            common: *bth.first_chunk()?,
            xrceth: self.xrc.filter(|_| opcode.has.xrceth).map(u32::to_be_bytes),
            psn: self.header.psn,
            payload: self.mtu.bytes(),
            stop_index: self.needs_acks().then(|| self.stop_index()),
        })
    }

    /// Addresses an XRC request to the SRQ that `number` gives for its index. Any other run is left alone.
    #[inline(always)]
    pub(crate) fn name_srq(&mut self, number: impl FnOnce(u32) -> u32) {
        if let Some(srq) = &mut self.xrc {
            *srq = number(self.index) & SRQ_MASK;
        }
    }

    #[inline]
    fn opcode(&self, position: Position) -> Option<&'static Opcode> {
        self.header.opcode(position, self.xrc.is_some())
    }

    /// Whether an opcode exists for the message.
    #[inline]
    pub(crate) fn is_defined(&self) -> bool {
        self.opcode(Position::Only).is_some()
    }

    /// The PSN after those that the run takes. A READ request takes one for each response packet.
    #[inline]
    pub(crate) fn end_psn(&self) -> Psn {
        self.header.psn.plus(match self.header.kind {
            Kind::Read => self.mtu.packets_for(self.header.remote.length),
            _ => self.count,
        })
    }

    /// How many of its packets come before the last one of the message.
    #[inline]
    pub(crate) fn packets_before_last(&self) -> u32 {
        (self.count).min(self.mtu.packets_for(self.remaining).saturating_sub(1))
    }

    /// The length of packet `index`, from its BTH to its ICRC.
    #[inline]
    pub(crate) fn wire_len(&self, index: u32) -> usize {
        let (position, payload) = self.position_and_payload(index);
        (self.opcode(position))
            .map_or(0, |opcode| usize::from(opcode.header_len))
            .wrapping_add(payload as usize)
            .wrapping_add(pad_for(payload).into())
            .wrapping_add(ICRC_LEN)
    }

    /// Returns one packet that stands for the whole run, and whose payload has not been copied.
    #[inline]
    pub(crate) fn as_packet(&self) -> Packet<'static> {
        let length = self.payload();
        let position = Position::new(self.skipped == 0, length == self.remaining);
        let trailer = Some(self.header.trailer).filter(|_| position.ends());
        Packet {
            header: Header {
                position,
                solicited: self.header.solicited && position.ends(),
                ack_request: self.needs_acks(),
                trailer: trailer.unwrap_or_default(),
                ..self.header
            },
            payload: &[],
            credits: None,
            hint: self.hint,
            xrc: self.xrc,
            merged: Some((self.count, Data::Lent(length))),
        }
    }

    #[inline]
    fn needs_acks(&self) -> bool {
        self.header.transport == Transport::Rc && !self.header.kind.is_response()
    }

    /// The index of the packet after which sending stops. It is past the end if the run is followed.
    #[inline]
    fn stop_index(&self) -> u32 {
        self.count.wrapping_sub((!self.is_followed).into())
    }

    #[inline]
    fn position_and_payload(&self, index: u32) -> (Position, u32) {
        let left = self.remaining.saturating_sub(self.mtu.bytes_in(index));
        let position = Position::new(self.skipped | index == 0, left <= self.mtu.bytes());
        (position, left.min(self.mtu.bytes()))
    }
}
