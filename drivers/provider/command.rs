// SPDX-License-Identifier: GPL-2.0

//! The buffers of the kernel's commands.

use core::mem::offset_of;

/// A command or a response: ib_core's part, directly followed by the driver's.
#[repr(C)]
pub(crate) struct Message<Core, Driver = ()> {
    pub(crate) core: Core,
    pub(crate) driver: Driver,
}

impl<Core: Default, Driver: Default> Message<Core, Driver> {
    pub(crate) fn new(driver: Driver) -> Self {
        const {
            assert!(offset_of!(Self, driver) == size_of::<Core>());
            assert!(size_of::<Self>() == size_of::<Core>() + size_of::<Driver>());
        }
        Self {
            core: Core::default(),
            driver,
        }
    }

    pub(crate) fn blank() -> Self {
        Self::new(Driver::default())
    }

    /// A pointer to ib_core's part, through which the whole may be reached.
    pub(crate) fn start(&mut self) -> *mut Core {
        core::ptr::from_mut(self).cast()
    }

    pub(crate) fn size(&self) -> usize {
        size_of::<Self>()
    }
}

/// A command or a response to which the driver adds nothing.
pub(crate) fn plain<Core: Default>() -> Message<Core> {
    Message::blank()
}
