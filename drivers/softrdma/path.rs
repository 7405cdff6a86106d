// SPDX-License-Identifier: GPL-2.0

//! Turns an address vector into a flow of UDP datagrams. It serves any context.

use crate::link::Link;
use ibcore::types::Gid;
use ibcore::verbs::{AddressVector, AhAttr};
use kext::net::{Address, Flow};

/// An address vector that has been resolved against the GID table.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Path {
    /// Its IP side. The ports are left for the driver to fill in.
    pub flow: Flow,
    /// Whether the destination is one of this device's own GIDs.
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
    /// The source GID's address has been removed, or is in another namespace.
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
        // A GID of a device that is stacked on the link's is sent from by that device.
        let netdev = (vector.source_netdev())
            .map(|upper| {
                if own.has_upper(&upper) {
                    upper
                } else {
                    own.clone()
                }
            })
            .filter(|netdev| netdev.shares_namespace(&own))
            .ok_or(PathError::SourceGone(source))?;
        Ok(Self {
            flow: Flow {
                source,
                destination,
                ifindex: netdev.info().ifindex,
                vlan: netdev.vlan_id(),
                flow_label: attr.flow_label,
                traffic_class: attr.traffic_class,
                hop_limit: attr.hop_limit.max(1),
                ..Flow::default()
            },
            is_loopback: vector.is_loopback(),
            sgid_index: attr.sgid_index,
            sl: attr.sl,
            dmac: attr.dmac,
        })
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
