// SPDX-License-Identifier: GPL-2.0

//! The list of links, and their making and removal.
//!
//! A link ends by `rdma link delete`, by another module's `ib_unregister_driver`, or here, when its
//! netdev or this module goes. All of those reach [`Registry::release`] through `dealloc_driver`.
//!
//! Lock order: `admin`, ib_core's locks and the RTNL, then `entries` or the lock of `listeners`.

use crate::demux::{Binding, INTERFACE};
use crate::driver::LinkDriver;
use crate::link::Link;
use crate::listeners::Listeners;
use ibcore::device::{Device, LinkOps};
use ibcore::device_ref::DeviceEvent;
use kernel::prelude::*;
use kernel::print::format_strings;
use kernel::sync::atomic::{Atomic, Full, Relaxed};
use kernel::sync::{Arc, Mutex};
use kernel::types::Opaque;
use kext::bindings;
use kext::compat::EOPNOTSUPP;
use kext::net::{Address, LinkLayer, Namespace, NetDev, NetDevEvent, NetDevInfo, Pools};
use kext::net::{OnNamespaceExit, OnNetDevEvent, OnNewAddress};
use kext::sync::{OnWork, Work};

struct Entry<D: LinkDriver> {
    device: Device<D>,
    link: Arc<Link>,
    driver: Arc<D>,
    /// The namespace of the link's netdev.
    net: *mut bindings::net,
    /// Later links have higher numbers.
    number: u64,
    /// Whether the reaper is to remove it.
    is_dead: Atomic<bool>,
}

// SAFETY: `net` is only compared, and the other fields are `Send`.
unsafe impl<D: LinkDriver> Send for Entry<D> {}
// SAFETY: `net` is only compared, and the other fields are `Sync`.
unsafe impl<D: LinkDriver> Sync for Entry<D> {}

impl<D: LinkDriver> Entry<D> {
    fn binding(&self, address: Address, netdev: NetDev) -> Binding<D> {
        Binding {
            address,
            netdev,
            netns: 0,
            link: self.number,
            driver: self.driver.clone(),
        }
    }
}

#[pin_data]
pub(crate) struct Registry<D: LinkDriver> {
    /// How many links have been made. It is held while one is made or reaped.
    #[pin]
    admin: Mutex<u64>,
    #[pin]
    listeners: Listeners<D>,
    #[pin]
    entries: Mutex<KVec<Arc<Entry<D>>>>,
    /// Netdev events come under the RTNL, where a device cannot be unregistered.
    #[pin]
    reaper: Work<Self>,
    #[pin]
    pub(crate) ops: Opaque<bindings::rdma_link_ops>,
    /// ib_core tells only its clients of a new name.
    #[pin]
    pub(crate) client: Opaque<bindings::ib_client>,
    /// All but the link type.
    device_ops: LinkOps,
    /// Whether an address has been added since the reaper last ran.
    has_new_address: Atomic<bool>,
    shared: D::Shared,
}

// SAFETY: Only ib_core uses `ops` and `client`, under its own locks, and the other fields are `Send`.
unsafe impl<D: LinkDriver> Send for Registry<D> {}
// SAFETY: This crate only passes on the addresses of `ops` and `client`, and the other fields are `Sync`.
unsafe impl<D: LinkDriver> Sync for Registry<D> {}

fn print<D: LinkDriver>(level: &[u8; format_strings::LENGTH], line: kernel::fmt::Arguments<'_>) {
    // SAFETY: The format string is one of the kernel crate's own, and the name ends in a NUL.
    unsafe { kernel::print::call_printk(level, D::LINK_TYPE.to_bytes_with_nul(), line) };
}

fn complain<D: LinkDriver>(why: kernel::fmt::Arguments<'_>) {
    print::<D>(&format_strings::ERR, why);
}

/// Whether the driver that `D` shares its id with has a device on `netdev`.
fn has_foreign_link<D: LinkDriver>(netdev: &NetDev) -> bool {
    // SAFETY: The netdev is only compared.
    let device = unsafe { bindings::ib_device_get_by_netdev(netdev.as_raw(), D::DRIVER_ID.0) };
    if !device.is_null() {
        // SAFETY: The search took the reference that this gives back.
        unsafe { bindings::ib_device_put(device) };
    }
    !device.is_null()
}

