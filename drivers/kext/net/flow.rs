// SPDX-License-Identifier: GPL-2.0

//! A flow of datagrams, and the IP and UDP headers that follow from it. It serves any context.

use super::address::Address;
use super::checksum::Checksum;

pub(super) const IPV4_HEADER: usize = 20;
pub(super) const IPV6_HEADER: usize = 40;
pub(super) const UDP_HEADER: usize = 8;

/// The IP and UDP headers together, with no options or extension headers.
pub(super) const IPV4_HEADERS: usize = IPV4_HEADER + UDP_HEADER;
pub(super) const IPV6_HEADERS: usize = IPV6_HEADER + UDP_HEADER;

pub(super) const IPPROTO_UDP: u8 = 17;
const IP_DF: u16 = 0x4000;

/// Where datagrams go, and how they are marked. Both addresses are of one family.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Flow {
    /// The source address, whose family is the flow's.
    pub source: Address,
    /// The destination address.
    pub destination: Address,
    /// The index of the interface to leave by.
    pub ifindex: i32,
    /// The IPv6 flow label, of 20 bits.
    pub flow_label: u32,
    /// The IPv6 traffic class or the IPv4 type of service, including the ECN bits.
    pub traffic_class: u8,
    /// The IPv6 hop limit or the IPv4 time to live.
    pub hop_limit: u8,
    /// The UDP source port.
    pub source_port: u16,
    /// The UDP destination port.
    pub destination_port: u16,
}

impl Flow {
    #[inline]
    pub(super) fn is_ipv6(&self) -> bool {
        self.source.ipv4().is_none()
    }

    #[inline]
    pub(super) fn headers_len(&self) -> usize {
        match self.is_ipv6() {
            true => IPV6_HEADERS,
            false => IPV4_HEADERS,
        }
    }

    /// Passes `put` the IP and UDP headers for `payload` bytes. Both checksums are left zero.
    #[inline(always)]
    pub(super) fn write_headers(&self, id: u16, payload: u16, mut put: impl FnMut(&[u8])) {
        let udp_len = payload.wrapping_add(UDP_HEADER as u16);
        let class = u16::from(self.traffic_class);
        if self.is_ipv6() {
            let label = self.flow_label;
            let start = 0x6000 | (class << 4) | ((label >> 16) as u16 & 0xf);
            let next = u16::from_be_bytes([IPPROTO_UDP, self.hop_limit]);
            put(&pack([start, label as u16, udp_len, next]));
            put(&self.source.0);
            put(&self.destination.0);
        } else {
            let total_len = payload.wrapping_add(IPV4_HEADERS as u16);
            put(&pack([0x4500 | class, total_len, id, IP_DF]));
            put(&[self.hop_limit, IPPROTO_UDP, 0, 0]);
            put(&self.source.last_four());
            put(&self.destination.last_four());
        }
        put(&pack([self.source_port, self.destination_port, udp_len, 0]));
    }

    /// The sum of the pseudo-header that the checksum of `udp_len` bytes of UDP starts from.
    #[inline]
    pub(super) fn pseudo_header_sum(&self, udp_len: u16) -> Checksum {
        let [high, low] = udp_len.to_be_bytes();
        let sum = Checksum::default().add(&[0, IPPROTO_UDP, high, low]);
        if self.is_ipv6() {
            return sum.add(&self.source.0).add(&self.destination.0);
        }
        sum.add(&self.source.last_four())
            .add(&self.destination.last_four())
    }
}

/// Four fields of a header, in network order.
#[inline]
fn pack(fields: [u16; 4]) -> [u8; 8] {
    let append = |word: u64, field| (word << 16) | u64::from(field);
    fields.into_iter().fold(0, append).to_be_bytes()
}
