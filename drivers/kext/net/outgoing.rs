// SPDX-License-Identifier: GPL-2.0

//! A buffer on its way out. It is allocated with bottom halves off, and nothing here sleeps.

use super::checksum::Checksum;
use super::flow::{Flow, IPV4_HEADER, UDP_HEADER};
use super::incoming::Incoming;
use super::netdev::NetDev;
use super::pools::Pools;
use super::skb::SkBuff;
use crate::bindings;
use crate::mem::Source;
use crate::sync::Bh;
use core::num::NonZeroUsize;
use core::{ptr, slice};
use kernel::prelude::*;

/// Where the checksum is in an IPv4 header.
const IPV4_CHECK: usize = 10;

/// A buffer that is being filled. It only grows, so no uninitialised byte can be read or sent.
///
/// # Invariants
///
/// `skb` is empty and has never been in the stack. `data` is `size` bytes of its room, of which the
/// first `filled` are initialised and the first `headers_len` are the IP and UDP headers of `flow`.
/// `headers_len <= filled <= size`.
///
/// # Examples
///
/// ```
/// use kext::net::{Address, Flow, Outgoing};
/// use kext::sync::Bh;
///
/// let flow = Flow {
///     source: Address::from_ipv4([192, 0, 2, 1]),
///     destination: Address::from_ipv4([192, 0, 2, 2]),
///     ..Default::default()
/// };
/// let bh = Bh::disable();
/// let mut buffer = Outgoing::new(None, &flow, 0, 6, &bh).ok_or(ENOMEM)?;
/// buffer.put(b"onetwo");
///
/// let buffer = buffer.loop_back(3);
/// assert!(buffer.source() == flow.source);
/// assert!(buffer.payload().chunks(buffer.segment()).eq([b"one", b"two"]));
/// # Ok::<(), Error>(())
/// ```
pub struct Outgoing<'a> {
    skb: SkBuff,
    flow: &'a Flow,
    data: *mut u8,
    headers_len: usize,
    filled: usize,
    size: usize,
}

impl<'a> Outgoing<'a> {
    /// The most payload in one buffer. It keeps the allocation within 64 KiB.
    pub const MAX_PAYLOAD: usize = 64_512;