impl<D: LinkDriver> Registry<D> {
    pub(crate) fn new(
        shared: D::Shared,
        ops: bindings::rdma_link_ops,
        client: bindings::ib_client,
        device_ops: LinkOps,
    ) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            admin <- kernel::new_mutex!(0, "Registry::admin"),
            listeners <- Listeners::new(),
            entries <- kernel::new_mutex!(KVec::new(), "Registry::entries"),
            reaper <- kext::new_work!(c"Registry::reaper"),
            ops: Opaque::new(ops),
            client: Opaque::new(client),
            device_ops,
            has_new_address: Atomic::new(false),
            shared,
        })
    }

    fn find(&self, wanted: impl Fn(&Entry<D>) -> bool) -> Option<Arc<Entry<D>>> {
        self.entries
            .lock()
            .iter()
            .find(|entry| wanted(entry))
            .cloned()
    }

    /// Refuses a netdev that cannot have a new link.
    fn check(&self, netdev: &NetDev, info: &NetDevInfo) -> Result {
        let on = info.name;
        if info.link_layer == LinkLayer::Other {
            complain::<D>(fmt!(
                "{on} is neither Ethernet nor like TUN, so rdma_cm could not use it\n"
            ));
            return Err(EOPNOTSUPP);
        }
        // A link has the GIDs of a real device and of all its VLANs, so they cannot be shared out.
        let real = netdev.real();
        let on_real = |entry: &Entry<D>| {
            entry
                .link
                .netdev()
                .is_some_and(|other| other.real() == real)
        };
        if let Some(other) = self.find(on_real) {
            complain::<D>(fmt!(
                "{} already has a link, {}\n",
                real.info().name,
                other.link.name()
            ));
            return Err(EEXIST);
        }
        if has_foreign_link::<D>(&real) {
            complain::<D>(fmt!(
                "{} already has a link of another type\n",
                real.info().name
            ));
            return Err(EEXIST);
        }
        if info.link_layer == LinkLayer::Loopback {
            let hint = "put the link on a dummy netdev that has an address";
            print::<D>(
                &format_strings::NOTICE,
                fmt!("rdma_cm cannot use a link on {on}: for that, {hint}\n"),
            );
        }
        Ok(())
    }

    pub(crate) fn add(&self, name: &CStr, netdev: NetDev) -> Result {
        let mut made = self.admin.lock();
        // A link that is on its way out may still have the name or the netdev.
        self.reap_locked();
        self.check(&netdev, &netdev.info())?;

        let namespace = netdev.namespace().ok_or(ENODEV)?;
        *made = made.wrapping_add(1);
        let entry = self.make_entry(&netdev, &namespace, *made)?;
        // From here on, failure is unwound by `release`.
        let added = self.entries.lock().push(entry.clone(), GFP_KERNEL);
        let registered = added.map_err(Error::from).and_then(|()| {
            (self.listeners).bind(entry.link.netns, entry.binding(INTERFACE, netdev.clone()))?;
            // Now that it is listed, a later unregistration of the netdev will find it.
            if !netdev.is_in(&namespace) {
                return Err(ENODEV);
            }
            self.netdev_changed(&netdev);
            // SAFETY: The device is new, and `admin` keeps the reaper from it.
            unsafe { entry.device.register(name) }.inspect_err(|error| {
                if *error == ENFILE {
                    complain::<D>(fmt!("an RDMA device is already called {name}\n"));
                }
            })
        });
        if registered.is_err() {
            // SAFETY: The device is not registered, and `admin` keeps the reaper from it.
            unsafe { entry.device.abandon() };
            entry.link.detach();
            self.reap_locked();
        }
        registered
    }

    fn make_entry(
        &self,
        netdev: &NetDev,
        namespace: &Namespace,
        number: u64,
    ) -> Result<Arc<Entry<D>>> {
        let net = namespace.as_raw();
        let info = netdev.info();
        let entry = kernel::sync::UniqueArc::new_uninit(GFP_KERNEL)?;
        let pools = Pools::new()?;
        // SAFETY: The namespace has not begun to exit, so `namespace_exit` is still to be called.
        let netns = unsafe { self.listeners.open(namespace) }?;
        let netns = (netns, self.listeners.namespaces.clone());
        // SAFETY: Each failure from here on detaches the link while `namespace` is held. So does
        // `release`, which the end of the namespace waits for.
        let link = unsafe { Link::new(netdev.clone(), net, netns, pools) };
        let link = Arc::pin_init(link, GFP_KERNEL)?;
        let made = D::new(&self.shared, link.clone(), &info).and_then(|driver| {
            let ops = LinkOps {
                link_type: self.ops.get(),
                ..self.device_ops
            };
            // SAFETY: `add` abandons the device unless it registers it, and an entry leaves the list
            // only after it is unregistered. The registration empties the list before `ops` goes.
            let device = unsafe { Device::new(namespace, driver.clone(), info.eui64, Some(ops)) };
            Ok((device?, driver))
        });
        let (device, driver) = made.inspect_err(|_| link.detach())?;
        link.replace_device(Some(device.as_device_ref().clone()));
        let contents = Entry {
            device,
            link,
            driver,
            net,
            number,
            is_dead: Atomic::new(false),
        };
        Ok(entry.write(contents).into())
    }

    /// Starts to receive for a GID, and gives the number of its namespace.
    pub(crate) fn add_gid(
        &self,
        device: *mut bindings::ib_device,
        address: Address,
        netdev: NetDev,
    ) -> Result<u32> {
        let entry = self.find_device(device).ok_or(ENODEV)?;
        let Some(namespace) = netdev.namespace() else {
            // It is exiting, and the GID is about to go. No namespace has this number.
            return Ok(0);
        };
        // SAFETY: The namespace has not begun to exit, so `namespace_exit` is still to be called.
        let netns = unsafe { self.listeners.open(&namespace) }?;
        self.listeners.bind(netns, entry.binding(address, netdev))?;
        Ok(netns)
    }

    pub(crate) fn del_gid(
        &self,
        device: *mut bindings::ib_device,
        address: Address,
        netdev: NetDev,
        netns: u32,
    ) {
        if let Some(entry) = self.find_device(device) {
            let is_own = netns == entry.link.netns && entry.link.netdev().as_ref() == Some(&netdev);
            (self.listeners).unbind(netns, &entry.binding(address, netdev), is_own);
        }
    }

    /// Tells the driver the name of `device` if that is a link's, or that it is losing it.
    pub(crate) fn renamed(&self, device: *mut bindings::ib_device, is_registered: bool) -> Result {
        let entry = self.find_device(device).ok_or(EOPNOTSUPP)?;
        let name = entry.device.as_device_ref().name();
        let name = CStr::from_bytes_until_nul(&name.0).ok();
        entry.driver.renamed(name.filter(|_| is_registered));
        Ok(())
    }

    /// Gives up all that a link holds. Its consumers are gone.
    pub(crate) fn release(&self, device: *mut bindings::ib_device) {
        let Some(entry) = self.find_device(device) else {
            return;
        };
        entry.driver.release();
        self.listeners.unbind_all(entry.number);
        entry.link.detach();
        entry.is_dead.store(true, Relaxed);
        self.reaper.queue();
    }

    fn find_device(&self, device: *mut bindings::ib_device) -> Option<Arc<Entry<D>>> {
        self.find(|entry| entry.device.as_device_ref().as_raw() == device)
    }

    fn find_on(&self, netdev: &NetDev) -> Option<Arc<Entry<D>>> {
        self.find(|entry| entry.link.netdev().as_ref() == Some(netdev))
    }

    fn netdev_changed(&self, netdev: &NetDev) {
        let Some(entry) = self.find_on(netdev) else {
            return;
        };
        let info = netdev.info();
        let has_flipped = entry.link.set_active(info.is_active);
        if has_flipped {
            entry.device.as_device_ref().dispatch(match info.is_active {
                true => DeviceEvent::PortActive,
                false => DeviceEvent::PortError,
            });
        }
        entry.driver.netdev_changed(&info, has_flipped);
    }

    /// Removes the links of one namespace, or of all, and waits.
    pub(crate) fn remove_all(&self, net: Option<*mut bindings::net>) {
        let mut any = false;
        for entry in self.entries.lock().iter() {
            if net.is_none_or(|net| entry.net == net) {
                entry.is_dead.store(true, Relaxed);
                any = true;
            }
        }
        if any {
            self.run();
        }
    }

    /// ib_core follows the addresses of Ethernet netdevs alone, so ask it to look at the others.
    fn rescan_locked(&self) {
        let is_ignored = |entry: &Entry<D>| {
            (entry.link.netdev_info())
                .is_some_and(|netdev| netdev.link_layer != LinkLayer::Ethernet)
        };
        let mut done = 0;
        while let Some(entry) = self.find(|entry| entry.number > done && is_ignored(entry)) {
            entry.device.as_device_ref().rescan_gids();
            done = entry.number;
        }
    }

    fn reap_locked(&self) {
        while let Some(entry) = self.find(|entry| entry.is_dead.load(Relaxed)) {
            // This also waits for whoever else is unregistering it to leave this module's code.
            entry.device.unregister();
            self.entries
                .lock()
                .retain(|other| !Arc::ptr_eq(other, &entry));
        }
    }
}

