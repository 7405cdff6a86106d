// SPDX-License-Identifier: GPL-2.0

//! Memory that belongs to another device, and that a process names by a dma-buf.

use super::extent::Extent;
use super::pages::PageList;
use crate::device_ref::DeviceRef;
use core::ptr;
use kernel::error::{from_err_ptr, to_result};
use kernel::prelude::*;
use kext::bindings;

const DIRECTION: bindings::dma_data_direction = bindings::DMA_BIDIRECTIONAL;

/// The importer pins the buffer and needs it in system memory, so it sets nothing here.
// SAFETY: The members are a boolean and optional function pointers, for which zero is valid.
static ATTACH_OPS: bindings::dma_buf_attach_ops = unsafe { core::mem::zeroed() };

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
    CpuAccess,
}

/// Part of a dma-buf, pinned and mapped. A packet cannot wait for the exporter, so one bracket of
/// CPU access lasts for as long as this does. Dropping it sleeps.
///
/// # Invariants
///
/// This owns a reference to `buffer`, and has taken every step up to `stage`. `pages` is empty
/// before the last step.
pub struct Imported {
    buffer: *mut bindings::dma_buf,
    attachment: *mut bindings::dma_buf_attachment,
    map: bindings::iosys_map,
    stage: Stage,
    pages: PageList,
    device: DeviceRef,
}

// SAFETY: A dma-buf may be unmapped and released from any thread.
unsafe impl Send for Imported {}
// SAFETY: `&self` reaches only `pages`, which is `Sync`.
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
            pages: PageList::with_capacity(1)?,
            // SAFETY: The call checks the descriptor, so any number will do.
            buffer: from_err_ptr(unsafe { bindings::dma_buf_get(fd) })?,
            attachment: ptr::null_mut(),
            map: Default::default(),
            stage: Stage::Held,
            device: device.clone(),
        };
        this.check(offset, len, writable)?;
        this.attach()?;
        this.with_reservation(Self::pin_and_map)?;
        if this.map.is_iomem {
            return Err(ImportError::IoMemory);
        }
        // SAFETY: The buffer is held, and its reservation is not locked.
        to_result(unsafe { bindings::dma_buf_begin_cpu_access(this.buffer, DIRECTION) })?;
        this.stage = Stage::CpuAccess;

        // SAFETY: `is_iomem` is false, so the union holds a kernel address.
        let start = unsafe { this.map.__bindgen_anon_1.vaddr }.cast::<u8>();
        this.pages.push(start.wrapping_add(offset as usize))?;
        // SAFETY: `check` has shown that the range is inside the mapping and that the file allows
        // the access. The mapping lasts until `this`, and so the list, is dropped.
        unsafe { this.pages.set_extent(Extent::contiguous(len), writable) };
        Ok(this)
    }

    fn check(&self, offset: u64, len: u64, writable: bool) -> Result<(), ImportError> {
        // SAFETY: The buffer is held, and its size never changes.
        let size = unsafe { (*self.buffer).size } as u64;
        if len == 0 || offset.checked_add(len).is_none_or(|end| end > size) {
            return Err(EINVAL.into());
        }
        // SAFETY: The buffer is held, and so is its file.
        if writable && !unsafe { bindings::shim_dma_buf_is_writable(self.buffer) } {
            return Err(EACCES.into());
        }
        // SAFETY: The buffer is held, and its operations never change.
        let ops = unsafe { (*self.buffer).ops };
        // SAFETY: The buffer pins the module that its constant operations are in.
        let vmap = unsafe { (*ops).vmap };
        vmap.map(drop).ok_or(ImportError::NoMapping)
    }

    fn attach(&mut self) -> Result {
        let device = self.device.as_raw_device();
        // SAFETY: The buffer and the device outlive the attachment, and the operations are static.
        self.attachment = from_err_ptr(unsafe {
            bindings::dma_buf_dynamic_attach(self.buffer, device, &ATTACH_OPS, ptr::null_mut())
        })?;
        self.stage = Stage::Attached;
        Ok(())
    }

    /// Calls `step` with the buffer's reservation locked.
    fn with_reservation<T>(&mut self, step: unsafe fn(&mut Self) -> T) -> T {
        // SAFETY: The buffer is held, and its reservation object never changes.
        let reservation = unsafe { (*self.buffer).resv }.cast();
        // SAFETY: The reservation lives as long as the buffer. With no context the call cannot fail.
        unsafe { kernel::bindings::dma_resv_lock(reservation, ptr::null_mut()) };
        // SAFETY: The reservation is locked, which is all that the two steps ask.
        let result = unsafe { step(self) };
        // SAFETY: This thread locked it above.
        unsafe { kernel::bindings::dma_resv_unlock(reservation) };
        result
    }

    /// # Safety
    ///
    /// The reservation must be locked.
    unsafe fn pin_and_map(&mut self) -> Result {
        // SAFETY: `attach` has made the attachment, and the caller has locked the reservation.
        to_result(unsafe { bindings::dma_buf_pin(self.attachment) })?;
        self.stage = Stage::Pinned;
        // SAFETY: The buffer is pinned, so the mapping will not move.
        to_result(unsafe { bindings::dma_buf_vmap(self.buffer, &mut self.map) })?;
        self.stage = Stage::Mapped;
        Ok(())
    }

    /// # Safety
    ///
    /// The reservation must be locked.
    unsafe fn unmap_and_unpin(&mut self) {
        if self.stage >= Stage::Mapped {
            // SAFETY: This undoes `dma_buf_vmap`. Every span borrowed `self`, so none is left.
            unsafe { bindings::dma_buf_vunmap(self.buffer, &mut self.map) };
        }
        if self.stage >= Stage::Pinned {
            // SAFETY: This undoes `dma_buf_pin`, and the caller has locked the reservation.
            unsafe { bindings::dma_buf_unpin(self.attachment) };
        }
    }

    /// The buffer.
    #[inline]
    pub fn pages(&self) -> &PageList {
        &self.pages
    }
}

impl Drop for Imported {
    fn drop(&mut self) {
        if self.stage >= Stage::CpuAccess {
            // SAFETY: This closes the bracket that `new` opened.
            unsafe { bindings::dma_buf_end_cpu_access(self.buffer, DIRECTION) };
        }
        self.with_reservation(Self::unmap_and_unpin);
        if self.stage >= Stage::Attached {
            // SAFETY: The attachment is this value's, and is no longer pinned.
            unsafe { bindings::dma_buf_detach(self.buffer, self.attachment) };
        }
        // SAFETY: By the type invariant, this owns a reference.
        unsafe { bindings::dma_buf_put(self.buffer) };
    }
}
