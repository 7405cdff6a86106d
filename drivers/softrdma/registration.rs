// SPDX-License-Identifier: GPL-2.0

//! Makes a link type known to the kernel, and passes ib_core's calls to the registry.

use crate::driver::LinkDriver;
use crate::registry::Registry;
use core::ptr;
use ibcore::device::LinkOps;
use kernel::error::{from_result, to_result};
use kernel::prelude::*;
use kernel::sync::atomic::{Acquire, Atomic, Full, Release};
use kernel::sync::Arc;
use kext::bindings;
use kext::net::{Address, AddressNotifier, NetDev, NetDevNotifier, PernetSubsys};
use kext::sync::{RunningWork, Work};
use kext::ModuleGuard;

/// The module's one `Registry`. No callback is given a pointer that could lead to it.
static REGISTRY: Atomic<*const c_void> = Atomic::new(ptr::null());

/// # Safety
///
/// The caller must be a callback that a `Registration<D>` has set up, and waits for.
unsafe fn registry<'a, D: LinkDriver>() -> &'a Registry<D> {
    // SAFETY: That registration set the pointer to its registry, and has yet to clear it.
    unsafe { &*REGISTRY.load(Acquire).cast() }
}

/// Offers `rdma link add ... type D::LINK_TYPE`. Dropping it removes every link, and waits until
/// the kernel has no call left to make into the module. A module can have only one, and it holds the
/// module's [`ModuleGuard`].
///
/// # Invariants
///
/// The link type and the client are registered, and [`REGISTRY`] points to the owner of `reaper`.
pub struct Registration<D: LinkDriver> {
    _addresses: [AddressNotifier<Registry<D>>; 2],
    _netdevs: NetDevNotifier<Registry<D>>,
    _namespaces: PernetSubsys<Registry<D>>,
    reaper: RunningWork<Registry<D>>,
    _guard: ModuleGuard,
}

impl<D: LinkDriver> Registration<D> {
    /// Registers the link type.
    pub fn new(shared: D::Shared) -> Result<Self> {
        let guard = ModuleGuard::new(D::LINK_TYPE)?;
        let ops = bindings::rdma_link_ops {
            type_: D::LINK_TYPE.as_char_ptr(),
            newlink: Some(newlink::<D>),
            ..Default::default()
        };
        let client = bindings::ib_client {
            name: D::LINK_TYPE.as_char_ptr(),
            add: Some(client_add::<D>),
            rename: Some(client_rename::<D>),
            remove: Some(client_remove::<D>),
            ..Default::default()
        };
        let device_ops = LinkOps {
            link_type: ptr::null(),
            dealloc_driver: dealloc_driver::<D>,
            add_gid: add_gid::<D>,
            del_gid: del_gid::<D>,
        };
        let registry = Arc::pin_init(Registry::new(shared, ops, client, device_ops), GFP_KERNEL)?;
        let reaper = Work::start(&registry)?;
        let namespaces = PernetSubsys::register(registry.clone())?;
        let netdevs = NetDevNotifier::register(registry.clone())?;
        let addresses = [
            AddressNotifier::ipv4(registry.clone())?,
            AddressNotifier::ipv6(registry.clone())?,
        ];
        (REGISTRY.cmpxchg(ptr::null(), Arc::as_ptr(&registry).cast(), Full)).map_err(|_| EBUSY)?;
        // SAFETY: The client is pinned in the registry, and `drop` unregisters it.
        to_result(unsafe { bindings::ib_register_client(registry.client.get()) })
            .inspect_err(|_| REGISTRY.store(ptr::null(), Release))?;
        // SAFETY: The operations are pinned in the registry, and `drop` unregisters them.
        unsafe { bindings::rdma_link_register(registry.ops.get()) };
        Ok(Self {
            _addresses: addresses,
            _netdevs: netdevs,
            _namespaces: namespaces,
            reaper,
            _guard: guard,
        })
    }
}

impl<D: LinkDriver> Drop for Registration<D> {
    fn drop(&mut self) {
        let registry = self.reaper.owner();
        // SAFETY: By the type invariant they are registered. The call waits for each `newlink`.
        unsafe { bindings::rdma_link_unregister(registry.ops.get()) };
        registry.remove_all(None);
        // SAFETY: By the type invariant it is registered. The call waits for its callbacks.
        unsafe { bindings::ib_unregister_client(registry.client.get()) };
        REGISTRY.store(ptr::null(), Release);
    }
}

