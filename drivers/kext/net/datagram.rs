// SPDX-License-Identifier: GPL-2.0

//! A UDP buffer at the end of IP input. It lasts only as long as the stack's call, and has bottom
//! halves off.

use super::address::Address;
use super::flow::{IPPROTO_UDP, IPV4_HEADER, IPV6_HEADER, UDP_HEADER};
use super::incoming::Incoming;
use super::netdev::{NetDev, NetDevRef};
use super::netfilter::Hook;
use super::skb::SkBuff;
use crate::bindings;
use core::mem::ManuallyDrop;
use kernel::prelude::*;

/// A datagram that is on offer to a [`Receiver`](super::Receiver). Unless it is taken, it goes on
/// to the kernel's UDP.
///
/// # Invariants
///
/// Until `is_taken`, this has the use of `skb`, which is in the call that `hook` describes. Its
/// device and route are valid for `'a`, and its linear part starts with the IP header and has a
/// whole UDP header at `offset`.
pub struct Datagram<'a> {
    skb: ManuallyDrop<SkBuff>,
    hook: Hook<'a>,
    offset: usize,
    destination: Address,
    is_taken: bool,
}

/// The way by which a datagram came in.
#[derive(Clone, Copy, Default)]
pub struct Ingress {
    /// What a socket lookup calls `dif` and `sdif`.
    interfaces: [i32; 2],
    /// The index of its VRF, or zero.
    pub vrf: i32,
}

impl Ingress {
    /// Whether it is by `netdev`, which must be in the datagram's namespace. What this machine sends
    /// to itself comes by the interface that has the address.
    #[inline]
    pub fn is_by(&self, netdev: &NetDev) -> bool {
        self.interfaces.contains(&netdev.ifindex())
    }
}

/// The destination of `packet`, if it is UDP with no IPv6 extension header.
#[inline]
fn udp_destination(packet: &[u8]) -> Option<Address> {
    if packet.first()? >> 4 == 6 {
        let header = packet.first_chunk::<IPV6_HEADER>()?;
        (header[6] == IPPROTO_UDP).then_some(Address(*header.last_chunk()?))
    } else {
        let header = packet.first_chunk::<IPV4_HEADER>()?;
        (header[9] == IPPROTO_UDP).then_some(Address::from_ipv4(*header.last_chunk()?))
    }
}

/// The destination port, length and checksum in the UDP header at `offset`.
#[inline]
fn udp_fields(skb: &SkBuff, offset: usize) -> Option<[u16; 3]> {
    let header = skb.linear().get(offset..)?.first_chunk::<UDP_HEADER>()?;
    let field = |at: usize| u16::from_be_bytes([header[at], header[at + 1]]);
    Some([field(2), field(4), field(6)])
}

impl<'a> Datagram<'a> {
    /// Wraps `skb` if it is UDP for `port`.
    ///
    /// # Safety
    ///
    /// `skb` must be the buffer of the call that `hook` describes. Afterwards the caller must not
    /// use it if [`Self::is_taken`].
    #[inline]
    pub(super) unsafe fn new(
        skb: *mut bindings::sk_buff,
        hook: Hook<'a>,
        port: u16,
    ) -> Option<Self> {
        // SAFETY: IP has unshared the buffer, and a hook has the use of it. It is not dropped.
        let mut skb = ManuallyDrop::new(unsafe { SkBuff::from_raw(skb) });
        let destination = udp_destination(skb.linear())?;
        let offset = skb.network_header_len();
        skb.may_pull(offset.wrapping_add(UDP_HEADER))
            .then_some(())?;
        let [to, ..] = udp_fields(&skb, offset)?;
        (to == port).then_some(Self {
            skb,
            hook,
            offset,
            destination,
            is_taken: false,
        })
    }

    #[inline]
    pub(super) fn is_taken(&self) -> bool {
        self.is_taken
    }

