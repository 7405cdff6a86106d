// SPDX-License-Identifier: GPL-2.0

//! A UDP port in one namespace, which hands what arrives to the receiver for the interface.

use super::{Address, Incoming};
use crate::bindings;
use crate::sync::{Bh, Table};
use core::ptr::{self, NonNull};
use kernel::error::{from_err_ptr, to_result};
use kernel::prelude::*;
use kernel::types::Opaque;

/// What takes the datagrams of one interface and of those stacked on it.
pub trait Receiver: Send + Sync + 'static {
    /// The UDP port to listen on.
    const PORT: u16;

    /// Handles a buffer, in the softirq that received it.
    fn receive(&self, buffer: Incoming, bh: &Bh);
}

/// What the stack's callbacks point to.
#[pin_data]
struct Shared<R> {
    #[pin]
    by_ifindex: Table<R>,
    #[pin]
    hooks: Opaque<[bindings::nf_hook_ops; 2]>,
}

/// The open port. Dropping it sleeps.
///
/// # Invariants
///
/// `net` is alive. The sockets, and the hooks if `hooked`, are in it and point to `shared`.
pub(crate) struct Endpoint<R> {
    net: *mut bindings::net,
    sockets: [*mut bindings::socket; 2],
    hooked: bool,
    shared: Pin<KBox<Shared<R>>>,
}

// SAFETY: Sockets and hooks may be released from any thread.
unsafe impl<R: Send + Sync> Send for Endpoint<R> {}

impl<R: Receiver> Endpoint<R> {
    /// # Safety
    ///
    /// The result must be dropped before the per-namespace state of `net` is torn down.
    pub(crate) unsafe fn open(net: *mut bindings::net) -> Result<Self> {
        let shared = pin_init!(Shared {
            by_ifindex <- Table::new(),
            hooks: Opaque::zeroed(),
        });
        let mut this = Self {
            net,
            sockets: [ptr::null_mut(); 2],
            hooked: false,
            shared: KBox::pin_init(shared, GFP_KERNEL)?,
        };
        let data = ptr::from_ref::<Shared<R>>(&this.shared).cast_mut().cast();

        for (socket, ipv6) in this.sockets.iter_mut().zip([false, true]) {
            // SAFETY: `net` is alive, and `drop` closes the socket before `data` is freed.
            let raw = unsafe {
                bindings::shim_udp_listen(net, ipv6, R::PORT, Some(Self::on_datagram), data)
            };
            match from_err_ptr(raw) {
                Err(EAFNOSUPPORT) if ipv6 => {}
                other => *socket = other?,
            }
        }
        let hooks = this.shared.hooks.get().cast();
        // SAFETY: `net` is alive, and `drop` removes the hooks before they and `data` are freed.
        to_result(unsafe { bindings::shim_hook_input(net, hooks, Some(Self::on_input), data) })?;
        this.hooked = true;
        Ok(this)
    }

    pub(crate) fn is_in(&self, net: *mut bindings::net) -> bool {
        self.net == net
    }

    /// The receivers, by the index of their interface.
    pub(crate) fn receivers(&self) -> &Table<R> {
        &self.shared.by_ifindex
    }

    /// # Safety
    ///
    /// `data` must be null or an endpoint's `shared`, found under the RCU read lock that is still
    /// held. `skb` must be a received buffer that starts at its UDP header, and is given up.
    #[inline]
    unsafe fn deliver(data: *mut c_void, skb: *mut bindings::sk_buff) {
        // A netfilter queue hands packets back from process context, so make sure.
        let bh = Bh::disable();
        // SAFETY: An endpoint waits for a grace period before it frees `shared`. The entry is
        // loaded from that table under `bh`, before the buffer forgets its interface.
        let (receiver, buffer) = unsafe {
            let receiver = data.cast::<Shared<R>>().as_ref().and_then(|shared| {
                let table = &shared.by_ifindex;
                table.open(bindings::shim_find_lower_dev(skb, table.as_raw()), &bh)
            });
            (receiver, Incoming::new(skb))
        };
        if let (Some(receiver), Some(buffer)) = (receiver, buffer) {
            receiver.receive(buffer, &bh);
        }
    }

    /// # Safety
    ///
    /// For UDP to call, as the socket's `encap_rcv`.
    unsafe extern "C" fn on_datagram(
        sk: *mut bindings::sock,
        skb: *mut bindings::sk_buff,
    ) -> c_int {
        // SAFETY: UDP holds the RCU read lock, and gives up the buffer when this returns zero.
        unsafe { Self::deliver(bindings::shim_sk_user_data(sk), skb) };
        0
    }

    /// UDP splits every aggregate that is bound for an encapsulation socket, whatever the socket
    /// says it accepts. This takes them whole, just before that, and spares most single datagrams
    /// the search for the socket.
    ///
    /// # Safety
    ///
    /// For netfilter to call.
    unsafe extern "C" fn on_input(
        data: *mut c_void,
        skb: *mut bindings::sk_buff,
        _: *const bindings::nf_hook_state,
    ) -> c_uint {
        // SAFETY: Netfilter holds the RCU read lock, and gives up a buffer that is stolen.
        unsafe {
            if !bindings::shim_take_datagram(skb, R::PORT) {
                return bindings::NF_ACCEPT;
            }
            Self::deliver(data, skb);
        }
        bindings::NF_STOLEN
    }
}

impl<R> Drop for Endpoint<R> {
    fn drop(&mut self) {
        // SAFETY: By the invariants. After the grace period no callback can still see `shared`.
        unsafe {
            if self.hooked {
                bindings::shim_unhook_input(self.net, self.shared.hooks.get().cast());
            }
            for socket in self.sockets.into_iter().filter(|socket| !socket.is_null()) {
                bindings::shim_udp_close(socket);
            }
            bindings::synchronize_net();
        }
    }
}

/// Keeps an interface in a multicast group. Dropping it sleeps.
pub(crate) struct Membership(NonNull<bindings::socket>);

// SAFETY: A socket may be released from any thread.
unsafe impl Send for Membership {}

impl Membership {
    /// # Safety
    ///
    /// The result must be dropped before the per-namespace state of `net` is torn down.
    pub(crate) unsafe fn join(
        net: *mut bindings::net,
        ifindex: i32,
        group: &Address,
    ) -> Result<Self> {
        // SAFETY: `net` is alive, and `group` is 16 bytes aligned as an `in6_addr`.
        let socket = unsafe { bindings::shim_join_group(net, ifindex, group.0.as_ptr()) };
        NonNull::new(from_err_ptr(socket)?).map(Self).ok_or(EINVAL)
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        // SAFETY: This owns the socket.
        unsafe { bindings::sock_release(self.0.as_ptr()) };
    }
}
