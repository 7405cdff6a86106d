// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues.

use super::context::{explainer, note_if_forced, user};
use super::slot::{check_ranges, driver, errno, CqSlot, PdSlot, SrqData, SrqSlot, XrcdSlot};
use crate::notifier::{Connection, Object};
use crate::verbs::{Driver, ObjectKind, SrqInit, XrcSrqInit};
use crate::wq::KernelRq;
use kernel::prelude::*;
use kext::bindings::{self, ib_device_ops, ib_recv_wr, ib_srq, ib_srq_attr, ib_udata};
use kext::compat::EOPNOTSUPP;

pub(super) fn install<D: Driver>(ops: &mut ib_device_ops) {
    if D::HAS_CREATE_SRQ {
        ops.create_srq = Some(create_srq::<D>);
        ops.modify_srq = Some(modify_srq::<D>);
        ops.query_srq = Some(query_srq::<D>);
        ops.post_srq_recv = Some(post_srq_recv::<D>);
        ops.destroy_srq = Some(destroy_srq::<D>);
        ops.size_ib_srq = SrqSlot::<D>::SIZE;
    }
}

fn describe<D: Driver>(srq: &D::Srq) -> Result<ib_srq_attr> {
    D::query_srq(srq).map(|attributes| ib_srq_attr {
        max_wr: attributes.max_wr,
        max_sge: attributes.max_sge,
        srq_limit: attributes.limit,
    })
}

/// # Safety
///
/// `attr` must be of an XRC SRQ that is being created for `'a`.
unsafe fn xrc_init<'a, D: Driver>(attr: &bindings::ib_srq_init_attr) -> Result<XrcSrqInit<'a, D>> {
    // SAFETY: The type of the SRQ says which member of the union is set.
    let (xrcd, cq) = (unsafe { attr.ext.__bindgen_anon_1.xrc.xrcd }, attr.ext.cq);
    if xrcd.is_null() || cq.is_null() {
        return Err(EINVAL);
    }
    Ok(XrcSrqInit {
        // SAFETY: The XRC domain of a new SRQ is live.
        xrcd: unsafe { XrcdSlot::<D>::get(xrcd) },
        // SAFETY: The CQ of a new SRQ is live.
        cq: &unsafe { CqSlot::<D>::get(cq) }.value,
    })
}

/// # Safety
///
/// `srq` must be new.
unsafe extern "C" fn create_srq<D: Driver>(
    srq: *mut ib_srq,
    attr: *mut bindings::ib_srq_init_attr,
    udata: *mut ib_udata,
) -> c_int {
    // SAFETY: The consumer lends its attributes to the call, which writes the real sizes to them.
    let attr = unsafe { &mut *attr };
    errno(|| {
        // SAFETY: ib_core has passed the `udata` to this verb.
        let user = unsafe { user::<D>(udata) }?;
        // SAFETY: The SRQ is new.
        let driver = unsafe { driver::<D>(srq) };
        let explain = explainer(driver, user.as_ref());
        let xrc = match attr.srq_type {
            bindings::IB_SRQT_BASIC => None,
            // SAFETY: ib_core has passed the attributes, which are of this type, to this verb.
            bindings::IB_SRQT_XRC if user.is_some() => Some(unsafe { xrc_init::<D>(attr) }?),
            _ => {
                explain(fmt!("create_srq: only IBV_SRQT_BASIC, and IBV_SRQT_XRC for a process, are supported"));
                return Err(EOPNOTSUPP);
            }
        };
        let (max_wr, max_sge) = (attr.attr.max_wr, attr.attr.max_sge.max(1));
        let arguments = [
            ("max_wr", max_wr, 1..=D::CAPABILITIES.max_wr),
            ("max_sge", max_sge, 1..=D::CAPABILITIES.max_sge),
        ];
        check_ranges("create_srq", arguments, explain)?;
        let kernel = user
            .is_none()
            .then(|| KernelRq::new(max_wr, max_sge))
            .transpose()?;
        let connection = Connection::new(user.is_some(), None, None)?;
        let init = SrqInit {
            max_wr,
            max_sge,
            notifier: connection.notifier(),
            kernel: kernel.clone(),
        };
        // SAFETY: The SRQ is new, so its PD is set.
        let pd = unsafe { (*srq).pd };
        // SAFETY: The PD of a new object is live.
        let pd = unsafe { PdSlot::<D>::get(pd) };
        let (value, number) = driver.create_srq(pd, init, xrc, user)?;
        if attr.srq_type == bindings::IB_SRQT_XRC {
            // SAFETY: The SRQ is new, so nothing else uses the field.
            let ext = unsafe { &mut (*srq).ext };
            ext.__bindgen_anon_1.xrc.srq_num = number;
        }
        attr.attr = describe::<D>(&value)?;
        let data = SrqData {
            connection,
            value,
            kernel,
        };
        // SAFETY: The SRQ is new, so it has room for the value.
        unsafe { SrqSlot::<D>::put(srq, data) };
        // SAFETY: The value has just been put.
        let connection = &unsafe { SrqSlot::<D>::get(srq) }.connection;
        // SAFETY: The SRQ is complete, and `destroy_srq` disconnects before it takes the value.
        unsafe { connection.connect(Object::Srq(srq)) };
        Ok(())
    })
}

