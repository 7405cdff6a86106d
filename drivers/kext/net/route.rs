// SPDX-License-Identifier: GPL-2.0

//! Finds and caches the route of a flow, and sends by it. It runs with bottom halves off.

use super::flow::{Flow, IPPROTO_UDP};
use super::netdev::NetDevRef;
use super::outgoing::Outgoing;
use crate::bindings::{self, dst_entry, net};
use crate::sync::Bh;
use core::ptr::{self, NonNull};
use kernel::error::{from_err_ptr, to_result};
use kernel::prelude::*;
use kernel::sync::rcu;

/// The bits of a traffic class that are not ECN's.
const INET_DSCP_MASK: u8 = 0xfc;
const IPV6_TCLASS_SHIFT: u32 = 20;

/// The result of a route lookup.
///
/// # Invariants
///
/// This owns one count of `raw`, whose namespace has not been torn down. `raw` is an IPv6 route
/// with the given `cookie` if `is_ipv6`, and an IPv4 route otherwise.
struct Dst {
    raw: NonNull<dst_entry>,
    cookie: u32,
    is_ipv6: bool,
}

impl Dst {
    /// Finds the route of `flow` through the interface `oif`, or through any if that is zero.
    ///
    /// # Safety
    ///
    /// `net` must not be torn down before the result is dropped.
    unsafe fn lookup(net: *mut net, flow: &Flow, oif: i32) -> Result<Self> {
        let mut common = bindings::flowi_common {
            flowic_oif: oif,
            flowic_proto: IPPROTO_UDP,
            ..Default::default()
        };
        let is_ipv6 = flow.is_ipv6();
        let raw = if is_ipv6 {
            let class = u32::from(flow.traffic_class) << IPV6_TCLASS_SHIFT;
            let mut key = bindings::flowi6 {
                __fl_common: common,
                saddr: flow.source.to_in6_addr(),
                daddr: flow.destination.to_in6_addr(),
                flowlabel: (class | flow.flow_label).to_be(),
                ..Default::default()
            };
            // SAFETY: The caller keeps `net` alive, and the key is initialised.
            unsafe { bindings::shim_ip6_dst_lookup_flow(net, &mut key) }
        } else {
            common.flowic_dscp = flow.traffic_class & INET_DSCP_MASK;
            let mut key = bindings::flowi4 {
                __fl_common: common,
                saddr: flow.source.to_be32(),
                daddr: flow.destination.to_be32(),
                ..Default::default()
            };
            // SAFETY: The caller keeps `net` alive, the key is initialised, and the socket may be
            // null. The `rtable` that comes back starts with its `dst_entry`.
            unsafe { bindings::ip_route_output_flow(net, &mut key, ptr::null()) }.cast()
        };
        let raw = NonNull::new(from_err_ptr(raw)?).ok_or(EINVAL)?;
        let cookie = match is_ipv6 {
            // SAFETY: `raw` is a counted IPv6 route.
            true => unsafe { bindings::shim_rt6_get_cookie(raw.as_ptr()) },
            false => 0,
        };
        Ok(Self {
            raw,
            cookie,
            is_ipv6,
        })
    }

    /// Finds the route of `flow` through its own interface.
    ///
    /// # Safety
    ///
    /// `net` must not be torn down before the result is dropped.
    unsafe fn find(net: *mut net, flow: &Flow, rcu: &rcu::Guard) -> Result<Self> {
        // SAFETY: The caller keeps `net` alive.
        let vrf = unsafe { bindings::shim_l3mdev_master_ifindex_by_index(net, flow.ifindex) };
        // A lookup that names the interface takes any IPv4 address to be on the link, which would
        // hide a missing route. So first ask without naming it, where that can give the right route.
        if vrf == 0 && !flow.destination.is_multicast() && !flow.destination.is_link_local() {
            // SAFETY: The caller keeps `net` alive for as long as the result.
            let dst = unsafe { Self::lookup(net, flow, 0) }?;
            if dst.netdev(rcu).ifindex() == flow.ifindex {
                return Ok(dst);
            }
        }
        // SAFETY: The caller keeps `net` alive for as long as the result.
        unsafe { Self::lookup(net, flow, flow.ifindex) }
    }

