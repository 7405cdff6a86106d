// SPDX-License-Identifier: GPL-2.0

//! The memory that a process asks to register.

use crate::device_ref::DeviceRef;
use crate::types::Access;
use crate::umem::{Implicit, ImportError, Imported, OnDemand, Pinned};
use kernel::prelude::*;
use kernel::sync::Arc;
use kernel::types::NotThreadSafe;

/// The arguments of a registration.
#[derive(Clone, Copy)]
pub(crate) struct Description {
    /// The address in the process, or the offset in a dma-buf or in device memory.
    pub(crate) address: u64,
    pub(crate) length: u64,
    pub(crate) iova: u64,
    pub(crate) access: Access,
}

/// A buffer of the calling process. A driver only borrows one, for the length of a verb.
pub struct UserBuffer {
    pub(crate) device: DeviceRef,
    pub(crate) description: Description,
    pub(crate) _caller: NotThreadSafe,
}

impl UserBuffer {
    /// The number of bytes.
    pub fn size(&self) -> u64 {
        self.description.length
    }

    /// Its address in the process, or its offset in a dma-buf or in device memory.
    pub fn address(&self) -> u64 {
        self.description.address
    }

    /// The address that its first byte is to have.
    pub fn iova(&self) -> u64 {
        self.description.iova
    }

    /// The rights that the region is to give.
    pub fn access(&self) -> Access {
        self.description.access
    }

    /// Pins it.
    pub fn pin(&self) -> Result<Pinned> {
        let address = self.description.address;
        Pinned::new(&self.device, address, self.size(), self.access())
    }

    /// Pins it, and follows its mapping for [`Pinned::is_unmapped`].
    pub fn pin_and_watch(&self) -> Result<Pinned> {
        let mut pinned = self.pin()?;
        pinned.watch(self.description.address).map(|()| pinned)
    }

    /// Sets it up for on-demand paging.
    pub fn on_demand(&self) -> Result<Arc<OnDemand>> {
        let address = self.description.address;
        OnDemand::new(&self.device, address, self.size(), self.access())
    }

    /// Whether it stands for the whole address space, as in implicit on-demand paging.
    pub fn is_implicit(&self) -> bool {
        (self.address(), self.iova(), self.size()) == (0, 0, u64::MAX)
    }

    /// Sets the whole address space up for on-demand paging, with this buffer's rights.
    pub fn implicit(&self) -> Result<Arc<Implicit>> {
        Implicit::new(&self.device, self.access())
    }
}

/// A dma-buf of the calling process. A driver only borrows one, for the length of a verb.
pub struct DmaBuf {
    pub(crate) fd: c_int,
    pub(crate) _caller: NotThreadSafe,
}

impl DmaBuf {
    /// Pins and maps the `part` of it that is being registered.
    pub fn import(&self, part: &UserBuffer) -> Result<Imported, ImportError> {
        let writable = part.access().contains(Access::LOCAL_WRITE);
        let offset = part.description.address;
        Imported::new(&part.device, self.fd, offset, part.size(), writable)
    }
}
