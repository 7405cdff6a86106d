// SPDX-License-Identifier: GPL-2.0

//! Registered memory points to its device until it is released, so it keeps that allocated.

use crate::bindings::{self, ib_device};

/// # Invariants
///
/// It owns a reference to a device whose DMA addresses are the kernel's own.
pub(crate) struct DeviceRef(*mut ib_device);

// SAFETY: The reference may be dropped from any thread.
unsafe impl Send for DeviceRef {}
// SAFETY: `&self` only takes more references.
unsafe impl Sync for DeviceRef {}

impl DeviceRef {
    /// # Safety
    ///
    /// `device` must be valid, and have no DMA device.
    pub(crate) unsafe fn new(device: *mut ib_device) -> Self {
        // SAFETY: By the requirement above.
        unsafe { bindings::shim_get_ib_device(device) };
        Self(device)
    }

    pub(super) fn as_raw(&self) -> *mut ib_device {
        self.0
    }
}

impl Clone for DeviceRef {
    fn clone(&self) -> Self {
        // SAFETY: By the invariant.
        unsafe { Self::new(self.0) }
    }
}

impl Drop for DeviceRef {
    fn drop(&mut self) {
        // SAFETY: This owns a reference.
        unsafe { bindings::shim_put_ib_device(self.0) };
    }
}
