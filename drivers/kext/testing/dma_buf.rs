// SPDX-License-Identifier: GPL-2.0

//! A dma-buf with no memory behind it. It is exported in process context.

use crate::bindings::{self, dma_buf_attachment, dma_data_direction, sg_table};
use crate::compat::EOPNOTSUPP;
use kernel::error::{from_err_ptr, to_result};
use kernel::prelude::*;

extern "C" fn map(_: *mut dma_buf_attachment, _: dma_data_direction) -> *mut sg_table {
    EOPNOTSUPP.to_ptr()
}

extern "C" fn unmap(_: *mut dma_buf_attachment, _: *mut sg_table, _: dma_data_direction) {}

extern "C" fn release(_: *mut bindings::dma_buf) {}

const OPS: &bindings::dma_buf_ops = &bindings::dma_buf_ops {
    map_dma_buf: Some(map),
    unmap_dma_buf: Some(unmap),
    release: Some(release),
    // SAFETY: The other members are optional function pointers, for which zero is `None`.
    ..unsafe { core::mem::zeroed() }
};

/// Gives the calling process a dma-buf of one page that the CPU cannot map, and returns its number.
#[inline]
pub fn export_unmappable() -> Result<c_int> {
    let flags = kernel::fs::file::flags::O_RDWR as c_int;
    let info = bindings::dma_buf_export_info {
        exp_name: c"unmappable".as_char_ptr(),
        owner: crate::compat::THIS_MODULE.as_ptr().cast(),
        ops: OPS,
        size: kernel::page::PAGE_SIZE,
        flags,
        // The pointer must not be null, but nothing dereferences it.
        priv_: core::ptr::dangling_mut(),
        ..Default::default()
    };
    // SAFETY: The name and the operations last as long as the module, which the buffer pins.
    let buffer = from_err_ptr(unsafe { bindings::dma_buf_export(&info) })?;
    // SAFETY: The buffer is valid. If this succeeds, the file descriptor takes over the reference.
    let fd = unsafe { bindings::dma_buf_fd(buffer, flags) };
    // SAFETY: There is no file descriptor, so the reference is still this function's.
    to_result(fd).inspect_err(|_| unsafe { bindings::dma_buf_put(buffer) })?;
    Ok(fd)
}
