// SPDX-License-Identifier: GPL-2.0

//! Making and changing completion queues.

use crate::abi::{CreateCqRequest, MapInfo};
use crate::command::{plain, Message};
use crate::domain::{self, Resource};
use crate::error::{self, check, pointer, require, status, Result};
use crate::lock::Lock;
use crate::mapping::Mapping;
use crate::object::{self, Home, Object};
use crate::poll;
use crate::sys::*;
use core::ffi::c_int;
use roxidedv::{Completion, CompletionQueue, RawRing};

const FIELDS: u32 = IBV_WC_STANDARD_FLAGS
    | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP
    | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK;

pub(crate) struct Cq(Lock<Poller>);

impl Object for Cq {
    type Core = verbs_cq;
}

pub(crate) struct Poller {
    /// An error if a resize made a ring that could not be mapped. Another resize can recover it.
    queue: Result<CompletionQueue<Mapping>>,
    /// Whether the program has the ring's addresses, and may poll it too.
    is_exposed: bool,
    /// What the `ibv_wc_read_*` functions report.
    pub(crate) current: Completion,
}

impl Poller {
    #[inline]
    pub(crate) fn queue(&mut self) -> Result<&mut CompletionQueue<Mapping>> {
        let queue = self.queue.as_mut().map_err(|error| *error)?;
        if self.is_exposed {
            queue.resume();
        }
        Ok(queue)
    }

    /// Drops a QP's completions, unless the program may be reading the ring itself.
    pub(crate) fn discard(&mut self, qp: u32) {
        if let (Ok(queue), false) = (&mut self.queue, self.is_exposed) {
            queue.discard(qp);
        }
    }

    pub(crate) fn expose(&mut self) -> Result<RawRing> {
        let ring = self.queue()?.raw();
        self.is_exposed = true;
        Ok(ring)
    }
}

/// `cq` is an `ibv_cq` or an `ibv_cq_ex`.
pub(crate) unsafe fn poller<'a>(cq: *mut impl Sized) -> &'a Lock<Poller> {
    // SAFETY: By the contract.
    &unsafe { object::state::<Cq>(cq) }.0
}

unsafe fn map(context: *mut ibv_context, info: MapInfo) -> Result<CompletionQueue<Mapping>> {
    // SAFETY: By the contract.
    Ok(CompletionQueue::new(unsafe {
        Mapping::new(context, info)
    }?)?)
}

/// Checks what `attr` asks of the provider, as against the kernel.
unsafe fn home(context: *mut ibv_context, attr: *const ibv_cq_init_attr_ex) -> Result<Home> {
    const FLAGS: u32 = IBV_CREATE_CQ_ATTR_SINGLE_THREADED | IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN;

    // SAFETY: By the contract. Only the fields that the mask names are read.
    unsafe {
        let mut home = Home::default();
        require(
            (*attr).wc_flags & !u64::from(FIELDS) == 0,
            error::EOPNOTSUPP,
        )?;
        if (*attr).comp_mask & IBV_CQ_INIT_ATTR_MASK_PD != 0 {
            let pd = (*attr).parent_domain;
            domain::check_owner(context, pd)?;
            require(domain::is_parent(pd), error::EINVAL)?;
            home = domain::home(pd, Resource::Cq);
        }
        if (*attr).comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS != 0 {
            require((*attr).flags & !FLAGS == 0, error::EOPNOTSUPP)?;
            home.is_single_threaded |= (*attr).flags & IBV_CREATE_CQ_ATTR_SINGLE_THREADED != 0;
        }
        Ok(home)
    }
}

/// Makes a CQ, which then needs `verbs_init_cq`. `flags` are the extension's.
pub(crate) unsafe fn new(
    context: *mut ibv_context,
    attr: *const ibv_cq_init_attr_ex,
    flags: u32,
) -> Result<*mut ibv_cq_ex> {
    // SAFETY: By the contract.
    let home = unsafe { home(context, attr) }?;
    let is_single_threaded = home.is_single_threaded;
    let mut command = Message::new(CreateCqRequest { flags, reserved: 0 });
    let mut response = Message::<_, MapInfo>::blank();
    // SAFETY: By the contract, the buffers have these sizes, and the user answers for the threads.
    let init = |cq: *mut verbs_cq| unsafe {
        check(ibv_cmd_create_cq_ex(
            context,
            attr,
            cq,
            command.start(),
            command.size(),
            response.start(),
            response.size(),
            0,
        ))?;
        let queue = map(context, response.driver).inspect_err(|_| {
            // Destruction takes the CQ's mutex.
            verbs_init_cq(
                cq.cast(),
                context,
                core::ptr::null_mut(),
                core::ptr::null_mut(),
            );
            ibv_cmd_destroy_cq(cq.cast());
        })?;
        poll::install(cq.cast());
        let poller = Poller {
            queue: Ok(queue),
            is_exposed: false,
            current: Completion::default(),
        };
        Ok(Cq(Lock::new(poller, is_single_threaded)))
    };
    Ok(object::create(home, init)?.cast())
}

pub(crate) unsafe extern "C" fn create(
    context: *mut ibv_context,
    entries: c_int,
    channel: *mut ibv_comp_channel,
    vector: c_int,
) -> *mut ibv_cq {
    let attr = ibv_cq_init_attr_ex {
        cqe: entries as u32,
        channel,
        comp_vector: vector as u32,
        ..Default::default()
    };
    // SAFETY: By the contract.
    pointer(|| unsafe { new(context, &attr, 0) }).cast()
}

pub(crate) unsafe extern "C" fn create_extended(
    context: *mut ibv_context,
    attr: *mut ibv_cq_init_attr_ex,
) -> *mut ibv_cq_ex {
    // SAFETY: By the contract.
    pointer(|| unsafe { new(context, attr, 0) })
}

pub(crate) unsafe extern "C" fn resize(cq: *mut ibv_cq, entries: c_int) -> c_int {
    let (mut command, mut response) = (plain(), Message::<_, MapInfo>::blank());
    // SAFETY: By the contract, and the buffers have these sizes.
    status(|| unsafe {
        poller(cq).with(|poller| {
            require(!poller.is_exposed, error::EBUSY)?;
            check(ibv_cmd_resize_cq(
                cq,
                entries,
                command.start(),
                command.size(),
                response.start(),
                response.size(),
            ))?;
            poller.queue = map((*cq).context, response.driver);
            poller.queue().map(drop)
        })
    })
}

pub(crate) unsafe extern "C" fn modify(cq: *mut ibv_cq, attr: *mut ibv_modify_cq_attr) -> c_int {
    let mut command = plain();
    // SAFETY: By the contract, and the command has that size.
    unsafe { ibv_cmd_modify_cq(cq, attr, command.start(), command.size()) }
}

pub(crate) unsafe extern "C" fn destroy(cq: *mut ibv_cq) -> c_int {
    // SAFETY: By the contract.
    unsafe { object::destroy::<Cq>(cq, ibv_cmd_destroy_cq(cq)) }
}
