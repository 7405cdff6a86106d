// SPDX-License-Identifier: GPL-2.0

//! A buffer that has arrived for a QP.

use kext::net::Incoming;
use roce::wire::icrc::Icrc;

/// A buffer of packets for one QP.
pub(super) struct Arrival {
    pub(super) buffer: Incoming,
    /// Whether it came by a netdev. One from a QP of this device has no ICRCs.
    from_network: bool,
    /// The VLAN of the GID that it is for. Only a UD QP needs it.
    pub(super) vlan: Option<u16>,
    /// How many of its packets were handled before it stalled.
    pub(super) handled: u32,
}

impl Arrival {
    pub(super) fn from_network(buffer: Incoming, vlan: Option<u16>) -> Self {
        Self {
            buffer,
            vlan,
            from_network: true,
            handled: 0,
        }
    }

    pub(super) fn from_loopback(buffer: Incoming, vlan: Option<u16>) -> Self {
        Self {
            from_network: false,
            ..Self::from_network(buffer, vlan)
        }
    }

    /// A bit for each packet, set if its ICRC is right. UDP makes no buffer with more packets.
    #[inline(never)]
    pub(super) fn intact(&self) -> u128 {
        if !self.from_network {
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
