// SPDX-License-Identifier: GPL-2.0

//! Reading a program's lists of work requests and of SGEs, for QPs and SRQs alike.

use crate::error::{self, Result};
use crate::mapping::Mapping;
use crate::sys::{ibv_recv_wr, ibv_sge};
use core::ffi::c_int;
use roxidedv::{ReceiveQueue, Sge};

/// Iterates over a C array.
///
/// This makes no slice, because a program may pass a count that is too large for one. The queues
/// refuse such a count before they take any item.
///
/// # Safety
///
/// Each item that is taken from the iterator must be readable at that time.
pub(crate) unsafe fn array<T: Copy>(
    start: *const T,
    count: usize,
) -> impl ExactSizeIterator<Item = T> {
    // SAFETY: The item is being taken, so the caller has promised that it is readable.
    (0..count).map(move |index| unsafe { start.wrapping_add(index).read() })
}

/// Converts the `num_sge` of a work request, which is signed.
pub(crate) fn sge_count(num_sge: c_int) -> Result<usize> {
    usize::try_from(num_sge).map_err(|_| error::EINVAL)
}

pub(crate) fn to_sge(sge: ibv_sge) -> Sge {
    Sge {
        address: sge.addr,
        length: sge.length,
        key: sge.lkey,
    }
}

/// Tells the program which request was the first that was not posted.
///
/// # Safety
///
/// `bad_wr` must be null or writable.
pub(crate) unsafe fn set_bad_wr<T>(bad_wr: *mut *mut T, wr: *const T) {
    if !bad_wr.is_null() {
        // SAFETY: It is not null, so the caller has promised that it is writable.
        unsafe { bad_wr.write(wr.cast_mut()) };
    }
}

/// The receives of a list that have not been posted yet.
///
/// # Invariants
///
/// The pointer is null, or starts a readable list in which each request has `num_sge` SGEs.
pub(crate) struct RecvList(*const ibv_recv_wr);

impl RecvList {
    /// # Safety
    ///
    /// `first` must be a list such as `ibv_post_recv` takes, and stay unchanged while this lives.
    pub(crate) unsafe fn from_raw(first: *const ibv_recv_wr) -> Self {
        Self(first)
    }

    /// The first request that has not been posted, or null.
    pub(crate) fn head(&self) -> *const ibv_recv_wr {
        self.0
    }

    /// Posts the requests in order, and stops at the first that fails.
    #[inline]
    pub(crate) fn post_to(&mut self, queue: &mut ReceiveQueue<Mapping>) -> Result {
        // SAFETY: By the invariant the pointer is null, or is to a readable request.
        while let Some(wr) = unsafe { self.0.as_ref() } {
            let count = sge_count(wr.num_sge)?;
            // SAFETY: By the invariant the request has that many SGEs.
            let sges = unsafe { array(wr.sg_list, count) };
            queue.post(wr.wr_id, sges.map(to_sge))?;
            self.0 = wr.next;
        }
        Ok(())
    }
}
