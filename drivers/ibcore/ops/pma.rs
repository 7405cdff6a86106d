// SPDX-License-Identifier: GPL-2.0

//! The performance management agent (IBA 16.1), from which ib_core reads `ports/1/counters`.

use super::slot::DeviceSlot;
use crate::verbs::{Driver, PortCounters};
use kernel::prelude::*;
use kext::bindings::{self, ib_device, ib_device_ops, ib_mad, ib_pma_mad};
use kext::bindings::{ib_pma_portcounters, ib_pma_portcounters_ext};

const CLASS_PORT_INFO: u16 = 0x01;
const PORT_COUNTERS: u16 = 0x12;
const PORT_COUNTERS_EXTENDED: u16 = 0x1d;

/// The class version, and the capability of 64-bit counters with no split by unicast and multicast.
const CLASS_INFO: [u8; 4] = [1, 1, 0x04, 0x00];

pub(super) fn install<D: Driver>(ops: &mut ib_device_ops) {
    if D::HAS_PORT_COUNTERS {
        ops.process_mad = Some(process_mad::<D>);
    }
}

/// Data is counted in words of four bytes.
fn extended(counters: &PortCounters) -> ib_pma_portcounters_ext {
    ib_pma_portcounters_ext {
        port_xmit_data: (counters.sent_bytes / 4).to_be(),
        port_rcv_data: (counters.received_bytes / 4).to_be(),
        port_xmit_packets: counters.sent_packets.to_be(),
        port_rcv_packets: counters.received_packets.to_be(),
        ..Default::default()
    }
}

/// Each of these stops at its largest value.
fn basic(counters: &PortCounters) -> ib_pma_portcounters {
    let byte = |count: u64| u8::try_from(count).unwrap_or(u8::MAX);
    let short = |count: u64| u16::try_from(count).unwrap_or(u16::MAX).to_be();
    let word = |count: u64| u32::try_from(count).unwrap_or(u32::MAX).to_be();
    ib_pma_portcounters {
        link_downed_counter: byte(counters.link_downs),
        port_rcv_errors: short(counters.receive_errors),
        port_xmit_discards: short(counters.send_discards),
        port_rcv_constraint_errors: byte(counters.bad_pkeys),
        port_xmit_data: word(counters.sent_bytes / 4),
        port_rcv_data: word(counters.received_bytes / 4),
        port_xmit_packets: word(counters.sent_packets),
        port_rcv_packets: word(counters.received_packets),
        ..Default::default()
    }
}

/// Answers this machine's own queries. One from the network, which has a completion, is left to
/// ib_core, since RoCE has no key that could guard the counters.
///
/// # Safety
///
/// `device` must have its value.
#[allow(clippy::too_many_arguments)]
unsafe extern "C" fn process_mad<D: Driver>(
    device: *mut ib_device,
    _: c_int,
    _: u32,
    completion: *const bindings::ib_wc,
    _: *const bindings::ib_grh,
    request: *const ib_mad,
    response: *mut ib_mad,
    _: *mut usize,
    _: *mut u16,
) -> c_int {
    const NOT_HANDLED: c_int = bindings::IB_MAD_RESULT_SUCCESS as c_int;

    fn put<T>(data: &mut [u8; 192], attribute: T) {
        const_assert!(size_of::<T>() <= 192);
        // SAFETY: There is room, and each type that this is used with is packed integers.
        unsafe { data.as_mut_ptr().cast::<T>().write_unaligned(attribute) };
    }

    // SAFETY: The caller leaves its request alone during the call.
    let header = unsafe { (*request).mad_hdr };
    if !completion.is_null()
        || u32::from(header.mgmt_class) != bindings::IB_MGMT_CLASS_PERF_MGMT
        || u32::from(header.method) != bindings::IB_MGMT_METHOD_GET
    {
        return NOT_HANDLED;
    }
    // SAFETY: The device has its value.
    let counters = unsafe { DeviceSlot::<D>::get(device) }
        .driver
        .port_counters();
    // SAFETY: The caller passes a zeroed MAD for the answer, and this is another view of its bytes.
    let data = &mut unsafe { &mut *response.cast::<ib_pma_mad>() }.data;
    match u16::from_be(header.attr_id) {
        CLASS_PORT_INFO => put(data, CLASS_INFO),
        PORT_COUNTERS => put(data, basic(&counters)),
        PORT_COUNTERS_EXTENDED => put(data, extended(&counters)),
        _ => return NOT_HANDLED,
    }
    NOT_HANDLED | bindings::IB_MAD_RESULT_REPLY as c_int
}
