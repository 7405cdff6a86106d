// SPDX-License-Identifier: GPL-2.0

//! Memory windows.

use super::context::no_driver_data;
use super::slot::{driver, errno, MwSlot, PdSlot};
use crate::verbs::Driver;
use kernel::prelude::*;
use kext::bindings::{self, ib_device_ops, ib_mw, ib_udata};

pub(super) fn install<D: Driver>(ops: &mut ib_device_ops) {
    if D::HAS_ALLOC_MW {
        ops.alloc_mw = Some(alloc_mw::<D>);
        ops.dealloc_mw = Some(dealloc_mw::<D>);
        ops.size_ib_mw = MwSlot::<D>::SIZE;
    }
}

/// # Safety
///
/// `mw` must be new.
unsafe extern "C" fn alloc_mw<D: Driver>(mw: *mut ib_mw, udata: *mut ib_udata) -> c_int {
    // SAFETY: The window is new.
    let driver = unsafe { driver::<D>(mw) };
    // SAFETY: The window is new, so nothing else uses it.
    let raw = unsafe { &mut *mw };
    // SAFETY: The PD of a new object is live.
    let pd = unsafe { PdSlot::<D>::get(raw.pd) };
    errno(|| {
        // SAFETY: ib_core has passed the `udata` to this verb.
        unsafe { no_driver_data(udata) }?;
        let (value, key) = driver.alloc_mw(pd, raw.type_ == bindings::IB_MW_TYPE_2)?;
        raw.rkey = key.0;
        // SAFETY: The window is new, so it has room for the value.
        unsafe { MwSlot::<D>::put(mw, value) };
        Ok(())
    })
}

/// # Safety
///
/// `mw` must be dying.
unsafe extern "C" fn dealloc_mw<D: Driver>(mw: *mut ib_mw) -> c_int {
    // SAFETY: The window is dying, so this is the last use of its value.
    drop(unsafe { MwSlot::<D>::take(mw) });
    0
}
