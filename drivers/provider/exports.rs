// SPDX-License-Identifier: GPL-2.0

//! The functions of `<infiniband/roxidedv.h>`. Their objects may be any provider's.

use crate::error::{self, pointer, require, status, Result};
use crate::sys::*;
use crate::{ah, context, cq, device, poll, qp};
use core::ffi::c_int;
use roxidedv::library::DeviceAttributes;
use roxidedv::RawRing;

unsafe fn check_ours(context: *mut ibv_context) -> Result {
    // SAFETY: By the contract.
    let is_ours = unsafe { device::is_ours((*context).device) };
    require(is_ours, error::EOPNOTSUPP)
}

/// Fills a caller's structure, whose `size` may be that of a later version. Null asks for nothing.
unsafe fn answer<T>(to: *mut T, size: usize, value: impl FnOnce() -> Result<T>) -> Result {
    require(size >= size_of::<T>(), error::EINVAL)?;
    if !to.is_null() {
        let value = value()?;
        // SAFETY: By the contract, it has `size` bytes.
        unsafe {
            to.cast::<u8>().write_bytes(0, size);
            to.write(value);
        }
    }
    Ok(())
}

#[no_mangle]
unsafe extern "C" fn roxidedv_is_supported(device: *mut ibv_device) -> bool {
    // SAFETY: By the contract.
    unsafe { device::is_ours(device) }
}

#[no_mangle]
unsafe extern "C" fn roxidedv_query_device(
    context: *mut ibv_context,
    attributes: *mut DeviceAttributes,
    size: usize,
) -> c_int {
    // SAFETY: By the contract, and it is ours.
    status(|| unsafe {
        check_ours(context)?;
        answer(attributes, size, || {
            let clock_source = context::clock(context)?.source;
            Ok(DeviceAttributes { clock_source })
        })
    })
}

#[no_mangle]
unsafe extern "C" fn roxidedv_create_cq(
    context: *mut ibv_context,
    attr: *mut ibv_cq_init_attr_ex,
    flags: u32,
) -> *mut ibv_cq_ex {
    // SAFETY: By the contract, and it is ours.
    pointer(|| unsafe {
        check_ours(context)?;
        let cq = cq::new(context, attr, flags)?;
        verbs_init_cq(cq.cast(), context, (*attr).channel, (*attr).cq_context);
        Ok(cq)
    })
}

#[no_mangle]
unsafe extern "C" fn roxidedv_wc_stamp_is_converted(cq: *mut ibv_cq_ex) -> bool {
    // SAFETY: By the contract it is being polled, and it is ours.
    unsafe { check_ours((*cq).context).is_ok() && poll::current(cq).stamp_is_converted }
}

#[no_mangle]
unsafe extern "C" fn roxidedv_create_qp(
    context: *mut ibv_context,
    attr: *mut ibv_qp_init_attr_ex,
    flags: u32,
) -> *mut ibv_qp {
    // SAFETY: By the contract, and it is ours.
    pointer(|| unsafe {
        check_ours(context)?;
        qp::new_extended(context, attr, flags)
    })
}

#[no_mangle]
unsafe extern "C" fn roxidedv_get_ah_number(ah: *mut ibv_ah, number: *mut u32) -> c_int {
    // SAFETY: By the contract, and it is ours.
    status(|| unsafe {
        check_ours((*ah).context)?;
        answer(number, size_of::<u32>(), || Ok(ah::number(ah)))
    })
}

#[no_mangle]
unsafe extern "C" fn roxidedv_get_qp_rings(
    qp: *mut ibv_qp,
    send: *mut RawRing,
    receive: *mut RawRing,
    size: usize,
) -> c_int {
    // SAFETY: By the contract, and it is ours.
    status(|| unsafe {
        check_ours((*qp).context)?;
        let qp = qp::state(qp);
        answer(send, size, || Ok(qp.sends.with(|queue| queue.raw())))?;
        answer(receive, size, || match &qp.receives {
            Some(receives) => Ok(receives.with(|queue| queue.raw())),
            None => Ok(RawRing::NONE),
        })
    })
}

#[no_mangle]
unsafe extern "C" fn roxidedv_get_cq_ring(
    cq: *mut ibv_cq,
    ring: *mut RawRing,
    size: usize,
) -> c_int {
    // SAFETY: By the contract, and it is ours.
    status(|| unsafe {
        check_ours((*cq).context)?;
        answer(ring, size, || cq::poller(cq).with(cq::Poller::expose))
    })
}
