// SPDX-License-Identifier: GPL-2.0

//! Limits the requests that are unacknowledged.

use crate::attributes::Attributes;
use crate::units::Psn;
use crate::wire::ACK_INTERVAL;
use crate::wqe::{Cursor, Request};

/// The most PSNs that may be unacknowledged when a SEND or WRITE packet goes out.
const DATA_WINDOW: u32 = 256;

/// The most PSNs that READ requests may take. This only keeps them well inside half the PSN space.
const READ_WINDOW: u32 = 1 << 22;

/// The replies to wait for just after a loss. The second shows if the end of the first is lost.
const REPLIES_AFTER_LOSS: u8 = 2;

#[derive(Default)]
pub(crate) struct SendWindow {
    /// Since a loss, the most replies to wait for. A gap wastes all that were asked for after it.
    replies: Option<u8>,
}

impl SendWindow {
    /// Returns how many packets like those of `request` may be sent from `cursor` on.
    #[inline]
    pub(crate) fn limit(
        &self,
        attributes: &Attributes,
        unacked: Psn,
        cursor: &Cursor,
        request: &Request,
    ) -> u32 {
        let in_flight = cursor.psn.since(unacked);
        if request.fence && cursor.replies_owed != 0 {
            return 0;
        }
        if !request.expects_reply() {
            // The window moves in whole steps, or each small ACK would release a smaller batch.
            let excess = unacked.plus(DATA_WINDOW).get() % ACK_INTERVAL;
            return DATA_WINDOW.saturating_sub(excess).saturating_sub(in_flight);
        }
        let psns = request.psns(attributes.mtu).saturating_sub(cursor.skipped);
        if in_flight != 0 && in_flight.saturating_add(psns) > READ_WINDOW {
            return 0;
        }
        let replies = (attributes.max_rd_atomic.max(1)).min(self.replies.unwrap_or(u8::MAX));
        u32::from(replies).saturating_sub(cursor.replies_owed)
    }

    #[inline]
    pub(crate) fn on_completion(&mut self) {
        self.replies = self.replies.and_then(|replies| replies.checked_add(1));
    }

    #[inline]
    pub(crate) fn on_loss(&mut self) {
        self.replies = Some(REPLIES_AFTER_LOSS);
    }
}
