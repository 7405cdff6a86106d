// SPDX-License-Identifier: GPL-2.0

//! Pointers to libibverbs' objects, through which their public fields can be read safely.
//!
//! Other threads change parts of these structures, such as their mutexes, so no Rust reference to
//! one is made once the program has it.

use crate::sys::*;
use core::ffi::c_int;
use core::marker::PhantomData;

/// A live object of any provider.
///
/// # Invariants
///
/// The pointer is to an object that libibverbs has finished creating, and that is not destroyed
/// during `'a`. Nor are the objects that it was created on, since those must outlive it.
pub(crate) struct Handle<'a, T>(*mut T, PhantomData<&'a T>);

impl<T> Clone for Handle<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<'_, T> {}

impl<T> Handle<'_, T> {
    /// # Safety
    ///
    /// `object` must stay live for the handle's lifetime.
    pub(crate) unsafe fn from_raw(object: *mut T) -> Self {
        Self(object, PhantomData)
    }

    /// # Safety
    ///
    /// `object` must be null, or stay live for the handle's lifetime.
    pub(crate) unsafe fn from_nullable(object: *mut T) -> Option<Self> {
        (!object.is_null()).then_some(Self(object, PhantomData))
    }

    pub(crate) fn as_ptr(self) -> *mut T {
        self.0
    }
}

/// Defines a method that reads each of the fields.
macro_rules! getters {
    ($($object:ident.$field:ident: $type:ty;)*) => {$(
        impl Handle<'_, $object> {
            pub(crate) fn $field(self) -> $type {
                // SAFETY: The object is live. The field is set at creation, except for the keys,
                // which a program may not change while it passes their object to another verb.
                unsafe { (*self.0).$field }
            }
        }
    )*};
}

getters! {
    ibv_context.cmd_fd: c_int;
    ibv_pd.handle: u32;
    ibv_mr.lkey: u32;
    ibv_mw.rkey: u32;
    ibv_qp.handle: u32;
    ibv_qp.qp_num: u32;
    ibv_qp.send_cq: *mut ibv_cq;
    ibv_qp.recv_cq: *mut ibv_cq;
}

impl<'a> Handle<'a, ibv_context> {
    pub(crate) fn device(self) -> Handle<'a, ibv_device> {
        // SAFETY: The context is live, and holds a reference to its device until it is closed.
        Handle(unsafe { (*self.0).device }, PhantomData)
    }
}

impl Handle<'_, ibv_device> {
    /// The table of the provider that serves the device.
    pub(crate) fn provider(self) -> *const verbs_device_ops {
        // SAFETY: Every provider's device is the start of a `verbs_device`, whose `ops` never
        // changes.
        unsafe { (*self.0.cast::<verbs_device>()).ops }
    }
}

/// A kind of object that belongs to a context.
pub(crate) trait InContext: Sized {
    fn context(object: Handle<'_, Self>) -> Handle<'_, ibv_context>;
}

macro_rules! in_context {
    ($($object:ident)*) => {$(
        impl InContext for $object {
            fn context(object: Handle<'_, Self>) -> Handle<'_, ibv_context> {
                // SAFETY: The object is live, and never moves to another context.
                Handle(unsafe { (*object.0).context }, PhantomData)
            }
        }
    )*};
}

in_context!(ibv_ah ibv_cq ibv_dm ibv_mr ibv_mw ibv_pd ibv_qp ibv_srq ibv_td ibv_xrcd);

impl<'a, T: InContext> Handle<'a, T> {
    pub(crate) fn context(self) -> Handle<'a, ibv_context> {
        T::context(self)
    }
}