/// # Safety
///
/// `srq` must be live.
unsafe extern "C" fn modify_srq<D: Driver>(
    srq: *mut ib_srq,
    attr: *mut ib_srq_attr,
    mask: bindings::ib_srq_attr_mask,
    udata: *mut ib_udata,
) -> c_int {
    // SAFETY: The SRQ is live.
    let data = unsafe { SrqSlot::<D>::get(srq) };
    // SAFETY: The consumer leaves its attributes alone during the call.
    let attr = unsafe { &*attr };
    let max_wr = (mask.0 & bindings::IB_SRQ_MAX_WR.0 != 0).then_some(attr.max_wr);
    let limit = (mask.0 & bindings::IB_SRQ_LIMIT.0 != 0).then_some(attr.srq_limit);
    errno(|| {
        if mask.0 & !(bindings::IB_SRQ_MAX_WR.0 | bindings::IB_SRQ_LIMIT.0) != 0 {
            return Err(EOPNOTSUPP);
        }
        // SAFETY: ib_core has passed the `udata` to this verb.
        let user = unsafe { user::<D>(udata) }?;
        if let Some(max_wr) = max_wr {
            // SAFETY: The SRQ is live.
            let explain = explainer(unsafe { driver::<D>(srq) }, user.as_ref());
            check_ranges(
                "modify_srq",
                [("max_wr", max_wr, 1..=D::CAPABILITIES.max_wr)],
                explain,
            )?;
        }
        D::modify_srq(&data.value, max_wr, limit, user)
    })
}

/// # Safety
///
/// `srq` must be live.
unsafe extern "C" fn query_srq<D: Driver>(srq: *mut ib_srq, attr: *mut ib_srq_attr) -> c_int {
    // SAFETY: The SRQ is live.
    let found = describe::<D>(&unsafe { SrqSlot::<D>::get(srq) }.value);
    // SAFETY: The consumer passes room for the answer.
    errno(|| found.map(|found| unsafe { attr.write(found) }))
}

/// # Safety
///
/// `srq` must be live.
unsafe extern "C" fn post_srq_recv<D: Driver>(
    srq: *mut ib_srq,
    first: *const ib_recv_wr,
    bad: *mut *const ib_recv_wr,
) -> c_int {
    // SAFETY: The SRQ is live.
    let queue = unsafe { SrqSlot::<D>::get(srq) }
        .kernel
        .as_ref()
        .ok_or(EOPNOTSUPP);
    // SAFETY: The caller is a kernel consumer, since `uverbs_cmd_mask` does not have this verb.
    errno(|| unsafe { KernelRq::post_list(queue, first, bad) })
}

/// # Safety
///
/// `srq` must be dying.
unsafe extern "C" fn destroy_srq<D: Driver>(srq: *mut ib_srq, udata: *mut ib_udata) -> c_int {
    // SAFETY: ib_core has passed the `udata` to this verb.
    unsafe { note_if_forced::<D>(udata, ObjectKind::Srq) };
    // SAFETY: A dying SRQ is still live.
    unsafe { SrqSlot::<D>::get(srq) }.connection.disconnect();
    // SAFETY: The SRQ is dying, and its handler, which may call verbs on it, has now ended.
    drop(unsafe { SrqSlot::<D>::take(srq) });
    0
}
