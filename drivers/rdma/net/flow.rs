// SPDX-License-Identifier: GPL-2.0

//! Addresses, and the IP and UDP headers that follow from them.

use crate::bindings;
use core::net::Ipv6Addr;
use kernel::fmt;

pub(super) const IPV4_HEADERS: usize = 20 + 8;
pub(super) const IPV6_HEADERS: usize = 40 + 8;

const PROTOCOL_UDP: u8 = 17;
const DONT_FRAGMENT: u16 = 0x4000;

/// What comes before an IPv4 address that is mapped into IPv6.
const MAPPED: u128 = 0xffff;

/// An IP address in the form of a GID: IPv4 addresses are mapped into IPv6.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(C, align(4))]
pub struct Address(pub [u8; 16]);

impl Address {
    #[inline]
    pub(super) fn from_ipv4(address: [u8; 4]) -> Self {
        Self(((MAPPED << 32) | u128::from(u32::from_be_bytes(address))).to_be_bytes())
    }

    /// The IPv4 address, if it is one.
    #[inline]
    pub fn ipv4(&self) -> Option<[u8; 4]> {
        (u128::from_be_bytes(self.0) >> 32 == MAPPED).then_some(*self.0.last_chunk()?)
    }

    /// Whether it names a group.
    #[inline]
    pub fn is_multicast(&self) -> bool {
        self.ipv4()
            .map_or(self.0[0] == 0xff, |[first, ..]| first >> 4 == 0xe)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        core::fmt::Display::fmt(&Ipv6Addr::from(self.0).to_canonical(), f)
    }
}

/// Where datagrams go, and how they are marked. Both addresses are of one family.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Flow {
    pub source: Address,
    pub destination: Address,
    /// The interface to leave by, and its VLAN.
    pub ifindex: i32,
    pub vlan: Option<u16>,
    pub flow_label: u32,
    pub traffic_class: u8,
    pub hop_limit: u8,
    pub source_port: u16,
    pub destination_port: u16,
}

impl Flow {
    #[inline]
    pub(super) fn to_raw(self) -> bindings::shim_flow {
        bindings::shim_flow {
            source: self.source.0,
            destination: self.destination.0,
            ifindex: self.ifindex,
            flow_label: self.flow_label,
            traffic_class: self.traffic_class,
            hop_limit: self.hop_limit,
        }
    }

    #[inline]
    pub(super) fn headers_len(&self) -> usize {
        match self.source.ipv4() {
            Some(_) => IPV4_HEADERS,
            None => IPV6_HEADERS,
        }
    }

    /// Passes `put` the IP and UDP headers for `payload` bytes. Both checksums are left zero.
    #[inline]
    pub(super) fn write_headers(&self, id: u16, payload: u16, mut put: impl FnMut(&[u8])) {
        let udp_len = payload.wrapping_add(8);
        let class = u16::from(self.traffic_class);
        if let (Some(source), Some(destination)) =
            (self.source.ipv4(), self.destination.0.last_chunk::<4>())
        {
            put(&pack([
                0x4500 | class,
                payload.wrapping_add(IPV4_HEADERS as u16),
                id,
                DONT_FRAGMENT,
            ]));
            put(&[self.hop_limit, PROTOCOL_UDP, 0, 0]);
            put(&source);
            put(destination);
        } else {
            let label = self.flow_label;
            let next = u16::from_be_bytes([PROTOCOL_UDP, self.hop_limit]);
            put(&pack([
                0x6000 | (class << 4) | ((label >> 16) as u16 & 0xf),
                label as u16,
                udp_len,
                next,
            ]));
            put(&self.source.0);
            put(&self.destination.0);
        }
        put(&pack([self.source_port, self.destination_port, udp_len, 0]));
    }
}

/// Four fields of a header, in network order.
#[inline]
fn pack(fields: [u16; 4]) -> [u8; 8] {
    (fields
        .into_iter()
        .fold(0, |word, field| (word << 16) | u64::from(field)))
    .to_be_bytes()
}
