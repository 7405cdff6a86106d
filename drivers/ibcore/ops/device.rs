// SPDX-License-Identifier: GPL-2.0

//! The device's attributes, and protection domains.

use super::context::{note_if_forced, user};
use super::slot::{driver, errno, DeviceSlot, PdSlot};
use crate::verbs::{Driver, ObjectKind};
use kernel::prelude::*;
use kext::bindings::{self, ib_device, ib_device_attr, ib_device_ops, ib_pd, ib_udata};
use kext::compat::{device_limit as limit, EOPNOTSUPP};

pub(super) fn install<D: Driver>(ops: &mut ib_device_ops) {
    ops.driver_id = D::DRIVER_ID.0;
    ops.uverbs_abi_ver = D::ABI_VERSION;
    ops.query_device = Some(query_device::<D>);
    ops.modify_device = Some(modify_device);
    ops.alloc_pd = Some(alloc_pd::<D>);
    ops.dealloc_pd = Some(dealloc_pd::<D>);
    ops.size_ib_pd = PdSlot::<D>::SIZE;
}

fn describe<D: Driver>(attr: &mut ib_device_attr) {
    let caps = &D::CAPABILITIES;
    let if_offered = |has_verb, count| limit(if has_verb { count } else { 0 });
    attr.vendor_id = caps.vendor_id;
    attr.device_cap_flags = caps.flags.0;
    attr.kernel_cap_flags = bindings::IBK_LOCAL_DMA_LKEY.into();
    attr.max_mr_size = u64::MAX;
    attr.page_size_cap = (kernel::page::PAGE_MASK as u32).into();
    (attr.max_pd, attr.max_cq) = (limit(caps.max_objects), limit(caps.max_objects));
    (attr.max_qp, attr.max_qp_wr) = (limit(caps.max_objects), limit(caps.max_wr));
    attr.max_mr = if_offered(D::HAS_REG_USER_MR || D::HAS_ALLOC_MR, caps.max_objects);
    attr.max_mw = if_offered(D::HAS_ALLOC_MW, caps.max_objects);
    attr.max_srq = if_offered(D::HAS_CREATE_SRQ, caps.max_objects);
    attr.max_srq_wr = if_offered(D::HAS_CREATE_SRQ, caps.max_wr);
    attr.max_srq_sge = if_offered(D::HAS_CREATE_SRQ, caps.max_sge);
    (attr.max_send_sge, attr.max_recv_sge) = (limit(caps.max_sge), limit(caps.max_sge));
    attr.max_sge_rd = if_offered(caps.max_rd_atomic != 0, caps.max_sge);
    attr.max_ah = limit(caps.max_ah);
    attr.max_cqe = limit(caps.max_cqe);
    attr.max_qp_rd_atom = limit(caps.max_rd_atomic);
    attr.max_qp_init_rd_atom = limit(caps.max_rd_atomic);
    attr.max_res_rd_atom = limit(caps.max_rd_atomic.saturating_mul(caps.max_objects));
    attr.atomic_cap = match caps.has_atomics {
        true => bindings::IB_ATOMIC_HCA,
        false => bindings::IB_ATOMIC_NONE,
    };
    attr.max_fast_reg_page_list_len = caps.max_fast_reg_pages;
    attr.max_mcast_grp = limit(caps.max_groups);
    attr.max_mcast_qp_attach = limit(caps.max_group_members);
    attr.max_total_mcast_qp_attach = limit(caps.max_groups.saturating_mul(caps.max_group_members));
    attr.max_pkeys = 1;
    attr.local_ca_ack_delay = caps.ack_delay;
    attr.cq_caps.max_cq_moderation_count = caps.max_moderation_count;
    attr.cq_caps.max_cq_moderation_period = caps.max_moderation_period;
    if (caps.odp_rc | caps.odp_uc | caps.odp_ud).0 != 0 {
        attr.kernel_cap_flags |= u64::from(bindings::IBK_ON_DEMAND_PAGING);
        attr.odp_caps.general_caps = bindings::IB_ODP_SUPPORT.into();
        if caps.has_implicit_odp {
            attr.odp_caps.general_caps |= u64::from(bindings::IB_ODP_SUPPORT_IMPLICIT);
        }
        attr.odp_caps.per_transport_caps.rc_odp_caps = caps.odp_rc.0;
        attr.odp_caps.per_transport_caps.uc_odp_caps = caps.odp_uc.0;
        attr.odp_caps.per_transport_caps.ud_odp_caps = caps.odp_ud.0;
    }
}

