// SPDX-License-Identifier: GPL-2.0

//! Links: what `rdma link add` makes, an RDMA device on a network device.
//!
//! ib_core is not told of the netdev with `ib_device_set_netdev`, and `ib_unregister_driver` is
//! never called. Both go by driver id, which a driver may share in order to use another's provider.
//! So following the netdev, and removing the links, is done here.

mod registration;
mod registry;

pub use registration::Registration;

use crate::bindings;
use crate::net::{Address, Membership, Name, NetDev, NetDevInfo, Pools};
use crate::sync::{Bh, Published};
use core::ptr;
use kernel::prelude::*;
use kernel::sync::atomic::{Acquire, Atomic, Relaxed, Release};
use kernel::sync::{rcu, Arc, Mutex, SpinLockIrq};
use kernel::time::{delay::fsleep, Delta};

/// A driver's handle to its link. It stays safe to use after the link is removed.
///
/// # Invariants
///
/// `device` and `net` are each null, or valid until a grace period after they become null. `net`
/// becomes null with `groups` locked, and `groups` is then emptied.
#[pin_data]
pub struct Link {
    device: Atomic<*mut bindings::ib_device>,
    net: Atomic<*mut bindings::net>,
    #[pin]
    netdev: SpinLockIrq<Option<NetDev>>,
    was_active: Atomic<bool>,
    /// How many [`Claim`]s there are.
    claims: Atomic<usize>,
    pub(crate) pools: Published<Pools>,
    #[pin]
    groups: Mutex<KVec<(Address, Membership)>>,
}

// SAFETY: The pointers are followed only under RCU or `groups`, from whichever thread.
unsafe impl Send for Link {}
// SAFETY: As above.
unsafe impl Sync for Link {}

impl Link {
    /// # Safety
    ///
    /// [`Self::detach`] must be called while `net` is alive.
    unsafe fn new(
        netdev: NetDev,
        net: *mut bindings::net,
        pools: KBox<Pools>,
    ) -> impl PinInit<Self> {
        pin_init!(Self {
            pools: Published::new(pools),
            device: Atomic::new(ptr::null_mut()),
            net: Atomic::new(net),
            claims: Atomic::new(0),
            was_active: Atomic::new(netdev.info().is_active()),
            netdev <- kernel::new_spinlock_irq!(Some(netdev), "Link::netdev"),
            groups <- kernel::new_mutex!(KVec::new(), "Link::groups"),
        })
    }

    /// Lets go of the device, the netdev and the namespace. Sleeps.
    fn detach(&self) {
        let mut groups = self.groups.lock();
        self.net.store(ptr::null_mut(), Release);
        groups.clear();
        drop(groups);
        self.device.store(ptr::null_mut(), Release);
        // SAFETY: It only waits.
        unsafe { bindings::synchronize_net() };
        // A claim that is made from here on finds no namespace.
        while self.claims.load(Acquire) != 0 {
            fsleep(Delta::from_millis(1));
        }
        *self.netdev.lock() = None;
        self.pools.replace(None);
    }

    pub(crate) fn netdev(&self) -> Option<NetDev> {
        self.netdev.lock().clone()
    }

    /// The state of the netdev, unless the link has been removed.
    pub fn netdev_info(&self) -> Option<NetDevInfo> {
        self.netdev().map(|netdev| netdev.info())
    }

    /// The RDMA device's name.
    pub fn name(&self) -> Name<64> {
        let _rcu = rcu::read_lock();
        let device = self.device.load(Acquire);
        if device.is_null() {
            return Name([0; 64]);
        }
        // SAFETY: The device is valid under RCU. A rename can only garble the copy.
        Name(unsafe { (&raw const (*device).name).read_volatile() })
    }

    /// Puts the netdev in a multicast group. Sleeps.
    pub fn join(&self, group: Address) -> Result {
        let ifindex = self.netdev_info().ok_or(ENODEV)?.0.ifindex;
        let mut groups = self.groups.lock();
        let net = self.net.load(Acquire);
        if net.is_null() {
            return Err(ENODEV);
        }
        // SAFETY: `detach` drops the membership while the namespace is alive.
        let membership = unsafe { Membership::join(net, ifindex, &group) }?;
        Ok(groups.push((group, membership), GFP_KERNEL_ACCOUNT)?)
    }

    /// Takes the netdev out of a multicast group. Sleeps.
    pub fn leave(&self, group: Address) {
        self.groups.lock().retain(|(joined, _)| *joined != group);
    }

    /// Tells consumers if the port has gone up or down since the last call, and returns whether.
    fn announce(&self, active: bool) -> bool {
        if self.was_active.xchg(active, Relaxed) == active {
            return false;
        }
        let _rcu = rcu::read_lock();
        let mut event = bindings::ib_event {
            device: self.device.load(Acquire),
            event: match active {
                true => bindings::IB_EVENT_PORT_ACTIVE,
                false => bindings::IB_EVENT_PORT_ERR,
            },
            ..Default::default()
        };
        event.element.port_num = crate::verbs::PORT;
        // SAFETY: The device is valid under RCU. The reference shows that it is still registered,
        // so unregistering it will flush the event.
        unsafe {
            if !event.device.is_null() && bindings::shim_ib_device_try_get(event.device) {
                bindings::ib_dispatch_event(&event);
                bindings::ib_device_put(event.device);
            }
        }
        true
    }
}

/// Holds up a link's removal, so that what was found in its namespace can still be released.
pub(crate) struct Claim(Arc<Link>);

impl Claim {
    pub(crate) fn new(link: &Arc<Link>) -> Self {
        link.claims.fetch_add(1, Relaxed);
        Self(link.clone())
    }

    /// The namespace, unless the removal has begun.
    #[inline]
    pub(crate) fn namespace(&self, _: &Bh) -> Option<*mut bindings::net> {
        Some(self.0.net.load(Acquire)).filter(|net| !net.is_null())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.claims.fetch_sub(1, Release);
    }
}
