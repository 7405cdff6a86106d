// SPDX-License-Identifier: GPL-2.0

//! Address handles.

use super::context::user;
use super::slot::{driver, errno, AhSlot, Child, PdSlot};
use crate::verbs::{AddressVector, Driver};
use kernel::prelude::*;
use kext::bindings::{self, ib_ah, ib_device_ops, ib_udata, rdma_ah_attr, rdma_ah_init_attr};
use kext::sync::Sleep;

pub(super) fn install<D: Driver>(ops: &mut ib_device_ops) {
    if D::HAS_CREATE_AH {
        ops.create_ah = Some(create_ah::<D>);
        ops.create_user_ah = Some(create_ah::<D>);
        ops.query_ah = Some(query_ah::<D>);
        ops.destroy_ah = Some(destroy_ah::<D>);
        ops.size_ib_ah = AhSlot::<D>::SIZE;
    }
}

/// # Safety
///
/// `ah` must be new.
unsafe extern "C" fn create_ah<D: Driver>(
    ah: *mut ib_ah,
    init: *mut rdma_ah_init_attr,
    udata: *mut ib_udata,
) -> c_int {
    // SAFETY: `_rdma_create_ah` keeps the structure on its stack during the call.
    let init = unsafe { &*init };
    // SAFETY: The consumer leaves its attributes alone during the call.
    let attr = unsafe { &*init.ah_attr };
    // SAFETY: The handle is new.
    let (device, driver) = (unsafe { Child::device(ah) }, unsafe { driver::<D>(ah) });
    // SAFETY: The handle is new, so its PD is set.
    let pd = unsafe { (*ah).pd };
    // SAFETY: The PD of a new object is live.
    let pd = unsafe { PdSlot::<D>::get(pd) };
    let sleep = match init.flags & bindings::RDMA_CREATE_AH_SLEEPABLE {
        0 => Sleep::Forbidden,
        _ => Sleep::Allowed,
    };
    errno(|| {
        // SAFETY: ib_core has passed the attributes to this verb.
        let vector = unsafe { AddressVector::new(device, attr) }?;
        // SAFETY: ib_core has passed the `udata` to this verb.
        let value = driver.create_ah(pd, vector, sleep, unsafe { user::<D>(udata) }?)?;
        // SAFETY: The handle is new, so it has room for the value.
        unsafe { AhSlot::<D>::put(ah, value) };
        Ok(())
    })
}

/// # Safety
///
/// `ah` must be live.
unsafe extern "C" fn query_ah<D: Driver>(ah: *mut ib_ah, attr: *mut rdma_ah_attr) -> c_int {
    // SAFETY: The handle is live.
    let (value, _) = unsafe { AhSlot::<D>::get(ah) };
    errno(|| {
        let found = D::query_ah(value)?.to_raw(D::PROTOCOL.ah_type());
        // SAFETY: The consumer passes room for the answer.
        unsafe { attr.write(found) };
        Ok(())
    })
}

/// # Safety
///
/// `ah` must be dying.
unsafe extern "C" fn destroy_ah<D: Driver>(ah: *mut ib_ah, _: u32) -> c_int {
    // SAFETY: The handle is dying, so this is the last use of its value.
    drop(unsafe { AhSlot::<D>::take(ah) });
    0
}
