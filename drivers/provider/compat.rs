// SPDX-License-Identifier: GPL-2.0

//! The functions that differ between versions of libibverbs' private interface, in their oldest
//! form. `build.rs` finds which arguments each has gained. All of those are optional.

use crate::sys::*;
use core::ffi::c_int;

/// # Safety
///
/// As for `ibv_cmd_get_context`.
pub(crate) unsafe fn get_context(
    context: *mut verbs_context,
    command: *mut ibv_get_context,
    command_size: usize,
    response: *mut ib_uverbs_get_context_resp,
    response_size: usize,
) -> c_int {
    // SAFETY: The caller vouches for its arguments, and the array of files may be null.
    unsafe {
        ibv_cmd_get_context(
            context,
            command,
            command_size,
            #[cfg(has_fd_arr)]
            core::ptr::null_mut(),
            response,
            response_size,
        )
    }
}

/// # Safety
///
/// As for `ibv_cmd_create_cq_ex`.
#[expect(clippy::too_many_arguments)]
pub(crate) unsafe fn create_cq_ex(
    context: *mut ibv_context,
    attr: *const ibv_cq_init_attr_ex,
    cq: *mut verbs_cq,
    command: *mut ibv_create_cq_ex,
    command_size: usize,
    response: *mut ib_uverbs_ex_create_cq_resp,
    response_size: usize,
    flags: u32,
) -> c_int {
    // SAFETY: The caller vouches for its arguments, and the provider's attributes may be null.
    unsafe {
        ibv_cmd_create_cq_ex(
            context,
            attr,
            #[cfg(has_prov_attr)]
            core::ptr::null_mut(),
            cq,
            command,
            command_size,
            response,
            response_size,
            flags,
        )
    }
}
