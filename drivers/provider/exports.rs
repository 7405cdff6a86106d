// SPDX-License-Identifier: GPL-2.0

//! The direct verbs of `<infiniband/roxidedv.h>`.
//!
//! A program calls these without going through libibverbs, so an object may be any provider's.

use crate::ah::Ah;
use crate::cq::{self, Cq};
use crate::error::{self, pointer, require, status, Result};
use crate::handle::Handle;
use crate::object::{Context, Object, Ref};
use crate::qp::{self, Qp};
use crate::sys::*;
use crate::{context, device};
use core::ffi::{c_char, c_int, CStr};
use roxidedv::control::{Listing, Totals};
use roxidedv::library::DeviceAttributes;
use roxidedv::RawRing;

/// Fails with `EOPNOTSUPP` if the context is another provider's.
fn our_context(context: Handle<'_, ibv_context>) -> Result<Context<'_>> {
    require(device::is_ours(context.device()), error::EOPNOTSUPP)?;
    // SAFETY: The handle keeps the context open, and the provider of its device made it.
    Ok(unsafe { Context::from_raw(context.as_ptr()) })
}

/// Fails with `EOPNOTSUPP` if the object is another provider's.
fn our_object<T: Object>(object: Handle<'_, T::Public>) -> Result<Ref<'_, T>> {
    our_context(object.context())?.own(Some(object))
}

/// Fills in a program's structure, whose `size` may be that of a later version. If `to` is null the
/// program does not want the value, which is then not computed.
///
/// # Safety
///
/// `to` must be null, or be aligned and have `size` writable bytes.
unsafe fn copy_out<T>(to: *mut T, size: usize, value: impl FnOnce() -> Result<T>) -> Result {
    require(size >= size_of::<T>(), error::EINVAL)?;
    if !to.is_null() {
        let value = value()?;
        // SAFETY: `to` is not null, so it has `size` writable bytes.
        unsafe { to.cast::<u8>().write_bytes(0, size) };
        // SAFETY: `to` is aligned, and `size` is at least that of a `T`.
        unsafe { to.write(value) };
    }
    Ok(())
}

#[no_mangle]
unsafe extern "C" fn roxidedv_is_supported(device: *mut ibv_device) -> bool {
    // SAFETY: The program passes a device from a list that it has not freed, or one that it has
    // open.
    device::is_ours(unsafe { Handle::from_raw(device) })
}

#[no_mangle]
unsafe extern "C" fn roxidedv_query_device(
    context: *mut ibv_context,
    attr: *mut DeviceAttributes,
    size: usize,
) -> c_int {
    // SAFETY: The program passes the open context that it asks about.
    let context = unsafe { Handle::from_raw(context) };
    status(|| {
        let context = our_context(context)?;
        let query = || {
            let clock_source = context::query_clock(context)?.source;
            Ok(DeviceAttributes { clock_source })
        };
        // SAFETY: The header requires `size` to be that of the program's `attr`.
        unsafe { copy_out(attr, size, query) }
    })
}

#[no_mangle]
unsafe extern "C" fn roxidedv_add_faults(context: *mut ibv_context, rules: *const c_char) -> c_int {
    // SAFETY: The program passes an open context.
    let context = unsafe { Handle::from_raw(context) };
    status(|| {
        require(!rules.is_null(), error::EINVAL)?;
        // SAFETY: The program passes a string, which stays unchanged during the call.
        let rules = unsafe { CStr::from_ptr(rules) }.to_bytes();
        context::control(our_context(context)?, |control| control.add_rules(rules))
    })
}

#[no_mangle]
unsafe extern "C" fn roxidedv_set_strict(context: *mut ibv_context, on: bool, seed: u64) -> c_int {
    // SAFETY: The program passes an open context.
    let context = unsafe { Handle::from_raw(context) };
    status(|| {
        context::control(our_context(context)?, |control| {
            control.set_strict(on.then_some(seed))
        })
    })
}

/// Writes as much of a listing as fits, and then a NUL.
///
/// # Safety
///
/// `context` must be open, and `text` must be null or have `size` writable bytes.
unsafe fn read(
    context: *mut ibv_context,
    listing: Listing,
    text: *mut c_char,
    size: usize,
) -> Result<Totals> {
    // SAFETY: The caller passes an open context.
    let context = our_context(unsafe { Handle::from_raw(context) })?;
    let mut room: &mut [u8] = &mut [];
    if !text.is_null() && size != 0 {
        // No listing is this long, so the rest of a larger buffer is left alone.
        let size = size.min(1 << 16);
        // SAFETY: `text` has that many writable bytes.
        unsafe { text.write_bytes(0, size) };
        // SAFETY: They have just been initialised, and the last is left as the NUL.
        room = unsafe { core::slice::from_raw_parts_mut(text.cast(), size - 1) };
    }
    context::control(context, |control| control.read(listing, room))
}

#[no_mangle]
unsafe extern "C" fn roxidedv_list_faults(
    context: *mut ibv_context,
    text: *mut c_char,
    size: usize,
) -> c_int {
    // SAFETY: The header requires an open context, and `size` to be that of `text`.
    status(|| unsafe { read(context, Listing::Rules, text, size) }.map(drop))
}

#[no_mangle]
unsafe extern "C" fn roxidedv_get_causes(
    context: *mut ibv_context,
    text: *mut c_char,
    size: usize,
) -> c_int {
    // SAFETY: The header requires an open context, and `size` to be that of `text`.
    status(|| unsafe { read(context, Listing::Causes, text, size) }.map(drop))
}

#[no_mangle]
unsafe extern "C" fn roxidedv_get_reports(
    context: *mut ibv_context,
    count: *mut u64,
    text: *mut c_char,
    size: usize,
) -> c_int {
    status(|| {
        // SAFETY: The header requires an open context, and `size` to be that of `text`.
        let totals = unsafe { read(context, Listing::Reports, text, size) }?;
        // SAFETY: `count` is null, or the program's place for the result.
        unsafe { copy_out(count, size_of::<u64>(), || Ok(totals.reports)) }
    })
}

#[no_mangle]
unsafe extern "C" fn roxidedv_create_cq(
    raw: *mut ibv_context,
    attr: *mut ibv_cq_init_attr_ex,
    flags: u32,
) -> *mut ibv_cq_ex {
    // SAFETY: The program passes an open context, as it would to `ibv_create_cq_ex`.
    let context = unsafe { Handle::from_raw(raw) };
    pointer(|| {
        let context = our_context(context)?;
        // SAFETY: The header requires of `attr` what `ibv_create_cq_ex` does.
        let cq = unsafe { cq::new(context, attr, flags) }?;
        // SAFETY: Every version of the structure has `channel`.
        let channel = unsafe { (*attr).channel };
        // SAFETY: Every version of the structure has `cq_context`.
        let cq_context = unsafe { (*attr).cq_context };
        // SAFETY: The CQ is new, and its channel is live or null. Nothing has initialised it,
        // because the program did not call through libibverbs.
        unsafe { verbs_init_cq(cq, raw, channel, cq_context) };
        Ok(cq.cast())
    })
}

#[no_mangle]
unsafe extern "C" fn roxidedv_wc_stamp_is_converted(cq: *mut ibv_cq_ex) -> bool {
    // SAFETY: The program passes the CQ that it is polling, which starts with an `ibv_cq`.
    let context = unsafe { Handle::from_raw(cq.cast::<ibv_cq>()) }.context();
    // SAFETY: The CQ is ours, and the header allows this call only while it is being polled.
    our_context(context).is_ok() && unsafe { cq::polled(cq) }.current.stamp_is_converted
}

#[no_mangle]
unsafe extern "C" fn roxidedv_create_qp(
    context: *mut ibv_context,
    attr: *mut ibv_qp_init_attr_ex,
    flags: u32,
) -> *mut ibv_qp {
    // SAFETY: The program passes an open context, as it would to `ibv_create_qp_ex`.
    let context = unsafe { Handle::from_raw(context) };
    pointer(|| {
        let context = our_context(context)?;
        // SAFETY: The header requires of `attr` what `ibv_create_qp_ex` does.
        unsafe { qp::new_ex(context, attr, flags) }
    })
}

#[no_mangle]
unsafe extern "C" fn roxidedv_get_ah_number(ah: *mut ibv_ah, number: *mut u32) -> c_int {
    // SAFETY: The program passes the live AH whose number it wants.
    let ah = unsafe { Handle::from_raw(ah) };
    status(|| {
        let ah = our_object::<Ah>(ah)?;
        // SAFETY: `number` is the program's place for the result.
        unsafe { copy_out(number, size_of::<u32>(), || Ok(ah.number)) }
    })
}

#[no_mangle]
unsafe extern "C" fn roxidedv_get_qp_rings(
    qp: *mut ibv_qp,
    send: *mut RawRing,
    receive: *mut RawRing,
    size: usize,
) -> c_int {
    // SAFETY: The program passes the live QP whose rings it wants.
    let qp = unsafe { Handle::from_raw(qp) };
    status(|| {
        let qp = our_object::<Qp>(qp)?;
        let sq = || Ok(qp.sq.as_ref().map_or(RawRing::NONE, |sq| sq.lock().raw()));
        let rq = || Ok(qp.rq.as_ref().map_or(RawRing::NONE, |rq| rq.lock().raw()));
        // SAFETY: The header requires `send` to be null, or to have `size` bytes.
        unsafe { copy_out(send, size, sq) }?;
        // SAFETY: The header requires `receive` to be null, or to have `size` bytes.
        unsafe { copy_out(receive, size, rq) }
    })
}

#[no_mangle]
unsafe extern "C" fn roxidedv_get_cq_ring(
    cq: *mut ibv_cq,
    ring: *mut RawRing,
    size: usize,
) -> c_int {
    // SAFETY: The program passes the live CQ whose ring it wants.
    let cq = unsafe { Handle::from_raw(cq) };
    status(|| {
        let cq = our_object::<Cq>(cq)?;
        let expose = || cq.ring.lock().expose();
        // SAFETY: The header requires `size` to be that of the program's `ring`.
        unsafe { copy_out(ring, size, expose) }
    })
}
