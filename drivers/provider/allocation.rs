// SPDX-License-Identifier: GPL-2.0

//! Memory for objects, from the heap or from the allocator of a parent domain.

use crate::error::{require, Result, ENOMEM};
use crate::sys::{self, ibv_pd};
use crate::use_count::Use;
use core::ffi::c_void;

const CACHE_LINE: usize = 64;
/// `IBV_ALLOCATOR_USE_DEFAULT`, which bindgen cannot translate.
const USE_DEFAULT: isize = -1;

/// The callbacks of a parent domain, and the arguments that they take.
#[derive(Clone, Copy)]
pub(crate) struct Callbacks {
    pub(crate) alloc:
        unsafe extern "C" fn(*mut ibv_pd, *mut c_void, usize, usize, u64) -> *mut c_void,
    pub(crate) free: unsafe extern "C" fn(*mut ibv_pd, *mut c_void, *mut c_void, u64),
    pub(crate) pd: *mut ibv_pd,
    pub(crate) pd_context: *mut c_void,
}

/// The source of one object's memory. The default is the heap.
///
/// # Invariants
///
/// If there are callbacks, `_parent` keeps their domain alive, and they behave as
/// ibv_alloc_parent_domain(3) says.
#[derive(Default)]
pub(crate) struct Allocator {
    callbacks: Option<Callbacks>,
    resource_type: u64,
    _parent: Option<Use>,
}

impl Allocator {
    /// # Safety
    ///
    /// `callbacks` must be those that the program gave to the domain that `parent` is a use of.
    pub(crate) unsafe fn of_parent_domain(
        parent: Use,
        callbacks: Option<Callbacks>,
        resource_type: u64,
    ) -> Self {
        Self {
            callbacks,
            resource_type,
            _parent: Some(parent),
        }
    }

    /// Returns zeroed memory for a `T`.
    pub(crate) fn allocate<T>(&mut self) -> Result<*mut T> {
        const { assert!(align_of::<T>() <= align_of::<u64>()) };
        let size = size_of::<T>();
        let memory = self.ask_program(size).unwrap_or_else(|| {
            // From now on the heap is where `free` must return the memory.
            self.callbacks = None;
            // SAFETY: `malloc` accepts any size.
            unsafe { sys::malloc(size as _) }
        });
        require(!memory.is_null(), ENOMEM)?;
        // SAFETY: Either allocator has just returned `size` writable bytes.
        unsafe { memory.cast::<u8>().write_bytes(0, size) };
        Ok(memory.cast())
    }

    /// Returns `None` if the program has no allocator, or leaves this object to the default one.
    fn ask_program(&self, size: usize) -> Option<*mut c_void> {
        let (with, kind) = (self.callbacks?, self.resource_type);
        // SAFETY: By the invariant the domain is live, and `alloc` takes these arguments.
        let memory = unsafe { (with.alloc)(with.pd, with.pd_context, size, CACHE_LINE, kind) };
        (memory as isize != USE_DEFAULT).then_some(memory)
    }

    /// # Safety
    ///
    /// `memory` must be the result of the last call to `allocate`, and must not be used again.
    pub(crate) unsafe fn free<T>(self, memory: *mut T) {
        let (memory, kind) = (memory.cast(), self.resource_type);
        match self.callbacks {
            // SAFETY: `allocate` has kept the callbacks, so the memory is from their `alloc`.
            Some(with) => unsafe { (with.free)(with.pd, with.pd_context, memory, kind) },
            // SAFETY: `allocate` has left no callbacks, so the memory is from `malloc`.
            None => unsafe { sys::free(memory) },
        }
    }
}
