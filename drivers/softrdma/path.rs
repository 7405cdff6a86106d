// SPDX-License-Identifier: GPL-2.0

//! Turns an address vector into a flow of UDP datagrams. It serves any context.

use crate::link::Link;
use ibcore::types::Gid;
use ibcore::verbs::{AddressVector, AhAttr};
use kext::net::{Address, Flow, Incoming, NetDev};

const NO_VLAN: u16 = u16::MAX;

/// What packets have when nothing says otherwise.
const DEFAULT_HOP_LIMIT: u8 = 64;

/// The netdev that has an address, in a form that can be kept.
#[derive(Clone, Copy, Default)]
pub struct Interface {
    pub(crate) netns: u32,
    pub(crate) ifindex: i32,
}

/// What two paths have in common if their packets meet the same queues, but for multipath routing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct PeerKey([u8; 16], [u8; 16], u32, i32, u8);

/// An address vector that has been resolved against the GID table.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Path {
    /// Its IP side. The ports are left for the driver to fill in.
    pub flow: Flow,
    /// The number of the source's namespace.
    pub(crate) netns: u32,
    /// The VLAN of the destination, if it is one of the link's GIDs and has one. Otherwise `NO_VLAN`.
    loopback_vlan: u16,
    /// Whether the destination is one of the link's own GIDs, and is local to the source.
    pub is_loopback: bool,
    sgid_index: u8,
    sl: u8,
    dmac: [u8; 6],
}

/// Why an address vector cannot be used.
#[derive(Clone, Copy)]
pub enum PathError {
    /// The link is being removed.
    LinkGone,
    /// The source GID's address has been removed.
    SourceGone(Address),
    /// One GID is IPv4 and the other IPv6.
    #[allow(missing_docs)]
    MixedFamilies {
        source: Address,
        destination: Address,
    },
}

impl Path {
    /// Finds the interface and the addresses that `vector` stands for on `link`.
    pub fn resolve(link: &Link, vector: &AddressVector<'_>) -> Result<Self, PathError> {
        let attr = vector.attr();
        let (source, destination) = (Address(vector.sgid().0), Address(attr.dgid.0));
        if source.ipv4().is_some() != destination.ipv4().is_some() {
            return Err(PathError::MixedFamilies {
                source,
                destination,
            });
        }
        let own = link.netdev().ok_or(PathError::LinkGone)?;
        let netdev = vector
            .source_netdev()
            .ok_or(PathError::SourceGone(source))?;
        // Another container or VRF may use the destination's address for something else, and its
        // own firewall stands between the two.
        let is_beside = |other: &NetDev| {
            !destination.is_link_local()
                && other.shares_namespace(&netdev)
                && other.vrf() == netdev.vrf()
        };
        let local = (vector.destination_netdev(Some(&netdev)))
            .or_else(|| vector.destination_netdev(None).filter(is_beside));
        // The default GID of a link on a VLAN is that of the real device, whose address it shares.
        let (ifindex, netns) = match source.is_link_local() && netdev == own.real() {
            true => (own.ifindex(), link.netns),
            false => (netdev.ifindex(), vector.source_context() as u32),
        };
        Ok(Self {
            flow: Flow {
                source,
                destination,
                ifindex,
                flow_label: attr.flow_label,
                traffic_class: attr.traffic_class,
                hop_limit: attr.hop_limit.max(1),
                ..Flow::default()
            },
            netns,
            loopback_vlan: local.as_ref().and_then(NetDev::vlan_id).unwrap_or(NO_VLAN),
            is_loopback: local.is_some(),
            sgid_index: attr.sgid_index,
            sl: attr.sl,
            dmac: attr.dmac,
        })
    }

    /// The path to the source of a `buffer` that came to `interface`, or from this link if there is none.
    pub fn back(interface: Option<Interface>, buffer: &Incoming) -> Self {
        let Interface { netns, ifindex } = interface.unwrap_or_default();
        Self {
            flow: Flow {
                source: buffer.destination(),
                destination: buffer.source(),
                ifindex,
                hop_limit: DEFAULT_HOP_LIMIT,
                ..Flow::default()
            },
            netns,
            loopback_vlan: NO_VLAN,
            is_loopback: interface.is_none(),
            ..Self::default()
        }
    }

    /// Its ends, its way out and its DSCP.
    pub fn peer_key(&self) -> PeerKey {
        let flow = &self.flow;
        PeerKey(
            flow.destination.0,
            flow.source.0,
            self.netns,
            flow.ifindex,
            flow.traffic_class >> 2,
        )
    }

    /// The VLAN that a datagram which is looped back is to be received in.
    #[inline]
    pub fn loopback_vlan(&self) -> Option<u16> {
        Some(self.loopback_vlan).filter(|id| *id != NO_VLAN)
    }

    /// What a query reports.
    pub fn ah_attr(&self) -> AhAttr {
        AhAttr {
            dgid: Gid(self.flow.destination.0),
            flow_label: self.flow.flow_label,
            sgid_index: self.sgid_index,
            hop_limit: self.flow.hop_limit,
            traffic_class: self.flow.traffic_class,
            sl: self.sl,
            dmac: self.dmac,
        }
    }
}
