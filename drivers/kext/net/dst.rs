// SPDX-License-Identifier: GPL-2.0

//! Looks up the route of a flow, as for a UDP socket with its addresses and ports. It runs with bottom halves off.

use super::flow::{Flow, IPPROTO_UDP};
use super::netdev::NetDevRef;
use crate::bindings::{self, dst_entry, net};
use crate::compat::ENETUNREACH;
use core::ptr::{self, NonNull};
use kernel::error::{from_err_ptr, to_result};
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::rcu;

/// The bits of a traffic class that are not ECN's.
const INET_DSCP_MASK: u8 = 0xfc;
const IPV6_TCLASS_SHIFT: u32 = 20;

/// The kinds of virtual device that put no IP header in front of a packet's own.
const UNENCAPSULATING: [&CStr; 12] = [
    c"veth", c"netkit", c"dummy", c"vlan", c"macvlan", c"macvtap", c"ipvlan", c"ipvtap", c"bridge",
    c"bond", c"team", c"vrf",
];

/// How many times devices have been stacked or unstacked. That does not outdate a route.
static STACKING: Atomic<u32> = Atomic::new(0);

/// Has each cached route look again at what lies under its device.
pub fn stacking_changed() {
    STACKING.add(1, Relaxed);
}

/// The result of a route lookup.
///
/// # Invariants
///
/// This owns one count of `raw`, whose namespace has not been torn down. `raw` is an IPv6 route if
/// `is_ipv6`, and an IPv4 route otherwise.
pub(super) struct Dst {
    raw: NonNull<dst_entry>,
    /// For IPv6 the route's cookie, and for IPv4 the value of [`STACKING`].
    cookie: u32,
    is_ipv6: bool,
    may_offload: bool,
}

fn common_key(flow: &Flow, oif: i32) -> bindings::flowi_common {
    bindings::flowi_common {
        flowic_oif: oif,
        flowic_iif: bindings::LOOPBACK_IFINDEX as c_int,
        flowic_proto: IPPROTO_UDP,
        flowic_dscp: if flow.is_ipv6() {
            0
        } else {
            flow.traffic_class & INET_DSCP_MASK
        },
        ..Default::default()
    }
}

fn ports(flow: &Flow) -> bindings::flowi_uli {
    let mut key = bindings::flowi_uli::default();
    key.ports.sport = flow.source_port.to_be();
    key.ports.dport = flow.destination_port.to_be();
    key
}

fn ipv4_key(flow: &Flow, oif: i32) -> bindings::flowi4 {
    bindings::flowi4 {
        __fl_common: common_key(flow, oif),
        saddr: flow.source.to_be32(),
        daddr: flow.destination.to_be32(),
        uli: ports(flow),
    }
}

/// The interface to name in the lookup of an IPv4 flow, or zero for none.
///
/// Naming one picks among routes to a subnet, and lets rules and VRFs match. But the kernel then
/// passes over a table that leads elsewhere, and answers every refusal by taking the destination to
/// be on the link. So the tables are asked first.
///
/// # Safety
///
/// `net` must be a live namespace.
unsafe fn ipv4_oif(net: *mut net, flow: &Flow, _: &rcu::Guard) -> Result<i32> {
    let table_for = |key: &mut bindings::flowi4| -> Result<u32> {
        let mut result = bindings::fib_result::default();
        // SAFETY: The caller keeps `net` alive, and the RCU read lock is held.
        to_result(unsafe { bindings::shim_fib_lookup(net, key, &mut result) })?;
        // SAFETY: The lookup has succeeded, and the RCU read lock keeps its table.
        Ok(unsafe { bindings::shim_fib_result_table(&result) })
    };
    if flow.destination.is_multicast() {
        return Ok(flow.ifindex);
    }
    let mut key = ipv4_key(flow, flow.ifindex);
    let bound = table_for(&mut key);
    let is_in_vrf = key.__fl_common.flowic_l3mdev != 0;
    if is_in_vrf || !matches!(bound, Ok(bindings::RT_TABLE_MAIN) | Err(ENETUNREACH)) {
        return bound.map(|_| flow.ifindex);
    }
    match table_for(&mut ipv4_key(flow, 0))? {
        bindings::RT_TABLE_MAIN | bindings::RT_TABLE_LOCAL => Ok(flow.ifindex),
        _ => Ok(0),
    }
}

/// # Safety
///
/// `net` must be a live namespace.
unsafe fn lookup_ipv4(net: *mut net, flow: &Flow, rcu: &rcu::Guard) -> Result<*mut dst_entry> {
    // SAFETY: The caller keeps `net` alive.
    let mut key = ipv4_key(flow, unsafe { ipv4_oif(net, flow, rcu) }?);
    // SAFETY: The caller keeps `net` alive, the key is initialised, and the socket may be null. The
    // `rtable` that comes back starts with its `dst_entry`.
    from_err_ptr(unsafe { bindings::ip_route_output_flow(net, &mut key, ptr::null()) }.cast())
}

