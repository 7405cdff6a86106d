// SPDX-License-Identifier: GPL-2.0

//! A buffer that has arrived. It is made in softirq, and may then be kept and read in any context.

use super::address::Address;
use super::flow::{IPV4_HEADERS, IPV6_HEADERS, UDP_HEADER};
use super::hwtstamp::NicStamp;
use super::netdev::NetDevRef;
use super::skb::{SkBuff, SkbRef};
use core::{ptr, slice};

/// One datagram, or several that have one set of headers.
///
/// # Invariants
///
/// `headers` and `payload` are empty, or are initialised bytes of `skb` that nothing changes. `skb`
/// has no destructor, route or device.
///
/// # Examples
///
/// ```
/// use kext::net::Incoming;
///
/// fn log_each_datagram(buffer: &Incoming) {
///     for payload in buffer.payload().chunks(buffer.segment()) {
///         pr_info!("{} bytes from {}\n", payload.len(), buffer.source());
///     }
/// }
/// ```
pub struct Incoming {
    skb: SkbRef,
    headers: *const [u8],
    payload: *const [u8],
    segment: usize,
    stamp: NicStamp,
}

// SAFETY: The bytes are only read, and a buffer that is tied to nothing may be freed anywhere.
unsafe impl Send for Incoming {}

impl Incoming {
    /// Detaches a buffer that came in by `netdev` from the stack. Gives nothing if there is no memory
    /// to make it linear.
    ///
    /// # Safety
    ///
    /// The linear part must start with a whole UDP header, and have the IP header in front of that.
    #[inline]
    pub(super) unsafe fn new(mut skb: SkBuff, netdev: NetDevRef<'_>) -> Option<Self> {
        // A deferred stamp may point into the memory that linearising replaces, so it comes first.
        let stamp = NicStamp::read(&skb, netdev);
        skb.linearize().ok()?;
        skb.detach();

        let payload = skb.linear().get(UDP_HEADER..)?;
        let start = skb.network_header();
        let headers_len = payload.as_ptr().addr().wrapping_sub(start.addr());
        // SAFETY: The IP and UDP headers are in the linear part, up to the payload.
        let headers = unsafe { slice::from_raw_parts(start, headers_len) };
        let headers = match (headers.first()? >> 4, headers.len()) {
            (4, IPV4_HEADERS) | (6, IPV6_HEADERS) => headers,
            _ => &[],
        };
        // INVARIANT: The buffer is detached, and neither an `SkbRef` nor a clone writes its bytes.
        Some(Self {
            headers,
            payload: ptr::from_ref(payload),
            segment: match skb.gso_size() {
                0 => payload.len(),
                size => size.into(),
            },
            stamp,
            skb: skb.into_shared(),
        })
    }

    /// Wraps a buffer that has never been in the stack.
    ///
    /// # Safety
    ///
    /// The arguments must meet the type's invariants.
    #[inline]
    pub(super) unsafe fn from_parts(
        skb: SkbRef,
        headers: *const [u8],
        payload: *const [u8],
        segment: usize,
    ) -> Self {
        Self {
            skb,
            headers,
            payload,
            segment,
            stamp: NicStamp::default(),
        }
    }

    /// The IP and UDP headers, or nothing if options or extension headers lie between them.
    #[inline]
    pub fn headers(&self) -> &[u8] {
        // SAFETY: `skb` keeps the headers alive, and nothing changes them.
        unsafe { &*self.headers }
    }

    /// Whether it came by IPv6.
    #[inline]
    pub fn is_ipv6(&self) -> bool {
        self.headers().len() == IPV6_HEADERS
    }

    /// The source address, or the unspecified one if it has no [`Self::headers`].
    #[inline]
    pub fn source(&self) -> Address {
        self.address(12, 8).unwrap_or_default()
    }

    /// The destination address, or the unspecified one if it has no [`Self::headers`].
    #[inline]
    pub fn destination(&self) -> Address {
        self.address(16, 24).unwrap_or_default()
    }

    #[inline]
    fn address(&self, ipv4_offset: usize, ipv6_offset: usize) -> Option<Address> {
        let headers = self.headers();
        Some(match self.is_ipv6() {
            true => Address(*headers.get(ipv6_offset..)?.first_chunk()?),
            false => Address::from_ipv4(*headers.get(ipv4_offset..)?.first_chunk()?),
        })
    }

    /// The payloads of all its datagrams, end to end.
    #[inline]
    pub fn payload(&self) -> &[u8] {
        // SAFETY: `skb` keeps the payload alive, and nothing changes it.
        unsafe { &*self.payload }
    }

    /// The length of each datagram's payload, except that the last may be shorter. It is never zero.
    #[inline]
    pub fn segment(&self) -> usize {
        self.segment.max(1)
    }

    /// When a NIC received it.
    #[inline]
    pub fn stamp(&self) -> NicStamp {
        self.stamp
    }

    /// Whether a router has set its ECN field to congestion experienced.
    #[inline]
    pub fn is_congested(&self) -> bool {
        let mask = if self.is_ipv6() { 0x30 } else { 0x03 };
        self.headers()
            .get(1)
            .is_some_and(|byte| byte & mask == mask)
    }

    /// Another handle, to datagram `index` alone. Its headers are still those of the whole buffer.
    pub fn datagram(&self, index: usize) -> Option<Self> {
        let rest = self.payload().get(self.segment().checked_mul(index)?..)?;
        // INVARIANT: It is a part of the same bytes.
        Some(Self {
            payload: rest.get(..self.segment()).unwrap_or(rest),
            ..self.share()
        })
    }

    /// Another handle to the same bytes.
    pub fn share(&self) -> Self {
        Self {
            skb: self.skb.clone(),
            ..*self
        }
    }
}
