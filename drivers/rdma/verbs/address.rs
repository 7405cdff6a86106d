// SPDX-License-Identifier: GPL-2.0

//! Address vectors and address handles.

use super::device::{Data, DeviceSlot, PdSlot};
use super::slot::Slot;
use super::{callbacks, errno, Driver, User, PORT};
use crate::bindings::{self, ib_ah, rdma_ah_attr};
use crate::net::{vlan_id, Address, Flow};
use crate::sync::Sleep;
use core::ptr;
use kernel::error::from_err_ptr;
use kernel::prelude::*;

/// An address vector that has been resolved against the GID table.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Path {
    /// The IP side of it. The ports are left for the driver to fill in.
    pub flow: Flow,
    /// Whether the destination is one of this device's own GIDs.
    pub is_local: bool,
    sgid_index: u8,
    service_level: u8,
    dmac: [u8; 6],
}

/// Why an address vector cannot be used.
#[derive(Clone, Copy)]
pub enum PathError {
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
    /// # Safety
    ///
    /// `attr` must be one that ib_core has checked, and has given a source GID of `device`.
    pub(super) unsafe fn resolve<D: Driver>(
        device: *mut bindings::ib_device,
        attr: &rdma_ah_attr,
    ) -> Result<Self> {
        // SAFETY: The device is one of `D`'s, and the unions hold plain bytes.
        let (Data { driver, link, .. }, source, destination, dmac) = unsafe {
            let source = attr.grh.sgid_attr.as_ref().ok_or(EINVAL)?.gid.raw;
            let dmac = attr.__bindgen_anon_1.roce.dmac;
            (
                DeviceSlot::<D>::get(device),
                Address(source),
                Address(attr.grh.dgid.raw),
                dmac,
            )
        };
        if source.ipv4().is_some() != destination.ipv4().is_some() {
            driver.path_refused(PathError::MixedFamilies {
                source,
                destination,
            });
            return Err(EINVAL);
        }
        let netdev = link.netdev().ok_or(ENODEV)?;
        let mut vlan = 0;
        // SAFETY: Both the GID and the netdev are held.
        let ifindex =
            unsafe { bindings::shim_gid_interface(attr.grh.sgid_attr, netdev.as_raw(), &mut vlan) };
        if ifindex < 0 {
            driver.path_refused(PathError::SourceGone(source));
            return Err(EADDRNOTAVAIL);
        }

        let kind = bindings::IB_GID_TYPE_ROCE_UDP_ENCAP;
        // SAFETY: The device is valid, and the entry that is found is put back.
        let is_local = unsafe {
            from_err_ptr(
                bindings::rdma_find_gid_by_port(
                    device,
                    &attr.grh.dgid,
                    kind,
                    PORT,
                    ptr::null_mut(),
                )
                .cast_mut(),
            )
            .map(|gid| bindings::rdma_put_gid_attr(gid))
            .is_ok()
        };
        Ok(Self {
            flow: Flow {
                source,
                destination,
                ifindex,
                vlan: vlan_id(vlan),
                flow_label: attr.grh.flow_label & bindings::IB_GRH_FLOWLABEL_MASK,
                traffic_class: attr.grh.traffic_class,
                hop_limit: attr.grh.hop_limit.max(1),
                ..Flow::default()
            },
            is_local,
            sgid_index: attr.grh.sgid_index,
            service_level: attr.sl,
            dmac,
        })
    }

    pub(super) fn to_raw(self) -> rdma_ah_attr {
        let mut attr = rdma_ah_attr {
            sl: self.service_level,
            port_num: PORT,
            ah_flags: bindings::IB_AH_GRH as u8,
            type_: bindings::RDMA_AH_ATTR_TYPE_ROCE,
            ..Default::default()
        };
        attr.grh.dgid.raw = self.flow.destination.0;
        attr.grh.flow_label = self.flow.flow_label;
        attr.grh.sgid_index = self.sgid_index;
        attr.grh.hop_limit = self.flow.hop_limit;
        attr.grh.traffic_class = self.flow.traffic_class;
        attr.__bindgen_anon_1.roce.dmac = self.dmac;
        attr
    }
}

/// An address handle. A kernel consumer may drop it in any context.
pub trait Ah<D: Driver>: Sized + Send + Sync {
    /// Makes one.
    fn new(pd: &D::Pd, path: Path, sleep: Sleep, user: Option<User<'_, D>>) -> Result<Self>;

    /// The path that it was made with.
    fn path(&self) -> Path;

    /// What stands for it in a kernel consumer's request.
    fn number(&self) -> u32;
}

pub(super) type AhSlot<D> = Slot<ib_ah, <D as Driver>::Ah>;

pub(super) fn install<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.create_ah = Some(create_ah::<D>);
    ops.create_user_ah = Some(create_ah::<D>);
    ops.query_ah = Some(query_ah::<D>);
    ops.destroy_ah = Some(destroy_ah::<D>);
    ops.size_ib_ah = AhSlot::<D>::SIZE;
}

callbacks! {
    fn create_ah(ah: *mut ib_ah, init: *mut bindings::rdma_ah_init_attr, udata: *mut bindings::ib_udata) -> c_int {
        // SAFETY: By ib_core's contract.
        errno(|| unsafe {
            let sleep = match (*init).flags & bindings::RDMA_CREATE_AH_SLEEPABLE {
                0 => Sleep::Forbidden,
                _ => Sleep::Allowed,
            };
            let path = Path::resolve::<D>((*ah).device, &*(*init).ah_attr)?;
            AhSlot::<D>::put(ah, Ah::new(PdSlot::<D>::get((*ah).pd), path, sleep, User::new(udata))?);
            Ok(())
        })
    }

    fn query_ah(ah: *mut ib_ah, attr: *mut rdma_ah_attr) -> c_int {
        // SAFETY: By ib_core's contract.
        unsafe { attr.write(AhSlot::<D>::get(ah).path().to_raw()) };
        0
    }

    fn destroy_ah(ah: *mut ib_ah, _: u32) -> c_int {
        // SAFETY: By ib_core's contract.
        drop(unsafe { AhSlot::<D>::take(ah) });
        0
    }
}
