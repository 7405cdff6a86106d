// SPDX-License-Identifier: GPL-2.0

//! Queue pairs, apart from posting to them.

use super::context::{explainer, no_driver_data, note_if_forced, user};
use super::slot::{
    check_ranges, driver, errno, Child, CqData, CqSlot, PdSlot, QpData, QpSlot, SrqData, SrqSlot,
    XrcdSlot,
};
use crate::notifier::{Connection, Object};
use crate::types::{Gid, QpState, QpType, PORT};
use crate::verbs::{Capabilities, Driver, DriverAttrs, ObjectKind, QpChange, QpInit};
use crate::wq::{KernelQp, KernelQueues, QpAddress, QpCaps};
use kernel::fmt::Arguments;
use kernel::prelude::*;
use kernel::sync::atomic::Relaxed;
use kext::bindings::{self, ib_device_ops, ib_gid, ib_qp, ib_qp_attr, ib_qp_cap};
use kext::bindings::{ib_qp_init_attr, ib_udata};
use kext::compat::EOPNOTSUPP;

pub(super) fn install<D: Driver>(ops: &mut ib_device_ops) {
    ops.create_qp = Some(create_qp::<D>);
    ops.modify_qp = Some(modify_qp::<D>);
    ops.destroy_qp = Some(destroy_qp::<D>);
    ops.size_ib_qp = QpSlot::<D>::SIZE;
    if D::HAS_QUERY_QP {
        ops.query_qp = Some(query_qp::<D>);
    }
    if D::HAS_FILL_RES_QP {
        ops.fill_res_qp_entry = Some(fill_res_qp_entry::<D>);
    }
    if D::HAS_ATTACH_MCAST {
        ops.attach_mcast = Some(attach_mcast::<D>);
        ops.detach_mcast = Some(detach_mcast::<D>);
    }
}

