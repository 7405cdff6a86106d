// SPDX-License-Identifier: GPL-2.0

//! The transport headers, and how they are encoded.

use super::constants::{BTH_LEN, DEFAULT_PKEY};
use super::opcode::{Kind, Opcode, Position, Transport, With};
use crate::units::{Access, Key, Psn, Qpn};

/// The length of the longest headers, which are a BTH, an XRCETH and an AtomicETH.
pub(super) const MAX_HEADER_LEN: usize = 44;

pub(super) const SOLICITED: u8 = 0x80;
pub(super) const PAD_SHIFT: u8 = 4;
pub(super) const VERSION_MASK: u8 = 0x0f;
pub(super) const ACK_REQUEST: u32 = 1 << 31;

/// The bits of an XRCETH that hold the number of an SRQ. The others are reserved.
pub(super) const SRQ_MASK: u32 = 0xff_ffff;

/// Returns the last word of a BTH, which holds AckReq and the PSN.
#[inline]
pub(super) fn sequence_word(psn: Psn, ack_request: bool) -> u32 {
    psn.get() | if ack_request { ACK_REQUEST } else { 0 }
}

/// An RDMA extended transport header, which names a range of the responder's memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Reth {
    pub address: u64,
    pub key: Key,
    pub length: u32,
}

impl Reth {
    /// Returns the range without its first `bytes`.
    #[inline]
    pub const fn skip(self, bytes: u32) -> Self {
        Self {
            address: self.address.wrapping_add(bytes as u64),
            key: self.key,
            length: self.length.saturating_sub(bytes),
        }
    }
}

/// The ImmDt or IETH header that the last packet of a message may carry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ImmOrInv {
    /// The packet has neither.
    #[default]
    None,
    /// Immediate data, which is never byte-swapped.
    Immediate([u8; 4]),
    /// A key for the responder to invalidate.
    Invalidate(Key),
}

/// An atomic operation on eight bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Atomic {
    CompareSwap { compare: u64, swap: u64 },
    FetchAdd(u64),
}

/// The placement type and selectivity level of a FLUSH, as its FETH holds them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flush(pub(super) u8);

impl Flush {
    /// Takes the verbs API's placement type mask and selectivity level.
    pub const fn new(placement: u8, level: u8) -> Self {
        Self((placement & 0xf) | ((level & 3) << 4))
    }

    /// The rights that the placement types need.
    pub(crate) const fn rights(self) -> Access {
        Access((self.0 as u32 & 3) << Access::FLUSH_GLOBAL.0.trailing_zeros())
    }

    /// Whether it covers the whole region and not just the range in the RETH.
    pub(crate) const fn is_whole_region(self) -> bool {
        self.0 >> 4 == 1
    }
}

/// The syndrome field of an AETH.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Syndrome {
    #[default]
    Ack,
    /// Receiver not ready, with the code for how long to wait.
    Rnr(u8),
    SequenceError,
    InvalidRequest,
    AccessError,
    OperationError,
}

impl Syndrome {
    #[inline]
    pub(super) fn decode(byte: u8) -> Option<Self> {
        Some(match byte & 0x7f {
            0x00..=0x1f => Self::Ack,
            0x20..=0x3f => Self::Rnr(byte & 0x1f),
            0x60 => Self::SequenceError,
            0x61 => Self::InvalidRequest,
            0x62 => Self::AccessError,
            0x63 => Self::OperationError,
            _ => return None,
        })
    }

    #[inline]
    fn encode(self) -> u8 {
        match self {
            // This credit count says that end-to-end credits are not in use.
            Self::Ack => 0x1f,
            Self::Rnr(timer) => 0x20 | (timer & 0x1f),
            Self::SequenceError => 0x60,
            Self::InvalidRequest => 0x61,
            Self::AccessError => 0x62,
            Self::OperationError => 0x63,
        }
    }
}

/// An ACK extended transport header.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Aeth {
    /// Whether this is an ACK or a NAK, and which NAK.
    pub syndrome: Syndrome,
    /// How many messages the responder has completed, modulo 2^24.
    pub msn: u32,
}

