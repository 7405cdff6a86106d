// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues.

use crate::abi::{CreateSrqResponse, MapInfo, ModifySrqRequest};
use crate::command::{core_only, execute, Message};
use crate::error::{self, pointer, require, status, Result};
use crate::handle::Handle;
use crate::lock::Lock;
use crate::mapping::Mapping;
use crate::object::{self, Context, Object, Ref};
use crate::pd::{Pd, Resource};
use crate::sys::*;
use crate::wr_list::{set_bad_wr, RecvList};
use core::cell::Cell;
use core::ffi::c_int;
use roxidedv::ReceiveQueue;

pub(crate) struct Srq {
    /// This is an error if a resize made a ring that could not be mapped. Another resize recovers.
    queue: Lock<Result<ReceiveQueue<Mapping>>>,
    max_sge: u32,
}

// SAFETY: A `verbs_srq` is plain data that starts with an `ibv_srq`, and only `create` makes one.
unsafe impl Object for Srq {
    type Public = ibv_srq;
    type Core = verbs_srq;
}

fn map(context: Context<'_>, info: MapInfo, max_sge: u32) -> Result<ReceiveQueue<Mapping>> {
    Ok(ReceiveQueue::shared(Mapping::new(context, info)?, max_sge)?)
}

/// `ibv_create_srq`.
pub(crate) unsafe extern "C" fn create(
    raw_pd: *mut ibv_pd,
    attr: *mut ibv_srq_init_attr,
) -> *mut ibv_srq {
    // SAFETY: `ibv_create_srq` calls the provider of the live PD that it is given.
    let pd = unsafe { Ref::<Pd>::from_raw(raw_pd) };
    let (mut command, mut response) = (core_only(), Message::<_, CreateSrqResponse>::zeroed());
    let init = |core: *mut verbs_srq| {
        let srq = core.cast();
        // SAFETY: The PD is live, the program's `attr` is writable, and `srq` is the new core.
        unsafe { execute!(ibv_cmd_create_srq(raw_pd, srq, attr), command, response) }?;
        // SAFETY: The command has just written the SRQ's real capacity there.
        let max_sge = unsafe { (*attr).attr.max_sge };
        let queue = map(pd.context(), response.driver.ring, max_sge).inspect_err(|_| {
            // SAFETY: The kernel has the SRQ, and the program never gets it.
            unsafe { ibv_cmd_destroy_srq(srq) };
        })?;
        let queue = Lock::new(Ok(queue), pd.locking());
        Ok(Srq { queue, max_sge })
    };
    pointer(|| object::create(pd.allocator(Resource::Srq), init))
}

/// `ibv_create_srq_ex`, for basic SRQs only.
pub(crate) unsafe extern "C" fn create_ex(
    context: *mut ibv_context,
    attr: *mut ibv_srq_init_attr_ex,
) -> *mut ibv_srq {
    // SAFETY: `ibv_create_srq_ex` calls the provider of the open context that it is given.
    let context = unsafe { Context::from_raw(context) };
    // SAFETY: Every version of the structure has `comp_mask`.
    let mask = unsafe { (*attr).comp_mask };
    pointer(|| {
        require(mask < IBV_SRQ_INIT_ATTR_RESERVED, error::EOPNOTSUPP)?;
        if mask & IBV_SRQ_INIT_ATTR_TYPE != 0 {
            // SAFETY: The mask names `srq_type`.
            let srq_type = unsafe { (*attr).srq_type };
            require(srq_type == IBV_SRQT_BASIC, error::EOPNOTSUPP)?;
        }
        require(mask & IBV_SRQ_INIT_ATTR_PD != 0, error::EINVAL)?;
        // SAFETY: The mask names `pd`.
        let pd = unsafe { (*attr).pd };
        // SAFETY: The program names a live PD, or none.
        let pd = context.own::<Pd>(unsafe { Handle::from_nullable(pd) })?;
        // SAFETY: The PD is live, and the extended attributes start with the plain ones.
        Ok(unsafe { ibv_create_srq(pd.as_ptr(), attr.cast()) })
    })
}

/// `ibv_modify_srq`.
pub(crate) unsafe extern "C" fn modify(
    raw: *mut ibv_srq,
    attr: *mut ibv_srq_attr,
    mask: c_int,
) -> c_int {
    // SAFETY: `ibv_modify_srq` calls the provider of the live SRQ that it is given.
    let srq = unsafe { Ref::<Srq>::from_raw(raw) };
    // This command has no response, so the kernel describes a new ring at an address that it is
    // given.
    let info = Cell::new(MapInfo::default());
    let mut command = Message::new(ModifySrqRequest {
        map_info_address: info.as_ptr().expose_provenance() as u64,
    });
    // SAFETY: The SRQ is live, the program's `attr` is readable, and `info` outlives the call.
    let mut run = || unsafe { execute!(ibv_cmd_modify_srq(raw, attr, mask), command) };
    status(|| {
        if mask as u32 & IBV_SRQ_MAX_WR == 0 {
            return run();
        }
        let mut queue = srq.queue.lock();
        run()?;
        *queue = map(srq.context(), info.get(), srq.max_sge);
        queue.as_ref().map(drop).map_err(|error| *error)
    })
}

/// `ibv_query_srq`.
pub(crate) unsafe extern "C" fn query(srq: *mut ibv_srq, attr: *mut ibv_srq_attr) -> c_int {
    let mut command = core_only();
    // SAFETY: `ibv_query_srq` passes a live SRQ and a writable `attr`.
    status(|| unsafe { execute!(ibv_cmd_query_srq(srq, attr), command) })
}

/// `ibv_destroy_srq`.
pub(crate) unsafe extern "C" fn destroy(srq: *mut ibv_srq) -> c_int {
    // SAFETY: `ibv_destroy_srq` calls the provider of a live SRQ that the program has finished
    // with.
    unsafe { object::destroy::<Srq, _>(srq, ibv_cmd_destroy_srq) }
}

/// `ibv_post_srq_recv`.
pub(crate) unsafe extern "C" fn post_recv(
    srq: *mut ibv_srq,
    wr: *mut ibv_recv_wr,
    bad_wr: *mut *mut ibv_recv_wr,
) -> c_int {
    // SAFETY: `ibv_post_srq_recv` calls the provider of the live SRQ that it is given.
    let srq = unsafe { Ref::<Srq>::from_raw(srq) };
    // SAFETY: This is the list given to `ibv_post_srq_recv`, which stays unchanged during the call.
    let mut list = unsafe { RecvList::from_raw(wr) };
    let result = match &mut *srq.queue.lock() {
        Ok(queue) => list.post_to(queue),
        Err(error) => Err(*error),
    };
    // SAFETY: `bad_wr` is the program's place for the result.
    status(|| result.inspect_err(|_| unsafe { set_bad_wr(bad_wr, list.head()) }))
}