/// What a consumer asks for, if the device offers that much.
fn read_caps(
    cap: &ib_qp_cap,
    (has_sq, has_rq): (bool, bool),
    limits: &Capabilities,
    explain: impl FnOnce(Arguments<'_>),
) -> Result<QpCaps> {
    let caps = QpCaps {
        max_send_wr: if has_sq { cap.max_send_wr } else { 0 },
        max_recv_wr: if has_rq { cap.max_recv_wr } else { 0 },
        max_send_sge: if has_sq { cap.max_send_sge } else { 0 },
        max_recv_sge: if has_rq { cap.max_recv_sge } else { 0 },
        max_inline: if has_sq { cap.max_inline_data } else { 0 },
    };
    let arguments = [
        ("max_send_wr", caps.max_send_wr, 0..=limits.max_wr),
        ("max_recv_wr", caps.max_recv_wr, 0..=limits.max_wr),
        ("max_send_sge", caps.max_send_sge, 0..=limits.max_sge),
        ("max_recv_sge", caps.max_recv_sge, 0..=limits.max_sge),
        ("max_inline_data", caps.max_inline, 0..=limits.max_inline),
    ];
    check_ranges("create_qp", arguments, explain).map(|()| caps)
}

fn write_caps(caps: QpCaps, cap: &mut ib_qp_cap) {
    cap.max_send_wr = caps.max_send_wr;
    cap.max_recv_wr = caps.max_recv_wr;
    cap.max_send_sge = caps.max_send_sge;
    cap.max_recv_sge = caps.max_recv_sge;
    cap.max_inline_data = caps.max_inline;
}

/// Makes the queues of a kernel consumer's QP, whose CQs and SRQ must be a kernel consumer's too.
fn kernel_queues<D: Driver>(
    qp: QpAddress,
    caps: &mut QpCaps,
    cqs: [Option<&CqData<D>>; 2],
    srq: Option<&SrqData<D>>,
) -> Result<(KernelQp, KernelQueues)> {
    let srq = srq
        .map(|srq| srq.kernel.as_ref().ok_or(EINVAL))
        .transpose()?;
    let [send_cq, recv_cq] = cqs.map(|cq| {
        let cq = cq.ok_or(EOPNOTSUPP)?;
        cq.connection.set_has_qp();
        cq.kernel.as_ref().ok_or(EINVAL)
    });
    KernelQp::new(qp, caps, [send_cq?, recv_cq?], srq)
}

/// # Safety
///
/// `qp` must be new.
unsafe extern "C" fn create_qp<D: Driver>(
    qp: *mut ib_qp,
    attr: *mut ib_qp_init_attr,
    udata: *mut ib_udata,
) -> c_int {
    // SAFETY: The consumer lends its attributes to the call, which writes the real sizes to them.
    let attr = unsafe { &mut *attr };
    // SAFETY: The QP is new, so its PD is set if its type has one.
    let pd = unsafe { (*qp).pd };
    // SAFETY: The QP is new.
    let driver = unsafe { driver::<D>(qp) };
    // SAFETY: ib_core has passed the `udata` to this verb.
    let user = match unsafe { user::<D>(udata) } {
        Ok(user) => user,
        Err(error) => return error.to_errno(),
    };
    let explain = explainer(driver, user.as_ref());
    let (kind, flags) = (QpType(attr.qp_type), attr.create_flags);
    let (has_sq, has_receives) = (
        kind != QpType::XRC_TGT,
        !matches!(kind, QpType::XRC_INI | QpType::XRC_TGT),
    );
    let lacks_parent = match has_sq {
        true => pd.is_null() || attr.send_cq.is_null() || (has_receives && attr.recv_cq.is_null()),
        false => attr.xrcd.is_null(),
    };
    // The other types that lack a PD or a CQ are among those that this crate does not know.
    if flags != 0 || lacks_parent {
        explain(fmt!(
            "create_qp: type {} with the flags {flags:#x} is not supported",
            kind.0
        ));
        return EOPNOTSUPP.to_errno();
    }
    // SAFETY: The PD of a new object is live.
    let pd = has_sq.then(|| unsafe { PdSlot::<D>::get(pd) });
    // SAFETY: The XRC domain of a new QP is live.
    let xrcd = (!has_sq).then(|| unsafe { XrcdSlot::<D>::get(attr.xrcd) });
    let cqs = [
        has_sq.then_some(attr.send_cq),
        has_receives.then_some(attr.recv_cq),
    ];
    // SAFETY: The CQs of a new QP are live.
    let cqs = cqs.map(|cq| cq.map(|cq| unsafe { CqSlot::<D>::get(cq) }));
    // SAFETY: The SRQ of a new QP is live.
    let srq = (has_receives && !attr.srq.is_null()).then(|| unsafe { SrqSlot::<D>::get(attr.srq) });
    let signal_all = attr.sq_sig_type == bindings::IB_SIGNAL_ALL_WR;
    // An XRC receive QP comes with no `udata`, but only a process can have its domain.
    let is_user = user.is_some() || xrcd.is_some();

    errno(|| {
        let queues = (has_sq, has_receives && srq.is_none());
        let mut caps = read_caps(&attr.cap, queues, &D::CAPABILITIES, explain)?;
        let make_queues = || kernel_queues(QpAddress(qp as usize), &mut caps, cqs, srq);
        let (kernel, queues) = (!is_user).then(make_queues).transpose()?.unzip();
        let current = kernel.as_ref().map(|kernel| kernel.current.clone());
        let connection = Connection::new(is_user, None, current)?;
        let mut init = QpInit {
            kind,
            pd,
            xrcd,
            send_cq: cqs[0].map(|cq| &cq.value),
            recv_cq: cqs[1].map(|cq| &cq.value),
            srq: srq.map(|srq| &srq.value),
            caps,
            signal_all,
            kernel: queues,
            notifier: connection.notifier(),
        };
        let (value, number) = driver.create_qp(&mut init, user)?;
        // SAFETY: The QP is new, so nothing else uses the field.
        unsafe { (*qp).qp_num = number };
        write_caps(init.caps, &mut attr.cap);
        let data = QpData {
            connection,
            value,
            kernel,
            caps: init.caps,
            is_datagram: matches!(kind, QpType::UD | QpType::GSI),
            signal_all,
        };
        // SAFETY: The QP is new, so it has room for the value.
        unsafe { QpSlot::<D>::put(qp, data) };
        // SAFETY: The value has just been put.
        let connection = &unsafe { QpSlot::<D>::get(qp) }.connection;
        // SAFETY: The QP is complete, and `destroy_qp` disconnects before it takes the value.
        unsafe { connection.connect(Object::Qp(qp)) };
        Ok(())
    })
}

/// # Safety
///
/// `qp` must be live.
unsafe extern "C" fn modify_qp<D: Driver>(
    qp: *mut ib_qp,
    attr: *mut ib_qp_attr,
    mask: c_int,
    udata: *mut ib_udata,
) -> c_int {
    // SAFETY: The QP is live.
    let (data, driver) = (unsafe { QpSlot::<D>::get(qp) }, unsafe { driver::<D>(qp) });
    // SAFETY: The QP is live.
    let device = unsafe { Child::device(qp) };
    // SAFETY: The QP is live, and its type never changes.
    let kind = QpType(unsafe { (*qp).qp_type });
    // SAFETY: The consumer leaves its attributes alone during the call.
    let attr = unsafe { &*attr };
    errno(|| {
        // SAFETY: ib_core has passed the `udata` to this verb.
        unsafe { no_driver_data(udata) }?;
        let explain = |why: Arguments<'_>| D::explain_qp(&data.value, why);
        // SAFETY: ib_core has passed the attributes and the mask to this verb.
        let change = unsafe { QpChange::new(device, kind, attr, mask as u32, explain) }?;
        let outcome = driver.modify_qp(&data.value, &change);
        let is_drain = mask == bindings::IB_QP_STATE as c_int;
        match (&data.kernel, change.attributes.state, outcome) {
            (Some(kernel), Some(QpState::RESET), Ok(())) => kernel.reset(),
            (Some(kernel), Some(QpState::ERR), Ok(())) => kernel.is_draining.store(true, Relaxed),
            // `ib_drain_qp` gives up here, and its caller goes on to free the buffers.
            (Some(kernel), Some(QpState::ERR), Err(_)) if is_drain => kernel.purge(false),
            _ => {}
        }
        outcome
    })
}

/// # Safety
///
/// `qp` must be live.
unsafe extern "C" fn query_qp<D: Driver>(
    qp: *mut ib_qp,
    attr: *mut ib_qp_attr,
    _: c_int,
    init: *mut ib_qp_init_attr,
) -> c_int {
    // SAFETY: The QP is live.
    let data = unsafe { QpSlot::<D>::get(qp) };
    // SAFETY: The QP is live, and ib_core set these fields for good when it was created.
    #[allow(clippy::multiple_unsafe_ops_per_block)]
    let mut creation = unsafe {
        ib_qp_init_attr {
            qp_context: (*qp).qp_context,
            send_cq: (*qp).send_cq,
            recv_cq: (*qp).recv_cq,
            srq: (*qp).srq,
            qp_type: (*qp).qp_type,
            ..Default::default()
        }
    };
    creation.port_num = PORT;
    creation.sq_sig_type = match data.signal_all {
        true => bindings::IB_SIGNAL_ALL_WR,
        false => bindings::IB_SIGNAL_REQ_WR,
    };
    write_caps(data.caps, &mut creation.cap);
    errno(|| {
        let mut found = D::query_qp(&data.value)?.to_raw(D::PROTOCOL);
        found.cap = creation.cap;
        // SAFETY: The consumer passes room for the attributes.
        unsafe { attr.write(found) };
        // SAFETY: The consumer passes room for the attributes of the creation.
        unsafe { init.write(creation) };
        Ok(())
    })
}

/// # Safety
///
/// `qp` must be live.
unsafe extern "C" fn fill_res_qp_entry<D: Driver>(
    message: *mut bindings::sk_buff,
    qp: *mut ib_qp,
) -> c_int {
    // SAFETY: The QP is live.
    let data = unsafe { QpSlot::<D>::get(qp) };
    // SAFETY: The netlink code that calls this is building the message.
    errno(|| unsafe { DriverAttrs::nest(message, |attrs| D::fill_res_qp(&data.value, attrs)) })
}

/// # Safety
///
/// `qp` must be live, and `gid` valid for reads.
unsafe fn change_group<D: Driver>(
    qp: *mut ib_qp,
    gid: *mut ib_gid,
    change: fn(&D, &D::Qp, Gid) -> Result,
) -> c_int {
    // SAFETY: The QP is live.
    let (data, driver) = (unsafe { QpSlot::<D>::get(qp) }, unsafe { driver::<D>(qp) });
    // SAFETY: The GID is valid for reads, and each member of its union is 16 plain bytes.
    let group = Gid(unsafe { gid.cast::<[u8; 16]>().read() });
    errno(|| change(driver, &data.value, group))
}

/// # Safety
///
/// `qp` must be live.
unsafe extern "C" fn attach_mcast<D: Driver>(qp: *mut ib_qp, gid: *mut ib_gid, _: u16) -> c_int {
    // SAFETY: The QP is live, and `ib_attach_mcast` has just read the GID.
    unsafe { change_group(qp, gid, D::attach_mcast) }
}

/// # Safety
///
/// `qp` must be live.
unsafe extern "C" fn detach_mcast<D: Driver>(qp: *mut ib_qp, gid: *mut ib_gid, _: u16) -> c_int {
    // SAFETY: The QP is live, and `ib_detach_mcast` has just read the GID.
    unsafe { change_group(qp, gid, D::detach_mcast) }
}

/// # Safety
///
/// `qp` must be dying.
unsafe extern "C" fn destroy_qp<D: Driver>(qp: *mut ib_qp, udata: *mut ib_udata) -> c_int {
    // SAFETY: A dying QP is still live.
    let data = unsafe { QpSlot::<D>::get(qp) };
    // SAFETY: ib_core has passed the `udata` to this verb.
    if unsafe { note_if_forced::<D>(udata, ObjectKind::Qp) } {
        D::disassociate_qp(&data.value);
    }
    data.connection.disconnect();
    // SAFETY: The QP is dying, and its handler, which may call verbs on it, has now ended.
    drop(unsafe { QpSlot::<D>::take(qp) });
    0
}
