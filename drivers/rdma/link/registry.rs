// SPDX-License-Identifier: GPL-2.0

//! The list of links, and their making and removal.
//!
//! A link ends by `rdma link delete`, by another module's `ib_unregister_driver`, or here, when its
//! netdev or this module goes. All of those reach [`Registry::release`] through `dealloc_driver`.
//!
//! Lock order: `admin`, ib_core's locks, `endpoints`, the RTNL, `entries`.

use super::Link;
use crate::bindings;
use crate::net::{Endpoint, Namespace, NetDev, Pools};
use crate::sync::{Bh, OnWork, Sleep, Work};
use crate::verbs::{Device, Driver};
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed, Release};
use kernel::sync::{Arc, Mutex};
use kernel::types::Opaque;

struct Entry<D: Driver> {
    device: Device<D>,
    link: Arc<Link>,
    driver: Arc<D>,
    /// Where the link's receiver is listed.
    net: *mut bindings::net,
    ifindex: u32,
    /// Whether the reaper should remove it.
    doomed: Atomic<bool>,
}

// SAFETY: `net` is only compared, and the other fields are `Send`.
unsafe impl<D: Driver> Send for Entry<D> {}
// SAFETY: `net` is only compared, and the other fields are `Sync`.
unsafe impl<D: Driver> Sync for Entry<D> {}

#[pin_data]
pub(super) struct Registry<D: Driver> {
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
    pub(super) ops: Opaque<bindings::rdma_link_ops>,
    module: &'static ThisModule,
}

// SAFETY: Only ib_core uses `ops`, under its own lock, and the other fields are `Send`.
unsafe impl<D: Driver> Send for Registry<D> {}
// SAFETY: As above, and the other fields are `Sync`.
unsafe impl<D: Driver> Sync for Registry<D> {}

fn complain<D: Driver>(why: kernel::fmt::Arguments<'_>) {
    // SAFETY: The format string is one of the kernel crate's own, and the name ends in a NUL.
    unsafe {
        let name = D::LINK_TYPE.to_bytes_with_nul();
        kernel::print::call_printk(&kernel::print::format_strings::ERR, name, why);
    }
}

impl<D: Driver> Registry<D> {
    pub(super) fn new(
        module: &'static ThisModule,
        ops: bindings::rdma_link_ops,
    ) -> impl PinInit<Self> {
        pin_init!(Self {
            admin <- kernel::new_mutex!((), "Registry::admin"),
            endpoints <- kernel::new_mutex!(KVec::new(), "Registry::endpoints"),
            entries <- kernel::new_mutex!(KVec::new(), "Registry::entries"),
            reaper <- crate::new_work!(c"Registry::reaper"),
            ops: Opaque::new(ops),
            module,
        })
    }

    fn find(&self, wanted: impl Fn(&Entry<D>) -> bool) -> Option<Arc<Entry<D>>> {
        self.entries
            .lock()
            .iter()
            .find(|entry| wanted(entry))
            .cloned()
    }

    pub(super) fn add(&self, name: &CStr, netdev: NetDev) -> Result {
        let _admin = self.admin.lock();
        // A link that is on its way out may still have the name, the netdev or the port.
        self.reap_locked();

        let info = netdev.info();
        let on = info.name();
        if !info.0.ethernet {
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
                real.info().name(),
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
            self.netdev_changed(netdev.as_raw());
            entry.device.register(name).inspect_err(|error| {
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
            let release = super::registration::on_dealloc::<D>;
            // SAFETY: The registration removes every link before it lets go of the registry.
            let device = unsafe {
                Device::new(
                    self.module,
                    namespace,
                    &link,
                    &driver,
                    self.ops.get(),
                    release,
                )
            };
            Ok((device?, driver))
        });
        let (device, driver) = made.inspect_err(|_| link.detach())?;
        link.device.store(device.as_raw(), Release);
        let contents = Entry {
            device,
            link,
            driver,
            net,
            ifindex: info.0.ifindex as u32,
            doomed: Atomic::new(false),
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
    pub(super) fn release(&self, device: *mut bindings::ib_device) {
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
        entry.doomed.store(true, Relaxed);
        self.reaper.queue();
    }

    fn find_device(&self, device: *mut bindings::ib_device) -> Option<Arc<Entry<D>>> {
        self.find(|entry| entry.device.as_raw() == device)
    }

    fn find_on(&self, netdev: *mut bindings::net_device) -> Option<Arc<Entry<D>>> {
        self.find(|entry| {
            entry
                .link
                .netdev()
                .is_some_and(|own| own.as_raw() == netdev)
        })
    }

    pub(super) fn netdev_changed(&self, netdev: *mut bindings::net_device) {
        let Some(entry) = self.find_on(netdev) else {
            return;
        };
        if let Some(info) = entry.link.netdev_info() {
            let flipped = entry.link.announce(info.is_active());
            entry.driver.netdev_changed(&info, flipped);
        }
    }

    pub(super) fn netdev_leaving(&self, netdev: *mut bindings::net_device) {
        if let Some(entry) = self.find_on(netdev) {
            entry.doomed.store(true, Relaxed);
            self.reaper.queue();
        }
    }

    /// Removes the links of one namespace, or of all, and waits.
    pub(super) fn remove_all(&self, net: Option<*mut bindings::net>) {
        let mut any = false;
        for entry in self.entries.lock().iter() {
            if net.is_none_or(|net| entry.net == net) {
                entry.doomed.store(true, Relaxed);
                any = true;
            }
        }
        if any {
            self.run();
        }
    }

    fn reap_locked(&self) {
        while let Some(entry) = self.find(|entry| entry.doomed.load(Relaxed)) {
            // This also waits for whoever else is unregistering it to leave this module's code.
            entry.device.unregister();
            self.entries
                .lock()
                .retain(|other| !Arc::ptr_eq(other, &entry));
        }
    }
}

impl<D: Driver> OnWork for Registry<D> {
    fn work(&self) -> &Work<Self> {
        &self.reaper
    }

    fn run(&self) {
        let _admin = self.admin.lock();
        self.reap_locked();
    }
}
