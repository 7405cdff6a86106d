// SPDX-License-Identifier: GPL-2.0

//! Protection, parent and thread domains. The kernel knows only the first kind.

use crate::allocation::{Allocator, Callbacks};
use crate::command::{core_only, execute};
use crate::context;
use crate::error::{self, check, pointer, require, status, Result};
use crate::handle::Handle;
use crate::lock::Locking;
use crate::object::{self, Context, Object, Ref};
use crate::sys::*;
use crate::use_count::{Use, UseCount};
use core::ffi::c_int;
use core::ptr::null_mut;

/// The lower half of the `resource_type` that a parent domain's allocator is given.
#[derive(Clone, Copy)]
pub(crate) enum Resource {
    Qp = 1,
    Srq = 2,
    Cq = 3,
}

/// A protection domain or a parent domain. Programs see both as an `ibv_pd`.
#[derive(Default)]
pub(crate) struct Pd {
    /// Counts the parent domains of a protection domain, or the queues of a parent domain.
    users: UseCount,
    parent: Option<ParentDomain>,
}

struct ParentDomain {
    _pd: Use,
    td: Option<Use>,
    callbacks: Option<Callbacks>,
}

/// A thread domain.
#[derive(Default)]
struct Td {
    users: UseCount,
}

// SAFETY: An `ibv_pd` is plain data, and `alloc`, `import` and `alloc_parent` all make it with a `Pd`.
unsafe impl Object for Pd {
    type Public = ibv_pd;
    type Core = ibv_pd;
}

// SAFETY: An `ibv_td` is plain data, and only `alloc_td` makes one.
unsafe impl Object for Td {
    type Public = ibv_td;
    type Core = ibv_td;
}

impl Ref<'_, Td> {
    fn add_user(self) -> Use {
        // SAFETY: An object never moves, and `dealloc_td` checks the count before it frees this
        // one.
        unsafe { self.users.add() }
    }
}

impl Ref<'_, Pd> {
    fn add_user(self) -> Use {
        // SAFETY: An object never moves, and `dealloc` checks the count before it frees this one.
        unsafe { self.users.add() }
    }

    pub(crate) fn is_parent_domain(self) -> bool {
        self.parent.is_some()
    }

    /// The allocator for a queue that is made in this domain.
    pub(crate) fn allocator(self, resource: Resource) -> Allocator {
        let Some(parent) = &self.parent else {
            return Allocator::default();
        };
        let resource_type = (u64::from(RDMA_DRIVER_RXE) << 32) | resource as u64;
        // SAFETY: `alloc_parent` took the callbacks from the program, for this domain.
        unsafe { Allocator::of_parent_domain(self.add_user(), parent.callbacks, resource_type) }
    }

    /// Whether a queue that is made in this domain needs a lock.
    pub(crate) fn locking(self) -> Locking {
        match &self.parent {
            // SAFETY: A thread domain is the program's promise to use its queues from one thread at
            // a time, and no verb locks a queue while it has a reference to its state.
            Some(ParentDomain { td: Some(_), .. }) => unsafe { Locking::single_threaded() },
            _ => Locking::default(),
        }
    }
}

/// `ibv_alloc_pd`.
pub(crate) unsafe extern "C" fn alloc(context: *mut ibv_context) -> *mut ibv_pd {
    let (mut command, mut response) = (core_only(), core_only());
    let init = |pd| {
        // SAFETY: `ibv_alloc_pd` passes an open context, and `pd` is the new object's core.
        unsafe { execute!(ibv_cmd_alloc_pd(context, pd), command, response) }?;
        Ok(Pd::default())
    };
    pointer(|| object::create(Allocator::default(), init))
}

/// `ibv_import_pd`.
pub(crate) unsafe extern "C" fn import(raw: *mut ibv_context, handle: u32) -> *mut ibv_pd {
    // SAFETY: `ibv_import_pd` calls the provider of the open context that it is given.
    let context = unsafe { Context::from_raw(raw) };
    let init = |core: *mut ibv_pd| {
        context::control(context, |control| control.check_pd(handle))?;
        // SAFETY: `core` is the new object's, and nothing else has it yet.
        unsafe {
            core.write(ibv_pd {
                context: raw,
                handle,
            })
        };
        Ok(Pd::default())
    };
    pointer(|| object::create(Allocator::default(), init))
}

/// `ibv_unimport_pd`. It cannot fail, so a domain that still has users is left allocated.
pub(crate) unsafe extern "C" fn unimport(raw: *mut ibv_pd) {
    // SAFETY: `ibv_unimport_pd` calls the provider of the live domain that it is given.
    if unsafe { Ref::<Pd>::from_raw(raw) }
        .users
        .check_unused()
        .is_ok()
    {
        // SAFETY: The domain has no users, and the program may not name it again.
        unsafe { object::free::<Pd>(raw) };
    }
}

