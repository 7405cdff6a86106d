// SPDX-License-Identifier: GPL-2.0

//! Memory that belongs to another device, and that a process names by a dma-buf.

use super::{DeviceRef, PageList};
use crate::bindings;
use kernel::error::{from_err_ptr, to_result};
use kernel::prelude::*;

const DIRECTION: bindings::dma_data_direction = bindings::DMA_BIDIRECTIONAL;

/// Why a dma-buf cannot be used.
#[derive(Clone, Copy)]
pub enum ImportError {
    /// Its exporter offers no mapping for the CPU.
    NoMapping,
    /// Its mapping is of I/O memory, which cannot be copied like RAM.
    IoMemory,
    /// Anything else.
    Other(Error),
}

impl From<Error> for ImportError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Stage {
    Held,
    Attached,
    Pinned,
    Mapped,
    Begun,
}

/// Part of a dma-buf, pinned and mapped. Packets cannot wait for an exporter, so one bracket of CPU
/// access lasts for as long as this does. Dropping it sleeps.
///
/// # Invariants
///
/// This holds a reference to `buffer`, and has taken every step up to `stage`. `pages` is empty
/// before the last.
pub struct Imported {
    buffer: *mut bindings::dma_buf,
    attachment: *mut bindings::dma_buf_attachment,
    map: bindings::iosys_map,
    stage: Stage,
    pages: PageList,
    _device: DeviceRef,
}

// SAFETY: A dma-buf may be released from any thread.
unsafe impl Send for Imported {}
// SAFETY: `&self` reaches only `pages`.
unsafe impl Sync for Imported {}

impl Imported {
    pub(crate) fn new(
        device: &DeviceRef,
        fd: c_int,
        offset: u64,
        len: u64,
        writable: bool,
    ) -> Result<Self, ImportError> {
        let mut this = Self {
            pages: PageList::with_room(0)?,
            // SAFETY: It only looks the file up.
            buffer: from_err_ptr(unsafe { bindings::dma_buf_get(fd) })?,
            attachment: core::ptr::null_mut(),
            map: Default::default(),
            stage: Stage::Held,
            _device: device.clone(),
        };
        let buffer = this.buffer;
        // SAFETY: The buffer is held, the device is valid, and each step follows the one that it
        // needs. The range is inside the mapping, which lasts until `this` is dropped.
        unsafe {
            let size = bindings::shim_dma_buf_size(buffer) as u64;
            if len == 0 || offset.checked_add(len).is_none_or(|end| end > size) {
                return Err(EINVAL.into());
            }
            if writable && !bindings::shim_dma_buf_is_writable(buffer) {
                return Err(EACCES.into());
            }
            if !bindings::shim_dma_buf_has_vmap(buffer) {
                return Err(ImportError::NoMapping);
            }
            this.attachment = from_err_ptr(bindings::shim_dma_buf_attach(buffer, device.as_raw()))?;
            this.stage = Stage::Attached;

            bindings::shim_dma_buf_lock(buffer);
            let mapped = to_result(bindings::dma_buf_pin(this.attachment)).and_then(|()| {
                this.stage = Stage::Pinned;
                to_result(bindings::dma_buf_vmap(buffer, &mut this.map))
            });
            bindings::shim_dma_buf_unlock(buffer);
            mapped?;
            this.stage = Stage::Mapped;
            if this.map.is_iomem {
                return Err(ImportError::IoMemory);
            }

            to_result(bindings::dma_buf_begin_cpu_access(buffer, DIRECTION))?;
            this.stage = Stage::Begun;
            let start = this.map.__bindgen_anon_1.vaddr.cast::<u8>();
            this.pages = PageList::contiguous(start.add(offset as usize), len as usize, writable)?;
        }
        Ok(this)
    }

    /// The buffer.
    #[inline]
    pub fn pages(&self) -> &PageList {
        &self.pages
    }
}

impl Drop for Imported {
    fn drop(&mut self) {
        // SAFETY: By the invariants, and no span of the mapping is left.
        unsafe {
            if self.stage >= Stage::Begun {
                bindings::dma_buf_end_cpu_access(self.buffer, DIRECTION);
            }
            if self.stage >= Stage::Pinned {
                bindings::shim_dma_buf_lock(self.buffer);
                if self.stage >= Stage::Mapped {
                    bindings::dma_buf_vunmap(self.buffer, &mut self.map);
                }
                bindings::dma_buf_unpin(self.attachment);
                bindings::shim_dma_buf_unlock(self.buffer);
            }
            if self.stage >= Stage::Attached {
                bindings::dma_buf_detach(self.buffer, self.attachment);
            }
            bindings::dma_buf_put(self.buffer);
        }
    }
}
