// SPDX-License-Identifier: GPL-2.0

//! Making and changing shared receive queues.

use crate::abi::{CreateSrqResponse, MapInfo, ModifySrqRequest};
use crate::command::{plain, Message};
use crate::domain::{self, Resource};
use crate::error::{self, check, pointer, require, status, Result};
use crate::lock::Lock;
use crate::mapping::Mapping;
use crate::object::{self, Object};
use crate::sys::*;
use core::cell::Cell;
use core::ffi::c_int;
use roxidedv::ReceiveQueue;

pub(crate) struct Srq {
    /// An error if a resize made a ring that could not be mapped. Another resize can recover it.
    pub(crate) queue: Lock<Result<ReceiveQueue<Mapping>>>,
    max_sge: u32,
}

impl Object for Srq {
    type Core = verbs_srq;
}

unsafe fn map(srq: *mut ibv_srq, info: MapInfo, max_sge: u32) -> Result<ReceiveQueue<Mapping>> {
    // SAFETY: By the contract.
    let mapping = unsafe { Mapping::new((*srq).context, info) }?;
    Ok(ReceiveQueue::shared(mapping, max_sge)?)
}

pub(crate) unsafe extern "C" fn create(
    pd: *mut ibv_pd,
    attr: *mut ibv_srq_init_attr,
) -> *mut ibv_srq {
    // SAFETY: By the contract.
    let home = unsafe { domain::home(pd, Resource::Srq) };
    let is_single_threaded = home.is_single_threaded;
    let (mut command, mut response) = (plain(), Message::<_, CreateSrqResponse>::blank());
    // SAFETY: By the contract, the buffers have these sizes, and the user answers for the threads.
    let init = |srq: *mut verbs_srq| unsafe {
        let srq = srq.cast();
        check(ibv_cmd_create_srq(
            pd,
            srq,
            attr,
            command.start(),
            command.size(),
            response.start(),
            response.size(),
        ))?;
        let max_sge = (*attr).attr.max_sge;
        let queue = map(srq, response.driver.ring, max_sge).inspect_err(|_| {
            ibv_cmd_destroy_srq(srq);
        })?;
        Ok(Srq {
            queue: Lock::new(Ok(queue), is_single_threaded),
            max_sge,
        })
    };
    pointer(|| object::create(home, init)).cast()
}

pub(crate) unsafe extern "C" fn create_extended(
    context: *mut ibv_context,
    attr: *mut ibv_srq_init_attr_ex,
) -> *mut ibv_srq {
    // SAFETY: By the contract. The extended attributes start with the plain ones.
    pointer(|| unsafe {
        let mask = (*attr).comp_mask;
        let is_basic = mask & IBV_SRQ_INIT_ATTR_TYPE == 0 || (*attr).srq_type == IBV_SRQT_BASIC;
        require(
            is_basic && mask < IBV_SRQ_INIT_ATTR_RESERVED,
            error::EOPNOTSUPP,
        )?;
        require(mask & IBV_SRQ_INIT_ATTR_PD != 0, error::EINVAL)?;
        domain::check_owner(context, (*attr).pd)?;
        Ok(ibv_create_srq((*attr).pd, attr.cast()))
    })
}

pub(crate) unsafe extern "C" fn modify(
    srq: *mut ibv_srq,
    attr: *mut ibv_srq_attr,
    mask: c_int,
) -> c_int {
    let info = Cell::new(MapInfo::default());
    let mut command = Message::new(ModifySrqRequest {
        map_info_address: info.as_ptr().expose_provenance() as u64,
    });
    // SAFETY: By the contract, the command has that size, and `info` outlives it.
    status(|| unsafe {
        let state = object::state::<Srq>(srq);
        let mut run = || {
            check(ibv_cmd_modify_srq(
                srq,
                attr,
                mask,
                command.start(),
                command.size(),
            ))
        };
        if mask as u32 & IBV_SRQ_MAX_WR == 0 {
            return run();
        }
        state.queue.with(|queue| {
            run()?;
            *queue = map(srq, info.get(), state.max_sge);
            queue.as_ref().map(drop).map_err(|error| *error)
        })
    })
}

pub(crate) unsafe extern "C" fn query(srq: *mut ibv_srq, attr: *mut ibv_srq_attr) -> c_int {
    let mut command = plain();
    // SAFETY: By the contract, and the command has that size.
    unsafe { ibv_cmd_query_srq(srq, attr, command.start(), command.size()) }
}

pub(crate) unsafe extern "C" fn destroy(srq: *mut ibv_srq) -> c_int {
    // SAFETY: By the contract.
    unsafe { object::destroy::<Srq>(srq, ibv_cmd_destroy_srq(srq)) }
}
