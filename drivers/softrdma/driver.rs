// SPDX-License-Identifier: GPL-2.0

//! The trait that the driver of a link type implements.

use crate::link::Link;
use ibcore::verbs::Driver;
use kernel::prelude::*;
use kernel::sync::Arc;
use kext::net::{NetDevInfo, Receiver};

/// An RDMA driver whose devices are made by `rdma link add`, and receive from a UDP port.
pub trait LinkDriver: Driver + Receiver {
    /// The type to give `rdma link add`.
    const LINK_TYPE: &'static CStr;

    /// Makes the device of a new link.
    fn new(link: Arc<Link>, netdev: &NetDevInfo) -> Result<Arc<Self>>;

    /// Takes note that the netdev's state or MTU may have changed. It has gone up or down if
    /// `has_flipped`.
    fn netdev_changed(&self, netdev: &NetDevInfo, has_flipped: bool);

    /// Lets go of the netdev, now that the link's consumers are gone. This is the last call, and may
    /// sleep. The device itself may be dropped in softirq.
    fn release(&self);
}
