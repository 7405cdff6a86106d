// SPDX-License-Identifier: GPL-2.0

//! A link: the netdev and the namespace that a device is on. A method serves any context unless it
//! says that it sleeps.

use core::ptr;
use ibcore::device_ref::DeviceRef;
use kernel::prelude::*;
use kernel::sync::atomic::{Acquire, Atomic, Relaxed, Release};
use kernel::sync::{Arc, Mutex, SpinLockIrq};
use kernel::time::{delay::fsleep, Delta};
use kext::bindings;
use kext::net::{Address, Flow, Membership, Name, NetDev, NetDevInfo, NetDevSource};
use kext::net::{Outgoing, Pools};
use kext::sync::{Bh, RcuBox};

/// A driver's handle to its link. It stays safe to use after the link is removed.
///
/// # Invariants
///
/// `net` is null, or stays alive after it becomes null until a grace period has passed and no claim
/// is left. It becomes null with `groups` locked, and `groups` is then emptied.
#[pin_data]
pub struct Link {
    net: Atomic<*mut bindings::net>,
    pools: RcuBox<Pools>,
    #[pin]
    device: SpinLockIrq<Option<DeviceRef>>,
    #[pin]
    netdev: SpinLockIrq<Option<NetDev>>,
    was_active: Atomic<bool>,
    /// How many [`Claim`]s there are.
    claims: Atomic<usize>,
    #[pin]
    groups: Mutex<KVec<(Address, Membership)>>,
}

// SAFETY: A namespace may be used from any thread, and the other fields are `Send`.
unsafe impl Send for Link {}
// SAFETY: `net` is followed only under a claim or `groups`, and the other fields are `Sync`.
unsafe impl Sync for Link {}

impl Link {
    /// # Safety
    ///
    /// [`Self::detach`] must be called while `net` is alive.
    pub(crate) unsafe fn new(
        netdev: NetDev,
        net: *mut bindings::net,
        pools: KBox<Pools>,
    ) -> impl PinInit<Self> {
        pin_init!(Self {
            net: Atomic::new(net),
            pools: RcuBox::new(pools),
            device <- kernel::new_spinlock_irq!(None, "Link::device"),
            claims: Atomic::new(0),
            was_active: Atomic::new(netdev.info().is_active),
            netdev <- kernel::new_spinlock_irq!(Some(netdev), "Link::netdev"),
            groups <- kernel::new_mutex!(KVec::new(), "Link::groups"),
        })
    }

    /// Sets the RDMA device, and returns the one that it had. Dropping that may sleep.
    pub(crate) fn replace_device(&self, device: Option<DeviceRef>) -> Option<DeviceRef> {
        core::mem::replace(&mut *self.device.lock(), device)
    }

    /// Lets go of the device, the netdev and the namespace. Sleeps.
    pub(crate) fn detach(&self) {
        let mut groups = self.groups.lock();
        self.net.store(ptr::null_mut(), Release);
        groups.clear();
        drop(groups);
        self.replace_device(None);
        kext::net::synchronize_net();
        // A claim that is made from here on finds no namespace.
        while self.claims.load(Acquire) != 0 {
            fsleep(Delta::from_millis(1));
        }
        *self.netdev.lock() = None;
        self.pools.replace(None);
    }

    /// The netdev, unless the link has been removed.
    pub fn netdev(&self) -> Option<NetDev> {
        self.netdev.lock().clone()
    }

    /// The state of the netdev, unless the link has been removed.
    pub fn netdev_info(&self) -> Option<NetDevInfo> {
        self.netdev().map(|netdev| netdev.info())
    }

    /// The RDMA device's name.
    pub fn name(&self) -> Name<64> {
        (self.device.lock().as_ref()).map_or(Name([0; 64]), DeviceRef::name)
    }

    /// Allocates a buffer as [`Outgoing::new`] does, from the link's recycled pages.
    #[inline]
    pub fn alloc<'a>(
        &self,
        flow: &'a Flow,
        id: u16,
        payload: usize,
        bh: &Bh,
    ) -> Option<Outgoing<'a>> {
        Outgoing::new(self.pools.get(bh), flow, id, payload, bh)
    }

    /// Puts the netdev in a multicast group. Sleeps.
    pub fn join(&self, group: Address) -> Result {
        let ifindex = self.netdev_info().ok_or(ENODEV)?.ifindex;
        let mut groups = self.groups.lock();
        let net = self.net.load(Acquire);
        if net.is_null() {
            return Err(ENODEV);
        }
        // SAFETY: `groups` is locked, so `detach` will drop the membership while `net` is alive.
        let membership = unsafe { Membership::join(net, ifindex, &group) }?;
        Ok(groups.push((group, membership), GFP_KERNEL_ACCOUNT)?)
    }

    /// Takes the netdev out of a multicast group. Sleeps.
    pub fn leave(&self, group: Address) {
        self.groups.lock().retain(|(joined, _)| *joined != group);
    }

    /// Records whether the port is up, and says whether that is a change.
    pub(crate) fn set_active(&self, is_active: bool) -> bool {
        self.was_active.xchg(is_active, Relaxed) != is_active
    }
}

impl NetDevSource for Link {
    fn netdev(&self) -> Option<NetDev> {
        Self::netdev(self)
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