/// # Safety
///
/// Only ib_core may call this, for the link type of a `Registration<D>`.
unsafe extern "C" fn newlink<D: LinkDriver>(
    name: *const c_char,
    netdev: *mut bindings::net_device,
) -> c_int {
    // SAFETY: `nldev_newlink` passes a string on its stack.
    let name = unsafe { CStr::from_char_ptr(name) };
    // SAFETY: `nldev_newlink` holds a reference to the netdev during the call.
    let netdev = unsafe { NetDev::hold(netdev) };
    // SAFETY: `rdma_link_unregister` waits for this call.
    from_result(|| unsafe { registry::<D>() }.add(name, netdev).map(|()| 0))
}

/// # Safety
///
/// Only ib_core may call this, for a device that the registry of a `Registration<D>` made.
unsafe extern "C" fn dealloc_driver<D: LinkDriver>(device: *mut bindings::ib_device) {
    // SAFETY: `remove_all` waits for this call.
    unsafe { registry::<D>() }.release(device);
}

/// # Safety
///
/// Only ib_core may call this, for the client of a `Registration<D>`.
unsafe extern "C" fn client_add<D: LinkDriver>(device: *mut bindings::ib_device) -> c_int {
    // SAFETY: `ib_unregister_client` waits for this call.
    from_result(|| unsafe { registry::<D>() }.renamed(device, true).map(|()| 0))
}

/// # Safety
///
/// Only ib_core may call this, for the client of a `Registration<D>`.
unsafe extern "C" fn client_rename<D: LinkDriver>(
    device: *mut bindings::ib_device,
    _: *mut c_void,
) {
    // SAFETY: `ib_unregister_client` waits for this call.
    let _ = unsafe { registry::<D>() }.renamed(device, true);
}

/// # Safety
///
/// Only ib_core may call this, for the client of a `Registration<D>`.
unsafe extern "C" fn client_remove<D: LinkDriver>(
    device: *mut bindings::ib_device,
    _: *mut c_void,
) {
    // SAFETY: `ib_unregister_client` waits for this call.
    let _ = unsafe { registry::<D>() }.renamed(device, false);
}

/// The device, the address and the netdev of a GID.
///
/// # Safety
///
/// `attr` must be what ib_core passed to `add_gid` or `del_gid` of a RoCE port.
unsafe fn parts_of(
    attr: *const bindings::ib_gid_attr,
) -> (*mut bindings::ib_device, Address, NetDev) {
    // SAFETY: ib_core has locked the table, so nothing changes the entry during the call.
    let attr = unsafe { &*attr };
    // SAFETY: Each member of the union is 16 plain bytes.
    let address = Address(unsafe { attr.gid.raw });
    // SAFETY: Such an entry has a netdev, and holds it until `del_gid` has returned.
    (attr.device, address, unsafe { NetDev::hold(attr.ndev) })
}

/// # Safety
///
/// Only ib_core may call this, for a device that the registry of a `Registration<D>` made.
unsafe extern "C" fn add_gid<D: LinkDriver>(
    attr: *const bindings::ib_gid_attr,
    context: *mut *mut c_void,
) -> c_int {
    // SAFETY: ib_core has passed `attr` to this call.
    let (device, address, netdev) = unsafe { parts_of(attr) };
    from_result(|| {
        // SAFETY: `remove_all` waits for the device's GID table to be emptied.
        let netns = unsafe { registry::<D>() }.add_gid(device, address, netdev)?;
        // SAFETY: ib_core passes the place of the entry's context.
        unsafe { context.write(ptr::without_provenance_mut(netns as usize)) };
        Ok(0)
    })
}

/// # Safety
///
/// Only ib_core may call this, for a device that the registry of a `Registration<D>` made.
unsafe extern "C" fn del_gid<D: LinkDriver>(
    attr: *const bindings::ib_gid_attr,
    context: *mut *mut c_void,
) -> c_int {
    // SAFETY: ib_core has passed `attr` to this call.
    let (device, address, netdev) = unsafe { parts_of(attr) };
    // SAFETY: ib_core passes the place of the entry's context.
    let netns = unsafe { context.read() }.addr() as u32;
    // SAFETY: `remove_all` waits for the device's GID table to be emptied.
    unsafe { registry::<D>() }.del_gid(device, address, netdev, netns);
    0
}
