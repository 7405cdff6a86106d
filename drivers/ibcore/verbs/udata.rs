// SPDX-License-Identifier: GPL-2.0

//! What a driver and its provider say to each other in a verb.
//!
//! Either may be newer than the other, so both follow the rules at `struct ib_udata` in
//! [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h): bytes that one side does not know
//! of are zero.

use core::marker::PhantomData;
use core::ptr;
use kernel::error::to_result;
use kernel::prelude::*;
use kext::bindings::{self, ib_udata};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The process behind a verb, whose context is a `C`.
pub struct User<'a, C> {
    /// Its context.
    pub context: &'a C,
    /// The driver's part of its request and of the response.
    pub data: Udata<'a>,
}

/// The driver's part of a verb's request and response. The response starts as zeros.
///
/// # Invariants
///
/// The pointer is the `ib_udata` of a verb that this thread is in for `'a`.
pub struct Udata<'a>(*mut ib_udata, PhantomData<&'a ()>);

impl Udata<'_> {
    /// # Safety
    ///
    /// `udata` must be what ib_core passed to a verb of a process that outlasts the result.
    pub(crate) unsafe fn new(udata: *mut ib_udata) -> Result<Self> {
        let this = Self(udata, PhantomData);
        this.respond(&())?;
        Ok(this)
    }

    /// The request. A shorter one is extended with zeros. A longer one is refused with
    /// `EOPNOTSUPP` unless the rest of it is zeros, so `()` reads a request with no fields.
    pub fn request<T: FromBytes + IntoBytes>(&self) -> Result<T> {
        let mut value = T::new_zeroed();
        let to = ptr::from_mut(&mut value).cast();
        // SAFETY: By the type invariant the `udata` is valid. Any bytes are a valid `T`.
        to_result(unsafe { bindings::_ib_copy_validate_udata_in(self.0, to, size_of::<T>(), 0) })?;
        Ok(value)
    }

    /// Whether the provider has left room for all of a response of this type.
    pub fn has_room<T>(&self) -> bool {
        // SAFETY: By the type invariant the `udata` is valid, and only this thread uses it.
        size_of::<T>() <= unsafe { (*self.0).outlen }
    }

    /// Writes as much of the response as there is room for, and zeros in any room that is left.
    pub fn respond<T: IntoBytes + Immutable>(&self, value: &T) -> Result {
        let from = ptr::from_ref(value).cast();
        // SAFETY: By the type invariant the `udata` is valid. A `T` has no uninitialised byte.
        to_result(unsafe { bindings::_ib_respond_udata(self.0, from, size_of::<T>()) })
    }
}
