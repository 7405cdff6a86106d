// SPDX-License-Identifier: GPL-2.0

//! The trait that the driver of a link type implements.

use crate::link::Link;
use crate::path::Interface;
use ibcore::verbs::Driver;
use kernel::prelude::*;
use kernel::sync::Arc;
use kext::net::{Address, Incoming, NetDev, NetDevInfo};
use kext::sync::Bh;

/// An RDMA driver whose devices are made by `rdma link add`, and receive from a UDP port.
pub trait LinkDriver: Driver {
    /// What all the driver's devices have in common.
    type Shared: Send + Sync;

    /// The type to give `rdma link add`.
    const LINK_TYPE: &'static CStr;
    /// The UDP port to listen on.
    const PORT: u16;

    /// Makes the device of a new link.
    fn new(shared: &Self::Shared, link: Arc<Link>, netdev: &NetDevInfo) -> Result<Arc<Self>>;

    /// Whether a buffer is for this device and no other. It is asked when several have its address.
    fn is_destination(&self, buffer: &Incoming, bh: &Bh) -> bool;

    /// Handles a buffer that is for an address or a group of `netdev`, in the softirq that received it.
    fn receive(&self, buffer: Incoming, netdev: (&NetDev, Interface), bh: &Bh);

    /// Takes note of a datagram for one of its GIDs that came in by another VRF, and is left to UDP.
    fn wrong_vrf(&self, destination: Address);

    /// Calls [`Route::forget_if_orphaned`](crate::Route::forget_if_orphaned) for every route, because
    /// a namespace is exiting. It may sleep.
    fn forget_orphaned_routes(shared: &Self::Shared);

    /// Takes note that the netdev's state or MTU may have changed. It has gone up or down if
    /// `has_flipped`.
    fn netdev_changed(&self, netdev: &NetDevInfo, has_flipped: bool);

    /// Takes note of the device's name, when it gets one or another, or that it is being unregistered.
    /// It may sleep.
    fn renamed(&self, name: Option<&CStr>);

    /// Lets go of the netdev, now that the link's consumers are gone. This is the last call, and may
    /// sleep. The device itself may be dropped in softirq.
    fn release(&self);
}
