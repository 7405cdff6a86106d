// SPDX-License-Identifier: GPL-2.0

//! The commands of a context: agreeing on the ABI, and querying the device, its port and its clock.

use crate::abi::{self, ClockResponse, ContextRequest, ContextResponse};
use crate::command::{core_only, execute, Message};
use crate::compat::get_context;
use crate::error::{self, check, require, status, Result};
use crate::handle::Handle;
use crate::object::Context;
use crate::sys::*;
use core::ffi::{c_int, CStr};
use core::mem::offset_of;
use core::ptr::{null, null_mut};
use roxidedv::control::Control;

/// Creates the kernel's context, with the extension of the ABI.
///
/// # Safety
///
/// `context` must be a new context for `device`, on which no command has been run.
pub(crate) unsafe fn negotiate(
    context: *mut verbs_context,
    device: Handle<'_, ibv_device>,
) -> Result {
    let mut command = Message::new(ContextRequest {
        magic: abi::EXTENSION_MAGIC,
        version: *abi::EXTENSION_VERSIONS.end(),
    });
    let mut response = Message::<_, ContextResponse>::zeroed();
    // SAFETY: libibverbs has initialised the context, and no other thread has it yet.
    let result = unsafe { execute!(get_context(context), command, response) };
    let (version, ContextResponse { oldest, newest }) = (command.driver.version, response.driver);
    // The response stays zero if the module failed for some other reason.
    if newest != 0 && !(oldest..=newest).contains(&version) {
        explain_mismatch(device, version, oldest, newest);
        return Err(error::EPROTONOSUPPORT);
    }
    result
}

fn explain_mismatch(device: Handle<'_, ibv_device>, version: u32, oldest: u32, newest: u32) {
    const FORMAT: &CStr = c"roxide: %s: the provider has ABI version %u, but the module has \
        versions %u to %u; install both from the same release\n";

    // SAFETY: The handle keeps the device live.
    let name = unsafe { ibv_get_device_name(device.as_ptr()) };
    // SAFETY: libc initialises `stderr`, and a program may not replace it while others print.
    let stream = unsafe { stderr };
    // SAFETY: The arguments are a string and three unsigned integers, as the format says.
    unsafe { fprintf(stream, FORMAT.as_ptr(), name, version, oldest, newest) };
}

/// Joins a context that has been opened already. One that another provider has opened has rings of
/// another layout, and gives `EPROTONOSUPPORT`.
pub(crate) fn check_imported(context: Context<'_>) -> Result {
    // SAFETY: The context is initialised, and the driver data is optional.
    check(unsafe { ibv_cmd_query_context(context.as_ptr(), null_mut()) })?;
    let version = control(context, Control::query_context)?.version;
    require(
        abi::EXTENSION_VERSIONS.contains(&version),
        error::EPROTONOSUPPORT,
    )
}

/// Uses the control method of a context. A module from before there was one gives `EOPNOTSUPP`.
pub(crate) fn control<T>(
    context: Context<'_>,
    call: impl FnOnce(&Control) -> roxidedv::Result<T>,
) -> Result<T> {
    // SAFETY: The context stays open during the call, beyond which the value cannot be kept.
    let control = unsafe { Control::from_raw_fd(context.cmd_fd()) };
    call(&control).map_err(|error| match error.into() {
        error::EPROTONOSUPPORT => error::EOPNOTSUPP,
        other => other,
    })
}

type DeviceResponse = Message<ib_uverbs_ex_query_device_resp, ClockResponse>;

/// # Safety
///
/// `input` must be null or readable, and `attr` must have `size` writable bytes.
unsafe fn query(
    context: Context<'_>,
    input: *const ibv_query_device_ex_input,
    attr: *mut ibv_device_attr_ex,
    size: usize,
) -> Result<DeviceResponse> {
    let mut response = DeviceResponse::zeroed();
    let (context, (start, mut room)) = (context.as_ptr(), response.raw_parts());
    // SAFETY: The response has `room` bytes, and the caller has a valid `input` and `attr`.
    check(unsafe { ibv_cmd_query_device_any(context, input, attr, size, start, &mut room) })?;
    Ok(response)
}

