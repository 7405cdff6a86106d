// SPDX-License-Identifier: GPL-2.0

//! Opening and closing a context, and the table of verbs that it gets.

use crate::error::{pointer, require, Errno, Result};
use crate::handle::Handle;
use crate::object::Context;
use crate::sys::*;
use crate::{ah, context, cq, dm, mr, pd, qp, srq, xrcd};
use core::ffi::{c_int, c_void};
use core::mem::offset_of;
use core::ptr::null_mut;

const OPS: verbs_context_ops = verbs_context_ops {
    advise_mr: Some(ibv_cmd_advise_mr),
    alloc_dm: Some(dm::alloc),
    alloc_mw: Some(mr::alloc_mw),
    alloc_parent_domain: Some(pd::alloc_parent),
    alloc_pd: Some(pd::alloc),
    alloc_td: Some(pd::alloc_td),
    attach_mcast: Some(ibv_cmd_attach_mcast),
    bind_mw: Some(qp::bind_mw),
    close_xrcd: Some(xrcd::close),
    create_ah: Some(ah::create),
    create_cq: Some(cq::create),
    create_cq_ex: Some(cq::create_ex),
    create_qp: Some(qp::create),
    create_qp_ex: Some(qp::create_ex),
    create_srq: Some(srq::create),
    create_srq_ex: Some(srq::create_ex),
    dealloc_mw: Some(mr::dealloc_mw),
    dealloc_pd: Some(pd::dealloc),
    dealloc_td: Some(pd::dealloc_td),
    dereg_mr: Some(mr::deregister),
    destroy_ah: Some(ah::destroy),
    destroy_cq: Some(cq::destroy),
    destroy_qp: Some(qp::destroy),
    destroy_srq: Some(srq::destroy),
    detach_mcast: Some(ibv_cmd_detach_mcast),
    free_context: Some(free_context),
    free_dm: Some(dm::free),
    get_srq_num: Some(srq::number),
    import_dm: Some(dm::import),
    import_mr: Some(mr::import),
    import_pd: Some(pd::import),
    modify_cq: Some(cq::modify),
    modify_qp: Some(qp::modify),
    modify_srq: Some(srq::modify),
    open_qp: Some(qp::open),
    open_xrcd: Some(xrcd::open),
    poll_cq: Some(cq::poll_cq),
    post_recv: Some(qp::post_recv),
    post_send: Some(qp::post_send),
    post_srq_recv: Some(srq::post_recv),
    query_device_ex: Some(context::query_device),
    query_port: Some(context::query_port),
    query_qp: Some(qp::query),
    query_rt_values: Some(context::query_rt_values),
    query_srq: Some(srq::query),
    reg_dm_mr: Some(mr::register_dm),
    reg_dmabuf_mr: Some(mr::register_dmabuf),
    reg_mr: Some(mr::register),
    req_notify_cq: Some(ibv_cmd_req_notify_cq),
    rereg_mr: Some(mr::reregister),
    resize_cq: Some(cq::resize),
    unimport_dm: Some(dm::unimport),
    unimport_mr: Some(mr::unimport),
    unimport_pd: Some(pd::unimport),
    // libibverbs answers the other verbs with `EOPNOTSUPP`.
    // SAFETY: Every field is an optional function pointer, for which zero is `None`.
    ..unsafe { core::mem::zeroed() }
};

/// Makes a context on `fd`, which `join` ties to the kernel's.
///
/// # Safety
///
/// `device` must be live, and `fd` an open file of it that the caller hands over.
unsafe fn new_context(
    device: *mut ibv_device,
    fd: c_int,
    join: impl FnOnce(*mut verbs_context) -> Result,
) -> *mut verbs_context {
    let (size, offset) = (size_of::<verbs_context>(), null_mut());
    // SAFETY: The caller hands over `fd`, and `size` bytes hold a context at offset zero.
    let context =
        unsafe { _verbs_init_and_alloc_context(device, fd, size, offset, RDMA_DRIVER_RXE) };
    let context = context.cast::<verbs_context>();
    pointer(|| {
        require(!context.is_null(), Errno::last())?;
        if let Err(error) = join(context) {
            // SAFETY: The context is initialised, and the program never gets it.
            unsafe { release(context) };
            return Err(error);
        }
        // SAFETY: No other thread has the context yet, and libibverbs copies the table.
        unsafe { verbs_set_ops(context, &OPS) };
        Ok(context)
    })
}

/// `ibv_open_device`.
pub(crate) unsafe extern "C" fn alloc_context(
    raw: *mut ibv_device,
    fd: c_int,
    _private_data: *mut c_void,
) -> *mut verbs_context {
    // SAFETY: `ibv_open_device` passes a live device.
    let device = unsafe { Handle::from_raw(raw) };
    // SAFETY: The context has just been made for this device.
    let negotiate = |context| unsafe { context::negotiate(context, device) };
    // SAFETY: `ibv_open_device` hands over the file that it has opened.
    unsafe { new_context(raw, fd, negotiate) }
}

/// `ibv_import_device`. If it fails, the program keeps its file.
pub(crate) unsafe extern "C" fn import_context(
    device: *mut ibv_device,
    fd: c_int,
) -> *mut verbs_context {
    let join = |context: *mut verbs_context| {
        // SAFETY: The context has just been made, and no other thread has it.
        let inner = unsafe { &raw mut (*context).context };
        // SAFETY: As above, and it is this provider's.
        context::check_imported(unsafe { Context::from_raw(inner) }).inspect_err(|_| {
            // SAFETY: As above. Releasing the context then closes no file.
            unsafe { (*inner).cmd_fd = -1 };
        })
    };
    // SAFETY: `ibv_import_device` has found the live device that the program's file is of.
    unsafe { new_context(device, fd, join) }
}

/// # Safety
///
/// `context` must be from `_verbs_init_and_alloc_context`, and must not be used again.
unsafe fn release(context: *mut verbs_context) {
    // SAFETY: The context is initialised, and nothing uses its files any more.
    unsafe { verbs_uninit_context(context) };
    // SAFETY: libibverbs allocated it with `calloc`, and leaves the provider to free it.
    unsafe { free(context.cast()) };
}

/// `ibv_close_device`.
unsafe extern "C" fn free_context(context: *mut ibv_context) {
    let outer = context.wrapping_byte_sub(offset_of!(verbs_context, context));
    // SAFETY: `ibv_close_device` passes the `context` field of what `alloc_context` returned, and
    // the program may not use it again.
    unsafe { release(outer.cast()) };
}
