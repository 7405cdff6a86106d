// SPDX-License-Identifier: GPL-2.0

//! Network devices, and UDP for a driver that builds its own headers.
//!
//! To send, fill an [`Outgoing`] buffer for a [`Flow`] and pass it to a [`Route`]. To receive, open
//! an [`Endpoint`], whose [`Receiver`] may take each [`Datagram`] as an [`Incoming`] buffer.
//! Both directions run with bottom halves off.
//!
//! One buffer may hold several datagrams, as in UDP segmentation offload. It then has one set of
//! headers, followed by payloads that are all of one size except for the last.

mod address;
mod address_notifier;
mod checksum;
mod datagram;
mod dst;
mod endpoint;
mod flow;
mod hwtstamp;
mod incoming;
mod multicast;
mod namespace;
mod netdev;
mod netfilter;
mod nic_clock;
mod notifier;
mod outgoing;
mod pernet;
mod pools;
mod ptp;
mod route;
mod rtnl;
mod skb;

pub use address::Address;
pub use address_notifier::{AddressNotifier, OnNewAddress};
pub use datagram::{Datagram, Ingress};
pub use dst::stacking_changed;
pub use endpoint::{Endpoint, Receiver};
pub use flow::Flow;
pub use hwtstamp::NicStamp;
pub use incoming::Incoming;
pub use multicast::Membership;
pub use namespace::{synchronize_net, Namespace};
pub use netdev::{LinkLayer, Name, NetDev, NetDevInfo};
pub use nic_clock::{NetDevSource, NicClock, NicClockError};
pub use notifier::{NetDevEvent, NetDevNotifier, OnNetDevEvent};
pub use outgoing::Outgoing;
pub use pernet::{OnNamespaceExit, PernetSubsys};
pub use pools::Pools;
pub use route::Route;
pub(crate) use skb::SkBuff;
