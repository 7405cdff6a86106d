// SPDX-License-Identifier: GPL-2.0

//! The table of outstanding requests, and the places in it up to which they have been sent and
//! acknowledged.
//!
//! The rows are [`WqeState`]s, which the host stores beside its WQEs, so the table never allocates.
//! Index zero is the oldest request that has not completed.

use super::queues::Queues;
use super::request::Request;
use super::state::{CompletesOn, WqeState};
use crate::units::{Instant, Mtu, Psn};

/// The place of a packet in the send queue.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cursor {
    /// The index of its request.
    pub(crate) index: u32,
    /// How many PSNs of that request come before it.
    pub(crate) skipped: u32,
    pub(crate) psn: Psn,
    /// How many requests before it wait for a reply of their own.
    pub(crate) replies_owed: u32,
}

impl Cursor {
    /// Moves over up to `packets` packets of its `request`.
    #[inline]
    pub(crate) fn advance(&mut self, request: &Request, mtu: Mtu, packets: u32) {
        self.step(request.psns(mtu), request.expects_reply(), packets);
    }

    /// Moves over up to `packets` packets of a request of `total` PSNs, and returns how many.
    #[inline(always)]
    fn step(&mut self, total: u32, expects_reply: bool, packets: u32) -> u32 {
        let left = total.saturating_sub(self.skipped);
        // One READ request takes the PSNs of its whole response.
        let (packets, psns) = match expects_reply {
            true => (1, left),
            false => (packets.min(left), packets.min(left)),
        };
        self.psn = self.psn.plus(psns);
        if psns == left {
            self.index = self.index.wrapping_add(1);
            self.skipped = 0;
            self.replies_owed = (self.replies_owed).wrapping_add(expects_reply.into());
        } else {
            self.skipped = self.skipped.wrapping_add(psns);
        }
        packets
    }

    /// Returns the place of the last packet of the previous request, a SEND or WRITE of `psns` PSNs.
    #[inline]
    pub(crate) fn end_of_previous(self, psns: u32) -> Self {
        Self {
            index: self.index.wrapping_sub(1),
            skipped: psns.wrapping_sub(1),
            psn: self.psn.plus(u32::MAX),
            ..self
        }
    }
}

#[derive(Default)]
pub(crate) struct WqeTable {
    /// How many requests have begun. Going back does not lower it.
    len: u32,
    /// The first PSN of the oldest request.
    oldest_psn: Psn,
    /// The oldest PSN that is not acknowledged.
    unacked: Psn,
    /// The PSN after the highest ever sent.
    next_psn: Psn,
    /// The next packet to send.
    pub(crate) cursor: Cursor,
}

impl WqeTable {
    /// Returns an empty table whose first request will start at `psn`.
    #[inline]
    pub(crate) fn new(psn: Psn) -> Self {
        Self {
            len: 0,
            oldest_psn: psn,
            unacked: psn,
            next_psn: psn,
            cursor: Cursor {
                psn,
                ..Cursor::default()
            },
        }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub(crate) fn has_begun(&self, index: u32) -> bool {
        index < self.len
    }

    #[inline]
    pub(crate) fn unacked(&self) -> Psn {
        self.unacked
    }

    pub(crate) fn oldest_psn(&self) -> Psn {
        self.oldest_psn
    }

    #[inline]
    pub(crate) fn next_psn(&self) -> Psn {
        self.next_psn
    }

    #[inline]
    pub(crate) fn is_oldest_partly_acked(&self) -> bool {
        self.unacked != self.oldest_psn
    }

    /// How many PSNs have been sent and not acknowledged.
    #[inline]
    pub(crate) fn outstanding(&self) -> u32 {
        self.next_psn.since(self.unacked)
    }

    /// Returns the row of the oldest request, if that has begun.
    #[inline]
    pub(crate) fn oldest(&self, queues: &mut impl Queues, mtu: Mtu) -> Option<WqeState> {
        self.has_begun(0).then_some(())?;
        queues.wqe_state(0).copied().or_else(|| {
            let request = queues.request(0)?;
            Some(WqeState::new(&request, mtu, self.oldest_psn, Instant(0)))
        })
    }

    /// Records that `packets` packets have been sent from the cursor on, which is in `first`, or that
    /// `first` was local and has been executed. Moves the cursor, and returns the last row it wrote.
    #[inline]
    pub(crate) fn record_sent(
        &mut self,
        queues: &mut impl Queues,
        first: &Request,
        mtu: Mtu,
        mut packets: u32,
        now: Instant,
    ) -> WqeState {
        let mut cursor = self.cursor;
        let first_psn = cursor.psn.plus(cursor.skipped.wrapping_neg());
        let mut state = WqeState::new(first, mtu, first_psn, now);
        let last = loop {
            let index = cursor.index;
            if let Some(row) = queues.wqe_state(index) {
                *row = state;
            }
            let expects_reply = state.completes_on == CompletesOn::Reply;
            packets = packets.saturating_sub(cursor.step(state.psns, expects_reply, packets));
            match (packets != 0).then(|| queues.request(cursor.index)) {
                Some(Some(next)) => state = WqeState::new(&next, mtu, cursor.psn, now),
                _ => break index,
            }
        };
        self.cursor = cursor;
        self.len = self.len.max(last.wrapping_add(1));
        if cursor.psn.since(self.unacked) > self.outstanding() {
            self.next_psn = cursor.psn;
        }
        state
    }

    /// Takes up to `psns` more PSNs of the `oldest` request as acknowledged. If that was all of
    /// them, removes the request and returns true.
    #[inline]
    pub(crate) fn acknowledge(&mut self, oldest: &WqeState, psns: u32) -> bool {
        let left = oldest.psns_from(self.unacked);
        self.unacked = self.unacked.plus(psns.min(left));
        if psns < left {
            // What has been acknowledged need not be sent again.
            if self.cursor.index == 0 && self.cursor.skipped < self.unacked.since(self.oldest_psn) {
                self.rewind();
            }
            return false;
        }
        self.len = self.len.saturating_sub(1);
        self.oldest_psn = self.unacked;
        if let Some(index) = self.cursor.index.checked_sub(1) {
            let was_owed = oldest.completes_on == CompletesOn::Reply;
            self.cursor.index = index;
            self.cursor.replies_owed = self.cursor.replies_owed.saturating_sub(was_owed.into());
        } else {
            self.rewind();
        }
        true
    }

    /// Moves the cursor to the oldest packet that is not acknowledged.
    #[inline]
    pub(crate) fn rewind(&mut self) {
        self.cursor = Cursor {
            index: 0,
            skipped: self.unacked.since(self.oldest_psn),
            psn: self.unacked,
            replies_owed: 0,
        };
    }
}
