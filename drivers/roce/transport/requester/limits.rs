// SPDX-License-Identifier: GPL-2.0

//! How much of a request a pass may send.

use super::super::context::Context;
use super::super::send_state::SendState;
use super::Pass;
use crate::host::Host;
use crate::path::Demand;
use crate::wqe::{Cursor, Request, MAX_CUTS};

impl Pass<'_> {
    /// Returns how many PSNs of `request`, which is at the cursor, its fence, the peer's resources and
    /// credits allow.
    #[inline]
    pub(super) fn peer_limit<H: Host>(
        &self,
        context: &mut Context<'_, H>,
        cursor: &Cursor,
        request: &Request,
    ) -> u32 {
        let SendState { table, credits, .. } = &*self.send;
        let slots = || u32::from(context.qp.attributes.max_rd_atomic.max(1));
        if (request.fence && cursor.replies_owed != 0)
            || (request.expects_reply() && table.replies_owed(cursor) >= slots())
        {
            return 0;
        }
        credits.limit(context.host, table, cursor, request)
    }

    /// Returns how many PSNs the next batch may take, which starts with `request` and the `psns` that it
    /// has left. Asks for more room if the pass has too little.
    #[inline]
    pub(super) fn room<H: Host>(
        &mut self,
        context: &mut Context<'_, H>,
        request: &Request,
        psns: u32,
    ) -> u32 {
        if !context.is_reliable() {
            return context.qp.throttle.limit(context.now);
        }
        if self.send.is_repairing && self.send.table.has_skipped() {
            return 0;
        }
        let expects_reply = request.expects_reply();
        // A fixed window has other room for READs.
        if self.room == 0 || (expects_reply && self.room < psns) || !context.host.shares_window() {
            let slots = context.qp.attributes.max_rd_atomic.clamp(1, MAX_CUTS as u8);
            let demand = Demand {
                // A request that cannot be sent has no packets, and must get its turn to fail.
                packets: psns.max(1),
                parts: if expects_reply { slots.into() } else { 0 },
                is_repeat: false,
            };
            let (table, is_stalled) = (&self.send.table, self.send.recovery.is_stalled());
            let qp = &mut *context.qp;
            self.room = (qp.window).room(
                (context.host, qp.number),
                context.now,
                table,
                demand,
                is_stalled,
            );
        }
        self.room.min(self.send.table.until_skip())
    }

    /// Returns how many of the `psns` that the READ at the cursor has left to ask for, given the `room`.
    #[inline]
    pub(super) fn read_psns(&self, psns: u32, room: u32) -> u32 {
        let (table, psn) = (&self.send.table, self.send.table.cursor.psn);
        if psn == table.next_psn() {
            return if psns <= room || table.can_cut() {
                psns.min(room)
            } else {
                0
            };
        }
        // A responder would take a part of a request that it has never had for a new one.
        let is_executed = self.send.gap.is_open() && psn.is_before(self.send.executed);
        match table.until_cut(psn, psns) {
            _ if room == 0 => 0,
            psns if is_executed => psns.min(table.until_skip()),
            psns => psns,
        }
    }
}
