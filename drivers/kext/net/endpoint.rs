// SPDX-License-Identifier: GPL-2.0

//! A UDP port in one namespace, which passes what arrives to the receiver for its interface.
//! Opening and closing it sleep, and receivers run with bottom halves off.

use super::datagram::{Datagram, OnDatagram};
use super::incoming::Incoming;
use super::namespace::synchronize_net;
use super::netdev::NetDevRef;
#[cfg(CONFIG_NETFILTER)]
use super::netfilter::{HookOps, InputHooks};
use super::udp::TunnelSocket;
use crate::bindings;
use crate::sync::{Bh, Table};
use kernel::prelude::*;
use kernel::sync::{rcu, Arc};

/// What takes the datagrams of one interface, and of those that are stacked on it.
///
/// # Examples
///
/// ```
/// use kernel::sync::atomic::{Atomic, Relaxed};
/// use kext::net::{Incoming, Receiver};
/// use kext::sync::Bh;
///
/// struct Discard(Atomic<usize>);
///
/// impl Receiver for Discard {
///     const PORT: u16 = 9;
///
///     fn receive(&self, buffer: Incoming, _: &Bh) {
///         self.0.add(buffer.payload().len(), Relaxed);
///     }
/// }
/// ```
pub trait Receiver: Send + Sync + 'static {
    /// The UDP port to listen on.
    const PORT: u16;

    /// Handles a buffer, in the softirq that received it.
    fn receive(&self, buffer: Incoming, bh: &Bh);
}

/// The receivers, by the index of their interface.
#[pin_data]
struct Demux<R> {
    #[pin]
    by_ifindex: Table<R>,
}

impl<R: Receiver> Demux<R> {
    /// The receiver for a device under the one numbered `ifindex`, in the namespace of `netdev`.
    #[inline(never)]
    fn find_lower<'a>(
        &'a self,
        netdev: NetDevRef<'_>,
        ifindex: i32,
        bh: &'a Bh,
    ) -> Option<&'a Arc<R>> {
        let rcu = rcu::read_lock();
        let mut found = None;
        netdev.sibling(ifindex, &rcu)?.walk_lower(&rcu, |lower| {
            if lower.shares_namespace(netdev, &rcu) {
                found = self.by_ifindex.get(lower.ifindex() as u32, bh);
            }
            found.is_some()
        });
        found
    }
}

impl<R: Receiver> OnDatagram for Demux<R> {
    const PORT: u16 = R::PORT;

    #[inline]
    fn deliver(&self, datagram: Datagram<'_>) {
        // A netfilter queue hands packets back from process context, with bottom halves on.
        let bh = Bh::disable();
        let ifindex = datagram.iif();
        let receiver = self
            .by_ifindex
            .get(ifindex as u32, &bh)
            .or_else(|| self.find_lower(datagram.netdev(), ifindex, &bh));
        if let (Some(receiver), Some(buffer)) = (receiver, Incoming::new(datagram)) {
            receiver.receive(buffer, &bh);
        }
    }
}

/// The open port, for IPv4 and for IPv6 if the kernel has it. Dropping it sleeps.
///
/// # Invariants
///
/// The sockets and the hooks are in `net`, and point to `demux`. The hooks also use `hook_ops`.
pub struct Endpoint<R> {
    net: *mut bindings::net,
    sockets: [Option<TunnelSocket>; 2],
    #[cfg(CONFIG_NETFILTER)]
    hooks: Option<InputHooks>,
    #[cfg(CONFIG_NETFILTER)]
    hook_ops: Pin<KBox<HookOps>>,
    demux: Pin<KBox<Demux<R>>>,
}

// SAFETY: Sockets and hooks may be released from any thread, and `net` is only compared.
unsafe impl<R: Send + Sync> Send for Endpoint<R> {}

impl<R: Receiver> Endpoint<R> {
    /// Opens `R::PORT` in `net`, with no receivers. Fails with `EADDRINUSE` if the port is taken.
    ///
    /// # Safety
    ///
    /// `net` must be a live namespace, and the result must be dropped before that is torn down.
    pub unsafe fn open(net: *mut bindings::net) -> Result<Self> {
        let demux = pin_init!(Demux { by_ifindex <- Table::new() });
        let mut this = Self {
            net,
            sockets: [None, None],
            #[cfg(CONFIG_NETFILTER)]
            hooks: None,
            #[cfg(CONFIG_NETFILTER)]
            hook_ops: KBox::pin(HookOps::zeroed(), GFP_KERNEL)?,
            demux: KBox::pin_init(demux, GFP_KERNEL)?,
        };
        for (socket, is_ipv6) in this.sockets.iter_mut().zip([false, true]) {
            // SAFETY: The caller drops `this` in time. That closes the socket, and waits for a grace
            // period before it frees the pinned `demux`.
            match unsafe { TunnelSocket::open(net, is_ipv6, &*this.demux) } {
                Err(EAFNOSUPPORT) if is_ipv6 => {}
                opened => *socket = Some(opened?),
            }
        }
        #[cfg(CONFIG_NETFILTER)]
        {
            // SAFETY: The caller drops `this` in time. That removes the hooks, and waits for a grace
            // period before it frees the pinned `hook_ops` and `demux`.
            this.hooks = Some(unsafe { InputHooks::register(net, &this.hook_ops, &*this.demux) }?);
        }
        Ok(this)
    }

    /// Whether it was opened in `net`.
    pub fn is_in(&self, net: *mut bindings::net) -> bool {
        self.net == net
    }

    /// The receivers, by the index of their interface.
    pub fn receivers(&self) -> &Table<R> {
        &self.demux.by_ifindex
    }
}

impl<R> Drop for Endpoint<R> {
    fn drop(&mut self) {
        #[cfg(CONFIG_NETFILTER)]
        drop(self.hooks.take());
        self.sockets = [None, None];
        // After this no callback can still see what the boxes hold.
        synchronize_net();
    }
}
