// SPDX-License-Identifier: GPL-2.0

//! Creating, changing and destroying completion queues.

mod poll;
mod state;

pub(crate) use poll::{poll_cq, polled};
pub(crate) use state::Cq;

use crate::abi::{CreateCqRequest, MapInfo};
use crate::allocation::Allocator;
use crate::command::{core_only, execute, Message};
use crate::compat::create_cq_ex;
use crate::error::{self, pointer, require, status, Result};
use crate::handle::Handle;
use crate::lock::Locking;
use crate::mapping::Mapping;
use crate::object::{self, Context, Ref};
use crate::pd::{Pd, Resource};
use crate::sys::*;
use core::ffi::c_int;
use core::ptr::null_mut;
use roxidedv::CompletionQueue;

const WC_FLAGS: u32 = IBV_WC_STANDARD_FLAGS
    | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP
    | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK;
const CREATE_FLAGS: u32 = IBV_CREATE_CQ_ATTR_SINGLE_THREADED | IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN;

fn map(context: Context<'_>, info: MapInfo) -> Result<CompletionQueue<Mapping>> {
    Ok(CompletionQueue::new(Mapping::new(context, info)?)?)
}

/// Checks the attributes that the provider acts on. The kernel checks the rest.
///
/// # Safety
///
/// `attr` must be as `ibv_create_cq_ex` requires.
unsafe fn read_attr(
    context: Context<'_>,
    attr: *const ibv_cq_init_attr_ex,
) -> Result<(Allocator, Locking)> {
    // SAFETY: Every version of the structure has `wc_flags`.
    let wc_flags = unsafe { (*attr).wc_flags };
    require(wc_flags & !u64::from(WC_FLAGS) == 0, error::EOPNOTSUPP)?;
    // SAFETY: Every version of the structure has `comp_mask`.
    let mask = unsafe { (*attr).comp_mask };
    let (mut allocator, mut locking) = Default::default();
    if mask & IBV_CQ_INIT_ATTR_MASK_PD != 0 {
        // SAFETY: The mask names `parent_domain`.
        let pd = unsafe { (*attr).parent_domain };
        // SAFETY: The program names a live domain, or none.
        let pd = context.own::<Pd>(unsafe { Handle::from_nullable(pd) })?;
        require(pd.is_parent_domain(), error::EINVAL)?;
        (allocator, locking) = (pd.allocator(Resource::Cq), pd.locking());
    }
    if mask & IBV_CQ_INIT_ATTR_MASK_FLAGS != 0 {
        // SAFETY: The mask names `flags`.
        let flags = unsafe { (*attr).flags };
        require(flags & !CREATE_FLAGS == 0, error::EOPNOTSUPP)?;
        if flags & IBV_CREATE_CQ_ATTR_SINGLE_THREADED != 0 {
            // SAFETY: The flag is the program's promise to use the CQ from one thread, and no verb
            // locks a CQ while it has a reference to its state.
            locking = unsafe { Locking::single_threaded() };
        }
    }
    Ok((allocator, locking))
}

/// Makes a CQ, which then needs `verbs_init_cq`. `flags` are those of `roxidedv_create_cq`.
///
/// # Safety
///
/// `attr` must be as `ibv_create_cq_ex` requires.
pub(crate) unsafe fn new(
    context: Context<'_>,
    attr: *const ibv_cq_init_attr_ex,
    flags: u32,
) -> Result<*mut ibv_cq> {
    // SAFETY: `read_attr` requires of `attr` what this function does.
    let (allocator, locking) = unsafe { read_attr(context, attr) }?;
    let mut command = Message::new(CreateCqRequest { flags, reserved: 0 });
    let mut response = Message::<_, MapInfo>::zeroed();
    let raw_context = context.as_ptr();
    object::create(allocator, |cq: *mut verbs_cq| {
        // SAFETY: The context is open, `attr` has what its mask names, and `cq` is the new core.
        unsafe { execute!(create_cq_ex(raw_context, attr, cq), command, response; 0) }?;
        let queue = map(context, response.driver).inspect_err(|_| {
            // SAFETY: `cq` is the new core, and a CQ need have no channel or `cq_context`.
            unsafe { verbs_init_cq(cq.cast(), raw_context, null_mut(), null_mut()) };
            // SAFETY: The kernel has the CQ, and the mutex that this takes has been initialised.
            unsafe { ibv_cmd_destroy_cq(cq.cast()) };
        })?;
        // SAFETY: A `verbs_cq` starts with an `ibv_cq_ex`, and nothing else has this one yet.
        poll::install(unsafe { &mut *cq.cast() });
        Ok(Cq::new(queue, locking))
    })
}

/// `ibv_create_cq`.
pub(crate) unsafe extern "C" fn create(
    context: *mut ibv_context,
    cqe: c_int,
    channel: *mut ibv_comp_channel,
    comp_vector: c_int,
) -> *mut ibv_cq {
    let mut attr = ibv_cq_init_attr_ex {
        cqe: cqe as u32,
        channel,
        comp_vector: comp_vector as u32,
        ..Default::default()
    };
    // SAFETY: `ibv_create_cq` passes our open context and a live or null channel, and `attr` names
    // no other object.
    unsafe { create_ex(context, &mut attr) }.cast()
}

/// `ibv_create_cq_ex`.
pub(crate) unsafe extern "C" fn create_ex(
    context: *mut ibv_context,
    attr: *mut ibv_cq_init_attr_ex,
) -> *mut ibv_cq_ex {
    // SAFETY: `ibv_create_cq_ex` calls the provider of the open context that it is given.
    let context = unsafe { Context::from_raw(context) };
    // SAFETY: `attr` is what the program gave to `ibv_create_cq_ex`.
    pointer(|| unsafe { new(context, attr, 0) }).cast()
}

/// `ibv_resize_cq`.
pub(crate) unsafe extern "C" fn resize(raw: *mut ibv_cq, cqe: c_int) -> c_int {
    // SAFETY: `ibv_resize_cq` calls the provider of the live CQ that it is given.
    let cq = unsafe { Ref::<Cq>::from_raw(raw) };
    let (mut command, mut response) = (core_only(), Message::<_, MapInfo>::zeroed());
    status(|| {
        let mut ring = cq.ring.lock();
        ring.check_resizable()?;
        // SAFETY: The CQ is live, and its lock orders this call's write to `cqe` with any other.
        unsafe { execute!(ibv_cmd_resize_cq(raw, cqe), command, response) }?;
        ring.replace(map(cq.context(), response.driver))
    })
}

/// `ibv_modify_cq`.
pub(crate) unsafe extern "C" fn modify(cq: *mut ibv_cq, attr: *mut ibv_modify_cq_attr) -> c_int {
    let mut command = core_only();
    // SAFETY: `ibv_modify_cq` passes a live CQ and a readable `attr`.
    status(|| unsafe { execute!(ibv_cmd_modify_cq(cq, attr), command) })
}

/// `ibv_destroy_cq`.
pub(crate) unsafe extern "C" fn destroy(cq: *mut ibv_cq) -> c_int {
    // SAFETY: `ibv_destroy_cq` calls the provider of a live CQ that the program has finished with.
    // The kernel refuses while a QP uses it.
    unsafe { object::destroy::<Cq, _>(cq, ibv_cmd_destroy_cq) }
}
