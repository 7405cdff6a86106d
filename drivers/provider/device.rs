// SPDX-License-Identifier: GPL-2.0

//! Registering with libibverbs, and claiming roxide's devices.

use crate::sys::*;
use crate::{abi, context};
use core::ffi::c_int;

struct Constant<T>(T);

// SAFETY: It is used only for tables that never change, and that point only to others like them.
unsafe impl<T> Sync for Constant<T> {}

/// Providers that match by driver id are tried first, so this must do so to come before rxe's.
static MATCHES: Constant<[verbs_match_ent; 2]> = {
    // SAFETY: All zeros are the entry that ends a table.
    let mut table: [verbs_match_ent; 2] = unsafe { core::mem::zeroed() };
    let [entry, _] = &mut table;
    entry.kind = VERBS_MATCH_DRIVER_ID as u8;
    entry.u.driver_id = RDMA_DRIVER_RXE as u64;
    Constant(table)
};

static OPERATIONS: Constant<verbs_device_ops> = Constant(verbs_device_ops {
    name: c"roxide".as_ptr(),
    match_min_abi_version: abi::VERSION,
    match_max_abi_version: abi::VERSION,
    match_table: MATCHES.0.as_ptr(),
    match_device: Some(matches),
    alloc_device: Some(allocate),
    uninit_device: Some(release),
    alloc_context: Some(context::open),
    // SAFETY: The other fields are optional.
    ..unsafe { core::mem::zeroed() }
});

#[used]
#[link_section = ".init_array"]
static ON_LOAD: extern "C" fn() = register;

extern "C" fn register() {
    // SAFETY: The table is static.
    unsafe { verbs_register_driver(&OPERATIONS.0) };
}

/// rxe's devices have the same driver id.
unsafe extern "C" fn matches(device: *mut verbs_sysfs_dev) -> bool {
    let mut text = [0u8; 16];
    // SAFETY: By the contract the path is a string, and `text` has that size.
    let length: c_int = unsafe {
        let folder = (&raw const (*device).ibdev_path).cast();
        let file = c"hca_type".as_ptr();
        ibv_read_sysfs_file(folder, file, text.as_mut_ptr().cast(), text.len())
    };
    usize::try_from(length).is_ok_and(|length| text.get(..length) == Some(abi::HCA_TYPE.as_bytes()))
}

unsafe extern "C" fn allocate(_: *mut verbs_sysfs_dev) -> *mut verbs_device {
    // SAFETY: It may be called with any size.
    unsafe { calloc(1, size_of::<verbs_device>() as _).cast() }
}

unsafe extern "C" fn release(device: *mut verbs_device) {
    // SAFETY: It came from `allocate`, and libibverbs is done with it.
    unsafe { free(device.cast()) };
}

/// # Safety
///
/// `device` must be a live device of any provider.
pub(crate) unsafe fn is_ours(device: *mut ibv_device) -> bool {
    // SAFETY: Every device is the start of a `verbs_device`.
    let operations = unsafe { (*device.cast::<verbs_device>()).ops };
    core::ptr::eq(operations, &OPERATIONS.0)
}
