// SPDX-License-Identifier: GPL-2.0

//! The list of links, and their making and removal.
//!
//! A link ends by `rdma link delete`, by another module's `ib_unregister_driver`, or here, when its
//! netdev or this module goes. All of those reach [`Registry::release`] through `dealloc_driver`.
//!
//! Lock order: `admin`, ib_core's locks, `endpoints`, the RTNL, `entries`.

use crate::driver::LinkDriver;
use crate::link::Link;
use ibcore::device::{Device, LinkOps};
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::{Arc, Mutex};
use kernel::types::Opaque;
use kext::bindings;
use kext::net::{Endpoint, Namespace, NetDev, NetDevEvent, OnNamespaceExit, OnNetDevEvent, Pools};
use kext::sync::{Bh, OnWork, Sleep, Work};

struct Entry<D: LinkDriver> {
    device: Device<D>,
    link: Arc<Link>,
    driver: Arc<D>,
    /// Where the link's receiver is listed.
    net: *mut bindings::net,
    ifindex: u32,
    /// Whether the reaper is to remove it.
    is_dead: Atomic<bool>,
}

// SAFETY: `net` is only compared, and the other fields are `Send`.
unsafe impl<D: LinkDriver> Send for Entry<D> {}
// SAFETY: `net` is only compared, and the other fields are `Sync`.
unsafe impl<D: LinkDriver> Sync for Entry<D> {}

#[pin_data]
pub(crate) struct Registry<D: LinkDriver> {
    /// Held while a link is made or reaped.
    #[pin]
    admin: Mutex<()>,
    #[pin]
    endpoints: Mutex<KVec<Endpoint<D>>>,
    #[pin]
    entries: Mutex<KVec<Arc<Entry<D>>>>,
    /// Netdev events come under the RTNL, where a device cannot be unregistered.
    #[pin]
    reaper: Work<Self>,
    #[pin]
    pub(crate) ops: Opaque<bindings::rdma_link_ops>,
    dealloc_driver: unsafe extern "C" fn(*mut bindings::ib_device),
}

// SAFETY: Only ib_core uses `ops`, under its own lock, and the other fields are `Send`.
unsafe impl<D: LinkDriver> Send for Registry<D> {}
// SAFETY: This crate only passes on the address of `ops`, and the other fields are `Sync`.
unsafe impl<D: LinkDriver> Sync for Registry<D> {}

fn complain<D: LinkDriver>(why: kernel::fmt::Arguments<'_>) {
    let name = D::LINK_TYPE.to_bytes_with_nul();
    // SAFETY: The format string is one of the kernel crate's own, and the name ends in a NUL.
    unsafe { kernel::print::call_printk(&kernel::print::format_strings::ERR, name, why) };
}

impl<D: LinkDriver> Registry<D> {
    pub(crate) fn new(
        ops: bindings::rdma_link_ops,
        dealloc_driver: unsafe extern "C" fn(*mut bindings::ib_device),
    ) -> impl PinInit<Self> {
        pin_init!(Self {
            admin <- kernel::new_mutex!((), "Registry::admin"),
            endpoints <- kernel::new_mutex!(KVec::new(), "Registry::endpoints"),
            entries <- kernel::new_mutex!(KVec::new(), "Registry::entries"),
            reaper <- kext::new_work!(c"Registry::reaper"),
            ops: Opaque::new(ops),
            dealloc_driver,
        })
    }

    fn find(&self, wanted: impl Fn(&Entry<D>) -> bool) -> Option<Arc<Entry<D>>> {
        self.entries
            .lock()
            .iter()
            .find(|entry| wanted(entry))
            .cloned()
    }

