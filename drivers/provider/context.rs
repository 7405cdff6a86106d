// SPDX-License-Identifier: GPL-2.0

//! Opening a device, and asking about it.

use crate::abi::{self, ClockResponse, ContextRequest, ContextResponse};
use crate::command::{plain, Message};
use crate::error::{self, check, pointer, require, status, Errno, Result};
use crate::sys::*;
use crate::{ah, cq, domain, memory, poll, qp, receive, send, srq};
use core::ffi::{c_int, c_void};
use core::mem::offset_of;
use core::ptr::{null, null_mut};

const OPERATIONS: verbs_context_ops = verbs_context_ops {
    advise_mr: Some(ibv_cmd_advise_mr),
    alloc_mw: Some(memory::alloc_window),
    alloc_parent_domain: Some(domain::alloc_parent),
    alloc_pd: Some(domain::alloc),
    alloc_td: Some(domain::alloc_thread),
    attach_mcast: Some(ibv_cmd_attach_mcast),
    bind_mw: Some(send::bind_window),
    create_ah: Some(ah::create),
    create_cq: Some(cq::create),
    create_cq_ex: Some(cq::create_extended),
    create_qp: Some(qp::create),
    create_qp_ex: Some(qp::create_extended),
    create_srq: Some(srq::create),
    create_srq_ex: Some(srq::create_extended),
    dealloc_mw: Some(memory::dealloc_window),
    dealloc_pd: Some(domain::dealloc),
    dealloc_td: Some(domain::dealloc_thread),
    dereg_mr: Some(memory::deregister),
    destroy_ah: Some(ah::destroy),
    destroy_cq: Some(cq::destroy),
    destroy_qp: Some(qp::destroy),
    destroy_srq: Some(srq::destroy),
    detach_mcast: Some(ibv_cmd_detach_mcast),
    free_context: Some(close),
    modify_cq: Some(cq::modify),
    modify_qp: Some(qp::modify),
    modify_srq: Some(srq::modify),
    poll_cq: Some(poll::poll),
    post_recv: Some(receive::post),
    post_send: Some(send::post),
    post_srq_recv: Some(receive::post_shared),
    query_device_ex: Some(query_device),
    query_port: Some(query_port),
    query_qp: Some(qp::query),
    query_rt_values: Some(query_time),
    query_srq: Some(srq::query),
    reg_dmabuf_mr: Some(memory::register_dmabuf),
    reg_mr: Some(memory::register),
    req_notify_cq: Some(ibv_cmd_req_notify_cq),
    rereg_mr: Some(memory::reregister),
    resize_cq: Some(cq::resize),
    // SAFETY: These are null, for which libibverbs answers `EOPNOTSUPP`.
    ..unsafe { core::mem::zeroed() }
};

pub(crate) unsafe extern "C" fn open(
    device: *mut ibv_device,
    file: c_int,
    _: *mut c_void,
) -> *mut verbs_context {
    // SAFETY: By the contract. The context owns `file`, and is freed only if it is not returned.
    pointer(|| unsafe {
        let size = size_of::<verbs_context>();
        let context: *mut verbs_context =
            _verbs_init_and_alloc_context(device, file, size, null_mut(), RDMA_DRIVER_RXE).cast();
        require(!context.is_null(), Errno::last())?;
        negotiate(context).inspect_err(|_| close(&raw mut (*context).context))?;
        verbs_set_ops(context, &OPERATIONS);
        Ok(context)
    })
}

unsafe fn negotiate(context: *mut verbs_context) -> Result {
    let mut command = Message::new(ContextRequest {
        magic: abi::EXTENSION_MAGIC,
        version: *abi::EXTENSION_VERSIONS.end(),
    });
    let mut response = Message::<_, ContextResponse>::blank();
    // SAFETY: By the contract, and the buffers have these sizes.
    let result = check(unsafe {
        ibv_cmd_get_context(
            context,
            command.start(),
            command.size(),
            response.start(),
            response.size(),
        )
    });
    let (version, ContextResponse { oldest, newest }) = (command.driver.version, response.driver);
    // The response stays zero if the module failed for some other reason.
    if newest != 0 && !(oldest..=newest).contains(&version) {
        // SAFETY: The arguments are those that the format names.
        unsafe {
            fprintf(
                stderr,
                c"roxide: %s: the provider has ABI version %u, but the module has versions %u to %u; \
                  install both from the same release\n"
                    .as_ptr(),
                &raw const (*(*context).context.device).name,
                version,
                oldest,
                newest,
            )
        };
        return Err(error::EPROTONOSUPPORT);
    }
    result
}

unsafe extern "C" fn close(context: *mut ibv_context) {
    // SAFETY: It is inside a `verbs_context` that `open` had allocated.
    unsafe {
        let whole = context.byte_sub(offset_of!(verbs_context, context));
        verbs_uninit_context(whole.cast());
        free(whole.cast());
    }
}

type DeviceResponse = Message<ib_uverbs_ex_query_device_resp, ClockResponse>;

/// `attributes` has `size` bytes.
unsafe fn query(
    context: *mut ibv_context,
    input: *const ibv_query_device_ex_input,
    attributes: *mut ibv_device_attr_ex,
    size: usize,
) -> Result<DeviceResponse> {
    let mut response = DeviceResponse::blank();
    let mut room = response.size();
    // SAFETY: By the contract, and the response has that size.
    check(unsafe {
        ibv_cmd_query_device_any(
            context,
            input,
            attributes,
            size,
            response.start(),
            &mut room,
        )
    })?;
    Ok(response)
}

pub(crate) unsafe fn clock(context: *mut ibv_context) -> Result<ClockResponse> {
    let mut attributes = ibv_device_attr_ex::default();
    let size = size_of_val(&attributes);
    // SAFETY: By the contract.
    Ok(unsafe { query(context, null(), &mut attributes, size) }?.driver)
}

unsafe extern "C" fn query_device(
    context: *mut ibv_context,
    input: *const ibv_query_device_ex_input,
    attributes: *mut ibv_device_attr_ex,
    size: usize,
) -> c_int {
    // SAFETY: By the contract. The query fails unless there is room for `orig_attr`.
    status(|| unsafe {
        let version = query(context, input, attributes, size)?.core.base.fw_ver;
        let text = &mut (*attributes).orig_attr.fw_ver;
        let [major, minor, patch] = [32, 16, 0].map(|shift| c_int::from((version >> shift) as u16));
        let format = c"%d.%d.%d".as_ptr();
        snprintf(
            text.as_mut_ptr(),
            text.len() as _,
            format,
            major,
            minor,
            patch,
        );
        Ok(())
    })
}

unsafe extern "C" fn query_port(
    context: *mut ibv_context,
    port: u8,
    attributes: *mut ibv_port_attr,
) -> c_int {
    let mut command = plain();
    // SAFETY: By the contract, and the command has that size.
    unsafe { ibv_cmd_query_port(context, port, attributes, command.start(), command.size()) }
}

unsafe extern "C" fn query_time(context: *mut ibv_context, values: *mut ibv_values_ex) -> c_int {
    // SAFETY: By the contract.
    let values = unsafe { &mut *values };
    status(|| {
        require(
            values.comp_mask & !IBV_VALUES_MASK_RAW_CLOCK == 0,
            error::EINVAL,
        )?;
        if values.comp_mask != 0 {
            // Programs written for cards take the whole count from `tv_nsec`.
            values.raw_clock = timespec {
                tv_sec: 0,
                // SAFETY: By the contract.
                tv_nsec: unsafe { clock(context) }?.ticks as _,
            };
        }
        Ok(())
    })
}