    fn netdev<'a>(&self, _: &'a rcu::Guard) -> NetDevRef<'a> {
        // SAFETY: This holds a reference to the route, and the RCU read lock is held.
        let netdev = unsafe { bindings::shim_dst_dev_rcu(self.raw.as_ptr()) };
        // SAFETY: A route always has a device, which lasts a grace period after it is replaced.
        unsafe { NetDevRef::from_raw(netdev) }
    }

    /// Whether it is of the family of `flow`, and no change to the routing tables has outdated it.
    #[inline]
    fn is_valid_for(&self, flow: &Flow) -> bool {
        self.is_ipv6 == flow.is_ipv6()
            // SAFETY: This holds a reference to the route, and its namespace is alive.
            && !unsafe { bindings::shim_dst_check(self.raw.as_ptr(), self.cookie) }.is_null()
    }

    #[inline]
    fn mtu(&self) -> usize {
        // SAFETY: This holds a reference to the route.
        unsafe { bindings::shim_dst_mtu(self.raw.as_ptr()) as usize }
    }
}

impl Drop for Dst {
    fn drop(&mut self) {
        // SAFETY: This owns a count, and the route's namespace has not been torn down.
        unsafe { bindings::dst_release(self.raw.as_ptr()) };
    }
}

/// The cached route of one flow, which is looked up again whenever it has gone stale.
#[derive(Default)]
pub struct Route(Option<Dst>);

// SAFETY: A `dst_entry` may be used and released from any thread.
unsafe impl Send for Route {}

impl Route {
    /// Drops the cached route, so that this can serve another flow.
    pub fn forget(&mut self) {
        self.0 = None;
    }

    /// Sends a full buffer as datagrams with `segment` bytes of payload. Until [`Self::forget`],
    /// every buffer goes by the route of the first one's flow.
    ///
    /// Fails with `ENOBUFS` if a queue was full, with `EMSGSIZE` if a datagram is too long for the
    /// route, and with `EINVAL` if the buffer is not full or is shorter than `segment`.
    ///
    /// # Safety
    ///
    /// `net` must be a live namespace, and the same on every call. This must be dropped, or
    /// [`Self::forget`] called, before that namespace is torn down.
    #[inline]
    pub unsafe fn send(
        &mut self,
        net: *mut net,
        _: &Bh,
        buffer: Outgoing<'_>,
        segment: usize,
    ) -> Result {
        let flow = buffer.flow();
        let packet_len = buffer.headers().len().wrapping_add(segment);
        let mut skb = buffer.finish(segment)?;

        let rcu = rcu::read_lock();
        // SAFETY: The caller keeps `net` alive for as long as the cached route.
        let dst = match unsafe { self.refresh(net, flow, &rcu) } {
            Ok(dst) if packet_len <= dst.mtu() => dst,
            refused => {
                skb.discard();
                return refused.and(Err(EMSGSIZE));
            }
        };
        // SAFETY: It only indexes a table, by bits that cannot exceed it.
        skb.set_priority(unsafe { bindings::shim_rt_tos2priority(flow.traffic_class) }.into());
        // SAFETY: The buffer has no route yet. The RCU read lock is held until the stack returns,
        // and the stack takes its own reference if it keeps the buffer for longer.
        unsafe { bindings::shim_skb_dst_set_noref(skb.as_raw(), dst.raw.as_ptr()) };
        let status = match dst.is_ipv6 {
            // SAFETY: The buffer is a whole IPv6 packet with an IPv6 route in `net`, and is given up.
            true => unsafe { bindings::ip6_local_out(net, ptr::null_mut(), skb.into_raw()) },
            // SAFETY: The buffer is a whole IPv4 packet with an IPv4 route in `net`, and is given up.
            false => unsafe { bindings::ip_local_out(net, ptr::null_mut(), skb.into_raw()) },
        };
        net_xmit_result(status)
    }

    /// Returns a valid route for `flow`.
    ///
    /// # Safety
    ///
    /// `net` must not be torn down before the cached route is dropped.
    #[inline]
    unsafe fn refresh(&mut self, net: *mut net, flow: &Flow, rcu: &rcu::Guard) -> Result<&Dst> {
        if !self.0.as_ref().is_some_and(|dst| dst.is_valid_for(flow)) {
            self.forget();
            // SAFETY: The caller keeps `net` alive for as long as the cached route.
            self.0 = Some(unsafe { Dst::find(net, flow, rcu) }?);
        }
        self.0.as_ref().ok_or(EINVAL)
    }
}

/// Decodes an errno or a `NET_XMIT_*` code. As in `net_xmit_errno`, congestion is not a failure.
#[inline]
fn net_xmit_result(status: c_int) -> Result {
    const NET_XMIT_CN: c_int = bindings::NET_XMIT_CN as c_int;
    match status {
        0 | NET_XMIT_CN => Ok(()),
        1.. => Err(ENOBUFS),
        _ => to_result(status),
    }
}
