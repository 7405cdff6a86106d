// SPDX-License-Identifier: GPL-2.0

//! The state that the requester and the completer share.

use crate::congestion::{Credits, SendWindow};
use crate::recovery::GoBackN;
use crate::units::Psn;
use crate::wqe::{Status, WqeTable};

#[derive(Default)]
pub(super) struct SendState {
    pub(super) table: WqeTable,
    pub(super) window: SendWindow,
    pub(super) credits: Credits,
    pub(super) recovery: GoBackN,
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