/// Reads the device's clock, and which source it has.
pub(crate) fn query_clock(context: Context<'_>) -> Result<ClockResponse> {
    let mut attr = ibv_device_attr_ex::default();
    let size = size_of_val(&attr);
    // SAFETY: `attr` is a local variable of that size.
    Ok(unsafe { query(context, null(), &mut attr, size) }?.driver)
}

/// Adds XRC and device memory. The kernel's answer leaves them out, since it goes to other providers too.
///
/// # Safety
///
/// `attr` must have `size` initialised and writable bytes, which include `orig_attr`.
unsafe fn add_features(context: Context<'_>, attr: *mut ibv_device_attr_ex, size: usize) -> Result {
    let found = match control(context, Control::query_context) {
        // The module is of a release that has neither.
        Err(error::EOPNOTSUPP) => return Ok(()),
        found => found?,
    };
    // SAFETY: The caller's bytes include `orig_attr`.
    unsafe { (*attr).orig_attr.device_cap_flags |= found.device_flags };
    if size >= offset_of!(ibv_device_attr_ex, max_dm_size) + size_of::<u64>() {
        // SAFETY: They include this field too.
        unsafe { (*attr).max_dm_size = found.max_dm_size.into() };
    }
    if size >= offset_of!(ibv_device_attr_ex, xrc_odp_caps) + size_of::<u32>() {
        // SAFETY: They include this field too.
        unsafe { (*attr).xrc_odp_caps = found.xrc_odp_caps };
    }
    Ok(())
}

/// `ibv_query_device` and `ibv_query_device_ex`.
pub(crate) unsafe extern "C" fn query_device(
    context: *mut ibv_context,
    input: *const ibv_query_device_ex_input,
    attr: *mut ibv_device_attr_ex,
    size: usize,
) -> c_int {
    // SAFETY: Both verbs call the provider of the open context that they are given.
    let context = unsafe { Context::from_raw(context) };
    status(|| {
        // SAFETY: libibverbs passes the program's `input`, and the size of the program's `attr`.
        let version = unsafe { query(context, input, attr, size) }?
            .core
            .base
            .fw_ver;
        let [major, minor, patch] = [32, 16, 0].map(|shift| c_int::from((version >> shift) as u16));
        // SAFETY: The query has initialised `orig_attr`, and fails if there is no room for it.
        let text = unsafe { &mut (*attr).orig_attr.fw_ver };
        let (room, text, format) = (text.len() as _, text.as_mut_ptr(), c"%d.%d.%d".as_ptr());
        // SAFETY: `text` has `room` bytes, and the format takes three integers.
        unsafe { snprintf(text, room, format, major, minor, patch) };
        // SAFETY: The query has initialised that many bytes of the program's `attr`.
        unsafe { add_features(context, attr, size) }
    })
}

/// `ibv_query_port`.
pub(crate) unsafe extern "C" fn query_port(
    context: *mut ibv_context,
    port: u8,
    attr: *mut ibv_port_attr,
) -> c_int {
    let mut command = core_only();
    // SAFETY: `ibv_query_port` passes an open context and a writable `attr`.
    status(|| unsafe { execute!(ibv_cmd_query_port(context, port, attr), command) })
}

/// `ibv_query_rt_values_ex`.
pub(crate) unsafe extern "C" fn query_rt_values(
    context: *mut ibv_context,
    values: *mut ibv_values_ex,
) -> c_int {
    // SAFETY: `ibv_query_rt_values_ex` calls the provider of the open context that it is given.
    let context = unsafe { Context::from_raw(context) };
    // SAFETY: The program sets `comp_mask` to say which values it wants.
    let mask = unsafe { (*values).comp_mask };
    status(|| {
        require(mask & !IBV_VALUES_MASK_RAW_CLOCK == 0, error::EINVAL)?;
        if mask != 0 {
            // Programs written for cards take the whole count from `tv_nsec`.
            let tv_nsec = query_clock(context)?.ticks as _;
            // SAFETY: The program has asked for this field, so its structure has it.
            unsafe { (*values).raw_clock = timespec { tv_sec: 0, tv_nsec } };
        }
        Ok(())
    })
}
