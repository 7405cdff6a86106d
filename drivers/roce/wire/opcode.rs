// SPDX-License-Identifier: GPL-2.0

//! The table of BTH opcodes.

/// A transport service, numbered as in the top three bits of an opcode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Transport {
    /// Reliable connection.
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
    pub(super) const fn has_payload(self) -> bool {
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

/// Which four-byte header, if any, closes the headers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum With {
    Nothing,
    Immediate,
    Invalidate,
}

/// What an opcode means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Opcode(
    pub(super) Transport,
    pub(super) Kind,
    pub(super) Position,
    pub(super) With,
);

macro_rules! opcodes {
    ($($code:literal $kind:ident $position:ident $with:ident [$transports:pat])*) => {
        impl Opcode {
            #[inline(always)]
            pub(super) fn decode(byte: u8) -> Option<Self> {
                use Transport::*;
                let transport = [Rc, Uc, Ud].into_iter().find(|t| *t as u8 == byte & 0xe0)?;
                match (byte & 0x1f, transport) {
                    $(($code, $transports) => {
                        Some(Self(transport, Kind::$kind, Position::$position, With::$with))
                    })*
                    _ => None,
                }
            }

            #[inline(always)]
            pub(super) fn encode(self) -> Option<u8> {
                use Transport::*;
                match self {
                    $(Self($transports, Kind::$kind, Position::$position, With::$with) => {
                        Some(self.0 as u8 | $code)
                    })*
                    _ => None,
                }
            }
        }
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

/// The headers that may follow the BTH, in the order in which they do.
pub(super) struct Extensions {
    pub(super) deth: bool,
    pub(super) feth: bool,
    pub(super) reth: bool,
    pub(super) atomic_eth: bool,
    pub(super) aeth: bool,
    pub(super) atomic_ack_eth: bool,
    pub(super) trailer: bool,
}

impl Opcode {
    #[inline(always)]
    pub(super) fn extensions(self) -> Extensions {
        use Kind::*;
        let Self(transport, kind, position, with) = self;
        Extensions {
            deth: transport == Transport::Ud,
            feth: kind == Flush,
            reth: matches!(kind, Write | Read | Flush | AtomicWrite) && position.starts(),
            atomic_eth: matches!(kind, CompareSwap | FetchAdd),
            aeth: kind.is_response() && position != Position::Middle,
            atomic_ack_eth: kind == AtomicAck,
            trailer: with != With::Nothing,
        }
    }

    /// The length of all the transport headers.
    #[inline]
    pub(super) fn header_len(self) -> usize {
        let has = self.extensions();
        [
            (has.deth, 8),
            (has.feth, 4),
            (has.reth, 16),
            (has.atomic_eth, 28),
            (has.aeth, 4),
            (has.atomic_ack_eth, 8),
            (has.trailer, 4),
        ]
        .into_iter()
        .fold(super::BTH_LEN, |sum, (present, len)| {
            sum.wrapping_add(if present { len } else { 0 })
        })
    }
}
