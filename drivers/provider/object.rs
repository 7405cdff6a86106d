// SPDX-License-Identifier: GPL-2.0

//! This provider's objects. Each is libibverbs' structure, followed by our private state.

use crate::allocation::Allocator;
use crate::error::{check, require, Result, EINVAL};
use crate::handle::{Handle, InContext};
use crate::sys::ibv_context;
use core::ffi::c_int;
use core::ops::Deref;

/// The private state of one kind of object.
///
/// # Safety
///
/// `Core` must start with a `Public`, and be valid when zeroed. Every `Public` that this provider
/// gives to a program must come from [`create`] with this type as its state.
pub(crate) unsafe trait Object: Sized {
    /// The structure that programs see, such as `ibv_qp`.
    type Public: InContext;
    /// The structure that libibverbs has providers allocate, such as `verbs_qp`.
    type Core;
}

#[repr(C)]
struct Layout<T: Object> {
    core: T::Core,
    private: (T, Allocator),
}

/// Makes an object. `init` gets the zeroed core, at the address that it will keep.
pub(crate) fn create<T: Object>(
    mut allocator: Allocator,
    init: impl FnOnce(*mut T::Core) -> Result<T>,
) -> Result<*mut T::Public> {
    let object = allocator.allocate::<Layout<T>>()?;
    match init(object.cast()) {
        Ok(state) => {
            // SAFETY: The memory is large enough and aligned for a `Layout<T>`.
            let private = unsafe { &raw mut (*object).private };
            // SAFETY: The program does not have the object yet, so nothing else uses this field.
            unsafe { private.write((state, allocator)) };
            Ok(object.cast())
        }
        Err(error) => {
            // SAFETY: The memory is from this allocator, and the program never gets it.
            unsafe { allocator.free(object) };
            Err(error)
        }
    }
}

/// Frees an object that the kernel no longer has, or never had.
///
/// # Safety
///
/// `object` must have come from [`create`], and must not be used again.
pub(crate) unsafe fn free<T: Object>(object: *mut T::Public) {
    let object = object.cast::<Layout<T>>();
    // SAFETY: `create` returned the start of a `Layout<T>`.
    let private = unsafe { &raw const (*object).private };
    // SAFETY: `create` initialised the field, and this is its last use.
    let (state, allocator) = unsafe { private.read() };
    drop(state);
    // SAFETY: `create` stored the allocator that the memory is from.
    unsafe { allocator.free(object) };
}

/// Runs the `ibv_cmd_*` function that destroys an object, and frees the object if that succeeds.
///
/// # Safety
///
/// `object` must be a live `T` that no other thread is using, and `command` the function for it.
pub(crate) unsafe fn destroy<T: Object, C>(
    object: *mut C,
    command: unsafe extern "C" fn(*mut C) -> c_int,
) -> c_int {
    // SAFETY: The object is live, and is of the kind that `command` destroys.
    let status = unsafe { command(object) };
    if check(status).is_ok() {
        // SAFETY: A program may not use an object that it has destroyed.
        unsafe { free::<T>(object.cast()) };
    }
    status
}

/// A live object of this provider's. It dereferences to the private state.
///
/// # Invariants
///
/// The handle points to a `T` from [`create`].
pub(crate) struct Ref<'a, T: Object>(Handle<'a, T::Public>);

impl<T: Object> Clone for Ref<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: Object> Copy for Ref<'_, T> {}

impl<'a, T: Object> Ref<'a, T> {
    /// # Safety
    ///
    /// `object` must be this provider's, and stay live for `'a`.
    pub(crate) unsafe fn from_raw(object: *mut T::Public) -> Self {
        // SAFETY: The caller keeps the object live for `'a`.
        Self(unsafe { Handle::from_raw(object) })
    }

    /// libibverbs' part of the object.
    pub(crate) fn public(self) -> Handle<'a, T::Public> {
        self.0
    }

    pub(crate) fn as_ptr(self) -> *mut T::Public {
        self.0.as_ptr()
    }

    /// The private state, for as long as the object is known to live.
    pub(crate) fn state(self) -> &'a T {
        // SAFETY: By the invariant this is a live `Layout<T>`. The state is only ever shared, and C
        // does not touch it.
        unsafe { &(*self.as_ptr().cast::<Layout<T>>()).private.0 }
    }

    pub(crate) fn context(self) -> Context<'a> {
        Context(self.0.context())
    }
}

impl<T: Object> Deref for Ref<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.state()
    }
}

/// An open context of this provider's.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a>(Handle<'a, ibv_context>);

impl Context<'_> {
    /// # Safety
    ///
    /// `context` must be this provider's, and stay open while the result lives.
    pub(crate) unsafe fn from_raw(context: *mut ibv_context) -> Self {
        // SAFETY: The caller keeps the context open while the result lives.
        Self(unsafe { Handle::from_raw(context) })
    }

    pub(crate) fn as_ptr(self) -> *mut ibv_context {
        self.0.as_ptr()
    }

    /// The device file, which takes commands and maps rings.
    pub(crate) fn cmd_fd(self) -> c_int {
        self.0.cmd_fd()
    }

    /// Checks that a program has named an object of this context, and so of this provider. No
    /// object, or one of another context, gives `EINVAL`.
    pub(crate) fn own<T: Object>(
        self,
        object: Option<Handle<'_, T::Public>>,
    ) -> Result<Ref<'_, T>> {
        let object = object.ok_or(EINVAL)?;
        require(object.context().as_ptr() == self.as_ptr(), EINVAL)?;
        Ok(Ref(object))
    }

    /// Does the same for an object that the program may leave out.
    pub(crate) fn own_optional<T: Object>(
        self,
        object: Option<Handle<'_, T::Public>>,
    ) -> Result<Option<Ref<'_, T>>> {
        object.map(|object| self.own(Some(object))).transpose()
    }

    /// Checks only that a program has named an object of this provider. It is for work requests, in
    /// which the kernel checks the PD and reports a wrong one in the completion.
    #[inline]
    pub(crate) fn same_provider<T: Object>(
        self,
        object: Option<Handle<'_, T::Public>>,
    ) -> Result<Ref<'_, T>> {
        let object = object.ok_or(EINVAL)?;
        let provider = object.context().device().provider();
        require(provider == self.0.device().provider(), EINVAL)?;
        Ok(Ref(object))
    }
}
