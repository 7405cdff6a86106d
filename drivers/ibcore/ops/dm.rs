// SPDX-License-Identifier: GPL-2.0

//! Device memory. Like a region, it is allocated by its driver.

use super::slot::{driver, ContextSlot};
use crate::verbs::{DmInit, Driver};
use kernel::prelude::*;
use kernel::types::Opaque;
use kext::bindings::{self, ib_device, ib_device_ops, ib_dm, ib_ucontext, uverbs_attr_bundle};

pub(super) fn install<D: Driver>(ops: &mut ib_device_ops) {
    if D::HAS_ALLOC_DM {
        ops.alloc_dm = Some(alloc_dm::<D>);
        ops.dealloc_dm = Some(dealloc_dm::<D>);
    }
}

#[repr(C)]
struct Allocation<D: Driver> {
    raw: Opaque<ib_dm>,
    value: D::Dm,
}

/// # Safety
///
/// `dm` must be live for `'a`.
pub(super) unsafe fn value<'a, D: Driver>(dm: *mut ib_dm) -> &'a D::Dm {
    // SAFETY: `alloc_dm` made it, and the caller keeps it live.
    &unsafe { &*dm.cast::<Allocation<D>>() }.value
}

/// # Safety
///
/// `context` must be live, and `bundle` that of `UVERBS_METHOD_DM_ALLOC`, the only caller.
unsafe extern "C" fn alloc_dm<D: Driver>(
    _: *mut ib_device,
    context: *mut ib_ucontext,
    attr: *mut bindings::ib_dm_alloc_attr,
    bundle: *mut uverbs_attr_bundle,
) -> *mut ib_dm {
    // SAFETY: ib_core leaves the attributes alone during the call.
    let attr = unsafe { &*attr };
    let init = DmInit {
        length: attr.length,
        log_alignment: attr.alignment,
        // SAFETY: That method requires the attribute, and uverbs has reserved a handle for it.
        handle: unsafe { bindings::shim_new_dm_handle(bundle) } as u32,
    };
    // SAFETY: The context is live.
    let (driver, context) = (unsafe { driver::<D>(context) }, unsafe {
        ContextSlot::<D>::get(context)
    });
    let create = || {
        let allocation = Allocation::<D> {
            raw: Opaque::zeroed(),
            value: driver.alloc_dm(context, init)?,
        };
        Ok(KBox::into_raw(KBox::new(allocation, GFP_KERNEL_ACCOUNT)?).cast())
    };
    create().unwrap_or_else(Error::to_ptr)
}

/// # Safety
///
/// `dm` must be dying.
unsafe extern "C" fn dealloc_dm<D: Driver>(dm: *mut ib_dm, _: *mut uverbs_attr_bundle) -> c_int {
    // SAFETY: `alloc_dm` gave up the box, and it is not used again.
    drop(unsafe { KBox::from_raw(dm.cast::<Allocation<D>>()) });
    0
}
