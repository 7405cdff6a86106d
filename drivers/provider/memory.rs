// SPDX-License-Identifier: GPL-2.0

//! Memory regions and windows, for which the provider only passes commands on.

use crate::command::plain;
use crate::domain;
use crate::error::{check, pointer, status};
use crate::object::{self, Home, Object};
use crate::sys::*;
use core::ffi::{c_int, c_void};
use core::ptr::null_mut;

struct Region;
struct Window;

impl Object for Region {
    type Core = verbs_mr;
}

impl Object for Window {
    type Core = ibv_mw;
}

fn new_region(command: impl FnOnce(*mut verbs_mr) -> c_int) -> *mut ibv_mr {
    let init = |mr| check(command(mr)).map(|()| Region);
    pointer(|| object::create(Home::default(), init)).cast()
}

pub(crate) unsafe extern "C" fn register(
    pd: *mut ibv_pd,
    address: *mut c_void,
    length: usize,
    iova: u64,
    access: c_int,
) -> *mut ibv_mr {
    let (mut command, mut response) = (plain(), plain());
    // SAFETY: By the contract, and the buffers have these sizes.
    new_region(|mr| unsafe {
        ibv_cmd_reg_mr(
            pd,
            address,
            length,
            iova,
            access,
            mr,
            command.start(),
            command.size(),
            response.start(),
            response.size(),
        )
    })
}

pub(crate) unsafe extern "C" fn register_dmabuf(
    pd: *mut ibv_pd,
    offset: u64,
    length: usize,
    iova: u64,
    file: c_int,
    access: c_int,
) -> *mut ibv_mr {
    // SAFETY: By the contract.
    new_region(|mr| unsafe {
        ibv_cmd_reg_dmabuf_mr(pd, offset, length, iova, file, access, mr, null_mut())
    })
}

pub(crate) unsafe extern "C" fn reregister(
    mr: *mut verbs_mr,
    flags: c_int,
    pd: *mut ibv_pd,
    address: *mut c_void,
    length: usize,
    access: c_int,
) -> c_int {
    let (mut command, mut response, flags) = (plain(), plain(), flags as u32);
    // SAFETY: By the contract, and the buffers have these sizes.
    status(|| unsafe {
        if flags & IBV_REREG_MR_CHANGE_PD != 0 {
            domain::check_owner((*mr).ibv_mr.context, pd)?;
        }
        check(ibv_cmd_rereg_mr(
            mr,
            flags,
            address,
            length,
            address as u64,
            access,
            pd,
            command.start(),
            command.size(),
            response.start(),
            response.size(),
        ))
    })
}

pub(crate) unsafe extern "C" fn deregister(mr: *mut verbs_mr) -> c_int {
    // SAFETY: By the contract.
    unsafe { object::destroy::<Region>(mr, ibv_cmd_dereg_mr(mr)) }
}

pub(crate) unsafe extern "C" fn alloc_window(pd: *mut ibv_pd, kind: ibv_mw_type) -> *mut ibv_mw {
    let (mut command, mut response) = (plain(), plain());
    let init = |mw| {
        // SAFETY: By the contract, and the buffers have these sizes.
        check(unsafe {
            ibv_cmd_alloc_mw(
                pd,
                kind,
                mw,
                command.start(),
                command.size(),
                response.start(),
                response.size(),
            )
        })?;
        Ok(Window)
    };
    pointer(|| object::create(Home::default(), init))
}

pub(crate) unsafe extern "C" fn dealloc_window(mw: *mut ibv_mw) -> c_int {
    // SAFETY: By the contract.
    unsafe { object::destroy::<Window>(mw, ibv_cmd_dealloc_mw(mw)) }
}
