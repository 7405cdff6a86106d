// SPDX-License-Identifier: GPL-2.0

//! End-to-end credits, with which a responder says in each ACK how many receives it has. Cards
//! give them for a QP with no SRQ. This responder and rxe's do not.
//!
//! The first request that needs a receive and has no credit is limited. A limited SEND sends one
//! packet, and a limited WRITE with immediate data sends all of its own. Nothing follows until that
//! is acknowledged, so a receive that has not been announced costs at most one RNR NAK.

use crate::wqe::{Cursor, Operation, Queues, Request, WqeTable};

/// The number that a credit code stands for: 0 to 4, then 6, 8, 12, 16 and so on up to 32,768. The
/// last code says that credits are not in use.
fn decode(code: u8) -> Option<u16> {
    match code {
        0 | 1 => Some(code.into()),
        2..=30 => Some((2 | u16::from(code & 1)).wrapping_shl(u32::from(code / 2).wrapping_sub(1))),
        _ => None,
    }
}

/// How many of the requests that have not completed may use a receive, if the responder has said.
#[derive(Default)]
pub(crate) struct Credits(Option<u16>);

impl Credits {
    #[inline]
    pub(crate) fn are_in_use(&self) -> bool {
        self.0.is_some()
    }

    /// Takes the code of an ACK, once the requests that it acknowledges have completed.
    #[inline]
    pub(crate) fn on_ack(&mut self, code: u8) {
        self.0 = decode(code);
    }

    /// Takes note that the oldest request is about to complete.
    #[inline]
    pub(crate) fn on_completion(&mut self, queues: &mut impl Queues) {
        if let Some(credits) = &mut self.0 {
            let used = queues
                .request(0)
                .is_some_and(|request| request.uses_receive());
            *credits = credits.saturating_sub(used.into());
        }
    }

    /// Returns how many packets of `request` may be sent from `cursor` on.
    #[inline]
    pub(crate) fn limit(
        &self,
        queues: &mut impl Queues,
        table: &WqeTable,
        cursor: &Cursor,
        request: &Request,
    ) -> u32 {
        match self.0.map(u32::from) {
            Some(credits) if cursor.index >= credits => {
                scarce(credits, queues, table, cursor, request)
            }
            _ => u32::MAX,
        }
    }
}

#[inline(never)]
fn scarce(
    credits: u32,
    queues: &mut impl Queues,
    table: &WqeTable,
    cursor: &Cursor,
    request: &Request,
) -> u32 {
    let mut uses_receive = |index: &u32| {
        queues
            .request(*index)
            .is_some_and(|ahead| ahead.uses_receive())
    };
    // A SEND of which a part is acknowledged has its receive, whatever the count says.
    let credits = credits.max((table.is_oldest_partly_acked() && uses_receive(&0)).into());
    let ahead = (0..cursor.index)
        .filter(uses_receive)
        .fold(0u32, |count, _| count.wrapping_add(1));
    match request.operation {
        // What has begun must reach a packet that asks for an ACK.
        _ if cursor.skipped > 1 => u32::MAX,
        _ if ahead > credits => 0,
        Operation::Send(_) if ahead == credits => u32::from(cursor.skipped == 0),
        _ => u32::MAX,
    }
}
