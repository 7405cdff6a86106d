// SPDX-License-Identifier: GPL-2.0

//! XRC domains, for which the provider only passes commands on.

use crate::allocation::Allocator;
use crate::command::{core_only, execute};
use crate::error::pointer;
use crate::object::{self, Object};
use crate::sys::*;
use core::ffi::c_int;

pub(crate) struct Xrcd;

// SAFETY: A `verbs_xrcd` is plain data that starts with an `ibv_xrcd`, and only `open` makes one.
unsafe impl Object for Xrcd {
    type Public = ibv_xrcd;
    type Core = verbs_xrcd;
}

/// `ibv_open_xrcd`.
pub(crate) unsafe extern "C" fn open(
    context: *mut ibv_context,
    attr: *mut ibv_xrcd_init_attr,
) -> *mut ibv_xrcd {
    let (mut command, mut response) = (core_only(), core_only());
    let size = size_of::<verbs_xrcd>() as c_int;
    let init = |xrcd| {
        // SAFETY: `ibv_open_xrcd` passes an open context and its attributes, and `xrcd` is the new core.
        unsafe {
            execute!(
                ibv_cmd_open_xrcd(context, xrcd, size, attr),
                command,
                response
            )
        }?;
        Ok(Xrcd)
    };
    pointer(|| object::create(Allocator::default(), init))
}

/// `ibv_close_xrcd`.
pub(crate) unsafe extern "C" fn close(xrcd: *mut ibv_xrcd) -> c_int {
    // SAFETY: `ibv_close_xrcd` calls the provider of a live domain that the program has finished with.
    unsafe { object::destroy::<Xrcd, _>(xrcd.cast(), ibv_cmd_close_xrcd) }
}
