// SPDX-License-Identifier: GPL-2.0

//! User contexts, and what passes between a driver and its provider.

use super::device::DeviceSlot;
use super::slot::Slot;
use super::{callbacks, errno, Driver};
use crate::bindings::{self, ib_ucontext, ib_udata};
use crate::mem::SharedMemory;
use core::marker::PhantomData;
use core::ptr::NonNull;
use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::Arc;
use kernel::uaccess::UserSlice;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// One opening of the device by a process. ib_core destroys it, and all its objects, if the device
/// is removed first.
pub trait Context<D: Driver>: Sized + Send + Sync {
    /// Makes one.
    fn new(device: &Arc<D>, data: DriverData<'_>) -> Result<Self>;

    /// Serves `mmap` on the device file.
    fn mmap(&self, mapping: Mapping<'_>) -> Result;
}

type ContextSlot<D> = Slot<ib_ucontext, <D as Driver>::Context>;

/// A mapping that a process has asked for.
pub struct Mapping<'a>(*mut bindings::vm_area_struct, PhantomData<&'a ()>);

impl Mapping<'_> {
    /// The offset that the process gave.
    pub fn offset(&self) -> u64 {
        // SAFETY: The VMA is valid during the `mmap` call.
        unsafe { bindings::shim_vma_offset(self.0) as u64 }
    }

    /// Backs it with `memory`. Fails unless it is shared and of the same size.
    pub fn fill(self, memory: &SharedMemory) -> Result {
        // SAFETY: The VMA is being set up, and `memory` is a vmalloc allocation of that size.
        to_result(unsafe { bindings::shim_map_vmalloc(self.0, memory.as_raw(), memory.size()) })
    }
}

/// The process behind a verb.
pub struct User<'a, D: Driver> {
    /// Its context.
    pub context: &'a D::Context,
    /// What it and the driver say to each other.
    pub data: DriverData<'a>,
}

impl<D: Driver> User<'_, D> {
    /// None for a kernel consumer, and for a query that races with the device's removal.
    ///
    /// # Safety
    ///
    /// `udata` must be null, or what ib_core passed to a callback of `D` that outlasts the result.
    pub(super) unsafe fn new(udata: *mut ib_udata) -> Option<Self> {
        // SAFETY: Such a `udata` is in a bundle whose context is one of `D`'s.
        unsafe {
            let data = DriverData(udata.as_ref()?);
            let context = NonNull::new(bindings::shim_udata_context(udata))?;
            Some(Self {
                data,
                context: ContextSlot::<D>::get(context.as_ptr()),
            })
        }
    }
}

/// The driver's part of a verb's request and response.
pub struct DriverData<'a>(&'a ib_udata);

impl DriverData<'_> {
    /// The request, or none if the provider made none. One of another size is refused.
    pub fn request<T: FromBytes + IntoBytes>(&self) -> Result<Option<T>> {
        match self.0.inlen {
            0 => return Ok(None),
            len if len < size_of::<T>() => return Err(EINVAL),
            len if len > size_of::<T>() => return Err(EOPNOTSUPP),
            _ => {}
        }
        let mut value = T::new_zeroed();
        let from = UserPtr::from_ptr(self.0.inbuf.cast_mut());
        UserSlice::new(from, size_of::<T>())
            .reader()
            .read_slice(value.as_mut_bytes())?;
        Ok(Some(value))
    }

    /// Whether the provider has left room for a response of this type.
    pub fn has_room<T>(&self) -> bool {
        self.0.outlen >= size_of::<T>()
    }

    /// Writes the response. Fails if there is no room for it.
    pub fn respond<T: IntoBytes + Immutable>(&self, value: &T) -> Result {
        if !self.has_room::<T>() {
            return Err(EINVAL);
        }
        let to = UserPtr::from_ptr(self.0.outbuf);
        UserSlice::new(to, size_of::<T>())
            .writer()
            .write_slice(value.as_bytes())
    }
}

pub(super) fn install<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.alloc_ucontext = Some(alloc_ucontext::<D>);
    ops.dealloc_ucontext = Some(dealloc_ucontext::<D>);
    ops.disassociate_ucontext = Some(disassociate_ucontext::<D>);
    ops.mmap = Some(mmap::<D>);
    ops.size_ib_ucontext = ContextSlot::<D>::SIZE;
}

callbacks! {
    fn alloc_ucontext(context: *mut ib_ucontext, udata: *mut ib_udata) -> c_int {
        // SAFETY: By ib_core's contract.
        errno(|| unsafe {
            let driver = &DeviceSlot::get((*context).device).driver;
            ContextSlot::<D>::put(context, Context::new(driver, DriverData(&*udata))?);
            Ok(())
        })
    }

    fn dealloc_ucontext(context: *mut ib_ucontext) {
        // SAFETY: By ib_core's contract.
        drop(unsafe { ContextSlot::<D>::take(context) });
    }

    // Having this lets a device be removed while it is open. Mapped pages simply stay mapped.
    fn disassociate_ucontext(_: *mut ib_ucontext) {}

    fn mmap(context: *mut ib_ucontext, vma: *mut bindings::vm_area_struct) -> c_int {
        // SAFETY: By ib_core's contract.
        errno(|| unsafe { ContextSlot::<D>::get(context) }.mmap(Mapping(vma, PhantomData)))
    }
}
