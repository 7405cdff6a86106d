// SPDX-License-Identifier: GPL-2.0

//! References to network devices and namespaces.

use crate::bindings;
use core::ptr::NonNull;
use kernel::fmt;
use kernel::prelude::*;

/// A copy of a device's name.
#[derive(Clone, Copy)]
pub struct Name<const N: usize>(pub(crate) [u8; N]);

impl<const N: usize> fmt::Display for Name<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(CStr::from_bytes_until_nul(&self.0).unwrap_or(c"?"), f)
    }
}

/// The state of a network device at one moment.
#[derive(Clone, Copy)]
pub struct NetDevInfo(pub(crate) bindings::shim_netdev_info);

impl NetDevInfo {
    /// Its name.
    pub fn name(&self) -> Name<16> {
        Name(self.0.name)
    }

    /// Whether it is up and has a carrier.
    pub fn is_active(&self) -> bool {
        self.0.active
    }

    /// The largest RDMA MTU that fits in its MTU, in bytes, and at least 256.
    pub fn rdma_mtu(&self) -> u32 {
        128 << self
            .0
            .ib_mtu
            .clamp(bindings::IB_MTU_256, bindings::IB_MTU_4096)
    }
}

/// A counted reference to a `net_device`.
#[derive(PartialEq, Eq)]
pub(crate) struct NetDev(NonNull<bindings::net_device>);

// SAFETY: The reference may be dropped from any thread.
unsafe impl Send for NetDev {}
// SAFETY: `&self` reads only fields that the stack lets anyone read, or takes the RTNL.
unsafe impl Sync for NetDev {}

impl NetDev {
    /// Whether it can say how fast it is. Takes the RTNL.
    pub(crate) fn has_speed(&self) -> bool {
        // SAFETY: The device is held.
        unsafe { bindings::shim_netdev_has_speed(self.as_raw()) }
    }

    /// # Safety
    ///
    /// `raw` must be a valid device.
    pub(crate) unsafe fn hold(raw: *mut bindings::net_device) -> Self {
        // SAFETY: The device is valid, and so not null.
        unsafe {
            bindings::shim_dev_hold(raw);
            Self(NonNull::new_unchecked(raw))
        }
    }

    pub(crate) fn as_raw(&self) -> *mut bindings::net_device {
        self.0.as_ptr()
    }

    /// Gives the reference to C.
    pub(crate) fn into_raw(self) -> *mut bindings::net_device {
        core::mem::ManuallyDrop::new(self).as_raw()
    }

    /// The device under a VLAN, or this one if it is not a VLAN.
    pub(crate) fn real(&self) -> Self {
        // SAFETY: The device is valid, and a VLAN holds a reference to its real device.
        unsafe { Self::hold(bindings::shim_vlan_real_dev_or_self(self.as_raw())) }
    }

    pub(crate) fn info(&self) -> NetDevInfo {
        let mut info = bindings::shim_netdev_info::default();
        // SAFETY: The device is valid.
        unsafe { bindings::shim_netdev_info(self.as_raw(), &mut info) };
        NetDevInfo(info)
    }

    pub(crate) fn namespace(&self) -> Option<Namespace> {
        // SAFETY: The device is valid.
        NonNull::new(unsafe { bindings::shim_get_dev_net(self.as_raw()) }).map(Namespace)
    }

    /// Whether it is still registered in `namespace`. Takes the RTNL.
    pub(crate) fn is_in(&self, namespace: &Namespace) -> bool {
        // SAFETY: Both are valid.
        unsafe { bindings::shim_netdev_is_in(self.as_raw(), namespace.as_raw()) }
    }
}

impl Clone for NetDev {
    fn clone(&self) -> Self {
        // SAFETY: The device is valid.
        unsafe { Self::hold(self.as_raw()) }
    }
}

impl Drop for NetDev {
    fn drop(&mut self) {
        // SAFETY: This owns a reference.
        unsafe { bindings::shim_dev_put(self.as_raw()) };
    }
}

/// A counted reference to a network namespace. Held for long, it would keep that from dying.
pub(crate) struct Namespace(NonNull<bindings::net>);

impl Namespace {
    pub(crate) fn as_raw(&self) -> *mut bindings::net {
        self.0.as_ptr()
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        // SAFETY: This owns a reference.
        unsafe { bindings::shim_put_net(self.as_raw()) };
    }
}
