// SPDX-License-Identifier: GPL-2.0

//! A UDP encapsulation socket. Opening and closing it sleep, and it receives in softirq.

use super::datagram::{Datagram, OnDatagram};
use super::skb::SkBuff;
use crate::bindings;
use core::ptr;
use kernel::error::to_result;
use kernel::prelude::*;

/// A kernel socket that passes each datagram to a handler, and queues none.
///
/// # Invariants
///
/// This owns the socket, whose namespace has not been torn down.
pub(super) struct TunnelSocket(*mut bindings::sock);

impl TunnelSocket {
    /// Binds `T::PORT` on every address of one family. Fails with `EAFNOSUPPORT` for IPv6 if the
    /// kernel has none.
    ///
    /// # Safety
    ///
    /// The result must be dropped before `net` is torn down. `handler` must stay where it is until
    /// an RCU grace period after that drop.
    pub(super) unsafe fn open<T: OnDatagram>(
        net: *mut bindings::net,
        is_ipv6: bool,
        handler: &T,
    ) -> Result<Self> {
        // Without IPv6, `udp_sock_create6` is a stub that succeeds and makes no socket.
        if is_ipv6 && !cfg!(CONFIG_IPV6) {
            return Err(EAFNOSUPPORT);
        }
        let family = match is_ipv6 {
            true => bindings::AF_INET6,
            false => bindings::AF_INET,
        };
        let mut port = bindings::udp_port_cfg {
            family: family as u8,
            local_udp_port: T::PORT.to_be(),
            ..Default::default()
        };
        port.set_ipv6_v6only(is_ipv6.into());
        let mut socket = ptr::null_mut();
        // SAFETY: The caller keeps `net` alive, and the other arguments are locals.
        to_result(unsafe { bindings::shim_udp_sock_create(net, &mut port, &mut socket) })?;
        // SAFETY: The call succeeded, so `socket` is valid.
        let sk = unsafe { (*socket).sk };

        let mut tunnel = bindings::udp_tunnel_sock_cfg {
            sk_user_data: ptr::from_ref(handler).cast_mut().cast(),
            encap_type: 1,
            encap_rcv: Some(encap_rcv::<T>),
            ..Default::default()
        };
        // SAFETY: `sk` is a new UDP socket in `net`, and its user data is the `T` that `encap_rcv`
        // expects.
        unsafe { bindings::setup_udp_tunnel_sock(net, sk, &mut tunnel) };
        Ok(Self(sk))
    }
}

impl Drop for TunnelSocket {
    fn drop(&mut self) {
        // SAFETY: This owns the socket, and its namespace has not been torn down.
        unsafe { bindings::udp_tunnel_sock_release(self.0) };
    }
}

/// # Safety
///
/// Only UDP may call this, for a socket whose user data is null or a `T`.
unsafe extern "C" fn encap_rcv<T: OnDatagram>(
    sk: *mut bindings::sock,
    skb: *mut bindings::sk_buff,
) -> c_int {
    // SAFETY: UDP has the only reference to the buffer, and gives it up when this returns zero.
    let skb = unsafe { SkBuff::from_raw(skb) };
    // SAFETY: UDP holds the RCU read lock, which keeps the socket valid.
    let handler = unsafe { bindings::shim_rcu_dereference_sk_user_data(sk) };
    // SAFETY: The handler lasts a grace period beyond the release, which clears the user data.
    if let Some(handler) = unsafe { handler.cast::<T>().as_ref() } {
        // SAFETY: UDP passes a buffer that starts at the header that it has checked, and that has
        // its device and route until this returns.
        handler.deliver(unsafe { Datagram::new(skb) });
    }
    0
}