/// # Safety
///
/// `device` must be a device of `D` that is registered, or is being registered.
unsafe extern "C" fn query_device<D: Driver>(
    device: *mut ib_device,
    attr: *mut ib_device_attr,
    udata: *mut ib_udata,
) -> c_int {
    // SAFETY: ib_core passes zeroed attributes that nothing else uses during the call.
    let attr = unsafe { &mut *attr };
    describe::<D>(attr);
    // SAFETY: The device is valid, and these fields were set before it was registered.
    let (guid, link_ops) = (unsafe { (*device).node_guid }, unsafe {
        (*device).link_ops
    });
    attr.sys_image_guid = guid;
    if !link_ops.is_null() {
        attr.kernel_cap_flags |= u64::from(bindings::IBK_ALLOW_USER_UNREG);
    }
    // SAFETY: A device has its value from before it is registered until after it is unregistered.
    let driver = &unsafe { DeviceSlot::<D>::get(device) }.driver;
    errno(|| {
        // SAFETY: ib_core has passed the `udata` to this verb.
        let Some(user) = unsafe { user::<D>(udata) }? else {
            return Ok(());
        };
        let offer = driver.query_device(user)?;
        if let Some(ticks) = offer.ticks {
            (attr.hca_core_clock, attr.timestamp_mask) = (ticks.khz, ticks.mask);
        }
        if !offer.has_moderation {
            attr.cq_caps = Default::default();
        }
        Ok(())
    })
}

/// # Safety
///
/// `device` must be registered.
unsafe extern "C" fn modify_device(
    device: *mut ib_device,
    mask: c_int,
    change: *mut bindings::ib_device_modify,
) -> c_int {
    if mask != bindings::IB_DEVICE_MODIFY_NODE_DESC as c_int {
        return EOPNOTSUPP.to_errno();
    }
    // SAFETY: The caller leaves its request alone during the call.
    let description = unsafe { (*change).node_desc };
    // SAFETY: The device is registered.
    let field = unsafe { &raw mut (*device).node_desc };
    // SAFETY: The readers of the description take no lock, and expect it to change under them.
    unsafe { field.write_volatile(description) };
    0
}

/// # Safety
///
/// `pd` must be new.
unsafe extern "C" fn alloc_pd<D: Driver>(pd: *mut ib_pd, udata: *mut ib_udata) -> c_int {
    errno(|| {
        // SAFETY: ib_core has passed the `udata` to this verb.
        let user = unsafe { user::<D>(udata) }?;
        let context = user.map(|user| user.data.request().map(|()| user.context));
        // SAFETY: The PD is new.
        let value = unsafe { driver::<D>(pd) }.alloc_pd(context.transpose()?)?;
        // SAFETY: The PD is new, so it has room for the value.
        unsafe { PdSlot::<D>::put(pd, value) };
        Ok(())
    })
}

/// # Safety
///
/// `pd` must be dying.
unsafe extern "C" fn dealloc_pd<D: Driver>(pd: *mut ib_pd, udata: *mut ib_udata) -> c_int {
    // SAFETY: ib_core has passed the `udata` to this verb.
    unsafe { note_if_forced::<D>(udata, ObjectKind::Pd) };
    // SAFETY: The PD is dying, so this is the last use of its value.
    drop(unsafe { PdSlot::<D>::take(pd) });
    0
}
