// SPDX-License-Identifier: GPL-2.0

//! Registers the provider with libibverbs when the library is loaded, and claims roxide's devices.

use crate::handle::Handle;
use crate::sys::*;
use crate::{abi, ops};

/// A table for libibverbs, whose raw pointers would otherwise keep it from being a `static`.
struct Table<T>(T);

// SAFETY: Neither table ever changes, and their pointers are to functions and constant data.
unsafe impl<T> Sync for Table<T> {}

/// Providers that match by driver id are tried first, so this must do so to come before rxe's.
static MATCH_TABLE: Table<[verbs_match_ent; 2]> = {
    // SAFETY: An entry has only integers and raw pointers. One that is zero ends the table.
    let mut table: [verbs_match_ent; 2] = unsafe { core::mem::zeroed() };
    let [entry, _] = &mut table;
    entry.kind = VERBS_MATCH_DRIVER_ID as u8;
    entry.u.driver_id = RDMA_DRIVER_RXE as u64;
    Table(table)
};

static DEVICE_OPS: Table<verbs_device_ops> = Table(verbs_device_ops {
    name: c"roxide".as_ptr(),
    match_min_abi_version: abi::VERSION,
    match_max_abi_version: abi::VERSION,
    match_table: MATCH_TABLE.0.as_ptr(),
    match_device: Some(match_device),
    alloc_device: Some(alloc_device),
    uninit_device: Some(uninit_device),
    alloc_context: Some(ops::alloc_context),
    import_context: Some(ops::import_context),
    // SAFETY: The other fields are raw or optional pointers, which may be null.
    ..unsafe { core::mem::zeroed() }
});

#[used]
#[link_section = ".init_array"]
static ON_LOAD: extern "C" fn() = register;

extern "C" fn register() {
    // SAFETY: libibverbs keeps the pointer, and the table is static in a library that is linked
    // with `-z nodelete`.
    unsafe { verbs_register_driver(&DEVICE_OPS.0) };
}

/// Tells roxide's devices from rxe's, which have the same driver id, by their `hca_type`.
unsafe extern "C" fn match_device(device: *mut verbs_sysfs_dev) -> bool {
    // SAFETY: libibverbs passes the description of a device that it has found.
    let folder = unsafe { &raw const (*device).ibdev_path }.cast();
    let (file, mut text) = (c"hca_type".as_ptr(), [0u8; 16]);
    // SAFETY: `folder` and `file` are C strings, and `text` has that size.
    let length = unsafe { ibv_read_sysfs_file(folder, file, text.as_mut_ptr().cast(), text.len()) };
    usize::try_from(length).is_ok_and(|length| text.get(..length) == Some(abi::HCA_TYPE.as_bytes()))
}

unsafe extern "C" fn alloc_device(_: *mut verbs_sysfs_dev) -> *mut verbs_device {
    // SAFETY: `calloc` accepts any size.
    unsafe { calloc(1, size_of::<verbs_device>() as _) }.cast()
}

unsafe extern "C" fn uninit_device(device: *mut verbs_device) {
    // SAFETY: libibverbs passes what `alloc_device` returned, after dropping its last reference.
    unsafe { free(device.cast()) };
}

/// Whether this provider serves `device`.
pub(crate) fn is_ours(device: Handle<'_, ibv_device>) -> bool {
    core::ptr::eq(device.provider(), &DEVICE_OPS.0)
}
