// SPDX-License-Identifier: GPL-2.0

//! The device's one port: its state, its tables and its counters.
//!
//! Each function needs a device of `D` that is registered, or is being registered or unregistered.
//! Such a device has its value.

use super::slot::{errno, DeviceSlot};
use crate::types::PORT;
use crate::verbs::{mtu_code, Driver, Protocol};
use core::ptr;
use kernel::prelude::*;
use kext::bindings::{self, ib_device, ib_device_ops, ib_port_attr, rdma_hw_stats};

const DEFAULT_PKEY: u16 = 0xffff;

/// The subnet prefix of a port that no subnet manager has set up.
const DEFAULT_GID_PREFIX: u64 = 0xfe80 << 48;

/// How long ib_core may show a counter without reading it again.
const COUNTER_LIFESPAN_MS: c_ulong = 10;

pub(super) fn install<D: Driver>(ops: &mut ib_device_ops) {
    ops.query_port = Some(query_port::<D>);
    ops.get_port_immutable = Some(get_port_immutable::<D>);
    ops.query_pkey = Some(query_pkey);
    match D::PROTOCOL {
        Protocol::RoceV2 => {
            ops.get_link_layer = Some(ethernet);
            ops.get_netdev = Some(get_netdev::<D>);
            ops.add_gid = Some(accept_gid);
            ops.del_gid = Some(accept_gid);
        }
        Protocol::InfiniBand => ops.query_gid = Some(query_gid),
    }
    if !D::COUNTERS.is_empty() {
        ops.alloc_hw_port_stats = Some(alloc_hw_port_stats::<D>);
        ops.get_hw_stats = Some(get_hw_stats::<D>);
    }
}

/// # Safety
///
/// `device` must have its value.
unsafe extern "C" fn query_port<D: Driver>(
    device: *mut ib_device,
    port: u32,
    attr: *mut ib_port_attr,
) -> c_int {
    // SAFETY: The device has its value.
    let data = unsafe { DeviceSlot::<D>::get(device) };
    // SAFETY: `ib_query_port` passes zeroed attributes that nothing else uses during the call.
    let attr = unsafe { &mut *attr };
    errno(|| {
        let state = data.driver.query_port()?;
        (attr.state, attr.phys_state) = match state.is_active {
            true => (
                bindings::IB_PORT_ACTIVE,
                bindings::IB_PORT_PHYS_STATE_LINK_UP as u8,
            ),
            false => (
                bindings::IB_PORT_DOWN,
                bindings::IB_PORT_PHYS_STATE_DISABLED as u8,
            ),
        };
        attr.max_mtu = bindings::IB_MTU_4096;
        attr.active_mtu = mtu_code(state.active_mtu).max(bindings::IB_MTU_256);
        attr.phys_mtu = state.phys_mtu;
        attr.gid_tbl_len = data.gid_table_len.into();
        attr.max_msg_sz = D::CAPABILITIES.max_message;
        (attr.bad_pkey_cntr, attr.qkey_viol_cntr) = (state.bad_pkeys, state.bad_qkeys);
        (attr.pkey_tbl_len, attr.max_vl_num) = (1, 1);
        if D::PROTOCOL == Protocol::RoceV2 {
            attr.set_ip_gids(1);
            attr.port_cap_flags = bindings::IB_PORT_CM_SUP;
        }
        // These stand if there is no netdev to ask. Asking one that has no speed logs a line.
        attr.active_speed = bindings::IB_SPEED_SDR as u16;
        attr.active_width = bindings::IB_WIDTH_1X as u8;
        if data
            .driver
            .netdev()
            .is_some_and(|netdev| netdev.real().has_speed())
        {
            let (speed, width) = (&mut attr.active_speed, &mut attr.active_width);
            // SAFETY: The device is valid, and ib_core has checked the number of the port.
            unsafe { bindings::ib_get_eth_speed(device, port, speed, width) };
        }
        Ok(())
    })
}

