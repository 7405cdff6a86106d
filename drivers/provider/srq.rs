// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues, ordinary and for XRC.

use crate::abi::{CreateSrqResponse, MapInfo, ModifySrqRequest};
use crate::command::{core_only, execute, Message};
use crate::cq::Cq;
use crate::error::{self, pointer, require, status, Result};
use crate::handle::Handle;
use crate::lock::Lock;
use crate::mapping::Mapping;
use crate::object::{self, Context, Object, Ref};
use crate::pd::{Pd, Resource};
use crate::sys::*;
use crate::wr_list::{set_bad_wr, RecvList};
use crate::xrcd::Xrcd;
use core::cell::Cell;
use core::ffi::c_int;
use roxidedv::ReceiveQueue;

pub(crate) struct Srq {
    /// This is an error if a resize made a ring that could not be mapped. Another resize recovers.
    queue: Lock<Result<ReceiveQueue<Mapping>>>,
    max_sge: u32,
    /// Only an XRC SRQ has one.
    number: Option<u32>,
}

// SAFETY: A `verbs_srq` is plain data that starts with an `ibv_srq`, and only `new` makes one.
unsafe impl Object for Srq {
    type Public = ibv_srq;
    type Core = verbs_srq;
}

fn map(context: Context<'_>, info: MapInfo, max_sge: u32) -> Result<ReceiveQueue<Mapping>> {
    Ok(ReceiveQueue::shared(Mapping::new(context, info)?, max_sge)?)
}

/// Makes an SRQ by `command`, which gives the ring, the most SGEs that a receive may have, and any number.
fn new(
    pd: Ref<'_, Pd>,
    command: impl FnOnce(*mut verbs_srq) -> Result<(MapInfo, u32, Option<u32>)>,
) -> Result<*mut ibv_srq> {
    object::create(pd.allocator(Resource::Srq), |core| {
        let (ring, max_sge, number) = command(core)?;
        let queue = map(pd.context(), ring, max_sge).inspect_err(|_| {
            // SAFETY: The kernel has the SRQ, and the program never gets it.
            unsafe { ibv_cmd_destroy_srq(core.cast()) };
        })?;
        let queue = Lock::new(Ok(queue), pd.locking());
        Ok(Srq {
            queue,
            max_sge,
            number,
        })
    })
}

/// `ibv_create_srq`.
pub(crate) unsafe extern "C" fn create(
    pd: *mut ibv_pd,
    attr: *mut ibv_srq_init_attr,
) -> *mut ibv_srq {
    let (mut command, mut response) = (core_only(), Message::<_, CreateSrqResponse>::zeroed());
    let run = |core: *mut verbs_srq| {
        // SAFETY: The PD is live, the program's `attr` is writable, and `core` is the new SRQ's.
        unsafe { execute!(ibv_cmd_create_srq(pd, core.cast(), attr), command, response) }?;
        // SAFETY: The command has just written the SRQ's real capacity there.
        Ok((response.driver.ring, unsafe { (*attr).attr.max_sge }, None))
    };
    // SAFETY: `ibv_create_srq` calls the provider of the live PD that it is given.
    pointer(|| new(unsafe { Ref::from_raw(pd) }, run))
}

/// # Safety
///
/// `attr` must be as `ibv_create_srq_ex` requires, with the type XRC and with `pd` as its PD.
unsafe fn new_xrc(
    pd: Ref<'_, Pd>,
    attr: *mut ibv_srq_init_attr_ex,
    mask: u32,
) -> Result<*mut ibv_srq> {
    const NEEDED: u32 = IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ;

    require(mask & NEEDED == NEEDED, error::EINVAL)?;
    // SAFETY: The mask names these fields, and so the structure has all that come before them.
    let (xrcd, cq, srq_context) = (unsafe { (*attr).xrcd }, unsafe { (*attr).cq }, unsafe {
        (*attr).srq_context
    });
    let context = pd.context();
    // SAFETY: The program names a live XRC domain, or none.
    context.own::<Xrcd>(unsafe { Handle::from_nullable(xrcd) })?;
    // SAFETY: The program names a live CQ, or none.
    context.own::<Cq>(unsafe { Handle::from_nullable(cq) })?;

    let (mut command, mut response) = (core_only(), Message::<_, CreateSrqResponse>::zeroed());
    new(pd, |core| {
        // SAFETY: The objects in `attr` are live and are this context's, and `core` is the new SRQ's.
        unsafe {
            execute!(
                ibv_cmd_create_srq_ex(context.as_ptr(), core, attr),
                command,
                response
            )
        }?;
        // SAFETY: Nothing else has the new core yet.
        let core = unsafe { &mut *core };
        // libibverbs sets these only in `ibv_create_srq`.
        (core.srq.pd, core.srq.srq_context) = (pd.as_ptr(), srq_context);
        // SAFETY: The command has just written the SRQ's real capacity there.
        let max_sge = unsafe { (*attr).attr.max_sge };
        Ok((response.driver.ring, max_sge, Some(core.srq_num)))
    })
}

/// `ibv_create_srq_ex`.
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
        let kind = match mask & IBV_SRQ_INIT_ATTR_TYPE {
            0 => IBV_SRQT_BASIC,
            // SAFETY: The mask names `srq_type`.
            _ => unsafe { (*attr).srq_type },
        };
        require(
            matches!(kind, IBV_SRQT_BASIC | IBV_SRQT_XRC),
            error::EOPNOTSUPP,
        )?;
        require(mask & IBV_SRQ_INIT_ATTR_PD != 0, error::EINVAL)?;
        // SAFETY: The mask names `pd`.
        let pd = unsafe { (*attr).pd };
        // SAFETY: The program names a live PD, or none.
        let pd = context.own::<Pd>(unsafe { Handle::from_nullable(pd) })?;
        match kind {
            // SAFETY: These are the program's attributes, of that type and with that PD.
            IBV_SRQT_XRC => unsafe { new_xrc(pd, attr, mask) },
            // SAFETY: The PD is live, and the extended attributes start with the plain ones.
            _ => Ok(unsafe { ibv_create_srq(pd.as_ptr(), attr.cast()) }),
        }
    })
}

/// `ibv_get_srq_num`.
pub(crate) unsafe extern "C" fn number(srq: *mut ibv_srq, to: *mut u32) -> c_int {
    // SAFETY: `ibv_get_srq_num` calls the provider of the live SRQ that it is given.
    let number = unsafe { Ref::<Srq>::from_raw(srq) }
        .number
        .ok_or(error::EOPNOTSUPP);
    // SAFETY: `to` is the program's place for the result.
    status(|| number.map(|number| unsafe { to.write(number) }))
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
