// SPDX-License-Identifier: GPL-2.0

//! Parses received packets.

use super::constants::{BTH_LEN, DEFAULT_PKEY, ICRC_LEN, XRCETH_LEN};
use super::header::{Aeth, Flush, Header, ImmOrInv, Syndrome};
use super::header::{ACK_REQUEST, PAD_SHIFT, SOLICITED, SRQ_MASK, VERSION_MASK};
use super::hint::Hint;
use super::opcode::{Opcode, Position, With};
use super::payload::{Data, StridedPayload};
use crate::units::{Key, Psn, Qpn};

/// Why bytes are not a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Malformed {
    /// They are too short for their headers, pad and ICRC.
    Truncated,
    /// The opcode, header version or syndrome is not defined.
    Unknown,
    /// The opcode forbids a payload, or the payload is not padded to four bytes.
    Payload,
}

/// A received packet, whose lengths have been checked.
///
/// # Examples
///
/// ```
/// use roce::wire::{Kind, Malformed, Packet};
///
/// // An RC SEND ONLY for QP 0x12 with PSN 7: a BTH, two bytes, two of pad, and an ICRC.
/// let bytes = b"\x04\x20\xff\xff\0\0\0\x12\x80\0\0\x07hi\0\0ICRC";
/// let packet = Packet::parse(bytes)?;
/// assert_eq!((packet.header.kind, packet.header.psn.get()), (Kind::Send, 7));
/// assert_eq!(packet.payload, b"hi");
/// assert_eq!(Packet::parse(&bytes[..12]).err(), Some(Malformed::Truncated));
/// # Ok::<(), Malformed>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Packet<'a> {
    /// Its headers.
    pub header: Header,
    /// Its payload, without the pad.
    pub payload: &'a [u8],
    /// The credit code, if it has an AETH that is an ACK.
    pub(crate) credits: Option<u8>,
    pub(crate) hint: Hint,
    /// If it is XRC: the SRQ that a request names, or zero in a response.
    pub(crate) xrc: Option<u32>,
    /// If it stands for several packets, this is their number and their payload.
    pub(super) merged: Option<(u32, Data<'a>)>,
}

impl<'a> Packet<'a> {
    /// Parses a UDP payload. Checking its ICRC is left to [`Icrc`](crate::wire::icrc::Icrc).
    #[inline(always)]
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let (covered, _) = bytes
            .split_last_chunk::<ICRC_LEN>()
            .ok_or(Malformed::Truncated)?;
        let mut input = Reader(covered);

        let [opcode, flags] = input.take()?;
        let opcode = Opcode::decode(opcode)
            .filter(|_| flags & VERSION_MASK == 0)
            .ok_or(Malformed::Unknown)?;
        let Opcode {
            transport,
            is_xrc,
            kind,
            position,
            with,
            ref has,
            ..
        } = *opcode;
        let pkey = u16::from_be_bytes(input.take()?);
        let destination = input.u32()?;
        let sequence = input.u32()?;
        let mut header = Header {
            transport,
            kind,
            position,
            solicited: flags & SOLICITED != 0,
            ack_request: sequence & ACK_REQUEST != 0,
            // The top bit is membership, and a full member accepts either kind.
            foreign_pkey: pkey | 0x8000 != DEFAULT_PKEY,
            destination: Qpn::new(destination),
            psn: Psn::new(sequence),
            ..Header::default()
        };

        let xrc = match has.xrceth {
            true => Some(input.u32()? & SRQ_MASK),
            false => is_xrc.then_some(0),
        };
        if has.deth {
            header.qkey = input.u32()?;
            header.source = Qpn::new(input.u32()?);
        }
        if has.feth {
            header.flush = Flush(input.u32()? as u8 & 0x3f);
        }
        if has.reth || has.atomic_eth {
            header.remote.address = input.u64()?;
            header.remote.key = Key(input.u32()?);
        }
        if has.reth {
            header.remote.length = input.u32()?;
        }
        if has.atomic_eth {
            header.operand = input.u64()?;
            header.compare = input.u64()?;
        }
        let mut credits = None;
        if has.aeth {
            let [syndrome, a, b, c] = input.take()?;
            header.aeth = Aeth {
                syndrome: Syndrome::decode(syndrome).ok_or(Malformed::Unknown)?,
                msn: u32::from_be_bytes([0, a, b, c]),
            };
            credits = (header.aeth.syndrome == Syndrome::Ack).then_some(syndrome & 0x1f);
        }
        if has.atomic_ack_eth {
            header.operand = input.u64()?;
        }
        header.trailer = match with {
            With::Nothing => ImmOrInv::None,
            With::Immediate => ImmOrInv::Immediate(input.take()?),
            With::Invalidate => ImmOrInv::Invalidate(Key(input.u32()?)),
        };

