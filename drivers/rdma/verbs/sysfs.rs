// SPDX-License-Identifier: GPL-2.0

//! A driver's own files in `/sys/class/infiniband/DEVICE`.

use super::device::DeviceSlot;
use super::{callbacks, Driver};
use crate::bindings::{self, device, device_attribute};
use kernel::prelude::*;

/// A file that holds one word.
pub struct Attribute<D> {
    /// Its name.
    pub name: &'static CStr,
    /// Gives the word.
    pub show: fn(&D) -> &'static str,
    /// Takes a new one from root. It may sleep.
    pub store: Option<fn(&D, &str) -> Result>,
}

/// The files of one device, as sysfs wants them. It must outlive the device's registration.
pub(super) struct Group(KBox<bindings::shim_attributes>);

impl Group {
    pub(super) fn new<D: Driver>() -> Result<Self> {
        const_assert!(D::ATTRIBUTES.len() <= bindings::SHIM_MAX_ATTRIBUTES as usize);
        let mut all = KBox::new(bindings::shim_attributes::default(), GFP_KERNEL)?;
        for (index, attribute) in D::ATTRIBUTES.iter().enumerate() {
            let name = attribute.name.as_char_ptr();
            // SAFETY: The group has room and does not move, and the name is static.
            unsafe {
                match attribute.store {
                    Some(_) => bindings::shim_add_attribute(
                        &mut *all,
                        index,
                        name,
                        Some(show::<D>),
                        Some(store::<D>),
                    ),
                    None => {
                        bindings::shim_add_attribute(&mut *all, index, name, Some(show::<D>), None)
                    }
                }
            }
        }
        Ok(Self(all))
    }

    pub(super) fn as_raw(&self) -> *const bindings::attribute_group {
        &self.0.group
    }
}

/// # Safety
///
/// The arguments must be those that sysfs passes for a file of a `Group` of `D`.
unsafe fn find<'a, D: Driver>(
    device: *mut device,
    file: *mut device_attribute,
) -> Option<(&'a D, &'a Attribute<D>)> {
    // SAFETY: The device stays registered while a call is in progress, and the name is static.
    let (data, name) = unsafe {
        (
            DeviceSlot::<D>::get(bindings::shim_device_to_ibdev(device)),
            CStr::from_char_ptr((*file).attr.name),
        )
    };
    let attribute = D::ATTRIBUTES.iter().find(|each| each.name == name)?;
    Some((&data.driver, attribute))
}

callbacks! {
    fn show(device: *mut device, file: *mut device_attribute, page: *mut c_char) -> isize {
        // SAFETY: By the contract of sysfs, which lends a page of zeros.
        let (found, page) = unsafe {
            (find::<D>(device, file), core::slice::from_raw_parts_mut(page, kernel::page::PAGE_SIZE))
        };
        let word = found.map_or("", |(driver, attribute)| (attribute.show)(driver));
        let line = Iterator::chain(word.bytes(), [b'\n']);
        page.iter_mut().zip(line).map(|(to, from)| *to = from).count() as isize
    }

    fn store(device: *mut device, file: *mut device_attribute, text: *const c_char, len: usize) -> isize {
        // SAFETY: By the contract of sysfs.
        let (found, text) = unsafe { (find::<D>(device, file), core::slice::from_raw_parts(text, len)) };
        let stored = found.ok_or(EINVAL).and_then(|(driver, attribute)| {
            attribute.store.ok_or(EINVAL)?(driver, core::str::from_utf8(text.trim_ascii())?)
        });
        stored.map_or_else(|error| error.to_errno() as isize, |()| len as isize)
    }
}
