// SPDX-License-Identifier: GPL-2.0

//! The table of BTH opcodes. The kernel lists their numbers in `include/rdma/ib_pack.h`.

use super::constants::{BTH_LEN, XRCETH_LEN};

/// A transport service, numbered as in the top three bits of an opcode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Transport {
    /// Reliable connection. XRC counts as this too: see [`Qp::new_xrc`](crate::Qp::new_xrc).
    #[default]
    Rc = 0x00,
    /// Unreliable connection.
    Uc = 0x20,
    /// Unreliable datagram.
    Ud = 0x60,
}

/// What a packet does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Kind {
    #[default]
    Send,
    Write,
    Read,
    CompareSwap,
    FetchAdd,
    Flush,
    AtomicWrite,
    ReadResponse,
    Ack,
    AtomicAck,
}

impl Kind {
    /// Whether it travels from responder to requester.
    #[inline]
    pub const fn is_response(self) -> bool {
        matches!(self, Self::ReadResponse | Self::Ack | Self::AtomicAck)
    }

    #[inline]
    pub(crate) const fn has_payload(self) -> bool {
        matches!(
            self,
            Self::Send | Self::Write | Self::AtomicWrite | Self::ReadResponse
        )
    }
}

/// A packet's place in its message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Position {
    First,
    Middle,
    Last,
    #[default]
    Only,
}

impl Position {
    #[inline]
    pub(super) const fn new(starts: bool, ends: bool) -> Self {
        match (starts, ends) {
            (true, false) => Self::First,
            (false, false) => Self::Middle,
            (false, true) => Self::Last,
            (true, true) => Self::Only,
        }
    }

    /// Whether the packet starts its message.
    #[inline]
    pub const fn starts(self) -> bool {
        matches!(self, Self::First | Self::Only)
    }

    /// Whether the packet ends its message.
    #[inline]
    pub const fn ends(self) -> bool {
        matches!(self, Self::Last | Self::Only)
    }
}

/// Which four-byte header, if any, is the last of the headers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum With {
    Nothing,
    Immediate,
    Invalidate,
}

/// The headers that may follow the BTH, in the order in which they do.
#[derive(Clone, Copy, Debug)]
pub(super) struct Extensions {
    pub(super) xrceth: bool,
    pub(super) deth: bool,
    pub(super) feth: bool,
    pub(super) reth: bool,
    pub(super) atomic_eth: bool,
    pub(super) aeth: bool,
    pub(super) atomic_ack_eth: bool,
}

/// An opcode, and what it means.
#[derive(Clone, Copy, Debug)]
#[repr(align(16))]
pub(super) struct Opcode {
    pub(super) code: u8,
    pub(super) transport: Transport,
    pub(super) is_xrc: bool,
    pub(super) kind: Kind,
    pub(super) position: Position,
    pub(super) with: With,
    pub(super) has: Extensions,
    /// The length of all the transport headers.
    pub(super) header_len: u8,
}

/// The top three bits of an XRC opcode. The others are as for RC.
const XRC: u8 = 0xa0;

/// In place of the low bits of an opcode that does not exist.
const UNDEFINED: u8 = 0x1f;

/// The opcodes by their numbers, and the low bits of those by kind, position and trailer.
struct Tables {
    opcodes: [Option<Opcode>; 0xc0],
    low_bits: [[[u8; 4]; 4]; Kind::AtomicAck as usize + 1],
}

impl Opcode {
    #[inline]
    pub(super) fn decode(code: u8) -> Option<&'static Self> {
        TABLES.opcodes.get(usize::from(code))?.as_ref()
    }

    #[inline]
    pub(super) fn find(
        (transport, is_xrc): (Transport, bool),
        kind: Kind,
        position: Position,
        with: With,
    ) -> Option<&'static Self> {
        let low_bits = TABLES
            .low_bits
            .get(kind as usize)?
            .get(position as usize)?
            .get(with as usize)?;
        Self::decode(if is_xrc { XRC } else { transport as u8 } | low_bits)
    }
}

