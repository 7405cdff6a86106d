// SPDX-License-Identifier: GPL-2.0

//! Socket buffers on their way out and in. One buffer may hold several datagrams, as in UDP
//! segmentation offload: one set of headers, then payloads of one size but for the last.

use super::flow::{Address, Flow, IPV4_HEADERS, IPV6_HEADERS};
use super::NicStamp;
use crate::bindings;
use crate::link::{Claim, Link};
use crate::mem::Source;
use crate::sync::Bh;
use core::mem::ManuallyDrop;
use core::ptr::{self, NonNull};
use core::slice;
use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::Arc;

/// An owned `sk_buff`.
struct Skb(NonNull<bindings::sk_buff>);

impl Drop for Skb {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: This owns the buffer.
        unsafe { bindings::shim_skb_free(self.0.as_ptr()) };
    }
}

/// A buffer being filled. It only grows, so no uninitialised byte can be read or sent.
///
/// # Invariants
///
/// `data` is `size` bytes of `skb`, of which the first `filled` are initialised.
/// `headers_len <= filled <= size`.
pub struct Outgoing<'a> {
    skb: Skb,
    flow: &'a Flow,
    data: *mut u8,
    headers_len: usize,
    filled: usize,
    size: usize,
}

impl<'a> Outgoing<'a> {
    /// The most payload in one buffer. It keeps the allocation within 64 KiB.
    pub const MAX_PAYLOAD: usize = 64_512;

    /// A buffer for exactly `payload` bytes, whose first datagram has the IPv4 id `id`. There is
    /// none with interrupts off.
    #[inline]
    pub fn new(link: &Link, flow: &'a Flow, id: u16, payload: usize, bh: &Bh) -> Option<Self> {
        // SAFETY: It only reads this CPU's state.
        if payload > Self::MAX_PAYLOAD || unsafe { bindings::shim_in_irq_or_irqs_off() } {
            return None;
        }
        let size = flow.headers_len() + payload;
        let mut data = ptr::null_mut();
        // SAFETY: Bottom halves are off, and this is no interrupt. The memory is of the size asked for, and is given up.
        let skb = NonNull::new(unsafe {
            let whole = bindings::shim_datagram_footprint(size as u32);
            let memory = link.pools.get(bh).and_then(|pools| pools.cut(whole, bh));
            let memory = memory.map_or(ptr::null_mut(), NonNull::as_ptr);
            bindings::shim_alloc_datagram(memory, size as u32, &mut data)
        })?;
        let mut this = Self {
            skb: Skb(skb),
            flow,
            data,
            headers_len: 0,
            filled: 0,
            size,
        };
        flow.write_headers(id, payload as u16, |field| this.put(field));
        this.headers_len = this.filled;
        Some(this)
    }

    #[inline]
    fn room(&self) -> usize {
        self.size.wrapping_sub(self.filled)
    }

    /// Appends `bytes` if they fit.
    #[inline]
    pub fn put(&mut self, bytes: &[u8]) {
        if bytes.len() <= self.room() {
            // SAFETY: There is room, and no reference covers bytes that are not yet filled.
            unsafe {
                (self.data.add(self.filled)).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
            };
            self.filled = self.filled.wrapping_add(bytes.len());
        }
    }

    /// Appends `source` if it fits.
    #[inline]
    pub fn put_span(&mut self, source: &Source<'_>) {
        if source.len() <= self.room() {
            // SAFETY: There is room, and no span reaches into a buffer that is still private.
            unsafe { source.copy_to(self.data.add(self.filled)) };
            self.filled = self.filled.wrapping_add(source.len());
        }
    }

    /// The IP and UDP headers.
    #[inline]
    pub fn headers(&self) -> &[u8] {
        // SAFETY: By the invariants.
        unsafe { slice::from_raw_parts(self.data, self.headers_len) }
    }

    /// The payload so far.
    #[inline]
    pub fn payload(&self) -> &[u8] {
        let len = self.filled.wrapping_sub(self.headers_len);
        // SAFETY: By the invariants.
        unsafe { slice::from_raw_parts(self.data.add(self.headers_len), len) }
    }

    /// Turns it into what its destination would receive, with no trip through the stack.
    pub fn loop_back(self, segment: usize) -> Incoming {
        if let Some(header) = self
            .headers()
            .first_chunk::<20>()
            .filter(|h| h[0] >> 4 == 4)
        {
            let words = header
                .chunks_exact(2)
                .map(|w| u32::from(u16::from_be_bytes([w[0], w[1]])));
            let sum = words.fold(0u32, u32::wrapping_add);
            let sum = (sum & 0xffff).wrapping_add(sum >> 16);
            let checksum = !(sum.wrapping_add(sum >> 16) as u16);
            // SAFETY: The checksum field is inside the headers, which are no longer borrowed.
            unsafe {
                self.data
                    .add(10)
                    .cast::<[u8; 2]>()
                    .write(checksum.to_be_bytes())
            };
        }
        Incoming {
            headers: ptr::from_ref(self.headers()),
            payload: ptr::from_ref(self.payload()),
            segment,
            vlan: self.flow.vlan,
            stamp: NicStamp::default(),
            skb: self.skb,
        }
    }
}

