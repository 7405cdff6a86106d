// SPDX-License-Identifier: GPL-2.0

//! A buffer that has arrived for a QP.

use kext::net::Incoming;
use roce::wire::icrc::Icrc;
use softrdma::Interface;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    /// A netdev. Only such a buffer has ICRCs to check.
    Network,
    /// A QP of this device.
    Loopback,
    /// A fault rule has delayed it, and it has been counted already.
    Delayed,
}

/// How the fault rules want a packet to be delivered.
#[derive(Clone, Copy, Default)]
pub(super) struct Verdict {
    pub(super) is_marked: bool,
    pub(super) has_no_receive: bool,
    /// Whether the transport has had it before, and stalled.
    pub(super) is_repeat: bool,
}

/// A buffer of packets for one QP.
pub(super) struct Arrival {
    pub(super) buffer: Incoming,
    pub(super) origin: Origin,
    /// The VLAN of the GID that it is for. Only a UD QP needs it.
    pub(super) vlan: Option<u16>,
    /// Where that GID is, unless the buffer is from this device.
    pub(super) interface: Option<Interface>,
    /// How many of its packets were handled before it stalled.
    pub(super) handled: u32,
    /// That of the next packet, if the rules have seen it.
    pub(super) verdict: Option<Verdict>,
}

impl Arrival {
    #[inline]
    pub(super) fn new(
        buffer: Incoming,
        origin: Origin,
        vlan: Option<u16>,
        interface: Option<Interface>,
    ) -> Self {
        Self {
            buffer,
            origin,
            vlan,
            interface,
            handled: 0,
            verdict: None,
        }
    }

    /// Packet `index` alone, which has been found intact and which the rules have seen.
    pub(super) fn one_packet(&self, index: u32, origin: Origin, verdict: Verdict) -> Option<Self> {
        Some(Self {
            verdict: Some(verdict),
            ..Self::new(
                self.buffer.datagram(index as usize)?,
                origin,
                self.vlan,
                self.interface,
            )
        })
    }

    /// A bit for each packet, set if its ICRC is right. UDP makes no buffer with more packets.
    #[inline(never)]
    pub(super) fn intact(&self) -> u128 {
        if self.origin != Origin::Network {
            return u128::MAX;
        }
        let mut icrc = Icrc::new(kext::system::crc32);
        let (mut intact, mut bit) = (0, 1u128);
        for packet in self.buffer.payload().chunks(self.buffer.segment()) {
            if icrc.verify(self.buffer.headers(), packet) {
                intact |= bit;
            }
            bit <<= 1;
        }
        intact
    }
}