    /// The address that it was sent to.
    #[inline]
    pub fn destination(&self) -> Address {
        self.destination
    }

    #[inline]
    fn skb(&self) -> Option<&SkBuff> {
        (!self.is_taken).then_some(&self.skb)
    }

    /// How it came in.
    pub fn ingress(&self) -> Ingress {
        let (Some(skb), Some(netdev)) = (self.skb().map(SkBuff::as_raw), self.netdev()) else {
            return Ingress::default();
        };
        let readers: [unsafe extern "C" fn(_) -> _; 2] = match self.hook.is_ipv6() {
            true => [bindings::shim_inet6_iif, bindings::shim_inet6_sdif],
            false => [bindings::shim_inet_iif, bindings::shim_inet_sdif],
        };
        // SAFETY: The functions are those for the buffer's family, and its route is valid.
        let interfaces = readers.map(|read| unsafe { read(skb) });
        Ingress {
            interfaces,
            vrf: netdev.vrf(),
        }
    }

    /// Whether `netdev` is the device that it last came in by. This is quicker than
    /// [`Self::ingress`], but is false in a VRF and for what this machine has sent to itself.
    #[inline]
    pub fn is_on(&self, netdev: &NetDev) -> bool {
        self.skb().is_some_and(|skb| skb.dev() == netdev.as_raw())
    }

    #[inline]
    fn netdev(&self) -> Option<NetDevRef<'a>> {
        // SAFETY: By the type invariant, the buffer's device is valid for `'a`.
        Some(unsafe { NetDevRef::from_raw(self.skb()?.dev()) })
    }

    /// Whether UDP would give it to a socket: its length and checksum are right, and no IPsec policy
    /// wants it to have come otherwise.
    #[inline]
    fn is_acceptable(&self) -> Option<bool> {
        let (skb, family) = (self.skb()?, self.hook.family());
        let [_, len, check] = udp_fields(skb, self.offset)?;
        let has_wrong_sum = || {
            let (hook, offset) = (bindings::NF_INET_LOCAL_IN, self.offset as c_uint);
            // SAFETY: The buffer is a packet of `family`, and has its UDP header at `offset`.
            unsafe { bindings::nf_checksum(skb.as_raw(), hook, offset, IPPROTO_UDP, family) != 0 }
        };
        let is_sound = match skb.gso_size() {
            0 if usize::from(len) != skb.len().wrapping_sub(self.offset) => false,
            0 => check == 0 || !has_wrong_sum(),
            // It was made on this machine, or GRO has checked each datagram.
            _ => skb.is_udp_gso(),
        };
        let (sk, direction) = (core::ptr::null_mut(), bindings::XFRM_POLICY_IN as c_int);
        // SAFETY: The buffer is a packet of `family` with its device and route. `sk` may be null.
        let is_allowed = || unsafe {
            bindings::shim_xfrm_policy_check(sk, direction, skb.as_raw(), family) != 0
        };
        Some(is_sound && is_allowed())
    }

    /// Takes it from the stack. Gives nothing if a socket would not have had it: the firewall or
    /// UDP then drops it, and counts that.
    #[inline]
    pub fn take(&mut self) -> Option<Incoming> {
        self.is_acceptable()?.then_some(())?;
        let netdev = self.netdev()?;
        self.is_taken = true;
        // SAFETY: `is_taken` was false, and now keeps the field from being used again.
        let skb = unsafe { ManuallyDrop::take(&mut self.skb) };
        // SAFETY: By the type invariant, the buffer is that of the hook's call.
        let mut skb = unsafe { self.hook.run_rest(skb) }?;
        // A later hook may have cut the buffer short.
        udp_fields(&skb, self.offset)?;
        // SAFETY: The linear part has just been seen to reach beyond `offset`.
        unsafe { skb.pull(self.offset) };
        // SAFETY: The linear part starts at the UDP header, and had the IP header in front of that.
        unsafe { Incoming::new(skb, netdev) }
    }
}
