// SPDX-License-Identifier: GPL-2.0

//! A driver's own files in `/sys/class/infiniband/DEVICE`.

use super::slot::DeviceSlot;
use crate::verbs::{Attribute, Driver};
use core::{ptr, slice};
use kernel::fmt::Write;
use kernel::prelude::*;
use kernel::str::Formatter;
use kext::bindings::{self, attribute, attribute_group, device, device_attribute};

/// The files of one device, as sysfs wants them. It must outlive the device's registration.
pub(crate) struct Group {
    raw: KBox<attribute_group>,
    /// What `raw` points to: a list of `_files` that ends with null.
    _list: KVec<*mut attribute>,
    _files: KVec<device_attribute>,
}

impl Group {
    pub(crate) fn new<D: Driver>() -> Result<Self> {
        let mut files =
            KVec::from_elem(device_attribute::default(), D::ATTRIBUTES.len(), GFP_KERNEL)?;
        let mut list = KVec::new();
        for (file, attribute) in files.iter_mut().zip(D::ATTRIBUTES) {
            // SAFETY: The macro only sets the attribute's lock class, to a static one.
            unsafe { bindings::shim_sysfs_attr_init(&mut file.attr) };
            file.attr.name = attribute.name.as_char_ptr();
            file.attr.mode = 0o444;
            file.__bindgen_anon_1.show = Some(show::<D>);
            if attribute.store.is_some() {
                file.attr.mode = 0o644;
                file.__bindgen_anon_2.store = Some(store::<D>);
            }
            list.push(ptr::from_mut(file).cast(), GFP_KERNEL)?;
        }
        list.push(ptr::null_mut(), GFP_KERNEL)?;
        let mut raw = KBox::new(attribute_group::default(), GFP_KERNEL)?;
        raw.__bindgen_anon_2.attrs = list.as_mut_ptr();
        Ok(Self {
            raw,
            _list: list,
            _files: files,
        })
    }

    pub(crate) fn as_raw(&self) -> *const attribute_group {
        &*self.raw
    }
}

/// # Safety
///
/// The arguments must be those that sysfs passes, for `'a`, for a file of a [`Group`] of `D`.
unsafe fn find<'a, D: Driver>(
    device: *mut device,
    file: *mut device_attribute,
) -> Result<(&'a D, &'a Attribute<D>)> {
    // SAFETY: The group belongs to an RDMA device.
    let device = unsafe { bindings::shim_rdma_device_to_ibdev(device) };
    // SAFETY: Unregistering the device removes the file first, which waits for this call.
    let driver = &unsafe { DeviceSlot::<D>::get(device) }.driver;
    // SAFETY: The group outlives the file, and never changes it.
    let name = unsafe { (*file).attr.name };
    // SAFETY: `Group::new` took the pointer from a static string.
    let name = unsafe { CStr::from_char_ptr(name) };
    let attribute = D::ATTRIBUTES.iter().find(|each| each.name == name);
    Ok((driver, attribute.ok_or(EINVAL)?))
}

/// # Safety
///
/// Only sysfs may call this, for a file of a [`Group`] of `D`.
unsafe extern "C" fn show<D: Driver>(
    device: *mut device,
    file: *mut device_attribute,
    page: *mut c_char,
) -> isize {
    // SAFETY: sysfs lends a page of zeros to the call.
    let page = unsafe { slice::from_raw_parts_mut(page, kernel::page::PAGE_SIZE) };
    let mut page = Formatter::new(page);
    // SAFETY: sysfs has passed the arguments to this call.
    let shown = unsafe { find::<D>(device, file) }.and_then(|(driver, file)| {
        (file.show)(driver, &mut page)?;
        Ok(page.write_char('\n')?)
    });
    shown.map_or_else(
        |error| error.to_errno() as isize,
        |()| page.bytes_written() as isize,
    )
}

/// # Safety
///
/// Only sysfs may call this, for a file of a [`Group`] of `D`.
unsafe extern "C" fn store<D: Driver>(
    device: *mut device,
    file: *mut device_attribute,
    text: *const c_char,
    len: usize,
) -> isize {
    // SAFETY: sysfs lends its copy of the `len` bytes that were written.
    let text = unsafe { slice::from_raw_parts(text, len) };
    // SAFETY: sysfs has passed the arguments to this call.
    let stored = unsafe { find::<D>(device, file) }.and_then(|(driver, file)| {
        file.store.ok_or(EINVAL)?(driver, core::str::from_utf8(text.trim_ascii())?)
    });
    stored.map_or_else(|error| error.to_errno() as isize, |()| len as isize)
}