/// A remembered route, which is looked up again whenever it has gone stale. The namespace may end with
/// the link that it has been used on, so that link's removal waits until it is dropped.
#[derive(Default)]
pub struct Route {
    /// Owns a reference to its `dst`, if that is not null. Then `claim` is on the link that it is from.
    raw: bindings::shim_route,
    claim: Option<Claim>,
}

// SAFETY: A `dst_entry` may be used and released from any thread.
unsafe impl Send for Route {}

impl Route {
    /// Makes it fit for another flow on the same link.
    pub fn forget(&mut self) {
        // SAFETY: This owns the reference, and `dst_release` accepts null.
        unsafe { bindings::dst_release(core::mem::take(&mut self.raw).dst) };
    }

    /// Sends a full buffer as datagrams of `segment` bytes. Every buffer sent by one route must be
    /// of the same link and flow. Fails with `ENOBUFS` if a queue was full, and `EMSGSIZE` if a datagram is
    /// too long for the route.
    #[inline]
    pub fn send(
        &mut self,
        link: &Arc<Link>,
        bh: &Bh,
        buffer: Outgoing<'_>,
        segment: usize,
    ) -> Result {
        let claim = self.claim.get_or_insert_with(|| Claim::new(link));
        let net = claim.namespace(bh).ok_or(ENODEV)?;
        if buffer.room() != 0 || !(1..=buffer.payload().len()).contains(&segment) {
            return Err(EINVAL);
        }
        let (size, segment) = (buffer.size as u32, segment as u32);
        let flow = buffer.flow.to_raw();
        let skb = ManuallyDrop::new(buffer.skb).0.as_ptr();
        // SAFETY: The namespace lives while `bh` does. The buffer is filled, has the headers of
        // `flow`, and is given up.
        to_result(unsafe {
            bindings::shim_udp_transmit(net, &mut self.raw, &flow, skb, size, segment)
        })
    }
}

impl Drop for Route {
    fn drop(&mut self) {
        self.forget();
    }
}

/// A buffer that has arrived.
///
/// # Invariants
///
/// `headers` and `payload` are empty, or initialised bytes of `skb` that nothing changes.
pub struct Incoming {
    skb: Skb,
    headers: *const [u8],
    payload: *const [u8],
    segment: usize,
    vlan: Option<u16>,
    stamp: NicStamp,
}

// SAFETY: It owns the buffer, which may be freed from any thread.
unsafe impl Send for Incoming {}

impl Incoming {
    /// # Safety
    ///
    /// `skb` must be a received buffer that starts at a whole UDP header, and is given up.
    #[inline]
    pub(super) unsafe fn new(skb: *mut bindings::sk_buff) -> Option<Self> {
        let skb = Skb(NonNull::new(skb)?);
        let mut raw = bindings::shim_datagram::default();
        // SAFETY: By the requirement above. On success the buffer is linear, and the headers end
        // where the payload starts. Clones may share the bytes, but only to read them.
        let headers = unsafe {
            to_result(bindings::shim_open_datagram(skb.0.as_ptr(), &mut raw)).ok()?;
            bindings::shim_skb_detach(skb.0.as_ptr());
            slice::from_raw_parts(raw.headers, raw.payload.offset_from(raw.headers) as usize)
        };
        let headers = match (headers.first()? >> 4, headers.len()) {
            (4, IPV4_HEADERS) | (6, IPV6_HEADERS) => headers,
            _ => &[],
        };
        Some(Self {
            skb,
            headers,
            payload: ptr::slice_from_raw_parts(raw.payload, raw.length as usize),
            segment: raw.segment as usize,
            vlan: super::vlan_id(raw.vlan),
            stamp: NicStamp {
                ns: raw.stamp,
                ifindex: raw.stamped_by,
            },
        })
    }

    /// The IP and UDP headers. They are empty if there are options or extension headers between them.
    #[inline]
    pub fn headers(&self) -> &[u8] {
        // SAFETY: By the invariant.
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

    /// The same for the destination.
    #[inline]
    pub fn destination(&self) -> Address {
        self.address(16, 24).unwrap_or_default()
    }

    #[inline]
    fn address(&self, in_ipv4: usize, in_ipv6: usize) -> Option<Address> {
        let headers = self.headers();
        Some(match self.is_ipv6() {
            true => Address(*headers.get(in_ipv6..)?.first_chunk()?),
            false => Address::from_ipv4(*headers.get(in_ipv4..)?.first_chunk()?),
        })
    }

    /// The payloads of all its datagrams, end to end.
    #[inline]
    pub fn payload(&self) -> &[u8] {
        // SAFETY: By the invariant.
        unsafe { &*self.payload }
    }

    /// The length of each but the last, which is not zero.
    #[inline]
    pub fn segment(&self) -> usize {
        self.segment.max(1)
    }

    /// The VLAN of the interface that it came in by.
    pub fn vlan(&self) -> Option<u16> {
        self.vlan
    }

    /// When a NIC received it.
    #[inline]
    pub fn stamp(&self) -> NicStamp {
        self.stamp
    }

    /// Another handle to the same bytes.
    pub fn share(&self) -> Self {
        // SAFETY: The buffer is valid, and from here on is only ever read or freed.
        unsafe { bindings::shim_skb_get(self.skb.0.as_ptr()) };
        Self {
            skb: Skb(self.skb.0),
            ..*self
        }
    }
}
