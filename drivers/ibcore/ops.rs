// SPDX-License-Identifier: GPL-2.0

//! The functions of `struct ib_device_ops`, each of which calls a [`Driver`].
//!
//! Their safety requirements use three words for what ib_core guarantees of an object that it
//! passes to a verb of a device of the driver `D`:
//!
//! - A *new* object is zeroed memory of the size that the operations give for its kind. ib_core has
//!   set its device, its parents and its handlers. Nothing else uses it until the verb returns.
//! - A *live* object was made by the create verb of `D`, and is not destroyed during the call.
//!   Neither are its parents or its device, which ib_core counts the uses of.
//! - A *dying* object is live, has no children, and is not used again once the verb succeeds.
//!
//! Every other pointer must be as `struct ib_device_ops` describes it, and valid during the call.

mod ah;
mod context;
mod control;
mod cq;
mod device;
mod dm;
mod mr;
mod mw;
mod pma;
mod port;
mod post;
mod qp;
mod slot;
mod srq;
mod sysfs;
mod xrcd;

pub(crate) use control::Definition;
pub(crate) use slot::{DeviceData, DeviceSlot};
pub(crate) use sysfs::Group;

use crate::verbs::Driver;
use kext::bindings::ib_device_ops;

/// Fills in the functions for the verbs that `D` has.
pub(crate) fn install<D: Driver>(ops: &mut ib_device_ops) {
    ah::install::<D>(ops);
    context::install::<D>(ops);
    cq::install::<D>(ops);
    device::install::<D>(ops);
    dm::install::<D>(ops);
    mr::install::<D>(ops);
    mw::install::<D>(ops);
    pma::install::<D>(ops);
    port::install::<D>(ops);
    post::install::<D>(ops);
    qp::install::<D>(ops);
    srq::install::<D>(ops);
    xrcd::install::<D>(ops);
}