    /// Allocates a buffer for exactly `payload` bytes, whose first datagram has the IPv4 id `id`.
    /// The memory comes from `pools` if they have it. Gives nothing with interrupts off.
    #[inline(always)]
    pub fn new(
        pools: Option<&Pools>,
        flow: &'a Flow,
        id: u16,
        payload: usize,
        bh: &Bh,
    ) -> Option<Self> {
        if payload > Self::MAX_PAYLOAD {
            return None;
        }
        let size = flow.headers_len() + payload;
        let skb = SkBuff::alloc(pools, size as u16, bh)?;
        let mut this = Self {
            data: skb.data(),
            skb,
            flow,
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

    #[inline]
    fn tail(&self) -> *mut u8 {
        self.data.wrapping_add(self.filled)
    }

    /// Appends `bytes` if they fit.
    #[inline]
    pub fn put(&mut self, bytes: &[u8]) {
        if bytes.len() <= self.room() {
            // SAFETY: There is room, and no reference covers bytes that are not yet filled.
            unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), self.tail(), bytes.len()) };
            self.filled = self.filled.wrapping_add(bytes.len());
        }
    }

    /// Appends `source` if it fits.
    #[inline]
    pub fn put_span(&mut self, source: &Source<'_>) {
        if source.len() <= self.room() {
            // SAFETY: There is room, and no span reaches into a buffer that is still private.
            unsafe { source.copy_to(self.tail()) };
            self.filled = self.filled.wrapping_add(source.len());
        }
    }

    /// Appends `source` if it fits, and continues `crc` over it.
    #[inline(never)]
    pub fn put_span_with_crc(&mut self, source: Source<'_>, crc: u32) -> u32 {
        if source.len() > self.room() {
            return crc;
        }
        let (to, len) = (self.tail(), source.len());
        // SAFETY: There is room, and nothing else reaches into a buffer that is still private.
        let crc = unsafe { source.copy_with_crc(to, crc) };
        self.filled = self.filled.wrapping_add(len);
        crc
    }

    /// The IP and UDP headers. Their checksums are zero.
    #[inline]
    pub fn headers(&self) -> &[u8] {
        // SAFETY: The first `headers_len` bytes are initialised, and writing takes `&mut self`.
        unsafe { slice::from_raw_parts(self.data, self.headers_len) }
    }

    #[inline]
    fn headers_mut(&mut self) -> &mut [u8] {
        // SAFETY: The first `headers_len` bytes are initialised, and only `self` can reach them.
        unsafe { slice::from_raw_parts_mut(self.data, self.headers_len) }
    }

    /// The payload so far.
    #[inline]
    pub fn payload(&self) -> &[u8] {
        let start = self.data.wrapping_add(self.headers_len);
        // SAFETY: The bytes from `headers_len` to `filled` are initialised, and are not written again.
        unsafe { slice::from_raw_parts(start, self.filled.wrapping_sub(self.headers_len)) }
    }

    fn set_ipv4_checksum(&mut self) {
        if !self.flow.is_ipv6() {
            if let Some(header) = self.headers_mut().first_chunk_mut::<IPV4_HEADER>() {
                let check = !Checksum::default().add(header).fold();
                [header[IPV4_CHECK], header[IPV4_CHECK + 1]] = check.to_ne_bytes();
            }
        }
    }

    /// Shows a full buffer of one datagram to the packet captures on `netdev`, and sends nothing.
    pub fn show_to_taps(mut self, netdev: &NetDev, bh: &Bh) -> Result {
        self.set_ipv4_checksum();
        let protocol = match self.flow.is_ipv6() {
            true => bindings::ETH_P_IPV6,
            false => bindings::ETH_P_IP,
        };
        let segment = self.payload().len();
        let skb = self.finish(segment)?;
        // SAFETY: `finish` has made a packet in a buffer from `SkBuff::alloc`, and nothing is in front.
        unsafe { skb.show_to_taps(netdev.as_raw(), protocol as u16, netdev.mac_header(), bh) };
        Ok(())
    }

    /// Turns it into what its destination would receive, with no trip through the stack.
    pub fn loop_back(mut self, segment: usize) -> Incoming {
        self.set_ipv4_checksum();
        let (headers, payload) = (ptr::from_ref(self.headers()), ptr::from_ref(self.payload()));
        let skb = self.skb.into_shared();
        // SAFETY: Both slices are filled bytes of `skb`, which has never been in the stack, and
        // which nothing can write now that `self` is gone.
        unsafe { Incoming::from_parts(skb, headers, payload, segment) }
    }

    #[inline]
    pub(super) fn flow(&self) -> &'a Flow {
        self.flow
    }

    /// Makes it a packet for the IP layer, to be sent as datagrams with `segment` bytes of payload.
    /// Fails with `EINVAL` unless it is full and has at least one such segment.
    #[inline]
    pub(super) fn finish(mut self, segment: usize) -> Result<SkBuff> {
        let payload = self.payload().len();
        let segment = NonZeroUsize::new(segment)
            .filter(|segment| self.room() == 0 && segment.get() <= payload)
            .ok_or(EINVAL)?;
        let ip_len = self.headers_len.wrapping_sub(UDP_HEADER);
        // SAFETY: The buffer is empty, and all `size` bytes are filled, the IP header first.
        unsafe { self.skb.put_packet(self.size, ip_len) };
        if payload > segment.get() {
            // Whoever computes the checksums expects the pseudo-header's sum in UDP's last field.
            let udp_len = payload.wrapping_add(UDP_HEADER) as u16;
            let sum = self.flow.pseudo_header_sum(udp_len).fold();
            if let Some(check) = self.headers_mut().last_chunk_mut() {
                *check = sum.to_ne_bytes();
            }
            // `div_ceil` would be compiled with a panic in it.
            let segs = (payload.wrapping_sub(1) / segment).wrapping_add(1);
            // SAFETY: The buffer has never been cloned, and a UDP header follows its IP header.
            unsafe { self.skb.set_udp_gso(segment.get() as u16, segs as u16) };
        }
        Ok(self.skb)
    }
}