/// Reads the allocator, if any, that the program gives to the new parent domain `pd`.
///
/// # Safety
///
/// `attr` must have the fields that its `comp_mask` names.
unsafe fn read_callbacks(
    attr: *const ibv_parent_domain_init_attr,
    pd: *mut ibv_pd,
) -> Result<Option<Callbacks>> {
    const ALLOCATORS: u32 = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS;
    const PD_CONTEXT: u32 = IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT;

    // SAFETY: Every version of the structure has `comp_mask`.
    let mask = unsafe { (*attr).comp_mask };
    require(mask & !(ALLOCATORS | PD_CONTEXT) == 0, error::EOPNOTSUPP)?;
    if mask & ALLOCATORS == 0 {
        return Ok(None);
    }
    Ok(Some(Callbacks {
        // SAFETY: The mask has `ALLOCATORS`, which names `alloc`.
        alloc: unsafe { (*attr).alloc }.ok_or(error::EINVAL)?,
        // SAFETY: The mask has `ALLOCATORS`, which names `free`.
        free: unsafe { (*attr).free }.ok_or(error::EINVAL)?,
        pd,
        pd_context: match mask & PD_CONTEXT {
            0 => null_mut(),
            // SAFETY: The mask has `PD_CONTEXT`, which names this field.
            _ => unsafe { (*attr).pd_context },
        },
    }))
}

/// `ibv_alloc_parent_domain`.
pub(crate) unsafe extern "C" fn alloc_parent(
    context: *mut ibv_context,
    attr: *mut ibv_parent_domain_init_attr,
) -> *mut ibv_pd {
    // SAFETY: `ibv_alloc_parent_domain` calls the provider of the open context that it is given.
    let context = unsafe { Context::from_raw(context) };
    // SAFETY: Every version of the structure has `pd`.
    let pd = unsafe { (*attr).pd };
    // SAFETY: Every version of the structure has `td`.
    let td = unsafe { (*attr).td };
    // SAFETY: The program names a live PD, or none.
    let pd = unsafe { Handle::from_nullable(pd) };
    // SAFETY: The program names a live thread domain, or none.
    let td = unsafe { Handle::from_nullable(td) };
    let init = |core: *mut ibv_pd| {
        let pd = context.own::<Pd>(pd)?;
        require(!pd.is_parent_domain(), error::EINVAL)?;
        let td = context.own_optional::<Td>(td)?;
        // Commands on the parent domain name the protection domain to the kernel.
        let (context, handle) = (context.as_ptr(), pd.public().handle());
        // SAFETY: `core` is the new object's, and nothing else has it yet.
        unsafe { core.write(ibv_pd { context, handle }) };
        let parent = ParentDomain {
            // SAFETY: The program sets the fields that it names in `comp_mask`.
            callbacks: unsafe { read_callbacks(attr, core) }?,
            _pd: pd.add_user(),
            td: td.map(|td| td.add_user()),
        };
        Ok(Pd {
            users: UseCount::default(),
            parent: Some(parent),
        })
    };
    pointer(|| object::create(Allocator::default(), init))
}

/// `ibv_dealloc_pd`.
pub(crate) unsafe extern "C" fn dealloc(raw: *mut ibv_pd) -> c_int {
    // SAFETY: `ibv_dealloc_pd` calls the provider of the live domain that it is given.
    let pd = unsafe { Ref::<Pd>::from_raw(raw) };
    status(|| {
        pd.users.check_unused()?;
        if !pd.is_parent_domain() {
            // SAFETY: This is a protection domain, so it has a kernel object of its own.
            check(unsafe { ibv_cmd_dealloc_pd(raw) })?;
        }
        // SAFETY: The domain has no users, and the program may not name it again.
        unsafe { object::free::<Pd>(raw) };
        Ok(())
    })
}

/// `ibv_alloc_td`.
pub(crate) unsafe extern "C" fn alloc_td(
    context: *mut ibv_context,
    attr: *mut ibv_td_init_attr,
) -> *mut ibv_td {
    // SAFETY: The program passes attributes, whose only field is `comp_mask`.
    let mask = unsafe { (*attr).comp_mask };
    let init = |core: *mut ibv_td| {
        require(mask == 0, error::EOPNOTSUPP)?;
        // SAFETY: `core` is the new thread domain's, and nothing else has it yet.
        unsafe { core.write(ibv_td { context }) };
        Ok(Td::default())
    };
    pointer(|| object::create(Allocator::default(), init))
}

/// `ibv_dealloc_td`.
pub(crate) unsafe extern "C" fn dealloc_td(raw: *mut ibv_td) -> c_int {
    // SAFETY: `ibv_dealloc_td` calls the provider of the live thread domain that it is given.
    let td = unsafe { Ref::<Td>::from_raw(raw) };
    status(|| {
        td.users.check_unused()?;
        // SAFETY: No parent domain uses the thread domain, and the program may not name it again.
        unsafe { object::free::<Td>(raw) };
        Ok(())
    })
}