        let padded = input.0;
        if padded.len() % 4 != 0 || !(kind.has_payload() || padded.is_empty()) {
            return Err(Malformed::Payload);
        }
        let pad = usize::from((flags >> PAD_SHIFT) & 3);
        let payload = (padded.len().checked_sub(pad))
            .and_then(|length| padded.get(..length))
            .ok_or(Malformed::Truncated)?;
        Ok(Self {
            header,
            payload,
            credits,
            hint: Hint::from_bits((destination >> 24) as u8),
            xrc,
            merged: None,
        })
    }

    /// Whether a UDP payload starts with the opcode of a MIDDLE response to a READ.
    #[inline]
    pub fn is_middle_response(bytes: &[u8]) -> bool {
        bytes.first().is_some_and(|opcode| opcode & 0x1f == 0x0e)
    }

    /// Whether its opcode is one of XRC's. Its header gives the transport as RC.
    #[inline]
    pub fn is_xrc(&self) -> bool {
        self.xrc.is_some()
    }

    /// The number in its XRCETH, which every packet of an XRC request has.
    #[inline]
    pub fn srq_number(&self) -> Option<u32> {
        self.xrc.filter(|_| !self.header.kind.is_response())
    }

    /// Returns all of a single packet but its payload, for a host that keeps that apart.
    #[inline]
    pub fn without_payload(&self) -> Packet<'static> {
        Packet {
            header: self.header,
            payload: &[],
            credits: self.credits,
            hint: self.hint,
            xrc: self.xrc,
            merged: None,
        }
    }

    /// Merges the packets that follow into this one, up to `limit` in all, while they are the next
    /// MIDDLE packets of its message. `buffer` starts with this packet and has one every `segment`
    /// bytes. Call it only if [`Qp::is_next`](crate::Qp::is_next) is true of this packet.
    #[inline]
    pub fn extend(&mut self, buffer: &'a [u8], segment: usize, limit: u32) -> Option<()> {
        (self.header.position == Position::Middle).then_some(())?;
        let common = buffer.first_chunk::<8>()?;
        let xrceth_of = |packet: &'a [u8]| packet.get(BTH_LEN..)?.first_chunk::<XRCETH_LEN>();
        let xrceth = self.srq_number().and_then(|_| xrceth_of(buffer));
        let (mut count, mut rest) = (1, buffer.get(segment..)?);
        while let Some((next, after)) = rest.split_at_checked(segment).filter(|_| count < limit) {
            let (start, sequence) = next.split_first_chunk()?;
            let sequence = u32::from_be_bytes(*sequence.first_chunk()?);
            if start != common
                || Psn::new(sequence) != self.header.psn.plus(count)
                || (xrceth.is_some() && xrceth_of(next) != xrceth)
            {
                break;
            }
            self.header.ack_request |= sequence & ACK_REQUEST != 0;
            (count, rest) = (count.wrapping_add(1), after);
        }
        let payloads = StridedPayload {
            bytes: buffer.get(xrceth.map_or(BTH_LEN, |_| BTH_LEN + XRCETH_LEN)..)?,
            length: self.payload.len() as u32,
            stride: segment as u32,
            count,
        };
        self.merged = Some((count, Data::Spaced(payloads)));
        Some(())
    }

    #[inline]
    pub(crate) fn data(&self) -> Data<'a> {
        self.merged
            .map_or(Data::Bytes(self.payload), |(_, data)| data)
    }

    #[inline]
    pub(crate) fn length(&self) -> u32 {
        self.data().length()
    }

    /// How many packets it stands for.
    #[inline]
    pub fn psns(&self) -> u32 {
        self.merged.map_or(1, |(packets, _)| packets)
    }
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    #[inline]
    fn take<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (field, rest) = self.0.split_first_chunk().ok_or(Malformed::Truncated)?;
        self.0 = rest;
        Ok(*field)
    }

    #[inline]
    fn u32(&mut self) -> Result<u32, Malformed> {
        self.take().map(u32::from_be_bytes)
    }

    #[inline]
    fn u64(&mut self) -> Result<u64, Malformed> {
        self.take().map(u64::from_be_bytes)
    }
}
