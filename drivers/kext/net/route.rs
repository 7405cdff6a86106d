// SPDX-License-Identifier: GPL-2.0

//! Caches the route of a flow, and sends by it. It runs with bottom halves off.

use super::dst::Dst;
use super::flow::Flow;
use super::outgoing::Outgoing;
use super::skb::SkBuff;
use crate::bindings::{self, net};
use crate::compat::ENOBUFS;
use crate::sync::Bh;
use core::ptr;
use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::rcu;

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

    /// Whether a buffer may hold several datagrams of `flow`, for its device to segment.
    ///
    /// # Safety
    ///
    /// As for [`Self::send`].
    #[inline]
    pub unsafe fn can_segment(&mut self, net: *mut net, _: &Bh, flow: &Flow) -> bool {
        let rcu = rcu::read_lock();
        // SAFETY: The caller keeps `net` alive for as long as the cached route.
        let dst = unsafe { self.refresh(net, flow, &rcu) };
        // With no route, one buffer is the quickest way to lose them.
        dst.map_or(true, |dst| {
            dst.may_offload() && dst.netdev(&rcu).segments_udp()
        })
    }

    /// Sends a full buffer as datagrams with `segment` bytes of payload. Until [`Self::forget`],
    /// every buffer goes by the route of the first one's flow.
    ///
    /// Fails with `ENOBUFS` if a queue was full or [`Self::can_segment`] is no longer true, with
    /// `EMSGSIZE` if a datagram is too long for the route, and with `EINVAL` if the buffer is not full or is shorter than `segment`.
    ///
    /// # Safety
    ///
    /// `net` must be a live namespace, and the same on every call. This must be dropped, or
    /// [`Self::forget`] called, before that namespace is torn down.
    #[inline(always)]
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
        if !dst.may_offload() && skb.gso_size() != 0 {
            return Err(ENOBUFS);
        }
        // SAFETY: `finish` made a whole packet of the flow, whose route in `net` this is.
        unsafe { output(net, dst, skb, &rcu) }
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
            self.0 = Some(unsafe { Dst::lookup(net, flow, rcu) }?);
        }
        self.0.as_ref().ok_or(EINVAL)
    }
}

/// # Safety
///
/// `skb` must be a whole IP packet with no route, of the family of `dst`, which must be in `net`.
#[inline]
unsafe fn output(net: *mut net, dst: &Dst, skb: SkBuff, _: &rcu::Guard) -> Result {
    // SAFETY: The buffer has no route yet. The RCU read lock is held until the stack returns, and
    // the stack takes its own reference if it keeps the buffer for longer.
    unsafe { bindings::shim_skb_dst_set_noref(skb.as_raw(), dst.as_raw()) };
    net_xmit_result(match dst.is_ipv6() {
        // SAFETY: The buffer is a whole IPv6 packet with an IPv6 route in `net`, and is given up.
        true => unsafe { bindings::ip6_local_out(net, ptr::null_mut(), skb.into_raw()) },
        // SAFETY: The buffer is a whole IPv4 packet with an IPv4 route in `net`, and is given up.
        false => unsafe { bindings::ip_local_out(net, ptr::null_mut(), skb.into_raw()) },
    })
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
