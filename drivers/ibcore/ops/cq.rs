// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

use super::context::{explainer, note_if_forced, user};
use super::slot::{check_ranges, driver, errno, CqData, CqSlot};
use crate::notifier::{Connection, Object};
use crate::verbs::{CqInit, Driver, DriverAttrs, ObjectKind};
use crate::wq::safe_poll_context;
use crate::wq::KernelCq;
use core::ptr;
use kernel::prelude::*;
use kext::bindings::{self, ib_cq, ib_cq_init_attr, ib_device_ops, ib_udata, uverbs_attr_bundle};
use kext::compat::EOPNOTSUPP;

pub(super) fn install<D: Driver>(ops: &mut ib_device_ops) {
    ops.create_cq = Some(create_cq::<D>);
    ops.poll_cq = Some(poll_cq::<D>);
    ops.req_notify_cq = Some(req_notify_cq::<D>);
    ops.pre_destroy_cq = Some(pre_destroy_cq::<D>);
    ops.destroy_cq = Some(destroy_cq::<D>);
    ops.size_ib_cq = CqSlot::<D>::SIZE;
    if D::HAS_RESIZE_CQ {
        ops.resize_user_cq = Some(resize_user_cq::<D>);
    }
    if D::HAS_MODIFY_CQ {
        ops.modify_cq = Some(modify_cq::<D>);
    }
    if D::HAS_FILL_RES_CQ {
        ops.fill_res_cq_entry = Some(fill_res_cq_entry::<D>);
    }
}

/// # Safety
///
/// `cq` must be new.
unsafe extern "C" fn create_cq<D: Driver>(
    cq: *mut ib_cq,
    attr: *const ib_cq_init_attr,
    bundle: *mut uverbs_attr_bundle,
) -> c_int {
    // SAFETY: The consumer leaves its attributes alone during the call.
    let attr = unsafe { &*attr };
    let udata = match bundle.is_null() {
        true => ptr::null_mut(),
        // SAFETY: A bundle that is not null is that of this verb.
        false => unsafe { bindings::shim_bundle_udata(bundle) },
    };
    errno(|| {
        // SAFETY: The `udata` is null, or is in the bundle of this verb.
        let user = unsafe { user::<D>(udata) }?;
        // SAFETY: The CQ is new.
        let driver = unsafe { driver::<D>(cq) };
        let explain = explainer(driver, user.as_ref());
        let stamped =
            user.is_some() && attr.flags == bindings::IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION;
        if attr.flags != 0 && !stamped {
            explain(fmt!(
                "create_cq: the flags {:#x} are not supported",
                attr.flags
            ));
            return Err(EOPNOTSUPP);
        }
        let last_vector = kernel::cpu::nr_cpu_ids().saturating_sub(1);
        let arguments = [
            ("comp_vector", attr.comp_vector, 0..=last_vector),
            ("cqe", attr.cqe, 1..=D::CAPABILITIES.max_cqe),
        ];
        check_ranges("create_cq", arguments, explain)?;
        let kernel = user
            .is_none()
            .then(|| KernelCq::new(attr.cqe))
            .transpose()?;
        let connection = Connection::new(user.is_some(), Some(attr.comp_vector), None)?;
        let init = CqInit {
            entries: attr.cqe,
            stamped,
            notifier: connection.notifier(),
            kernel: kernel.clone(),
        };
        let (value, entries) = driver.create_cq(init, user)?;
        // SAFETY: The CQ is new, so nothing else uses the field.
        unsafe { (*cq).cqe = entries as c_int };
        if kernel.is_some() {
            // SAFETY: The CQ is new, and ib_core acts on the field only once this has returned.
            let context = unsafe { &mut (*cq).poll_ctx };
            *context = safe_poll_context(*context);
        }
        let data = CqData {
            connection,
            value,
            kernel,
        };
        // SAFETY: The CQ is new, so it has room for the value.
        unsafe { CqSlot::<D>::put(cq, data) };
        // SAFETY: The value has just been put.
        let connection = &unsafe { CqSlot::<D>::get(cq) }.connection;
        // SAFETY: The CQ is complete, and `destroy_cq` disconnects before it takes the value.
        unsafe { connection.connect(Object::Cq(cq)) };
        // SAFETY: The CQ has its value, so it is as good as live.
        unsafe { show_dim::<D>(cq) };
        Ok(())
    })
}