#[allow(clippy::arithmetic_side_effects, clippy::indexing_slicing)] // It runs when compiling.
impl Tables {
    const fn add(
        &mut self,
        low_bits: u8,
        transport: Transport,
        kind: Kind,
        position: Position,
        with: With,
    ) {
        use Kind::*;
        let has = Extensions {
            xrceth: false,
            deth: matches!(transport, Transport::Ud),
            feth: matches!(kind, Flush),
            reth: matches!(kind, Write | Read | Flush | AtomicWrite) && position.starts(),
            atomic_eth: matches!(kind, CompareSwap | FetchAdd),
            aeth: kind.is_response() && !matches!(position, Position::Middle),
            atomic_ack_eth: matches!(kind, AtomicAck),
        };
        let header_len = BTH_LEN as u8
            + 8 * has.deth as u8
            + 4 * has.feth as u8
            + 16 * has.reth as u8
            + 28 * has.atomic_eth as u8
            + 4 * has.aeth as u8
            + 8 * has.atomic_ack_eth as u8
            + 4 * !matches!(with, With::Nothing) as u8;
        let code = transport as u8 | low_bits;
        let mut opcode = Opcode {
            code,
            transport,
            is_xrc: false,
            kind,
            position,
            with,
            has,
            header_len,
        };
        self.opcodes[code as usize] = Some(opcode);
        if matches!(transport, Transport::Rc) {
            (opcode.code, opcode.is_xrc) = (XRC | low_bits, true);
            opcode.has.xrceth = !kind.is_response();
            opcode.header_len += XRCETH_LEN as u8 * opcode.has.xrceth as u8;
            self.opcodes[opcode.code as usize] = Some(opcode);
        }
        self.low_bits[kind as usize][position as usize][with as usize] = low_bits;
    }
}

macro_rules! opcodes {
    ($($code:literal $kind:ident $position:ident $with:ident [$($transport:ident)|+])*) => {
        static TABLES: Tables = {
            let mut tables = Tables {
                opcodes: [None; 0xc0],
                low_bits: [[[UNDEFINED; 4]; 4]; Kind::AtomicAck as usize + 1],
            };
            $($(tables.add($code, Transport::$transport, Kind::$kind, Position::$position, With::$with);)+)*
            tables
        };
    };
}

opcodes! {
    0x00 Send         First  Nothing    [Rc | Uc]
    0x01 Send         Middle Nothing    [Rc | Uc]
    0x02 Send         Last   Nothing    [Rc | Uc]
    0x03 Send         Last   Immediate  [Rc | Uc]
    0x04 Send         Only   Nothing    [Rc | Uc | Ud]
    0x05 Send         Only   Immediate  [Rc | Uc | Ud]
    0x06 Write        First  Nothing    [Rc | Uc]
    0x07 Write        Middle Nothing    [Rc | Uc]
    0x08 Write        Last   Nothing    [Rc | Uc]
    0x09 Write        Last   Immediate  [Rc | Uc]
    0x0a Write        Only   Nothing    [Rc | Uc]
    0x0b Write        Only   Immediate  [Rc | Uc]
    0x0c Read         Only   Nothing    [Rc]
    0x0d ReadResponse First  Nothing    [Rc]
    0x0e ReadResponse Middle Nothing    [Rc]
    0x0f ReadResponse Last   Nothing    [Rc]
    0x10 ReadResponse Only   Nothing    [Rc]
    0x11 Ack          Only   Nothing    [Rc]
    0x12 AtomicAck    Only   Nothing    [Rc]
    0x13 CompareSwap  Only   Nothing    [Rc]
    0x14 FetchAdd     Only   Nothing    [Rc]
    0x16 Send         Last   Invalidate [Rc]
    0x17 Send         Only   Invalidate [Rc]
    0x1c Flush        Only   Nothing    [Rc]
    0x1d AtomicWrite  Only   Nothing    [Rc]
}