/// # Safety
///
/// `net` must be a live namespace.
unsafe fn lookup_ipv6(net: *mut net, flow: &Flow) -> Result<*mut dst_entry> {
    let class = u32::from(flow.traffic_class) << IPV6_TCLASS_SHIFT;
    let mut key = bindings::flowi6 {
        __fl_common: common_key(flow, flow.ifindex),
        saddr: flow.source.to_in6_addr(),
        daddr: flow.destination.to_in6_addr(),
        flowlabel: (class | flow.flow_label).to_be(),
        uli: ports(flow),
        ..Default::default()
    };
    // SAFETY: The caller keeps `net` alive, and the key is initialised.
    from_err_ptr(unsafe { bindings::shim_ip6_dst_lookup_flow(net, &mut key) })
}

impl Dst {
    /// Finds the route of `flow`, with any IPsec transformation that a policy asks for.
    ///
    /// # Safety
    ///
    /// `net` must not be torn down before the result is dropped.
    #[inline(never)]
    pub(super) unsafe fn lookup(net: *mut net, flow: &Flow, rcu: &rcu::Guard) -> Result<Self> {
        let (is_ipv6, stacking) = (flow.is_ipv6(), STACKING.load(Relaxed));
        let raw = match is_ipv6 {
            // SAFETY: The caller keeps `net` alive.
            true => unsafe { lookup_ipv6(net, flow) },
            // SAFETY: The caller keeps `net` alive.
            false => unsafe { lookup_ipv4(net, flow, rcu) },
        };
        let raw = NonNull::new(raw?).ok_or(EINVAL)?;
        let cookie = match is_ipv6 {
            // SAFETY: `raw` is a counted IPv6 route.
            true => unsafe { bindings::shim_rt6_get_cookie(raw.as_ptr()) },
            false => stacking,
        };
        let mut this = Self {
            raw,
            cookie,
            is_ipv6,
            may_offload: false,
        };
        // SAFETY: This holds a reference to the route.
        let has_ipsec = !unsafe { bindings::shim_dst_xfrm(raw.as_ptr()) }.is_null();
        this.may_offload = !has_ipsec && (is_ipv6 || !this.may_encapsulate(rcu));
        Ok(this)
    }

    #[inline]
    pub(super) fn netdev<'a>(&self, _: &'a rcu::Guard) -> NetDevRef<'a> {
        // SAFETY: This holds a reference to the route, and the RCU read lock is held.
        let netdev = unsafe { bindings::shim_dst_dev_rcu(self.raw.as_ptr()) };
        // SAFETY: A route always has a device, which lasts a grace period after it is replaced.
        unsafe { NetDevRef::from_raw(netdev) }
    }

    fn may_encapsulate(&self, rcu: &rcu::Guard) -> bool {
        let netdev = self.netdev(rcu);
        let is_tunnel = |netdev: NetDevRef<'_>| !netdev.is_physical_or_one_of(&UNENCAPSULATING);
        // SAFETY: This holds a reference to the route.
        let has_encap = unsafe { bindings::shim_dst_has_lwtstate(self.raw.as_ptr()) };
        let mut found = has_encap || is_tunnel(netdev);
        netdev.walk_lower(rcu, |lower| {
            found |= is_tunnel(lower);
            found
        });
        found
    }

    /// Whether the devices may be left to segment a buffer, and will step the IPv4 id as they do.
    /// A NIC that segments inside a tunnel copies the inner IP header unchanged (`GSO_PARTIAL` in
    /// Documentation/networking/segmentation-offloads.rst), and UDP itself offloads nothing to IPsec.
    #[inline]
    pub(super) fn may_offload(&self) -> bool {
        self.may_offload
    }

    #[inline]
    pub(super) fn is_ipv6(&self) -> bool {
        self.is_ipv6
    }

    #[inline]
    pub(super) fn as_raw(&self) -> *mut dst_entry {
        self.raw.as_ptr()
    }

    /// Whether it is of the family of `flow`, and no change to routes, rules or policies has
    /// outdated it.
    #[inline]
    pub(super) fn is_valid_for(&self, flow: &Flow) -> bool {
        self.is_ipv6 == flow.is_ipv6()
            && (self.is_ipv6 || self.cookie == STACKING.load(Relaxed))
            // SAFETY: This holds a reference to the route, and its namespace is alive.
            && !unsafe { bindings::shim_dst_check(self.raw.as_ptr(), self.cookie) }.is_null()
    }

    #[inline]
    pub(super) fn mtu(&self) -> usize {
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