/// The transport headers of a packet, but for an XRCETH. Fields that its opcode lacks are ignored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Header {
    pub transport: Transport,
    pub kind: Kind,
    pub position: Position,
    pub solicited: bool,
    pub ack_request: bool,
    /// Whether the P_Key is not that of the default partition.
    pub foreign_pkey: bool,
    pub destination: Qpn,
    pub psn: Psn,
    pub qkey: u32,
    pub source: Qpn,
    pub flush: Flush,
    pub remote: Reth,
    /// The value that an atomic swaps in or adds, or the one that its response reports.
    pub operand: u64,
    pub compare: u64,
    pub aeth: Aeth,
    pub trailer: ImmOrInv,
}

impl Header {
    /// The opcode of the packet at `position` in its message, if there is one.
    #[inline]
    pub(super) fn opcode(&self, position: Position, is_xrc: bool) -> Option<&'static Opcode> {
        let with = match self.trailer {
            ImmOrInv::Immediate(_) if position.ends() => With::Immediate,
            ImmOrInv::Invalidate(_) if position.ends() => With::Invalidate,
            _ => With::Nothing,
        };
        Opcode::find((self.transport, is_xrc), self.kind, position, with)
    }

    /// The BTH of the packet `index` places after the one that `self.psn` names.
    #[inline(always)]
    pub(super) fn bth(
        &self,
        opcode: &Opcode,
        index: u32,
        pad: u8,
        ack_request: bool,
    ) -> [u8; BTH_LEN] {
        let solicited = if self.solicited && opcode.position.ends() {
            SOLICITED
        } else {
            0
        };
        let flags = solicited | (pad << PAD_SHIFT);
        let first =
            (u32::from(opcode.code) << 24) | (u32::from(flags) << 16) | u32::from(DEFAULT_PKEY);
        let sequence = sequence_word(self.psn.plus(index), ack_request);
        let mut bth = [0; BTH_LEN];
        for (field, word) in bth
            .chunks_exact_mut(4)
            .zip([first, self.destination.get(), sequence])
        {
            field.copy_from_slice(&word.to_be_bytes());
        }
        bth
    }

    /// Writes `bth`, and the headers that `opcode` has after it, to the front of `out`.
    #[inline]
    pub(super) fn encode(
        &self,
        opcode: &Opcode,
        bth: [u8; BTH_LEN],
        srq: u32,
        out: &mut [u8; MAX_HEADER_LEN],
    ) -> Option<()> {
        let (has, mut out) = (&opcode.has, Writer(out));

        out.put(bth)?;
        if has.xrceth {
            out.put(srq.to_be_bytes())?;
        }
        if has.deth {
            out.put(self.qkey.to_be_bytes())?;
            out.put(self.source.get().to_be_bytes())?;
        }
        if has.feth {
            out.put([0, 0, 0, self.flush.0])?;
        }
        if has.reth || has.atomic_eth {
            out.put(self.remote.address.to_be_bytes())?;
            out.put(self.remote.key.0.to_be_bytes())?;
        }
        if has.reth {
            out.put(self.remote.length.to_be_bytes())?;
        }
        if has.atomic_eth {
            out.put(self.operand.to_be_bytes())?;
            out.put(self.compare.to_be_bytes())?;
        }
        if has.aeth {
            let syndrome = u32::from(self.aeth.syndrome.encode()) << 24;
            out.put((syndrome | (self.aeth.msn & 0xff_ffff)).to_be_bytes())?;
        }
        if has.atomic_ack_eth {
            out.put(self.operand.to_be_bytes())?;
        }
        match self.trailer {
            ImmOrInv::Immediate(data) if opcode.with != With::Nothing => out.put(data),
            ImmOrInv::Invalidate(key) if opcode.with != With::Nothing => {
                out.put(key.0.to_be_bytes())
            }
            _ => Some(()),
        }
    }
}

struct Writer<'a>(&'a mut [u8]);

impl Writer<'_> {
    #[inline]
    fn put<const N: usize>(&mut self, value: [u8; N]) -> Option<()> {
        let (field, rest) = core::mem::take(&mut self.0).split_first_chunk_mut()?;
        *field = value;
        self.0 = rest;
        Some(())
    }
}
