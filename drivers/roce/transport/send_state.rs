// SPDX-License-Identifier: GPL-2.0

//! The state that the requester and the completer share.

use crate::congestion::Credits;
use crate::recovery::{Gap, Retransmitter};
use crate::units::Psn;
use crate::wqe::{Status, WqeTable};

/// What a QP's requester is doing, for display.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SendStatus {
    /// The first PSN of the oldest request.
    pub oldest_psn: Psn,
    /// The oldest PSN that is not acknowledged.
    pub unacked_psn: Psn,
    /// How often that may yet be sent again.
    pub retries_left: u8,
    /// How many more RNR NAKs it may get. Seven is no limit.
    pub rnr_retries_left: u8,
    /// Whether it is waiting as an RNR NAK has asked.
    pub is_in_rnr_wait: bool,
    /// Whether it is waiting for room to transmit.
    pub is_backing_off: bool,
    /// Whether it is waiting for room in its shared window.
    pub is_congested: bool,
}

#[derive(Default)]
pub(super) struct SendState {
    pub(super) table: WqeTable,
    pub(super) credits: Credits,
    pub(super) recovery: Retransmitter,
    /// A gap in the responses, and the PSN before which later ones show every request to have been
    /// carried out.
    pub(super) gap: Gap,
    pub(super) executed: Psn,
    /// The end of what was outstanding when packets were last sent again, until it is acknowledged.
    pub(super) resent_end: Option<Psn>,
    /// Whether a second gap is being filled, of several that one overflow has made. The queue may still be
    /// full, so nothing new is sent.
    pub(super) is_repairing: bool,
    /// Whether the responder has put a count in a NAK.
    pub(super) peer_keeps: bool,
    /// The index of a request that cannot be sent, and why. It fails once those before it have
    /// completed.
    pub(super) failure: Option<(u32, Status)>,
    /// Whether the last pass ended with a packet that the host would not take.
    pub(super) was_refused: bool,
}

impl SendState {
    /// Returns the state of an empty send queue whose first request will start at `psn`.
    #[inline]
    pub(super) fn new(psn: Psn) -> Self {
        Self {
            table: WqeTable::new(psn),
            ..Self::default()
        }
    }
}
