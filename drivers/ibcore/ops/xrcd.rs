// SPDX-License-Identifier: GPL-2.0

//! XRC domains. ib_core shares them between processes, and counts who has a receive QP open.

use super::context::user;
use super::slot::{driver, errno, XrcdSlot};
use crate::verbs::Driver;
use kernel::prelude::*;
use kext::bindings::{ib_device_ops, ib_udata, ib_xrcd};
use kext::compat::EOPNOTSUPP;

pub(super) fn install<D: Driver>(ops: &mut ib_device_ops) {
    if D::HAS_ALLOC_XRCD {
        ops.alloc_xrcd = Some(alloc_xrcd::<D>);
        ops.dealloc_xrcd = Some(dealloc_xrcd::<D>);
        ops.size_ib_xrcd = XrcdSlot::<D>::SIZE;
    }
}

/// # Safety
///
/// `xrcd` must be new.
unsafe extern "C" fn alloc_xrcd<D: Driver>(xrcd: *mut ib_xrcd, udata: *mut ib_udata) -> c_int {
    errno(|| {
        // SAFETY: ib_core has passed the `udata` to this verb.
        let user = unsafe { user::<D>(udata) }?.ok_or(EOPNOTSUPP)?;
        user.data.request::<()>()?;
        // SAFETY: The domain is new.
        let value = unsafe { driver::<D>(xrcd) }.alloc_xrcd(user.context)?;
        // SAFETY: The domain is new, so it has room for the value.
        unsafe { XrcdSlot::<D>::put(xrcd, value) };
        Ok(())
    })
}

/// # Safety
///
/// `xrcd` must be dying.
unsafe extern "C" fn dealloc_xrcd<D: Driver>(xrcd: *mut ib_xrcd, _: *mut ib_udata) -> c_int {
    // SAFETY: The domain is dying, so this is the last use of its value.
    drop(unsafe { XrcdSlot::<D>::take(xrcd) });
    0
}
