// SPDX-License-Identifier: GPL-2.0

//! Creating, changing and destroying queue pairs.

mod post_recv;
mod post_send;
mod state;
mod wqe;
mod wr;
mod xrc;

pub(crate) use post_recv::post_recv;
pub(crate) use post_send::{bind_mw, post_send};
pub(crate) use state::Qp;
pub(crate) use xrc::open;

use crate::abi::{CreateQpRequest, CreateQpResponse, QP_MEMORY_DOORBELL};
use crate::command::{core_only, execute, Message};
use crate::cq::Cq;
use crate::error::{self, pointer, require, status, Result};
use crate::handle::Handle;
use crate::lock::Lock;
use crate::mapping::Mapping;
use crate::object::{self, Context, Ref};
use crate::pd::{Pd, Resource};
use crate::srq::Srq;
use crate::sys::*;
use core::ffi::c_int;
use core::ptr::null_mut;
use roxidedv::{ReceiveQueue, SendQueue};

/// Maps the rings of a QP that the kernel has made, with the capabilities in `attr`.
fn map(
    pd: Ref<'_, Pd>,
    attr: &ibv_qp_init_attr_ex,
    rings: CreateQpResponse,
    flags: u32,
) -> Result<Qp> {
    let memory = Mapping::new(pd.context(), rings.send)?;
    let sq = SendQueue::new(memory, attr.cap.max_send_sge, attr.cap.max_inline_data)?;
    let mut rq = None;
    let is_xrc = attr.qp_type == IBV_QPT_XRC_SEND;
    if attr.srq.is_null() && !is_xrc {
        let memory = Mapping::new(pd.context(), rings.receive)?;
        rq = Some(ReceiveQueue::new(memory, attr.cap.max_recv_sge)?);
    }
    Ok(Qp {
        sq: Some(Lock::new(sq, pd.locking())),
        rq: rq.map(|rq| Lock::new(rq, pd.locking())),
        is_ud: attr.qp_type == IBV_QPT_UD,
        is_xrc,
        has_memory_doorbell: flags & QP_MEMORY_DOORBELL != 0,
    })
}

/// Makes a QP, and raises the capabilities in `attr` to those that it has. `send_ops` are the
/// operations that the program will post by `ibv_wr_*`, and `flags` those of `roxidedv_create_qp`.
///
/// # Safety
///
/// The CQs and the SRQ in `attr` must each be null or live.
unsafe fn new(
    pd: Ref<'_, Pd>,
    attr: &mut ibv_qp_init_attr,
    send_ops: Option<u64>,
    flags: u32,
) -> Result<*mut ibv_qp> {
    let supported = wr::send_ops(attr.qp_type).ok_or(error::EOPNOTSUPP)?;
    require(send_ops.unwrap_or(0) & !supported == 0, error::EOPNOTSUPP)?;
    // The command names objects by handle. One from another context would name a different object.
    let context = pd.context();
    let own_cq = |cq| {
        // SAFETY: The caller passes CQs that are null or live.
        let cq = unsafe { Handle::from_nullable(cq) };
        context.own::<Cq>(cq).map(Ref::as_ptr)
    };
    let (recv_cq, srq) = match attr.qp_type {
        // It needs an XRC domain, which only `ibv_create_qp_ex` can name.
        IBV_QPT_XRC_RECV => return Err(error::EINVAL),
        // Programs leave these set, and cards ignore them.
        IBV_QPT_XRC_SEND => (null_mut(), null_mut()),
        _ => (own_cq(attr.recv_cq)?, attr.srq),
    };
    // SAFETY: The caller passes an SRQ that is null or live.
    context.own_optional::<Srq>(unsafe { Handle::from_nullable(srq) })?;

    let mut attr_ex = ibv_qp_init_attr_ex {
        qp_context: attr.qp_context,
        send_cq: own_cq(attr.send_cq)?,
        recv_cq,
        srq,
        cap: attr.cap,
        qp_type: attr.qp_type,
        sq_sig_all: attr.sq_sig_all,
        comp_mask: IBV_QP_INIT_ATTR_PD,
        pd: pd.as_ptr(),
        ..Default::default()
    };
    let mut command = Message::new(CreateQpRequest { flags, reserved: 0 });
    let mut response = Message::<_, CreateQpResponse>::zeroed();
    let qp = object::create(pd.allocator(Resource::Qp), |qp: *mut verbs_qp| {
        let (context, init) = (context.as_ptr(), &raw mut attr_ex);
        // SAFETY: The objects in `init` are live and are this context's, and `qp` is the new core.
        unsafe { execute!(ibv_cmd_create_qp_ex(context, qp, init), command, response) }?;
        if send_ops.is_some() {
            // SAFETY: `qp` is the new core, and nothing else has it yet.
            unsafe { (*qp).comp_mask |= VERBS_QP_EX };
            // SAFETY: A `verbs_qp` starts with an `ibv_qp_ex`, to which nothing else refers yet.
            wr::install(unsafe { &mut *qp.cast() });
        }
        map(pd, &attr_ex, response.driver, flags).inspect_err(|_| {
            // SAFETY: The kernel has the QP, and the program never gets it.
            unsafe { ibv_cmd_destroy_qp(qp.cast()) };
        })
    })?;
    attr.cap = attr_ex.cap;
    Ok(qp)
}

