// SPDX-License-Identifier: GPL-2.0

//! A UDP buffer as the stack delivers it. It lasts only as long as the stack's call, in softirq.

use super::netdev::NetDevRef;
use super::skb::SkBuff;
use crate::bindings;
use core::marker::PhantomData;

/// What a socket or a netfilter hook passes its buffers to.
pub(super) trait OnDatagram: Sync {
    /// The UDP port to listen on.
    const PORT: u16;

    fn deliver(&self, datagram: Datagram<'_>);
}

/// A received buffer that still has its device and its route.
///
/// # Invariants
///
/// The IP layer has delivered `skb` to this machine, and its device and route are valid for `'a`.
/// Its linear part starts with a whole UDP header, and has the IP header in front of that.
pub(super) struct Datagram<'a> {
    skb: SkBuff,
    call: PhantomData<&'a ()>,
}

impl<'a> Datagram<'a> {
    /// # Safety
    ///
    /// `skb` must meet the type's invariants.
    #[inline]
    pub(super) unsafe fn new(skb: SkBuff) -> Self {
        Self {
            skb,
            call: PhantomData,
        }
    }

    /// The device that it last came in by, which may be stacked on others.
    #[inline]
    pub(super) fn netdev(&self) -> NetDevRef<'a> {
        // SAFETY: By the invariants, the buffer's device is valid for `'a`.
        unsafe { NetDevRef::from_raw(self.skb.dev()) }
    }

    /// The index of the interface that IP takes it to have come in by. For a packet that this
    /// machine sent to itself, that is the interface that has the address.
    #[inline]
    pub(super) fn iif(&self) -> i32 {
        // SAFETY: By the invariants, the linear part has the IP header.
        let version = unsafe { self.skb.network_header().read() } >> 4;
        if version == 6 {
            // SAFETY: IPv6 delivered the buffer, so its control block is IPv6's.
            unsafe { bindings::shim_inet6_iif(self.skb.as_raw()) }
        } else {
            // SAFETY: IPv4 delivered the buffer, so its route is an IPv4 one, and is still valid.
            unsafe { bindings::shim_inet_iif(self.skb.as_raw()) }
        }
    }

    #[inline]
    pub(super) fn into_skb(self) -> SkBuff {
        self.skb
    }
}
