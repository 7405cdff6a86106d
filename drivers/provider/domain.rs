// SPDX-License-Identifier: GPL-2.0

//! Protection, parent and thread domains. The kernel knows only the first kind.

use crate::command::plain;
use crate::error::{self, check, pointer, require, status, Result};
use crate::object::{self, Allocator, Home, Object, Use, Users};
use crate::sys::*;
use core::ffi::c_int;
use core::ptr::null_mut;

/// The lower half of the `resource_type` that an allocator is given.
#[derive(Clone, Copy)]
pub(crate) enum Resource {
    Qp = 1,
    Srq = 2,
    Cq = 3,
}

#[derive(Default)]
struct Domain {
    /// The parent domains of a protection domain, or the queues of a parent domain.
    users: Users,
    parent: Option<Parent>,
}

struct Parent {
    _protection: Use,
    thread: Option<Use>,
    allocator: Option<Allocator>,
}

#[derive(Default)]
struct ThreadDomain {
    users: Users,
}

impl Object for Domain {
    type Core = ibv_pd;
}

impl Object for ThreadDomain {
    type Core = ibv_td;
}

/// Checks a domain that a program has named beside `context`, and that may be anyone's or null.
pub(crate) unsafe fn check_owner(context: *mut ibv_context, pd: *mut ibv_pd) -> Result {
    // SAFETY: Unless it is null, it is some provider's live domain.
    let is_its = !pd.is_null() && unsafe { (*pd).context } == context;
    require(is_its, error::EINVAL)
}

pub(crate) unsafe fn is_parent(pd: *mut ibv_pd) -> bool {
    // SAFETY: By the contract.
    unsafe { object::state::<Domain>(pd) }.parent.is_some()
}

/// The home of a queue that is made in `pd`.
pub(crate) unsafe fn home(pd: *mut ibv_pd, resource: Resource) -> Home {
    // SAFETY: By the contract.
    let domain = unsafe { object::state::<Domain>(pd) };
    let Some(parent) = &domain.parent else {
        return Home::default();
    };
    Home {
        allocator: parent.allocator.map(|allocator| Allocator {
            resource: (u64::from(RDMA_DRIVER_RXE) << 32) | resource as u64,
            ..allocator
        }),
        // SAFETY: `dealloc` checks the users.
        _domain: Some(unsafe { domain.users.add() }),
        is_single_threaded: parent.thread.is_some(),
    }
}

pub(crate) unsafe extern "C" fn alloc(context: *mut ibv_context) -> *mut ibv_pd {
    let (mut command, mut response) = (plain(), plain());
    let init = |pd| {
        // SAFETY: By the contract, and the buffers have these sizes.
        check(unsafe {
            ibv_cmd_alloc_pd(
                context,
                pd,
                command.start(),
                command.size(),
                response.start(),
                response.size(),
            )
        })?;
        Ok(Domain::default())
    };
    pointer(|| object::create(Home::default(), init))
}

/// The allocator that `attr` gives the parent domain `domain`.
unsafe fn allocator(
    attr: *mut ibv_parent_domain_init_attr,
    domain: *mut ibv_pd,
) -> Result<Option<Allocator>> {
    const ALLOCATORS: u32 = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS;
    const CONTEXT: u32 = IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT;

    // SAFETY: By the contract. Only the fields that the mask names are read.
    unsafe {
        let mask = (*attr).comp_mask;
        require(mask & !(ALLOCATORS | CONTEXT) == 0, error::EOPNOTSUPP)?;
        if mask & ALLOCATORS == 0 {
            return Ok(None);
        }
        Ok(Some(Allocator {
            alloc: (*attr).alloc.ok_or(error::EINVAL)?,
            free: (*attr).free.ok_or(error::EINVAL)?,
            domain,
            context: match mask & CONTEXT {
                0 => null_mut(),
                _ => (*attr).pd_context,
            },
            resource: 0,
        }))
    }
}

pub(crate) unsafe extern "C" fn alloc_parent(
    context: *mut ibv_context,
    attr: *mut ibv_parent_domain_init_attr,
) -> *mut ibv_pd {
    // SAFETY: By the contract. The domains are ours if they are the context's, and both kinds are
    // freed only if they have no users.
    let init = |core: *mut ibv_pd| unsafe {
        let (pd, td) = ((*attr).pd, (*attr).td);
        check_owner(context, pd)?;
        require(!is_parent(pd), error::EINVAL)?;
        require(td.is_null() || (*td).context == context, error::EINVAL)?;
        (*core).context = context;
        (*core).handle = (*pd).handle;
        Ok(Domain {
            users: Users::default(),
            parent: Some(Parent {
                allocator: allocator(attr, core)?,
                _protection: object::state::<Domain>(pd).users.add(),
                thread: (!td.is_null()).then(|| object::state::<ThreadDomain>(td).users.add()),
            }),
        })
    };
    pointer(|| object::create(Home::default(), init))
}

pub(crate) unsafe extern "C" fn dealloc(pd: *mut ibv_pd) -> c_int {
    // SAFETY: By the contract, and it has no users.
    status(|| unsafe {
        object::state::<Domain>(pd).users.check_none()?;
        let status = match is_parent(pd) {
            true => 0,
            false => ibv_cmd_dealloc_pd(pd),
        };
        check(object::destroy::<Domain>(pd, status))
    })
}

pub(crate) unsafe extern "C" fn alloc_thread(
    context: *mut ibv_context,
    attr: *mut ibv_td_init_attr,
) -> *mut ibv_td {
    // SAFETY: By the contract, and the core is allocated.
    let init = |core: *mut ibv_td| unsafe {
        require((*attr).comp_mask == 0, error::EOPNOTSUPP)?;
        (*core).context = context;
        Ok(ThreadDomain::default())
    };
    pointer(|| object::create(Home::default(), init))
}

pub(crate) unsafe extern "C" fn dealloc_thread(td: *mut ibv_td) -> c_int {
    // SAFETY: By the contract, and it has no users.
    status(|| unsafe {
        object::state::<ThreadDomain>(td).users.check_none()?;
        check(object::destroy::<ThreadDomain>(td, 0))
    })
}
