// SPDX-License-Identifier: GPL-2.0

//! The work queues, which the host keeps.

use super::request::{Received, Request, Status};
use super::state::WqeState;

/// The QP's send and receive queues.
pub trait Queues {
    /// Returns the uncompleted request at `index`, counted from the oldest. A request must not
    /// change once it has been returned.
    fn request(&mut self, index: u32) -> Option<Request>;

    /// The transport's own record of the request at `index`, which the host keeps beside it and
    /// never changes. With no record, PSNs are worked out from lengths.
    #[inline]
    fn wqe_state(&mut self, _index: u32) -> Option<&mut WqeState> {
        None
    }

    /// Completes the oldest request, which moves each of the others down one index.
    fn complete_request(&mut self, status: Status);

    /// Takes a receive for this QP, unless it already holds one, and returns its size in bytes.
    fn claim_receive(&mut self) -> Option<u32>;

    /// Completes the receive that the QP holds.
    fn complete_receive(&mut self, received: &Received);

    /// Whether the QP holds a receive.
    fn holds_receive(&self) -> bool;

    /// Whether receives come from a shared queue, which this QP must not flush.
    fn shares_receives(&self) -> bool;

    /// On an XRC send QP: the number of the peer's SRQ that the request at `index` is for.
    #[inline]
    fn srq_number(&mut self, _index: u32) -> u32 {
        0
    }

    /// On an XRC receive QP: chooses the SRQ whose receives, CQ and protection domain the calls that
    /// follow are to use, and returns whether the QP's XRC domain has one of that number. If not,
    /// no memory may be reached. The QP chooses anew in each call from the host.
    #[inline]
    fn select_srq(&mut self, _number: u32) -> bool {
        false
    }
}