/// # Safety
///
/// `device` must have its value.
unsafe extern "C" fn get_port_immutable<D: Driver>(
    device: *mut ib_device,
    _: u32,
    out: *mut bindings::ib_port_immutable,
) -> c_int {
    let (core_cap_flags, max_mad_size) = match D::PROTOCOL {
        Protocol::RoceV2 => (bindings::SHIM_PORT_ROCE_V2, bindings::IB_MGMT_MAD_SIZE),
        Protocol::InfiniBand => (bindings::RDMA_CORE_CAP_PROT_IB, 0),
    };
    let immutable = bindings::ib_port_immutable {
        pkey_tbl_len: 1,
        // SAFETY: The device has its value.
        gid_tbl_len: unsafe { DeviceSlot::<D>::get(device) }.gid_table_len.into(),
        core_cap_flags,
        max_mad_size,
    };
    // SAFETY: ib_core passes room for the answer.
    unsafe { out.write(immutable) };
    0
}

extern "C" fn ethernet(_: *mut ib_device, _: u32) -> bindings::rdma_link_layer {
    bindings::IB_LINK_LAYER_ETHERNET
}

/// # Safety
///
/// `device` must have its value.
unsafe extern "C" fn get_netdev<D: Driver>(
    device: *mut ib_device,
    _: u32,
) -> *mut bindings::net_device {
    // SAFETY: The device has its value.
    let netdev = unsafe { DeviceSlot::<D>::get(device) }.driver.netdev();
    // ib_core makes GIDs from a VLAN's addresses only for a port on the device beneath it.
    netdev.map_or(ptr::null_mut(), |netdev| netdev.real().into_raw())
}

/// ib_core's table is the only one, but it calls `add_gid` and `del_gid` without checking for them.
extern "C" fn accept_gid(_: *const bindings::ib_gid_attr, _: *mut *mut c_void) -> c_int {
    0
}

/// # Safety
///
/// `device` must be valid.
unsafe extern "C" fn query_gid(
    device: *mut ib_device,
    _: u32,
    index: c_int,
    out: *mut bindings::ib_gid,
) -> c_int {
    // SAFETY: The device is valid, and its GUID was set before it was registered.
    let guid = u64::from_be(unsafe { (*device).node_guid });
    let gid = match index {
        0 => (u128::from(DEFAULT_GID_PREFIX) << 64) | u128::from(guid),
        _ => 0,
    };
    // SAFETY: ib_core passes room for the answer.
    unsafe {
        out.write(bindings::ib_gid {
            raw: gid.to_be_bytes(),
        })
    };
    0
}

/// # Safety
///
/// `pkey` must be valid for writes.
unsafe extern "C" fn query_pkey(_: *mut ib_device, _: u32, index: u16, pkey: *mut u16) -> c_int {
    if index != 0 {
        return EINVAL.to_errno();
    }
    // SAFETY: The caller passes room for the answer.
    unsafe { pkey.write(DEFAULT_PKEY) };
    0
}

/// # Safety
///
/// `device` must have its value.
unsafe extern "C" fn alloc_hw_port_stats<D: Driver>(
    device: *mut ib_device,
    _: u32,
) -> *mut rdma_hw_stats {
    // SAFETY: The device has its value.
    let names = &unsafe { DeviceSlot::<D>::get(device) }.counters;
    let count = names.len() as c_int;
    // SAFETY: There are `count` names, which ib_core reads only while the device is registered.
    unsafe { bindings::rdma_alloc_hw_stats_struct(names.as_ptr(), count, COUNTER_LIFESPAN_MS) }
}

/// # Safety
///
/// `device` must have its value, and [`alloc_hw_port_stats`] must have made `stats`.
unsafe extern "C" fn get_hw_stats<D: Driver>(
    device: *mut ib_device,
    stats: *mut rdma_hw_stats,
    port: u32,
    _: c_int,
) -> c_int {
    if port != PORT {
        return EINVAL.to_errno();
    }
    // SAFETY: The device has its value.
    let driver = &unsafe { DeviceSlot::<D>::get(device) }.driver;
    // SAFETY: `stats` is valid, and this only takes the address of its array.
    let values = unsafe { &raw mut (*stats).value }.cast::<u64>();
    // SAFETY: The array has a value for each name, and ib_core has locked it.
    let values = unsafe { core::slice::from_raw_parts_mut(values, D::COUNTERS.len()) };
    for (index, value) in values.iter_mut().enumerate() {
        *value = driver.counter(index);
    }
    values.len() as c_int
}
