// SPDX-License-Identifier: GPL-2.0

//! The memory of a verbs object: libibverbs' structure, which C may change at any time and to which
//! no reference is ever made, followed by our own state.

use crate::error::{check, require, Result, EBUSY, ENOMEM};
use crate::sys::{self, ibv_pd};
use core::ffi::{c_int, c_void};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const CACHE_LINE: usize = 64;

/// Our state for one kind of object.
pub(crate) trait Object: Sized {
    /// libibverbs' structure. All zeros are a valid value of it.
    type Core;
}

#[repr(C)]
struct Slot<T: Object> {
    core: T::Core,
    state: T,
    home: Home,
}

/// A parent domain's allocator, and the arguments that it wants.
#[derive(Clone, Copy)]
pub(crate) struct Allocator {
    pub(crate) alloc:
        unsafe extern "C" fn(*mut ibv_pd, *mut c_void, usize, usize, u64) -> *mut c_void,
    pub(crate) free: unsafe extern "C" fn(*mut ibv_pd, *mut c_void, *mut c_void, u64),
    pub(crate) domain: *mut ibv_pd,
    pub(crate) context: *mut c_void,
    pub(crate) resource: u64,
}

/// Where an object lives: by default the heap, or else a parent domain.
#[derive(Default)]
pub(crate) struct Home {
    pub(crate) allocator: Option<Allocator>,
    pub(crate) _domain: Option<Use>,
    pub(crate) is_single_threaded: bool,
}

impl Home {
    /// Zeroed memory for a `T`.
    fn allocate<T>(&mut self) -> Result<*mut T> {
        const { assert!(align_of::<T>() <= align_of::<u64>()) };
        let size = size_of::<T>();
        // SAFETY: The allocator's domain is in use, and it returns what it was asked for, null, or
        // `IBV_ALLOCATOR_USE_DEFAULT`.
        unsafe {
            let custom = (self.allocator)
                .map(|it| (it.alloc)(it.domain, it.context, size, CACHE_LINE, it.resource))
                .filter(|&memory| memory as isize != -1);
            self.allocator = custom.and(self.allocator);
            let memory = custom.unwrap_or_else(|| sys::malloc(size as _)).cast::<T>();
            require(!memory.is_null(), ENOMEM)?;
            memory.write_bytes(0, 1);
            Ok(memory)
        }
    }

    /// # Safety
    ///
    /// `memory` must have come from `allocate`, and not be used again.
    unsafe fn free<T>(self, memory: *mut T) {
        // SAFETY: `allocate` has kept the allocator only if the memory is from it.
        unsafe {
            match self.allocator {
                Some(it) => (it.free)(it.domain, it.context, memory.cast(), it.resource),
                None => sys::free(memory.cast()),
            }
        }
    }
}

/// Makes an object. `init` gets its zeroed core, at the address that it will keep.
pub(crate) fn create<T: Object>(
    mut home: Home,
    init: impl FnOnce(*mut T::Core) -> Result<T>,
) -> Result<*mut T::Core> {
    let slot = home.allocate::<Slot<T>>()?;
    let state = init(slot.cast());
    // SAFETY: The slot is allocated, and nothing else has it if `init` failed.
    unsafe {
        match state {
            Ok(state) => {
                (&raw mut (*slot).state).write(state);
                (&raw mut (*slot).home).write(home);
                Ok(slot.cast())
            }
            Err(error) => {
                home.free(slot);
                Err(error)
            }
        }
    }
}

/// # Safety
///
/// `core` must point to the start of a `T` from [`create`] that outlives `'a`.
pub(crate) unsafe fn state<'a, T: Object>(core: *mut impl Sized) -> &'a T {
    // SAFETY: The core is at the start of its slot.
    unsafe { &(*core.cast::<Slot<T>>()).state }
}

/// Frees an object if `status`, that of the command that destroys it, is zero. Returns `status`.
///
/// # Safety
///
/// `core` must point to the start of a `T` from [`create`] that nothing else uses.
pub(crate) unsafe fn destroy<T: Object>(core: *mut impl Sized, status: c_int) -> c_int {
    if check(status).is_ok() {
        let slot = core.cast::<Slot<T>>();
        // SAFETY: `create` wrote both fields, and the slot is not used again.
        unsafe {
            (&raw mut (*slot).state).drop_in_place();
            (&raw const (*slot).home).read().free(slot);
        }
    }
    status
}

/// Counts the users of an object that the kernel does not know of, and so cannot protect.
#[derive(Default)]
pub(crate) struct Users(AtomicUsize);

pub(crate) struct Use(*const Users);

impl Users {
    /// # Safety
    ///
    /// `self` must not move, nor be freed until `check_none` succeeds.
    pub(crate) unsafe fn add(&self) -> Use {
        self.0.fetch_add(1, Relaxed);
        Use(self)
    }

    pub(crate) fn check_none(&self) -> Result {
        require(self.0.load(Acquire) == 0, EBUSY)
    }
}

impl Drop for Use {
    fn drop(&mut self) {
        // SAFETY: Being counted has kept it from being freed.
        unsafe { (*self.0).0.fetch_sub(1, Release) };
    }
}
