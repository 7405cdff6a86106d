// SPDX-License-Identifier: GPL-2.0

//! The table of outstanding requests, and the places in it up to which they have been sent and
//! acknowledged.
//!
//! The rows are [`WqeState`]s, which the host stores beside its WQEs, so the table never allocates.
//! Index zero is the oldest request that has not completed.

use super::cuts::Cuts;
use super::queues::Queues;
use super::request::Request;
use super::state::{CompletesOn, WqeState};
use crate::units::{Mtu, Psn};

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
    /// The first PSN and the end of those that are taken to have left the network, though they are not
    /// acknowledged. The cursor passes over them.
    skip: Option<(Psn, Psn)>,
    cuts: Cuts,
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
            skip: None,
            cuts: Cuts::default(),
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

    /// How many unacknowledged PSNs come before `psn`.
    #[inline]
    fn offset(&self, psn: Psn) -> u32 {
        match psn.since(self.unacked) {
            offset if offset <= self.outstanding() => offset,
            _ => 0,
        }
    }

    /// How many PSNs before the cursor may still be in the network.
    #[inline]
    pub(crate) fn in_flight(&self) -> u32 {
        let ahead = self.cursor.psn.since(self.unacked);
        let Some((first, end)) = self.skip else {
            return ahead;
        };
        ahead.wrapping_sub((self.offset(end).min(ahead)).saturating_sub(self.offset(first)))
    }

    /// The PSN from which all must yet be sent, or sent again.
    #[inline]
    pub(crate) fn sent_psn(&self) -> Psn {
        match self.skip {
            Some((_, end)) if self.offset(end) > self.offset(self.cursor.psn) => end,
            _ => self.cursor.psn,
        }
    }

    /// Whether the cursor has passed over packets that are not yet acknowledged.
    #[inline]
    pub(crate) fn has_skipped(&self) -> bool {
        self.skip.is_some() && self.cursor.psn == self.next_psn
    }

    /// How many PSNs the cursor may move before it must skip.
    #[inline]
    pub(crate) fn until_skip(&self) -> u32 {
        let to_go = |(first, _)| self.offset(first).checked_sub(self.offset(self.cursor.psn));
        (self.skip.and_then(to_go).filter(|psns| *psns != 0)).unwrap_or(u32::MAX)
    }

    /// How many requests before `cursor` the responder may still be answering.
    #[inline]
    pub(crate) fn replies_owed(&self, cursor: &Cursor) -> u32 {
        let is_passed = |cut: &Psn| self.offset(*cut) <= cursor.psn.since(self.unacked);
        (self.cuts.iter().filter(is_passed))
            .fold(cursor.replies_owed, |count, _| count.wrapping_add(1))
    }

    /// How many of the `psns` that a READ has left from `psn` on were asked for in one request.
    #[inline]
    pub(crate) fn until_cut(&self, psn: Psn, psns: u32) -> u32 {
        let next = self.cuts.iter().find(|cut| psn.is_before(*cut));
        next.map_or(psns, |cut| cut.since(psn).min(psns))
    }

    pub(crate) fn can_cut(&self) -> bool {
        !self.cuts.is_full()
    }

    /// Returns the row of the oldest request, if that has begun.
    #[inline(always)]
    pub(crate) fn oldest(&self, queues: &mut impl Queues, mtu: Mtu) -> Option<WqeState> {
        self.has_begun(0).then_some(())?;
        queues.wqe_state(0).copied().or_else(|| {
            let request = queues.request(0)?;
            Some(WqeState::new(&request, mtu, self.oldest_psn))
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
    ) -> WqeState {
        let mut cursor = self.cursor;
        let first_psn = cursor.psn.plus(cursor.skipped.wrapping_neg());
        let mut state = WqeState::new(first, mtu, first_psn);
        let last = loop {
            let index = cursor.index;
            if let Some(row) = queues.wqe_state(index) {
                *row = state;
            }
            let expects_reply = state.completes_on == CompletesOn::Reply;
            packets = packets.saturating_sub(cursor.step(state.psns, expects_reply, packets));
            match (packets != 0).then(|| queues.request(cursor.index)) {
                Some(Some(next)) => state = WqeState::new(&next, mtu, cursor.psn),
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

    /// Records that `psns` of the READ at the cursor have been asked for, which are not its last.
    pub(crate) fn record_part(
        &mut self,
        queues: &mut impl Queues,
        read: &Request,
        mtu: Mtu,
        psns: u32,
    ) {
        let is_new = self.cursor.psn == self.next_psn;
        let cursor = &mut self.cursor;
        if let Some(row) = queues.wqe_state(cursor.index) {
            *row = WqeState::new(read, mtu, cursor.psn.plus(cursor.skipped.wrapping_neg()));
        }
        (cursor.psn, cursor.skipped) = (cursor.psn.plus(psns), cursor.skipped.wrapping_add(psns));
        self.len = self.len.max(cursor.index.wrapping_add(1));
        if is_new {
            self.next_psn = cursor.psn;
            self.cuts.push(cursor.psn);
        }
    }

    /// Takes up to `psns` more PSNs of the `oldest` request as acknowledged. If that was all of
    /// them, removes the request and returns true.
    #[inline]
    pub(crate) fn acknowledge(&mut self, oldest: &WqeState, psns: u32) -> bool {
        let left = oldest.psns_from(self.unacked);
        self.unacked = self.unacked.plus(psns.min(left));
        if !self.cuts.is_empty() {
            self.cuts.release(self.unacked);
        }
        if psns < left {
            // What has been acknowledged need not be sent again.
            if self.cursor.index == 0 && self.cursor.skipped < self.unacked.since(self.oldest_psn) {
                self.move_to_unacked();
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
            self.move_to_unacked();
        }
        true
    }

    /// Has every packet that is not acknowledged sent again.
    #[inline]
    pub(crate) fn rewind(&mut self) {
        self.skip = None;
        self.move_to_unacked();
    }

    /// Has only the `first` PSNs that are not acknowledged sent again, and the `last`.
    pub(crate) fn resend(&mut self, first: u32, last: u32) {
        let end = self.offset(self.sent_psn()).saturating_sub(last);
        self.skip = (first < end).then(|| (self.unacked.plus(first), self.unacked.plus(end)));
        if first != 0 {
            self.move_to_unacked();
        }
    }

    /// Forgets what is to be skipped once that is acknowledged, or once it is behind the cursor if it
    /// `may_be_in_flight`.
    #[inline]
    pub(crate) fn end_skip(&mut self, may_be_in_flight: bool) {
        if let Some((_, end)) = self.skip {
            let limit = if may_be_in_flight {
                self.offset(self.cursor.psn)
            } else {
                0
            };
            self.skip = self.skip.filter(|_| self.offset(end) > limit);
        }
    }

    /// Moves the cursor over what is to be skipped, if it has come to that.
    #[inline]
    pub(crate) fn skip_ahead(&mut self, queues: &mut impl Queues, mtu: Mtu) {
        if let Some((first, end)) = self.skip {
            if (self.offset(first)..self.offset(end)).contains(&self.offset(self.cursor.psn)) {
                self.move_to(queues, mtu, end);
            }
        }
    }

    #[cold]
    fn move_to(&mut self, queues: &mut impl Queues, mtu: Mtu, end: Psn) {
        while self.cursor.psn.is_before(end) {
            let Some(request) = queues.request(self.cursor.index) else {
                return;
            };
            let (psn, total) = (self.cursor.psn, request.psns(mtu));
            let left = total.saturating_sub(self.cursor.skipped);
            // A READ can be sent again only from where it was cut.
            let psns = match request.expects_reply() {
                true => self.until_cut(psn, left),
                false => end.since(psn),
            };
            self.cursor
                .step(total, request.expects_reply() && psns == left, psns);
        }
    }

    #[inline]
    fn move_to_unacked(&mut self) {
        self.cursor = Cursor {
            index: 0,
            skipped: self.unacked.since(self.oldest_psn),
            psn: self.unacked,
            replies_owed: 0,
        };
    }
}
