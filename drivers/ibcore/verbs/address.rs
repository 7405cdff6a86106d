// SPDX-License-Identifier: GPL-2.0

//! Address vectors, which say where a QP or an address handle sends.

use crate::types::{Gid, PORT};
use core::ptr;
use kernel::error::from_err_ptr;
use kernel::prelude::*;
use kernel::sync::rcu;
use kext::bindings::{self, ib_device, rdma_ah_attr};
use kext::net::NetDev;

/// The fields of `struct rdma_ah_attr` that a port with a GRH uses.
#[derive(Clone, Copy, Default)]
pub struct AhAttr {
    /// The destination.
    pub dgid: Gid,
    /// The flow label, of 20 bits.
    pub flow_label: u32,
    /// The index of the source in the port's GID table.
    pub sgid_index: u8,
    /// The hop limit.
    pub hop_limit: u8,
    /// The traffic class.
    pub traffic_class: u8,
    /// The service level.
    pub sl: u8,
    /// The next hop's Ethernet address, on a RoCE port.
    pub dmac: [u8; 6],
}

impl AhAttr {
    pub(crate) fn to_raw(self, kind: bindings::rdma_ah_attr_type) -> rdma_ah_attr {
        let mut attr = rdma_ah_attr {
            sl: self.sl,
            port_num: PORT,
            ah_flags: bindings::IB_AH_GRH as u8,
            type_: kind,
            ..Default::default()
        };
        attr.grh.dgid.raw = self.dgid.0;
        attr.grh.flow_label = self.flow_label;
        attr.grh.sgid_index = self.sgid_index;
        attr.grh.hop_limit = self.hop_limit;
        attr.grh.traffic_class = self.traffic_class;
        if kind == bindings::RDMA_AH_ATTR_TYPE_ROCE {
            attr.__bindgen_anon_1.roce.dmac = self.dmac;
        }
        attr
    }
}

/// The address vector of a verb that is in progress. Its methods serve any context.
///
/// # Invariants
///
/// For `'a`, `device` is valid, and ib_core holds the GID table entry that `raw` points to.
#[derive(Clone, Copy)]
pub struct AddressVector<'a> {
    device: *mut ib_device,
    raw: &'a rdma_ah_attr,
}

impl<'a> AddressVector<'a> {
    /// Fails with `EINVAL` if the vector has no GRH.
    ///
    /// # Safety
    ///
    /// ib_core must have passed `raw` to a verb of `device` that lasts for `'a`.
    pub(crate) unsafe fn new(device: *mut ib_device, raw: &'a rdma_ah_attr) -> Result<Self> {
        let has_grh = raw.ah_flags & bindings::IB_AH_GRH as u8 != 0 && !raw.grh.sgid_attr.is_null();
        // INVARIANT: `rdma_fill_sgid_attr` has taken a reference to the entry for the verb.
        has_grh.then_some(Self { device, raw }).ok_or(EINVAL)
    }

    /// A copy of its fields.
    pub fn attr(&self) -> AhAttr {
        let grh = &self.raw.grh;
        AhAttr {
            // SAFETY: Each member of the union is 16 plain bytes.
            dgid: Gid(unsafe { grh.dgid.raw }),
            flow_label: grh.flow_label & bindings::IB_GRH_FLOWLABEL_MASK,
            sgid_index: grh.sgid_index,
            hop_limit: grh.hop_limit,
            traffic_class: grh.traffic_class,
            sl: self.raw.sl,
            dmac: match self.raw.type_ {
                // SAFETY: The type says which member of the union is set.
                bindings::RDMA_AH_ATTR_TYPE_ROCE => unsafe { self.raw.__bindgen_anon_1.roce.dmac },
                _ => [0; 6],
            },
        }
    }

    /// The source.
    pub fn sgid(&self) -> Gid {
        // SAFETY: By the type invariant the entry is held, and its GID never changes.
        let gid = unsafe { (*self.raw.grh.sgid_attr).gid };
        // SAFETY: Each member of the union is 16 plain bytes.
        Gid(unsafe { gid.raw })
    }

    /// The netdev that the source is an address of, unless that address has been removed.
    pub fn source_netdev(&self) -> Option<NetDev> {
        // SAFETY: By the type invariant, the entry is held.
        unsafe { netdev_of(self.raw.grh.sgid_attr) }
    }

    /// What the link type's `add_gid` stored for the source.
    pub fn source_context(&self) -> usize {
        // SAFETY: By the type invariant, the entry is held.
        unsafe { bindings::rdma_read_gid_hw_context(self.raw.grh.sgid_attr) }.addr()
    }

    /// Whether the destination is in the port's own GID table, with the type of the source.
    pub fn is_loopback(&self) -> bool {
        self.with_destination(None, |_| ()).is_some()
    }

    /// If the destination is in the port's own GID table, gives the netdev that it is an address of.
    /// The search is confined to `on`, if that is given.
    pub fn destination_netdev(&self, on: Option<&NetDev>) -> Option<NetDev> {
        // SAFETY: The entry is held during the closure.
        self.with_destination(on, |entry| unsafe { netdev_of(entry) })?
    }

    fn with_destination<T>(
        &self,
        on: Option<&NetDev>,
        read: impl FnOnce(*const bindings::ib_gid_attr) -> T,
    ) -> Option<T> {
        let (grh, on) = (&self.raw.grh, on.map_or(ptr::null_mut(), NetDev::as_raw));
        // SAFETY: By the type invariant the entry is held, and its type never changes.
        let kind = unsafe { (*grh.sgid_attr).gid_type };
        // SAFETY: By the type invariant the device is valid. The netdev is only compared.
        let found =
            unsafe { bindings::rdma_find_gid_by_port(self.device, &grh.dgid, kind, PORT, on) };
        let entry = from_err_ptr(found.cast_mut()).ok()?;
        let result = read(entry);
        // SAFETY: The search took the reference that this gives back.
        unsafe { bindings::rdma_put_gid_attr(entry) };
        Some(result)
    }
}

/// # Safety
///
/// The caller must hold a reference to `entry`.
unsafe fn netdev_of(entry: *const bindings::ib_gid_attr) -> Option<NetDev> {
    let _rcu = rcu::read_lock();
    // SAFETY: The entry is held, and so is the RCU read lock.
    let netdev = unsafe { bindings::rdma_read_gid_attr_ndev_rcu(entry) };
    let netdev = from_err_ptr(netdev).ok().filter(|raw| !raw.is_null())?;
    // SAFETY: The RCU read lock keeps the netdev valid.
    Some(unsafe { NetDev::hold(netdev) })
}