/// # Safety
///
/// `cq` must be live.
unsafe extern "C" fn resize_user_cq<D: Driver>(
    cq: *mut ib_cq,
    entries: c_uint,
    udata: *mut ib_udata,
) -> c_int {
    // SAFETY: The CQ is live.
    let data = unsafe { CqSlot::<D>::get(cq) };
    errno(|| {
        // SAFETY: ib_core has passed the `udata` to this verb.
        let user = unsafe { user::<D>(udata) }?.ok_or(EINVAL)?;
        // SAFETY: The CQ is live.
        let explain = explainer(unsafe { driver::<D>(cq) }, Some(&user));
        check_ranges(
            "resize_cq",
            [("cqe", entries, 1..=D::CAPABILITIES.max_cqe)],
            explain,
        )?;
        let entries = D::resize_cq(&data.value, entries, user)?;
        // SAFETY: The CQ is live.
        let size = unsafe { &raw mut (*cq).cqe };
        // SAFETY: ib_core reads the field with no lock, and expects a resize to change it.
        unsafe { size.write_volatile(entries as c_int) };
        Ok(())
    })
}

/// # Safety
///
/// `cq` must be live.
unsafe extern "C" fn poll_cq<D: Driver>(
    cq: *mut ib_cq,
    limit: c_int,
    out: *mut bindings::ib_wc,
) -> c_int {
    let Ok(limit @ 1..) = usize::try_from(limit) else {
        return 0;
    };
    // SAFETY: The CQ is live.
    let kernel = unsafe { CqSlot::<D>::get(cq) }.kernel.as_ref();
    // SAFETY: The consumer passes room for `limit` entries, which need not be initialised.
    let out = unsafe { core::slice::from_raw_parts_mut(out.cast(), limit) };
    kernel.map_or(0, |entries| entries.poll(out) as c_int)
}

/// # Safety
///
/// `cq` must be live.
unsafe extern "C" fn req_notify_cq<D: Driver>(
    cq: *mut ib_cq,
    flags: bindings::ib_cq_notify_flags,
) -> c_int {
    let solicited_only = flags.0 & bindings::IB_CQ_SOLICITED_MASK.0 == bindings::IB_CQ_SOLICITED.0;
    // SAFETY: The CQ is live.
    let data = unsafe { CqSlot::<D>::get(cq) };
    data.connection.set_armed();
    let waiting = D::req_notify_cq(&data.value, solicited_only);
    (waiting && flags.0 & bindings::IB_CQ_REPORT_MISSED_EVENTS.0 != 0).into()
}

/// # Safety
///
/// `cq` must be live.
unsafe extern "C" fn modify_cq<D: Driver>(cq: *mut ib_cq, count: u16, period_us: u16) -> c_int {
    // SAFETY: The CQ is live.
    let data = unsafe { CqSlot::<D>::get(cq) };
    // SAFETY: The CQ is live.
    errno(|| D::modify_cq(&data.value, count, period_us).map(|()| unsafe { show_dim::<D>(cq) }))
}

/// Has `rdma resource show` say whether a process's CQ has DIM. It goes by whether `dim` is null,
/// and ib_core follows that pointer only in the CQs that it has allocated for the kernel.
///
/// # Safety
///
/// `cq` must be live.
unsafe fn show_dim<D: Driver>(cq: *mut ib_cq) {
    // SAFETY: The CQ is live.
    let data = unsafe { CqSlot::<D>::get(cq) };
    if data.kernel.is_some() {
        return;
    }
    let marker = match D::has_dim(&data.value) {
        true => ptr::dangling_mut(),
        false => ptr::null_mut(),
    };
    // SAFETY: The CQ is live.
    let field = unsafe { &raw mut (*cq).dim };
    // SAFETY: The field's one reader takes no lock, and only compares it with null.
    unsafe { field.write_volatile(marker) };
}

/// # Safety
///
/// `cq` must be live.
unsafe extern "C" fn fill_res_cq_entry<D: Driver>(
    message: *mut bindings::sk_buff,
    cq: *mut ib_cq,
) -> c_int {
    // SAFETY: The CQ is live.
    let data = unsafe { CqSlot::<D>::get(cq) };
    // SAFETY: The netlink code that calls this is building the message.
    errno(|| unsafe { DriverAttrs::nest(message, |attrs| D::fill_res_cq(&data.value, attrs)) })
}

/// Stops the completion handler, because ib_core is about to stop the work that it queues.
///
/// # Safety
///
/// `cq` must be live.
unsafe extern "C" fn pre_destroy_cq<D: Driver>(cq: *mut ib_cq) -> c_int {
    // SAFETY: The CQ is live.
    unsafe { CqSlot::<D>::get(cq) }.connection.disconnect();
    0
}

/// # Safety
///
/// `cq` must be dying.
unsafe extern "C" fn destroy_cq<D: Driver>(cq: *mut ib_cq, udata: *mut ib_udata) -> c_int {
    // SAFETY: ib_core has passed the `udata` to this verb.
    unsafe { note_if_forced::<D>(udata, ObjectKind::Cq) };
    // SAFETY: A dying CQ is still live.
    unsafe { CqSlot::<D>::get(cq) }.connection.disconnect();
    // SAFETY: The CQ is dying, and its handlers, which may call verbs on it, have now ended.
    drop(unsafe { CqSlot::<D>::take(cq) });
    0
}
