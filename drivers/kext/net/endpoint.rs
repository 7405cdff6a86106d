// SPDX-License-Identifier: GPL-2.0

//! A UDP port in one namespace. Opening and closing it sleep, and its receiver runs with bottom
//! halves off.
//!
//! It is a netfilter hook after the firewall, and not a socket. UDP splits every segmentation
//! offload buffer that is bound for an encapsulation socket, a socket serves only one VRF, and a port
//! can have only one owner. The hook takes buffers whole, and leaves to UDP those that it does not
//! want.

use super::datagram::Datagram;
use super::namespace::synchronize_net;
use super::netfilter::Hook;
use crate::bindings::{self, nf_hook_entries, nf_hook_ops};
use crate::sync::Bh;
use core::ptr;
use kernel::error::to_result;
use kernel::prelude::*;
use kernel::types::Opaque;

#[cfg(not(CONFIG_NETFILTER))]
compile_error!("Endpoint needs CONFIG_NETFILTER");

/// What is offered the datagrams for a port.
///
/// # Examples
///
/// ```
/// use kernel::sync::atomic::{Atomic, Relaxed};
/// use kext::net::{Datagram, Receiver};
/// use kext::sync::Bh;
///
/// struct Discard(Atomic<usize>);
///
/// impl Receiver for Discard {
///     const PORT: u16 = 9;
///
///     fn offer(&self, datagram: &mut Datagram<'_>, _: &Bh) {
///         if let Some(buffer) = datagram.take() {
///             self.0.add(buffer.payload().len(), Relaxed);
///         }
///     }
/// }
/// ```
pub trait Receiver: Send + Sync + 'static {
    /// The UDP port to listen on.
    const PORT: u16;

    /// Takes a datagram or leaves it, in the softirq that received it.
    fn offer(&self, datagram: &mut Datagram<'_>, bh: &Bh);
}

/// The private data of the hooks.
struct Hooks<R> {
    ops: Opaque<[nf_hook_ops; 2]>,
    /// Where the namespace points to its input hooks, for IPv4 and for IPv6.
    lists: [*const *mut nf_hook_entries; 2],
    receiver: R,
}

/// The open port, for both IP versions. Dropping it sleeps.
///
/// # Invariants
///
/// `hooks.ops` is registered in `net`, which has not been torn down.
pub struct Endpoint<R> {
    net: *mut bindings::net,
    hooks: Pin<KBox<Hooks<R>>>,
}

// SAFETY: Hooks may be unregistered from any thread.
unsafe impl<R: Send + Sync> Send for Endpoint<R> {}

impl<R: Receiver> Endpoint<R> {
    /// Starts to offer `receiver` what arrives for `R::PORT` in `net`.
    ///
    /// # Safety
    ///
    /// `net` must be a live namespace, and the result must be dropped before that is torn down.
    pub unsafe fn open(net: *mut bindings::net, receiver: R) -> Result<Self> {
        // SAFETY: The caller keeps `net` alive, and this only takes the address of a field.
        let ipv4 = unsafe { bindings::shim_nf_local_in_ipv4(net) };
        // SAFETY: `net` is still alive, and this too only takes an address.
        let ipv6 = unsafe { bindings::shim_nf_local_in_ipv6(net) };
        let hooks = Hooks {
            ops: Opaque::zeroed(),
            lists: [ipv4.cast_const(), ipv6.cast_const()],
            receiver,
        };
        let hooks = KBox::pin(hooks, GFP_KERNEL)?;
        let ops_for = |family: u32, hook| nf_hook_ops {
            hook: Some(hook),
            priv_: ptr::from_ref(&*hooks).cast_mut().cast(),
            pf: family as u8,
            hooknum: bindings::NF_INET_LOCAL_IN,
            priority: c_int::MAX,
            ..Default::default()
        };
        let ops = [
            ops_for(bindings::NFPROTO_IPV4, Self::hook::<false>),
            ops_for(bindings::NFPROTO_IPV6, Self::hook::<true>),
        ];
        // SAFETY: Nothing else knows of the box yet.
        unsafe { hooks.ops.get().write(ops) };
        // SAFETY: The caller keeps `net` alive. The box is pinned, and is freed only a grace period
        // after the hooks have gone, here or in `drop`.
        to_result(unsafe { bindings::nf_register_net_hooks(net, hooks.ops.get().cast(), 2) })
            .inspect_err(|_| synchronize_net())?;
        Ok(Self { net, hooks })
    }

    /// The receiver.
    pub fn receiver(&self) -> &R {
        &self.hooks.receiver
    }

    /// # Safety
    ///
    /// Only netfilter may call this, for the operations that `open` registered for that family.
    unsafe extern "C" fn hook<const IS_IPV6: bool>(
        private: *mut c_void,
        skb: *mut bindings::sk_buff,
        state: *const bindings::nf_hook_state,
    ) -> c_uint {
        // SAFETY: The box lasts a grace period beyond the hooks, and the RCU read lock is held.
        let hooks = unsafe { &*private.cast::<Hooks<R>>() };
        // SAFETY: These are the arguments of this call, and the list of its family.
        let hook = unsafe { Hook::new(state, hooks.lists[usize::from(IS_IPV6)], private, IS_IPV6) };
        // SAFETY: The buffer is that of this call, and netfilter is told if it has been taken.
        let Some(mut datagram) = (unsafe { Datagram::new(skb, hook, R::PORT) }) else {
            return bindings::NF_ACCEPT;
        };
        // A netfilter queue hands packets back from process context, with bottom halves on.
        hooks.receiver.offer(&mut datagram, &Bh::disable());
        match datagram.is_taken() {
            true => bindings::NF_STOLEN,
            false => bindings::NF_ACCEPT,
        }
    }
}

impl<R> Drop for Endpoint<R> {
    fn drop(&mut self) {
        // SAFETY: The operations are registered in `net`, which has not been torn down.
        unsafe { bindings::nf_unregister_net_hooks(self.net, self.hooks.ops.get().cast(), 2) };
        // After this no hook can still see the box.
        synchronize_net();
    }
}
