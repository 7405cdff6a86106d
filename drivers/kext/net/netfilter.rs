// SPDX-License-Identifier: GPL-2.0

//! A netfilter hook that takes datagrams just before UDP would. Registering it sleeps, and it runs
//! under the RCU read lock, after the firewall.
//!
//! UDP splits every segmentation offload buffer that is bound for an encapsulation socket, whatever
//! the socket says that it accepts. The hook takes those whole, and spares most single datagrams
//! the search for the socket. Whatever it leaves goes on to the socket.

use super::datagram::{Datagram, OnDatagram};
use super::flow::{IPPROTO_UDP, UDP_HEADER};
use super::skb::SkBuff;
use crate::bindings::{self, nf_hook_ops};
use core::mem::ManuallyDrop;
use core::ptr;
use kernel::error::to_result;
use kernel::prelude::*;
use kernel::types::Opaque;

const FAMILIES: [u32; 2] = [bindings::NFPROTO_IPV4, bindings::NFPROTO_IPV6];

/// Where the number of the next protocol is in each IP header.
const IPV4_PROTOCOL: usize = 9;
const IPV6_NEXT_HEADER: usize = 6;

/// Room for what netfilter knows the hooks by.
pub(super) type HookOps = Opaque<[nf_hook_ops; FAMILIES.len()]>;

/// Keeps the hook at `NF_INET_LOCAL_IN` of both families.
///
/// # Invariants
///
/// `ops` is registered in `net`, which has not been torn down.
pub(super) struct InputHooks {
    net: *mut bindings::net,
    ops: *const nf_hook_ops,
}

impl InputHooks {
    /// # Safety
    ///
    /// The result must be dropped before `net` is torn down. `ops` must have no other use, and it
    /// and `handler` must stay where they are until an RCU grace period after that drop, or after
    /// this fails.
    pub(super) unsafe fn register<T: OnDatagram>(
        net: *mut bindings::net,
        ops: &HookOps,
        handler: &T,
    ) -> Result<Self> {
        let contents = FAMILIES.map(|family| nf_hook_ops {
            hook: Some(hook::<T>),
            priv_: ptr::from_ref(handler).cast_mut().cast(),
            pf: family as u8,
            hooknum: bindings::NF_INET_LOCAL_IN,
            priority: c_int::MAX - 1,
            ..Default::default()
        });
        // SAFETY: Nothing else uses `ops`.
        unsafe { ops.get().write(contents) };
        let ops = ops.get().cast::<nf_hook_ops>();
        // SAFETY: The caller keeps `net`, `ops` and the `T` that `hook` expects alive.
        to_result(unsafe { bindings::nf_register_net_hooks(net, ops, FAMILIES.len() as c_uint) })?;
        Ok(Self { net, ops })
    }
}

impl Drop for InputHooks {
    fn drop(&mut self) {
        // SAFETY: `ops` is registered in `net`, which has not been torn down.
        unsafe { bindings::nf_unregister_net_hooks(self.net, self.ops, FAMILIES.len() as c_uint) };
    }
}

/// If `skb` is for `port`, and UDP would pass it on unchanged, gives its address family and the
/// offset of its UDP header. Such a buffer is a segmentation offload one from this machine, or is
/// one datagram with no checksum to verify.
#[inline]
fn match_datagram(skb: &SkBuff, port: u16) -> Option<(u32, usize)> {
    let packet = skb.linear();
    let (family, protocol) = match packet.first()? >> 4 {
        6 => (bindings::AF_INET6, packet.get(IPV6_NEXT_HEADER)?),
        _ => (bindings::AF_INET, packet.get(IPV4_PROTOCOL)?),
    };
    if *protocol != IPPROTO_UDP || skb.is_nonlinear() {
        return None;
    }
    let offset = skb.network_header_len();
    let udp = packet.get(offset..)?;
    let header = udp.first_chunk::<UDP_HEADER>()?;
    let field = |at: usize| u16::from_be_bytes([header[at], header[at + 1]]);
    let (dest, len, check) = (field(2), field(4), field(6));
    let is_ready = || match skb.gso_size() {
        0 => check == 0 && usize::from(len) == udp.len(),
        _ => skb.is_local_udp_gso(),
    };
    (dest == port && is_ready()).then_some((family, offset))
}

/// # Safety
///
/// Only netfilter may call this, at `NF_INET_LOCAL_IN` and with a `T` as the hook's private data.
unsafe extern "C" fn hook<T: OnDatagram>(
    handler: *mut c_void,
    skb: *mut bindings::sk_buff,
    _: *const bindings::nf_hook_state,
) -> c_uint {
    // SAFETY: IP has unshared the buffer, and it is the hook's until this returns. It is dropped
    // only if it is stolen.
    let skb = ManuallyDrop::new(unsafe { SkBuff::from_raw(skb) });
    let Some((family, offset)) = match_datagram(&skb, T::PORT) else {
        return bindings::NF_ACCEPT;
    };
    let (sk, direction) = (ptr::null_mut(), bindings::XFRM_POLICY_IN as c_int);
    // SAFETY: The buffer is a packet of `family` with its device and route. The socket may be null.
    if unsafe { bindings::shim_xfrm_policy_check(sk, direction, skb.as_raw(), family as u16) } == 0
    {
        return bindings::NF_ACCEPT;
    }

    let mut skb = ManuallyDrop::into_inner(skb);
    // SAFETY: `match_datagram` found a UDP header at `offset` in the linear part.
    unsafe { skb.pull(offset) };
    // SAFETY: The buffer now starts at that header, and has its device and route until this returns.
    let datagram = unsafe { Datagram::new(skb) };
    // SAFETY: The handler lasts a grace period beyond the hook, and the RCU read lock is held.
    unsafe { &*handler.cast::<T>() }.deliver(datagram);
    bindings::NF_STOLEN
}
