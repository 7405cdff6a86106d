// SPDX-License-Identifier: GPL-2.0

//! The driver's side of the verbs: the [`Driver`] trait, and the arguments that it is given.

mod address;
mod cq;
mod device;
mod dm;
mod driver;
mod mr;
mod qp_attributes;
mod resource;
mod srq;
mod transition;
mod udata;

pub use address::{AddressVector, AhAttr};
pub use cq::CqInit;
pub(crate) use device::mtu_code;
pub use device::{
    roce_mtu, Attribute, Capabilities, Offer, PortAttr, PortCounters, Protocol, Ticks,
};
pub use dm::DmInit;
pub use driver::{Driver, ObjectKind, QpInit, XrcSrqInit};
pub(crate) use mr::Description;
pub use mr::{DmaBuf, UserBuffer};
pub use qp_attributes::{QpAttributes, QpChange};
pub use resource::DriverAttrs;
pub use srq::{SrqAttributes, SrqInit};
pub use transition::Transition;
pub use udata::{Udata, User};
