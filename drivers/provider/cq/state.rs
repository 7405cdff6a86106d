// SPDX-License-Identifier: GPL-2.0

//! The private state of a CQ, all of which is under its lock.

use crate::error::{require, Result, EBUSY};
use crate::lock::{Lock, Locking};
use crate::mapping::Mapping;
use crate::object::Object;
use crate::sys::{ibv_cq, verbs_cq};
use roxidedv::{Completion, CompletionQueue, RawRing};

pub(crate) struct Cq {
    pub(crate) ring: Lock<CqRing>,
}

// SAFETY: A `verbs_cq` is plain data that starts with an `ibv_cq`, and only `cq::new` makes one.
unsafe impl Object for Cq {
    type Public = ibv_cq;
    type Core = verbs_cq;
}

impl Cq {
    pub(super) fn new(queue: CompletionQueue<Mapping>, locking: Locking) -> Self {
        let ring = CqRing {
            queue: Ok(queue),
            is_exposed: false,
            current: Completion::default(),
        };
        Self {
            ring: Lock::new(ring, locking),
        }
    }
}

pub(crate) struct CqRing {
    /// This is an error if a resize made a ring that could not be mapped. Another resize recovers.
    queue: Result<CompletionQueue<Mapping>>,
    /// Whether the program has the ring's addresses, and so may poll it too.
    is_exposed: bool,
    /// The completion that the `ibv_wc_read_*` functions report.
    pub(crate) current: Completion,
}

impl CqRing {
    /// The queue, brought up to date with any polling that the program has done itself.
    #[inline]
    pub(super) fn queue(&mut self) -> Result<&mut CompletionQueue<Mapping>> {
        let queue = self.queue.as_mut().map_err(|error| *error)?;
        if self.is_exposed {
            queue.resume();
        }
        Ok(queue)
    }

    /// Fails with `EBUSY` if the program has the ring's addresses, which a resize would invalidate.
    pub(super) fn check_resizable(&self) -> Result {
        require(!self.is_exposed, EBUSY)
    }

    /// Takes the ring that a resize has made, or the error in mapping it, which it also returns.
    pub(super) fn replace(&mut self, queue: Result<CompletionQueue<Mapping>>) -> Result {
        self.queue = queue;
        self.queue().map(drop)
    }

    /// Drops a QP's completions, unless the program may be reading the ring itself.
    pub(crate) fn discard(&mut self, qp_num: u32) {
        if let (Ok(queue), false) = (&mut self.queue, self.is_exposed) {
            queue.discard(qp_num);
        }
    }

    /// Gives the program the ring's addresses.
    pub(crate) fn expose(&mut self) -> Result<RawRing> {
        let ring = self.queue()?.raw();
        self.is_exposed = true;
        Ok(ring)
    }
}
