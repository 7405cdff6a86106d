// SPDX-License-Identifier: GPL-2.0

//! UDP for a driver that builds its own headers and is called in the receive softirq.

mod datagram;
mod endpoint;
mod flow;
mod netdev;
mod pools;
mod stamping;

pub use datagram::{Incoming, Outgoing, Route};
pub use endpoint::Receiver;
pub(crate) use endpoint::{Endpoint, Membership};
pub use flow::{Address, Flow};
pub use netdev::{Name, NetDevInfo};
pub(crate) use netdev::{Namespace, NetDev};
pub(crate) use pools::Pools;
pub use stamping::{NicClock, NicStamp, Unsuitable};

#[inline]
pub(crate) fn vlan_id(raw: u16) -> Option<u16> {
    (u32::from(raw) != crate::bindings::SHIM_NO_VLAN).then_some(raw)
}
