// SPDX-License-Identifier: GPL-2.0

//! Decides which link a datagram belongs to, in softirq.
//!
//! Linux takes a packet for any of a namespace's addresses from any of its interfaces, so the way in
//! says little. A datagram goes to a link that has its destination as a GID, in the VRF that it is in.
//! One for a group, or for an address that is no GID, goes to the links of the interface that it
//! came by.

use crate::driver::LinkDriver;
use crate::path::Interface;
use kernel::prelude::*;
use kernel::sync::Arc;
use kext::net::{Address, Datagram, Ingress, NetDev, Receiver};
use kext::sync::{Bh, RcuBox};

/// In place of a GID: the link has the netdev itself. ib_core never lists a GID of zeros.
pub(crate) const INTERFACE: Address = Address([0; 16]);

/// That a link has an address of a netdev.
pub(crate) struct Binding<D> {
    pub(crate) address: Address,
    pub(crate) netdev: NetDev,
    /// The number of its namespace, once it is listed there.
    pub(crate) netns: u32,
    /// Later links have higher numbers.
    pub(crate) link: u64,
    pub(crate) driver: Arc<D>,
}

impl<D> Clone for Binding<D> {
    fn clone(&self) -> Self {
        Self {
            netdev: self.netdev.clone(),
            driver: self.driver.clone(),
            ..*self
        }
    }
}

#[inline]
fn key(address: Address) -> u128 {
    u128::from_ne_bytes(address.0)
}

impl<D> Binding<D> {
    /// What the list is sorted by.
    pub(crate) fn order(&self) -> (u128, u64) {
        (key(self.address), self.link)
    }

    #[inline]
    fn target(&self) -> (&NetDev, Interface) {
        let (netns, ifindex) = (self.netns, self.netdev.ifindex());
        (&self.netdev, Interface { netns, ifindex })
    }

    /// Whether a socket that was bound to the address, in its VRF, would get what came in so.
    #[inline]
    fn admits(&self, ingress: &Ingress) -> bool {
        ingress.is_by(&self.netdev)
            || (!self.address.is_link_local() && self.netdev.vrf() == ingress.vrf)
    }
}

pub(crate) type Bindings<D> = KVVec<Binding<D>>;

/// The bindings of one namespace, sorted by [`Binding::order`].
pub(crate) struct Demux<D>(pub(crate) RcuBox<Bindings<D>>);

/// The bindings of `address`.
#[inline]
fn find<D>(mut bindings: &[Binding<D>], address: Address) -> &[Binding<D>] {
    // The library's binary search is compiled with a panic in it.
    let mut span = bindings.len();
    while span != 0 {
        let half = span / 2;
        (bindings, span) = match bindings.get(half..) {
            Some([middle, rest @ ..]) if key(middle.address) < key(address) => {
                (rest, span.wrapping_sub(half).wrapping_sub(1))
            }
            _ => (bindings, half),
        };
    }
    let count = bindings
        .iter()
        .take_while(|each| each.address == address)
        .count();
    bindings.get(..count).unwrap_or_default()
}

/// Handles every case but that of one owner, on the interface that the datagram came by.
#[inline(never)]
fn offer_to_any<D: LinkDriver>(
    owners: &[Binding<D>],
    all: &[Binding<D>],
    datagram: &mut Datagram<'_>,
    bh: &Bh,
) {
    let ingress = datagram.ingress();
    let is_direct = |binding: &&Binding<D>| ingress.is_by(&binding.netdev);
    let unreachable = owners
        .first()
        .filter(|owner| !owner.address.is_link_local());
    let mut owners = owners.iter().filter(|owner| owner.admits(&ingress));
    let mut links = find(all, INTERFACE).iter().filter(is_direct);
    let is_owned = owners.clone().next().is_some();
    if !is_owned && links.clone().next().is_none() {
        if let Some(owner) = unreachable {
            owner.driver.wrong_vrf(owner.address);
        }
        return;
    }
    let Some(buffer) = datagram.take() else {
        return;
    };
    if buffer.destination().is_multicast() {
        return links.for_each(|link| link.driver.receive(buffer.share(), link.target(), bh));
    }
    // Links under one bridge share its addresses. What none of them claims, such as a connection
    // request, is for the oldest, since rdma_cm binds an address to that one.
    let is_destination = |binding: &&Binding<D>| binding.driver.is_destination(&buffer, bh);
    let chosen = (owners.clone().filter(is_direct).find(is_destination))
        .or_else(|| owners.clone().find(is_destination))
        .or_else(|| owners.clone().find(is_direct))
        .or_else(|| owners.next())
        .or_else(|| links.next());
    if let Some(binding) = chosen {
        binding.driver.receive(buffer, binding.target(), bh);
    }
}

impl<D: LinkDriver> Receiver for Demux<D> {
    const PORT: u16 = D::PORT;

    #[inline]
    fn offer(&self, datagram: &mut Datagram<'_>, bh: &Bh) {
        let Some(bindings) = self.0.get(bh) else {
            return;
        };
        match find(bindings, datagram.destination()) {
            [only] if datagram.is_on(&only.netdev) => {
                if let Some(buffer) = datagram.take() {
                    only.driver.receive(buffer, only.target(), bh);
                }
            }
            owners => offer_to_any(owners, bindings, datagram, bh),
        }
    }
}
