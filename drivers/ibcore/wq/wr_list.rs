// SPDX-License-Identifier: GPL-2.0

//! The linked lists of work requests that `ib_post_send` and `ib_post_recv` take.

use kernel::prelude::*;
use kext::bindings::{ib_recv_wr, ib_send_wr, ib_sge};

/// A C work request, which points to the next one.
pub trait LinkedWr: Sized {
    /// The next request, or null.
    fn next(&self) -> *const Self;
}

impl LinkedWr for ib_send_wr {
    #[inline]
    fn next(&self) -> *const Self {
        self.next
    }
}

impl LinkedWr for ib_recv_wr {
    #[inline]
    fn next(&self) -> *const Self {
        self.next
    }
}

/// An iterator over a list of requests.
///
/// Once a request is queued, another CPU may complete it and its owner free it. So this never
/// looks at a request again after yielding it.
///
/// # Invariants
///
/// The pointer is null, or the first of the valid requests that have yet to be yielded.
pub struct WrList<W>(*const W);

impl<W: LinkedWr> WrList<W> {
    /// Starts at `first`, which may be null.
    ///
    /// # Safety
    ///
    /// Each request of the list must be valid and unchanged until it has been yielded.
    #[inline]
    pub unsafe fn new(first: *const W) -> Self {
        Self(first)
    }

    /// Calls `post` with each request until that fails, and then points `bad` at that request.
    /// Earlier requests stay queued, as the description of `ib_post_send` allows.
    ///
    /// # Safety
    ///
    /// `bad` must be valid for writes.
    #[inline]
    pub(crate) unsafe fn post_each(
        mut self,
        bad: *mut *const W,
        mut post: impl FnMut(*const W) -> Result,
    ) -> Result {
        // SAFETY: The caller guarantees that `bad` is valid for writes.
        self.try_for_each(|wr| post(wr).inspect_err(|_| unsafe { bad.write(wr) }))
    }
}

impl<W: LinkedWr> Iterator for WrList<W> {
    type Item = *const W;

    #[inline]
    fn next(&mut self) -> Option<*const W> {
        // SAFETY: By the type invariant, the pointer is null or valid.
        let next = unsafe { self.0.as_ref() }?.next();
        Some(core::mem::replace(&mut self.0, next))
    }
}

/// The scatter/gather list of a request.
///
/// # Safety
///
/// If `count` is positive, `list` must point to that many elements that are valid for `'a`.
#[inline]
pub(crate) unsafe fn sg_list<'a>(list: *const ib_sge, count: c_int) -> Result<&'a [ib_sge]> {
    Ok(match usize::try_from(count).map_err(|_| EINVAL)? {
        0 => &[],
        // SAFETY: The count is positive, so the caller guarantees that the list is that long.
        count => unsafe { core::slice::from_raw_parts(list, count) },
    })
}
