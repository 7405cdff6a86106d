// SPDX-License-Identifier: GPL-2.0

//! A counted reference to a device that this crate has allocated.

use crate::types::PORT;
use core::ptr::NonNull;
use kext::bindings::{self, ib_device};
use kext::net::{Name, NetDev};

/// An event of a device or its port, which all its consumers get.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum DeviceEvent {
    PortActive,
    PortError,
    Fatal,
}

/// Keeps a `struct ib_device` allocated, but not registered. Dropping it may sleep.
///
/// # Invariants
///
/// It owns a reference to a device whose DMA addresses are kernel addresses.
#[derive(PartialEq, Eq)]
pub struct DeviceRef(NonNull<ib_device>);

// SAFETY: `put_device` may be called from any thread.
unsafe impl Send for DeviceRef {}
// SAFETY: The methods that take `&self` call only functions that may run concurrently.
unsafe impl Sync for DeviceRef {}

impl DeviceRef {
    /// Takes a new reference.
    ///
    /// # Safety
    ///
    /// `device` must be a valid device that has no DMA device.
    pub(crate) unsafe fn new(device: *mut ib_device) -> Self {
        // SAFETY: The caller guarantees that the device is valid, so it is not null.
        let this = Self(unsafe { NonNull::new_unchecked(device) });
        // SAFETY: The caller's reference keeps the count above zero.
        // INVARIANT: This takes the reference that `this` owns.
        unsafe { kernel::bindings::get_device(this.as_raw_device().cast()) };
        this
    }

    /// The C structure.
    pub fn as_raw(&self) -> *mut ib_device {
        self.0.as_ptr()
    }

    /// The `struct device` inside it.
    pub(crate) fn as_raw_device(&self) -> *mut bindings::device {
        // SAFETY: The device is allocated, and the wrapper only takes the address of a field.
        unsafe { bindings::shim_ib_device_dev(self.as_raw()) }
    }

    /// A copy of the device's name.
    pub fn name(&self) -> Name<64> {
        // SAFETY: By the type invariant, the device is allocated.
        let name = unsafe { &raw const (*self.as_raw()).name };
        // SAFETY: The field is valid, and a concurrent rename can only garble the copy.
        Name(unsafe { name.read_volatile() })
    }

    /// Tells consumers of an event, if the device is registered.
    pub fn dispatch(&self, kind: DeviceEvent) {
        let mut event = bindings::ib_event {
            device: self.as_raw(),
            event: match kind {
                DeviceEvent::PortActive => bindings::IB_EVENT_PORT_ACTIVE,
                DeviceEvent::PortError => bindings::IB_EVENT_PORT_ERR,
                DeviceEvent::Fatal => bindings::IB_EVENT_DEVICE_FATAL,
            },
            ..Default::default()
        };
        event.element.port_num = PORT;
        // SAFETY: The device stays registered meanwhile, so unregistering it will flush the work that
        // this queues.
        self.if_registered(|| unsafe { bindings::ib_dispatch_event(&event) });
    }

    /// Has ib_core make a GID for each address of the port's netdevs that lacks one. Takes the RTNL.
    pub fn rescan_gids(&self) {
        // SAFETY: The device stays registered meanwhile, and has this port.
        self.if_registered(|| unsafe { bindings::rdma_roce_rescan_port(self.as_raw(), PORT) });
    }

    /// Has ib_core delete the GIDs of `netdev`. Sleeps.
    pub fn delete_gids(&self, netdev: &NetDev) {
        // SAFETY: The device stays registered meanwhile, and has this port. `netdev` is a reference.
        self.if_registered(|| unsafe {
            bindings::roce_del_all_netdev_gids(self.as_raw(), PORT, netdev.as_raw())
        });
    }

    fn if_registered(&self, action: impl FnOnce()) {
        // SAFETY: The device is allocated, which is all that this call needs.
        if unsafe { bindings::shim_ib_device_try_get(self.as_raw()) } {
            action();
            // SAFETY: This balances the `ib_device_try_get` above.
            unsafe { bindings::ib_device_put(self.as_raw()) };
        }
    }
}

impl Clone for DeviceRef {
    fn clone(&self) -> Self {
        // SAFETY: By the type invariant, the device is valid and has no DMA device.
        unsafe { Self::new(self.as_raw()) }
    }
}

impl Drop for DeviceRef {
    fn drop(&mut self) {
        // SAFETY: By the type invariant, this owns a reference.
        unsafe { kernel::bindings::put_device(self.as_raw_device().cast()) };
    }
}
