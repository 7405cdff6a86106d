// SPDX-License-Identifier: GPL-2.0

//! Memory regions and memory windows, for which the provider only passes commands on.

use crate::allocation::Allocator;
use crate::command::{core_only, execute};
use crate::dm::Dm;
use crate::error::{check, pointer, status, Result};
use crate::handle::Handle;
use crate::object::{self, Object, Ref};
use crate::pd::Pd;
use crate::sys::*;
use core::ffi::{c_int, c_uint, c_void};
use core::ptr::null_mut;

pub(crate) struct Mr;
pub(crate) struct Mw;

// SAFETY: A `verbs_mr` is plain data that starts with an `ibv_mr`, and only `create_mr` makes one.
unsafe impl Object for Mr {
    type Public = ibv_mr;
    type Core = verbs_mr;
}

// SAFETY: An `ibv_mw` is plain data, and only `alloc_mw` makes one.
unsafe impl Object for Mw {
    type Public = ibv_mw;
    type Core = ibv_mw;
}

fn create_mr(command: impl FnOnce(*mut verbs_mr) -> Result) -> *mut ibv_mr {
    pointer(|| object::create(Allocator::default(), |mr| command(mr).map(|()| Mr)))
}

/// `ibv_reg_mr` and its variants that take an IOVA.
pub(crate) unsafe extern "C" fn register(
    pd: *mut ibv_pd,
    addr: *mut c_void,
    length: usize,
    iova: u64,
    access: c_int,
) -> *mut ibv_mr {
    let (mut command, mut response) = (core_only(), core_only());
    // SAFETY: `ibv_reg_mr` passes a live PD, and `mr` is the new core. The kernel checks the range.
    create_mr(|mr| unsafe {
        execute!(
            ibv_cmd_reg_mr(pd, addr, length, iova, access, mr),
            command,
            response
        )
    })
}

/// `ibv_reg_dmabuf_mr`.
pub(crate) unsafe extern "C" fn register_dmabuf(
    pd: *mut ibv_pd,
    offset: u64,
    length: usize,
    iova: u64,
    fd: c_int,
    access: c_int,
) -> *mut ibv_mr {
    let no_data = null_mut();
    create_mr(|mr| {
        // SAFETY: `ibv_reg_dmabuf_mr` passes a live PD, `mr` is the new core, and the driver data
        // is optional.
        check(unsafe { ibv_cmd_reg_dmabuf_mr(pd, offset, length, iova, fd, access, mr, no_data) })
    })
}

/// `ibv_reg_dm_mr`.
pub(crate) unsafe extern "C" fn register_dm(
    pd: *mut ibv_pd,
    dm: *mut ibv_dm,
    offset: u64,
    length: usize,
    access: c_uint,
) -> *mut ibv_mr {
    // SAFETY: `ibv_reg_dm_mr` calls the provider of the live PD that it is given.
    let context = unsafe { Ref::<Pd>::from_raw(pd) }.context();
    create_mr(|mr| {
        // SAFETY: The program names live device memory, or none.
        let dm = unsafe { Handle::from_nullable(dm) };
        let dm = context.own::<Dm>(dm)?.as_ptr().cast();
        // SAFETY: The PD and the memory are live and ours, `mr` is the new core, and the driver data is
        // optional.
        check(unsafe { ibv_cmd_reg_dm_mr(pd, dm, offset, length, access, mr, null_mut()) })
    })
}

/// `ibv_import_mr`.
pub(crate) unsafe extern "C" fn import(pd: *mut ibv_pd, handle: u32) -> *mut ibv_mr {
    // SAFETY: `ibv_import_mr` passes a live PD, and `mr` is the new core. The kernel checks the handle.
    create_mr(|mr| check(unsafe { ibv_cmd_query_mr(pd, mr, handle) }))
}

/// `ibv_unimport_mr`.
pub(crate) unsafe extern "C" fn unimport(mr: *mut ibv_mr) {
    // SAFETY: `ibv_unimport_mr` calls the provider of an MR that the program has finished with.
    unsafe { object::free::<Mr>(mr) };
}

/// `ibv_rereg_mr`.
pub(crate) unsafe extern "C" fn reregister(
    mr: *mut verbs_mr,
    flags: c_int,
    pd: *mut ibv_pd,
    addr: *mut c_void,
    length: usize,
    access: c_int,
) -> c_int {
    let (mut command, mut response) = (core_only(), core_only());
    let (flags, iova) = (flags as u32, addr as u64);
    // SAFETY: `ibv_rereg_mr` calls the provider of the live MR that it is given.
    let context = unsafe { Ref::<Mr>::from_raw(mr.cast()) }.context();
    status(|| {
        if flags & IBV_REREG_MR_CHANGE_PD != 0 {
            // SAFETY: With this flag the program names a live PD, or none.
            context.own::<Pd>(unsafe { Handle::from_nullable(pd) })?;
        }
        // SAFETY: The MR is live, and the PD is read only with the flag, when it has been checked.
        unsafe {
            execute!(
                ibv_cmd_rereg_mr(mr, flags, addr, length, iova, access, pd),
                command,
                response
            )
        }
    })
}

/// `ibv_dereg_mr`.
pub(crate) unsafe extern "C" fn deregister(mr: *mut verbs_mr) -> c_int {
    // SAFETY: `ibv_dereg_mr` calls the provider of a live MR that the program has finished with.
    unsafe { object::destroy::<Mr, _>(mr, ibv_cmd_dereg_mr) }
}

/// `ibv_alloc_mw`.
pub(crate) unsafe extern "C" fn alloc_mw(pd: *mut ibv_pd, kind: ibv_mw_type) -> *mut ibv_mw {
    let (mut command, mut response) = (core_only(), core_only());
    let init = |mw| {
        // SAFETY: `ibv_alloc_mw` passes a live PD, and `mw` is the new core.
        unsafe { execute!(ibv_cmd_alloc_mw(pd, kind, mw), command, response) }?;
        Ok(Mw)
    };
    pointer(|| object::create(Allocator::default(), init))
}

/// `ibv_dealloc_mw`.
pub(crate) unsafe extern "C" fn dealloc_mw(mw: *mut ibv_mw) -> c_int {
    // SAFETY: `ibv_dealloc_mw` calls the provider of a live MW that the program has finished with.
    unsafe { object::destroy::<Mw, _>(mw, ibv_cmd_dealloc_mw) }
}
