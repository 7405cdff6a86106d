// SPDX-License-Identifier: GPL-2.0

//! A link: the netdev and the namespace that a device is on. A method serves any context unless it
//! says that it sleeps.

use crate::netns::Namespaces;
use core::ptr;
use ibcore::device_ref::{DeviceEvent, DeviceRef};
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::{Arc, Mutex};
use kext::bindings;
use kext::compat::SpinLockIrq;
use kext::net::{Address, Flow, Membership, Name, NetDev, NetDevInfo, NetDevSource};
use kext::net::{Outgoing, Pools};
use kext::sync::{Bh, RcuBox};

/// A driver's handle to its link. It stays safe to use after the link is removed.
///
/// # Invariants
///
/// `net` is null or alive. It becomes null with `groups` locked, and `groups` is then emptied.
#[pin_data]
pub struct Link {
    net: Atomic<*mut bindings::net>,
    /// The number of that namespace in `namespaces`.
    pub(crate) netns: u32,
    pub(crate) namespaces: Arc<Namespaces>,
    pools: RcuBox<Pools>,
    #[pin]
    device: SpinLockIrq<Option<DeviceRef>>,
    #[pin]
    netdev: SpinLockIrq<Option<NetDev>>,
    was_active: Atomic<bool>,
    #[pin]
    groups: Mutex<KVec<(Address, Membership)>>,
}

// SAFETY: A namespace may be used from any thread, and the other fields are `Send`.
unsafe impl Send for Link {}
// SAFETY: `net` is followed only under `groups`, and the other fields are `Sync`.
unsafe impl Sync for Link {}

impl Link {
    /// # Safety
    ///
    /// [`Self::detach`] must be called while `net` is alive.
    pub(crate) unsafe fn new(
        netdev: NetDev,
        net: *mut bindings::net,
        (netns, namespaces): (u32, Arc<Namespaces>),
        pools: KBox<Pools>,
    ) -> impl PinInit<Self> {
        pin_init!(Self {
            net: Atomic::new(net),
            pools: RcuBox::new(pools),
            device <- kext::new_spinlock_irq!(None, "Link::device"),
            netns,
            namespaces,
            was_active: Atomic::new(netdev.info().is_active),
            netdev <- kext::new_spinlock_irq!(Some(netdev), "Link::netdev"),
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
        self.net.store(ptr::null_mut(), Relaxed);
        groups.clear();
        drop(groups);
        self.replace_device(None);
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

    /// Tells the device's consumers of an event. Sleeps.
    pub fn dispatch(&self, event: DeviceEvent) {
        let device = self.device.lock().clone();
        if let Some(device) = device {
            device.dispatch(event);
        }
    }

    /// Deletes the netdev's GIDs and makes them again, since ib_core passes on no other event about
    /// them. Takes the RTNL.
    pub fn renew_gids(&self) {
        let device = self.device.lock().clone();
        if let Some((device, netdev)) = device.zip(self.netdev()) {
            device.delete_gids(&netdev);
            device.rescan_gids();
        }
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
        let net = self.net.load(Relaxed);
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