    pub(crate) fn add(&self, name: &CStr, netdev: NetDev) -> Result {
        let _admin = self.admin.lock();
        // A link that is on its way out may still have the name, the netdev or the port.
        self.reap_locked();

        let info = netdev.info();
        let on = info.name;
        if !info.is_ethernet {
            complain::<D>(fmt!("{on} is not an Ethernet interface\n"));
            return Err(EOPNOTSUPP);
        }
        // A link has the GIDs of a real device and of all its VLANs, so they cannot be shared out.
        let real = netdev.real();
        if let Some(other) =
            self.find(|entry| entry.link.netdev().is_some_and(|n| n.real() == real))
        {
            complain::<D>(fmt!(
                "{} already has a link, {}\n",
                real.info().name,
                other.link.name()
            ));
            return Err(EEXIST);
        }

        let namespace = netdev.namespace().ok_or(ENODEV)?;
        let entry = self.make_entry(&netdev, &namespace)?;
        // From here on, failure is unwound by `release`.
        let added = self.entries.lock().push(entry.clone(), GFP_KERNEL);
        let registered = added.map_err(Error::from).and_then(|()| {
            self.listen(&entry).inspect_err(|error| {
                if *error == EADDRINUSE {
                    complain::<D>(fmt!(
                        "UDP port {} is taken in the namespace of {on}: is an rxe link there?\n",
                        D::PORT
                    ));
                }
            })?;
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

    fn make_entry(&self, netdev: &NetDev, namespace: &Namespace) -> Result<Arc<Entry<D>>> {
        let net = namespace.as_raw();
        let info = netdev.info();
        let entry = kernel::sync::UniqueArc::new_uninit(GFP_KERNEL)?;
        let pools = Pools::new()?;
        // SAFETY: Each failure from here on detaches the link while `namespace` is held. So does
        // `release`, which the end of the namespace waits for.
        let link = Arc::pin_init(unsafe { Link::new(netdev.clone(), net, pools) }, GFP_KERNEL)?;
        let made = D::new(link.clone(), &info).and_then(|driver| {
            let ops = LinkOps {
                link_type: self.ops.get(),
                dealloc_driver: self.dealloc_driver,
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
            ifindex: info.ifindex as u32,
            is_dead: Atomic::new(false),
        };
        Ok(entry.write(contents).into())
    }

    fn listen(&self, entry: &Entry<D>) -> Result {
        let mut endpoints = self.endpoints.lock();
        if !endpoints.iter().any(|endpoint| endpoint.is_in(entry.net)) {
            // SAFETY: `release` drops the endpoint with the namespace's last link.
            endpoints.push(unsafe { Endpoint::open(entry.net) }?, GFP_KERNEL)?;
        }
        let endpoint = endpoints.iter().find(|endpoint| endpoint.is_in(entry.net));
        let receivers = endpoint.ok_or(EINVAL)?.receivers();
        receivers.insert(entry.ifindex..=entry.ifindex, Sleep::Allowed, |_| {
            Ok(entry.driver.clone())
        })?;
        Ok(())
    }

    /// Gives up all that a link holds. Its consumers are gone.
    pub(crate) fn release(&self, device: *mut bindings::ib_device) {
        let Some(entry) = self.find_device(device) else {
            return;
        };
        entry.driver.release();
        self.endpoints.lock().retain(|endpoint| {
            if !endpoint.is_in(entry.net) {
                return true;
            }
            let (receivers, bh) = (endpoint.receivers(), Bh::disable());
            if (receivers.get(entry.ifindex, &bh)).is_some_and(|d| Arc::ptr_eq(d, &entry.driver)) {
                receivers.remove(entry.ifindex);
            }
            receivers.next(0, &bh).is_some()
        });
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
            (entry.device.as_device_ref()).dispatch_port_event(info.is_active);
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
    }
}

impl<D: LinkDriver> OnNetDevEvent for Registry<D> {
    fn netdev_event(&self, netdev: &NetDev, event: NetDevEvent) {
        if event != NetDevEvent::Unregister {
            self.netdev_changed(netdev);
        } else if let Some(entry) = self.find_on(netdev) {
            entry.is_dead.store(true, Relaxed);
            self.reaper.queue();
        }
    }
}

impl<D: LinkDriver> OnNamespaceExit for Registry<D> {
    /// A physical netdev leaves a dying namespace without waiting for its references, so the sockets
    /// there must be closed now.
    fn namespace_exit(&self, net: *mut bindings::net) {
        self.remove_all(Some(net));
    }
}
