// SPDX-License-Identifier: GPL-2.0

//! User contexts, and finding the process behind a verb.

use super::slot::{driver, errno, ContextSlot};
use crate::verbs::{Driver, ObjectKind, Udata, User};
use kernel::error::from_err_ptr;
use kernel::fmt::Arguments;
use kernel::mm::virt::VmaNew;
use kernel::prelude::*;
use kext::bindings::{self, ib_device_ops, ib_ucontext, ib_udata};

/// The fixed part of a `struct uverbs_attr_bundle`.
type Bundle = bindings::uverbs_attr_bundle__bindgen_ty_1_uverbs_attr_bundle_hdr;

pub(super) fn install<D: Driver>(ops: &mut ib_device_ops) {
    if D::HAS_ALLOC_CONTEXT {
        ops.alloc_ucontext = Some(alloc_ucontext::<D>);
        ops.dealloc_ucontext = Some(dealloc_ucontext::<D>);
        ops.disassociate_ucontext = Some(disassociate_ucontext);
        ops.mmap = Some(mmap::<D>);
        ops.size_ib_ucontext = ContextSlot::<D>::SIZE;
        ops.set_uverbs_robust_udata(D::ROBUST_UDATA.into());
    }
    if D::HAS_IMPORT_CONTEXT {
        ops.query_ucontext = Some(query_ucontext::<D>);
    }
}

/// # Safety
///
/// `udata` must be what ib_core passed to a verb of a process.
unsafe fn bundle(udata: *mut ib_udata) -> Bundle {
    // SAFETY: Each `udata` that a verb is given is the `driver_udata` of a bundle.
    let header = unsafe { bindings::shim_udata_to_bundle_hdr(udata) };
    // SAFETY: The bundle belongs to this thread until the verb returns.
    unsafe { header.read() }
}

/// # Safety
///
/// `udata` must be what ib_core passed to a verb of a process.
pub(super) unsafe fn user_context(udata: *mut ib_udata) -> Result<*mut ib_ucontext> {
    // SAFETY: The caller guarantees it.
    let bundle = unsafe { bundle(udata) };
    match bundle.context.is_null() {
        // SAFETY: uverbs holds the file, and its `disassociate_srcu`, during each verb.
        true => from_err_ptr(unsafe { bindings::ib_uverbs_get_ucontext_file(bundle.ufile) }),
        false => Ok(bundle.context),
    }
}

/// Passes the reason for refusing a verb of `user` to the driver.
pub(super) fn explainer<'a, D: Driver>(
    driver: &'a D,
    user: Option<&User<'a, D::Context>>,
) -> impl Fn(Arguments<'_>) + use<'a, D> {
    let context = user.map(|user| user.context);
    move |why| driver.explain(context, why)
}

/// The process behind a verb, or none if a kernel consumer has called it. Fails if the device is
/// being removed under a verb that names no object.
///
/// # Safety
///
/// `udata` must be null, or what ib_core passed to a verb of `D` that lasts for `'a`.
pub(super) unsafe fn user<'a, D: Driver>(
    udata: *mut ib_udata,
) -> Result<Option<User<'a, D::Context>>> {
    if udata.is_null() {
        return Ok(None);
    }
    // SAFETY: The `udata` is not null, so the verb is a process's.
    let context = unsafe { user_context(udata) }?;
    Ok(Some(User {
        // SAFETY: `alloc_ucontext` put the value, and a context outlives the verbs of its file.
        context: unsafe { ContextSlot::<D>::get(context) },
        // SAFETY: The caller guarantees that the verb lasts for `'a`.
        data: unsafe { Udata::new(udata) }?,
    }))
}

/// Checks the request, and clears the response, of a verb that has no driver data.
///
/// # Safety
///
/// `udata` must be null, or what ib_core passed to the calling verb.
pub(super) unsafe fn no_driver_data(udata: *mut ib_udata) -> Result {
    if udata.is_null() {
        return Ok(());
    }
    // SAFETY: The `udata` is not null, so it is of the calling verb, which outlasts the value.
    unsafe { Udata::new(udata) }?.request()
}

/// Tells the driver if ib_core is destroying an object that its process has not asked it to, and says
/// whether that process is still alive.
///
/// # Safety
///
/// `udata` must be null, or what ib_core passed to the calling verb of `D`.
pub(super) unsafe fn note_if_forced<D: Driver>(udata: *mut ib_udata, kind: ObjectKind) -> bool {
    if udata.is_null() {
        return false;
    }
    // SAFETY: The `udata` is not null, so it is of a process's verb.
    let bundle = unsafe { bundle(udata) };
    // A command has a method if it came by `ioctl`, and a request if it came by `write`.
    if !bundle.method_elm.is_null() || !bundle.ucore.inbuf.is_null() {
        return false;
    }
    if !bundle.context.is_null() {
        // SAFETY: `alloc_ucontext` put the value, and a context outlives its objects.
        D::abandoned(unsafe { ContextSlot::<D>::get(bundle.context) }, kind);
    }
    // SAFETY: It only reads the flags of the current task.
    !unsafe { bindings::shim_current_is_exiting() }
}

/// # Safety
///
/// `context` must be new.
unsafe extern "C" fn alloc_ucontext<D: Driver>(
    context: *mut ib_ucontext,
    udata: *mut ib_udata,
) -> c_int {
    errno(|| {
        // SAFETY: Only a process makes a context, so it has a `udata` for this verb.
        let data = unsafe { Udata::new(udata) }?;
        // SAFETY: The context is new.
        let value = unsafe { driver::<D>(context) }.alloc_context(data)?;
        // SAFETY: The context is new, so it has room for the value.
        unsafe { ContextSlot::<D>::put(context, value) };
        Ok(())
    })
}

/// # Safety
///
/// `context` must be dying.
unsafe extern "C" fn dealloc_ucontext<D: Driver>(context: *mut ib_ucontext) {
    // SAFETY: The context is dying, so this is the last use of its value.
    drop(unsafe { ContextSlot::<D>::take(context) });
}

/// # Safety
///
/// `context` must be live.
unsafe extern "C" fn query_ucontext<D: Driver>(
    context: *mut ib_ucontext,
    _: *mut bindings::uverbs_attr_bundle,
) -> c_int {
    // SAFETY: The context is live.
    errno(|| D::import_context(unsafe { ContextSlot::<D>::get(context) }))
}

/// Having this lets a device be removed while it is open. Pages that are mapped stay mapped.
extern "C" fn disassociate_ucontext(_: *mut ib_ucontext) {}

/// # Safety
///
/// `context` must be live.
unsafe extern "C" fn mmap<D: Driver>(
    context: *mut ib_ucontext,
    vma: *mut bindings::vm_area_struct,
) -> c_int {
    // SAFETY: The context is live.
    let context = unsafe { ContextSlot::<D>::get(context) };
    // SAFETY: This is called from the file's `mmap`, which is setting the area up.
    let vma = unsafe { VmaNew::from_raw(vma.cast()) };
    // SAFETY: The area is valid, and only this thread can reach it yet.
    let page = unsafe { (*vma.as_ptr()).vm_pgoff } as u64;
    errno(|| D::mmap(context, page << kernel::page::PAGE_SHIFT, vma))
}