impl<D: LinkDriver> OnWork for Registry<D> {
    fn work(&self) -> &Work<Self> {
        &self.reaper
    }

    fn run(&self) {
        let _admin = self.admin.lock();
        self.reap_locked();
        if self.has_new_address.xchg(false, Full) {
            self.rescan_locked();
        }
    }
}

impl<D: LinkDriver> OnNetDevEvent for Registry<D> {
    fn netdev_event(&self, netdev: &NetDev, event: NetDevEvent) {
        if event == NetDevEvent::ChangeUpper {
            kext::net::stacking_changed();
        } else if event != NetDevEvent::Unregister {
            self.netdev_changed(netdev);
        } else if let Some(entry) = self.find_on(netdev) {
            entry.is_dead.store(true, Relaxed);
            self.reaper.queue();
        }
    }
}

impl<D: LinkDriver> OnNewAddress for Registry<D> {
    fn address_added(&self) {
        self.has_new_address.store(true, Relaxed);
        self.reaper.queue();
    }
}

impl<D: LinkDriver> OnNamespaceExit for Registry<D> {
    /// A physical netdev leaves a dying namespace without waiting for its references, so what is
    /// held there must be given up now.
    fn namespace_exit(&self, net: *mut bindings::net) {
        self.remove_all(Some(net));
        (self.listeners).close(net, || D::forget_orphaned_routes(&self.shared));
    }
}