/// Makes a QP from extended attributes. `flags` are those of `roxidedv_create_qp`.
///
/// # Safety
///
/// `attr` must be as `ibv_create_qp_ex` requires.
pub(crate) unsafe fn new_ex(
    context: Context<'_>,
    attr: *mut ibv_qp_init_attr_ex,
    flags: u32,
) -> Result<*mut ibv_qp> {
    const PD: u32 = IBV_QP_INIT_ATTR_PD;
    const XRCD: u32 = IBV_QP_INIT_ATTR_XRCD;
    const CREATE_FLAGS: u32 = IBV_QP_INIT_ATTR_CREATE_FLAGS;
    const SEND_OPS: u32 = IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;

    // SAFETY: Every version of the structure has `comp_mask`.
    let mask = unsafe { (*attr).comp_mask };
    require(
        mask & !(PD | XRCD | CREATE_FLAGS | SEND_OPS) == 0,
        error::EOPNOTSUPP,
    )?;
    if mask & CREATE_FLAGS != 0 {
        // SAFETY: The mask names `create_flags`.
        require(unsafe { (*attr).create_flags } == 0, error::EOPNOTSUPP)?;
    }
    // SAFETY: The closure runs only if the mask names `send_ops_flags`.
    let send_ops = (mask & SEND_OPS != 0).then(|| unsafe { (*attr).send_ops_flags });
    // SAFETY: The closure runs only if the mask names `pd`.
    let pd = (mask & PD != 0).then(|| unsafe { (*attr).pd });
    // SAFETY: The closure runs only if the mask names `xrcd`.
    let xrcd = (mask & XRCD != 0).then(|| unsafe { (*attr).xrcd });
    // SAFETY: The extended attributes start with the plain ones, which the program lets us change.
    let attr: &mut ibv_qp_init_attr = unsafe { &mut *attr.cast() };
    // SAFETY: The program names a live PD, or none.
    let pd = pd.and_then(|pd| unsafe { Handle::from_nullable(pd) });
    if attr.qp_type == IBV_QPT_XRC_RECV {
        require(send_ops.unwrap_or(0) == 0 && flags == 0, error::EOPNOTSUPP)?;
        // SAFETY: The program names a live XRC domain, or none.
        let xrcd = xrcd.and_then(|xrcd| unsafe { Handle::from_nullable(xrcd) });
        return xrc::new_receiver(context.own(xrcd)?, context.own_optional(pd)?, attr);
    }
    let pd = context.own(pd)?;
    // SAFETY: A program gives `ibv_create_qp_ex` only live CQs and SRQs.
    unsafe { new(pd, attr, send_ops, flags) }
}

/// `ibv_create_qp`.
pub(crate) unsafe extern "C" fn create(
    pd: *mut ibv_pd,
    attr: *mut ibv_qp_init_attr,
) -> *mut ibv_qp {
    // SAFETY: `ibv_create_qp` calls the provider of the live PD that it is given.
    let pd = unsafe { Ref::from_raw(pd) };
    // SAFETY: The program's `attr` is writable, and nothing else uses it during the call.
    let attr = unsafe { &mut *attr };
    // SAFETY: A program gives `ibv_create_qp` only live CQs and SRQs.
    pointer(|| unsafe { new(pd, attr, None, 0) })
}

/// `ibv_create_qp_ex`.
pub(crate) unsafe extern "C" fn create_ex(
    context: *mut ibv_context,
    attr: *mut ibv_qp_init_attr_ex,
) -> *mut ibv_qp {
    // SAFETY: `ibv_create_qp_ex` calls the provider of the open context that it is given.
    let context = unsafe { Context::from_raw(context) };
    // SAFETY: `attr` is what the program gave to `ibv_create_qp_ex`.
    pointer(|| unsafe { new_ex(context, attr, 0) })
}

/// Removes a QP's completions from its CQs, so that its next use does not find them. Cards do so
/// too.
fn discard_completions(qp: Ref<'_, Qp>) {
    let cqs = [qp.public().send_cq(), qp.public().recv_cq()];
    for cq in cqs.into_iter().filter(|cq| !cq.is_null()) {
        // SAFETY: `new` checked that the CQ is ours, and the kernel keeps it while the QP lives.
        let cq = unsafe { Ref::<Cq>::from_raw(cq) };
        cq.ring.lock().discard(qp.public().qp_num());
    }
}

/// `ibv_modify_qp`.
pub(crate) unsafe extern "C" fn modify(
    raw: *mut ibv_qp,
    attr: *mut ibv_qp_attr,
    mask: c_int,
) -> c_int {
    // SAFETY: `ibv_modify_qp` calls the provider of the live QP that it is given.
    let qp = unsafe { Ref::from_raw(raw) };
    let mut command = core_only();
    status(|| {
        // SAFETY: The QP is live, and the program sets the attributes that `mask` names.
        unsafe { execute!(ibv_cmd_modify_qp(raw, attr, mask), command) }?;
        // SAFETY: `qp_state` is read only if `mask` names it.
        if mask as u32 & IBV_QP_STATE != 0 && unsafe { (*attr).qp_state } == IBV_QPS_RESET {
            discard_completions(qp);
        }
        Ok(())
    })
}

/// `ibv_query_qp`.
pub(crate) unsafe extern "C" fn query(
    qp: *mut ibv_qp,
    attr: *mut ibv_qp_attr,
    mask: c_int,
    init: *mut ibv_qp_init_attr,
) -> c_int {
    let mut command = core_only();
    // SAFETY: `ibv_query_qp` passes a live QP, and two writable structures.
    status(|| unsafe { execute!(ibv_cmd_query_qp(qp, attr, mask, init), command) })
}

/// `ibv_destroy_qp`.
pub(crate) unsafe extern "C" fn destroy(qp: *mut ibv_qp) -> c_int {
    // SAFETY: `ibv_destroy_qp` calls the provider of a live QP that the program has finished with.
    unsafe { object::destroy::<Qp, _>(qp, ibv_cmd_destroy_qp) }
}
