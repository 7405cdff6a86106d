// SPDX-License-Identifier: GPL-2.0

//! IP addresses of either family, as plain values for any context.

use crate::bindings;
use core::net::Ipv6Addr;
use kernel::fmt;

/// The 96 bits in front of an IPv4 address that is mapped into IPv6.
const MAPPED_PREFIX: u128 = 0xffff;

/// The first 64 bits of a link-local IPv6 address.
const LINK_LOCAL_PREFIX: u128 = 0xfe80 << 48;

/// An IPv6 address, or an IPv4 address that is mapped into IPv6.
///
/// # Examples
///
/// ```
/// use kext::net::Address;
///
/// let group = Address::from_ipv4([239, 1, 2, 3]);
/// assert_eq!(group.0[10..], [0xff, 0xff, 239, 1, 2, 3]);
/// assert_eq!(group.ipv4(), Some([239, 1, 2, 3]));
/// assert!(group.is_multicast());
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(C, align(4))]
pub struct Address(pub [u8; 16]);

impl Address {
    /// Maps an IPv4 address.
    #[inline]
    pub fn from_ipv4(address: [u8; 4]) -> Self {
        Self(((MAPPED_PREFIX << 32) | u128::from(u32::from_be_bytes(address))).to_be_bytes())
    }

    /// The IPv4 address, if this is one.
    #[inline]
    pub fn ipv4(&self) -> Option<[u8; 4]> {
        (u128::from_be_bytes(self.0) >> 32 == MAPPED_PREFIX).then_some(self.last_four())
    }

    /// Whether it names a multicast group.
    #[inline]
    pub fn is_multicast(&self) -> bool {
        self.ipv4()
            .map_or(self.0[0] == 0xff, |[first, ..]| first >> 4 == 0xe)
    }

    /// Whether it is in `fe80::/64`.
    #[inline]
    pub fn is_link_local(&self) -> bool {
        u128::from_be_bytes(self.0) >> 64 == LINK_LOCAL_PREFIX
    }

    /// The bytes that hold a mapped IPv4 address.
    #[inline]
    pub(super) fn last_four(&self) -> [u8; 4] {
        let [.., a, b, c, d] = self.0;
        [a, b, c, d]
    }

    #[inline]
    pub(super) fn to_be32(self) -> bindings::__be32 {
        u32::from_ne_bytes(self.last_four())
    }

    pub(super) fn to_in6_addr(self) -> bindings::in6_addr {
        let mut address = bindings::in6_addr::default();
        address.in6_u.u6_addr8 = self.0;
        address
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        core::fmt::Display::fmt(&Ipv6Addr::from(self.0).to_canonical(), f)
    }
}
