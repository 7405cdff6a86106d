// SPDX-License-Identifier: GPL-2.0

//! Membership of an IP multicast group. Joining and leaving sleep.

use super::address::Address;
use super::rtnl::Rtnl;
use crate::bindings::{self, net, sock};
use core::ptr;
use kernel::error::to_result;
use kernel::prelude::*;

/// Keeps an interface in a multicast group, by means of a socket that receives nothing.
///
/// # Invariants
///
/// This owns the socket, whose namespace has not been torn down.
pub struct Membership(*mut bindings::socket);

// SAFETY: A socket may be released from any thread.
unsafe impl Send for Membership {}

impl Membership {
    /// Puts the interface numbered `ifindex` in `group`. Takes the RTNL.
    ///
    /// # Safety
    ///
    /// `net` must be a live namespace, and the result must be dropped before that is torn down.
    pub unsafe fn join(net: *mut net, ifindex: i32, group: &Address) -> Result<Self> {
        let family = match group.ipv4() {
            Some(_) => bindings::AF_INET,
            None => bindings::AF_INET6,
        } as c_int;
        let kind = bindings::SOCK_DGRAM as c_int;
        let mut socket = ptr::null_mut();
        // SAFETY: The caller keeps `net` alive, and `socket` is a local.
        to_result(unsafe { bindings::sock_create_kern(net, family, kind, 0, &mut socket) })?;
        // Releasing the socket may take the RTNL, so `this` has to outlive the guard.
        let this = Self(socket);
        // SAFETY: The call succeeded, so `socket` is valid.
        let sk = unsafe { (*socket).sk };

        let rtnl = Rtnl::lock();
        // SAFETY: `sk` is valid, and is unlocked again below.
        unsafe { bindings::lock_sock_nested(sk, 0) };
        let joined = match group.ipv4() {
            // SAFETY: `sk` is a locked IPv4 socket in `net`.
            Some(_) => unsafe { join_ipv4(net, sk, ifindex, group, &rtnl) },
            None => {
                // SAFETY: `sk` is a locked IPv6 socket, and the address is copied.
                to_result(unsafe { bindings::ipv6_sock_mc_join(sk, ifindex, &group.to_in6_addr()) })
            }
        };
        // SAFETY: This task locked `sk` above.
        unsafe { bindings::release_sock(sk) };
        drop(rtnl);
        joined.map(|()| this)
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        // SAFETY: This owns the socket, and its namespace has not been torn down.
        unsafe { bindings::sock_release(self.0) };
    }
}

/// # Safety
///
/// `sk` must be a locked IPv4 socket in `net`.
unsafe fn join_ipv4(
    net: *mut net,
    sk: *mut sock,
    ifindex: i32,
    group: &Address,
    _: &Rtnl,
) -> Result {
    let mut request = bindings::ip_mreqn {
        imr_ifindex: ifindex,
        ..Default::default()
    };
    request.imr_multiaddr.s_addr = group.to_be32();
    // SAFETY: The socket is a locked IPv4 one, and the RTNL is held.
    to_result(unsafe { bindings::ip_mc_join_group(sk, &mut request) })?;

    // That call succeeds even if it cannot allocate the interface's entry, so look for the entry.
    // SAFETY: The socket's namespace is alive, and the RTNL is held.
    let netdev = unsafe { bindings::__dev_get_by_index(net, ifindex) };
    if netdev.is_null() {
        return Err(ENOMEM);
    }
    // SAFETY: The RTNL keeps the device registered, and `ip_ptr` from changing.
    let in_dev = unsafe { (*netdev).ip_ptr };
    if in_dev.is_null() {
        return Err(ENOMEM);
    }
    // SAFETY: The RTNL keeps the device's IPv4 state alive, and its list from changing.
    let mut entry = unsafe { (*in_dev).mc_list };
    while !entry.is_null() {
        // SAFETY: The RTNL keeps the entry on the list, and its address never changes.
        if unsafe { (*entry).multiaddr } == group.to_be32() {
            return Ok(());
        }
        // SAFETY: The RTNL keeps the list from changing.
        let link = unsafe { (*entry).__bindgen_anon_1 };
        // SAFETY: Both members of the union are the pointer to the next entry.
        entry = unsafe { link.next };
    }
    Err(ENOMEM)
}
