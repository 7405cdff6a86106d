// SPDX-License-Identifier: GPL-2.0

//! A driver's own ioctl method: the first in the driver's namespace of `UVERBS_OBJECT_DEVICE`. Its
//! attributes are the driver data, and then an optional PD, whose handle uverbs checks.

use super::context::{user, user_context};
use super::slot::{driver, errno};
use crate::verbs::Driver;
use core::ptr;
use kernel::prelude::*;
use kext::bindings::{self, uapi_definition, uverbs_attr_bundle, uverbs_attr_def};
use kext::bindings::{uverbs_method_def, uverbs_object_def};

struct Tables {
    attributes: [uverbs_attr_def; 3],
    attribute_list: [*const uverbs_attr_def; 3],
    method: uverbs_method_def,
    method_list: *const uverbs_method_def,
    object: uverbs_object_def,
    /// The second is zeros, which end the list.
    definitions: [uapi_definition; 2],
}

/// What `DECLARE_UVERBS_METHOD` and its kin would declare. It must outlive the device's registration.
pub(crate) struct Definition(KBox<Tables>);

fn driver_data(id: u32, kind: bindings::uverbs_attr_type) -> uverbs_attr_def {
    let mut definition = uverbs_attr_def {
        id: id as u16,
        ..Default::default()
    };
    definition.attr.type_ = kind as u8;
    definition.attr.set_is_udata(1);
    definition.attr.u.ptr.len = u16::MAX;
    definition
}

fn optional_pd() -> uverbs_attr_def {
    let mut definition = uverbs_attr_def {
        id: bindings::UVERBS_ATTR_UHW_OUT as u16 + 1,
        ..Default::default()
    };
    definition.attr.type_ = bindings::UVERBS_ATTR_TYPE_IDR as u8;
    definition.attr.u.obj.obj_type = bindings::UVERBS_OBJECT_PD as u16;
    definition.attr.u.obj.access = bindings::UVERBS_ACCESS_READ as u8;
    definition
}

impl Definition {
    pub(crate) fn new<D: Driver>() -> Result<Self> {
        let tables = Tables {
            attributes: [
                driver_data(
                    bindings::UVERBS_ATTR_UHW_IN,
                    bindings::UVERBS_ATTR_TYPE_PTR_IN,
                ),
                driver_data(
                    bindings::UVERBS_ATTR_UHW_OUT,
                    bindings::UVERBS_ATTR_TYPE_PTR_OUT,
                ),
                optional_pd(),
            ],
            attribute_list: [ptr::null(); 3],
            method: uverbs_method_def {
                id: bindings::UVERBS_ID_DRIVER_NS as u16,
                num_attrs: 3,
                handler: Some(control::<D>),
                ..Default::default()
            },
            method_list: ptr::null(),
            object: uverbs_object_def {
                id: bindings::UVERBS_OBJECT_DEVICE as u16,
                num_methods: 1,
                ..Default::default()
            },
            definitions: Default::default(),
        };
        let mut boxed = KBox::new(tables, GFP_KERNEL)?;
        let tables = &mut *boxed;
        tables.attribute_list = tables.attributes.each_ref().map(ptr::from_ref);
        tables.method.attrs = (&raw const tables.attribute_list).cast();
        tables.method_list = &raw const tables.method;
        tables.object.methods = (&raw const tables.method_list).cast();
        let [tree, _] = &mut tables.definitions;
        tree.kind = bindings::UAPI_DEF_CHAIN_OBJ_TREE as u8;
        tree.__bindgen_anon_1.object_start.object_id = tables.object.id;
        tree.__bindgen_anon_2.chain_obj_tree = &raw const tables.object;
        Ok(Self(boxed))
    }

    pub(crate) fn as_raw(&self) -> *const uapi_definition {
        self.0.definitions.as_ptr()
    }
}

/// # Safety
///
/// Only uverbs may call this, for the method of a [`Definition`] of `D`.
unsafe extern "C" fn control<D: Driver>(bundle: *mut uverbs_attr_bundle) -> c_int {
    // SAFETY: The bundle is that of this call.
    let udata = unsafe { bindings::shim_bundle_udata(bundle) };
    errno(|| {
        // SAFETY: The `udata` is in the bundle of this call.
        let context = unsafe { user_context(udata) }?;
        // SAFETY: The `udata` is in the bundle of this call.
        let user = unsafe { user::<D>(udata) }?.ok_or(EINVAL)?;
        // SAFETY: A context outlives the commands of its file.
        unsafe { driver::<D>(context) }.control(user)
    })
}
