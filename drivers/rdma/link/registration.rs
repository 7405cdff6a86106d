// SPDX-License-Identifier: GPL-2.0

//! Makes a link type known to the kernel, and passes the kernel's calls to the registry.

use super::registry::Registry;
use crate::bindings;
use crate::mem::Disposal;
use crate::net::NetDev;
use crate::sync::{RunningWork, Work};
use crate::verbs::Driver;
use core::ptr;
use kernel::error::{from_result, to_result};
use kernel::prelude::*;
use kernel::sync::atomic::{Acquire, Atomic, Full, Release};
use kernel::sync::Arc;
use kernel::types::Opaque;

/// The module's one `Registry`. None of the callbacks is given a pointer that could lead to it.
static REGISTRY: Atomic<*const c_void> = Atomic::new(ptr::null());

/// # Safety
///
/// The caller must be a callback that a `Registration<D>` set up and waits for.
unsafe fn registry<'a, D: Driver>() -> &'a Registry<D> {
    // SAFETY: That registration set the pointer to its registry, and has yet to clear it.
    unsafe { &*REGISTRY.load(Acquire).cast() }
}

struct Hooks {
    namespaces: Opaque<bindings::pernet_operations>,
    netdevs: Opaque<bindings::notifier_block>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Hooked {
    Nothing,
    Namespaces,
    Everything,
}

/// Offers `rdma link add ... type D::LINK_TYPE`. Dropping it removes every link, and waits until
/// the kernel has no call left to make into the module. A module can have only one.
pub struct Registration<D: Driver> {
    hooks: Pin<KBox<Hooks>>,
    hooked: Hooked,
    reaper: RunningWork<Registry<D>>,
    _disposal: Disposal,
}

// SAFETY: The hooks may be unregistered from any thread.
unsafe impl<D: Driver> Send for Registration<D> {}
// SAFETY: `&self` gives access to nothing.
unsafe impl<D: Driver> Sync for Registration<D> {}

impl<D: Driver> Registration<D> {
    /// Registers the link type.
    pub fn new(module: &'static ThisModule) -> Result<Self> {
        let hooks = Hooks {
            namespaces: Opaque::new(bindings::pernet_operations {
                exit: Some(on_namespace_exit::<D>),
                ..Default::default()
            }),
            netdevs: Opaque::new(bindings::notifier_block {
                notifier_call: Some(on_netdev_event::<D>),
                ..Default::default()
            }),
        };
        let ops = bindings::rdma_link_ops {
            type_: D::LINK_TYPE.as_char_ptr(),
            newlink: Some(on_new_link::<D>),
            ..Default::default()
        };
        let hooks = KBox::pin(hooks, GFP_KERNEL)?;
        let disposal = Disposal::new(D::LINK_TYPE)?;
        let reaper = Work::start(&Arc::pin_init(Registry::new(module, ops), GFP_KERNEL)?)?;
        let registry = Arc::as_ptr(reaper.owner()).cast();
        REGISTRY
            .cmpxchg(ptr::null(), registry, Full)
            .map_err(|_| EBUSY)?;

        let mut this = Self {
            hooks,
            hooked: Hooked::Nothing,
            reaper,
            _disposal: disposal,
        };
        // SAFETY: The hooks are pinned, and `drop` unregisters those that `hooked` names.
        unsafe {
            to_result(bindings::register_pernet_subsys(
                this.hooks.namespaces.get(),
            ))?;
            this.hooked = Hooked::Namespaces;
            to_result(bindings::register_netdevice_notifier(
                this.hooks.netdevs.get(),
            ))?;
            bindings::rdma_link_register(this.reaper.owner().ops.get());
        }
        this.hooked = Hooked::Everything;
        Ok(this)
    }
}

impl<D: Driver> Drop for Registration<D> {
    fn drop(&mut self) {
        // SAFETY: Each hook is registered, and each call waits for callbacks in progress.
        unsafe {
            if self.hooked == Hooked::Everything {
                bindings::rdma_link_unregister(self.reaper.owner().ops.get());
                self.reaper.owner().remove_all(None);
                bindings::unregister_netdevice_notifier(self.hooks.netdevs.get());
            }
            if self.hooked >= Hooked::Namespaces {
                bindings::unregister_pernet_subsys(self.hooks.namespaces.get());
            }
        }
        REGISTRY.store(ptr::null(), Release);
        // Tables free their entries from RCU callbacks, which are in this module.
        kernel::sync::rcu::rcu_barrier();
    }
}

/// # Safety
///
/// For ib_core to call.
unsafe extern "C" fn on_new_link<D: Driver>(
    name: *const c_char,
    netdev: *mut bindings::net_device,
) -> c_int {
    // SAFETY: This is such a callback, and ib_core passes a string and a device that it holds.
    let added = unsafe { registry::<D>().add(CStr::from_char_ptr(name), NetDev::hold(netdev)) };
    from_result(|| added.map(|()| 0))
}

/// # Safety
///
/// For ib_core to call, as `dealloc_driver` of a device that the registry made.
pub(super) unsafe extern "C" fn on_dealloc<D: Driver>(device: *mut bindings::ib_device) {
    // SAFETY: `remove_all` waits for this callback.
    unsafe { registry::<D>() }.release(device);
}

/// # Safety
///
/// For the netdev notifier chain to call.
unsafe extern "C" fn on_netdev_event<D: Driver>(
    _: *mut bindings::notifier_block,
    event: c_ulong,
    info: *mut c_void,
) -> c_int {
    // SAFETY: This is such a callback, and each event's data starts with a `netdev_notifier_info`.
    let (registry, netdev) = unsafe {
        (
            registry::<D>(),
            (*info.cast::<bindings::netdev_notifier_info>()).dev,
        )
    };
    match event as bindings::netdev_cmd {
        bindings::NETDEV_UNREGISTER => registry.netdev_leaving(netdev),
        bindings::NETDEV_UP
        | bindings::NETDEV_DOWN
        | bindings::NETDEV_CHANGE
        | bindings::NETDEV_CHANGEMTU => registry.netdev_changed(netdev),
        _ => {}
    }
    bindings::NOTIFY_DONE as c_int
}

/// A physical netdev leaves a dying namespace without waiting for its references, so the sockets
/// there must be closed now.
///
/// # Safety
///
/// For the namespace core to call.
unsafe extern "C" fn on_namespace_exit<D: Driver>(net: *mut bindings::net) {
    // SAFETY: This is such a callback.
    unsafe { registry::<D>() }.remove_all(Some(net));
}
