// SPDX-License-Identifier: GPL-2.0

//! What the transport records of each request that has begun.

use super::request::{Operation, Request};
use crate::units::{Mtu, Psn};

/// What a request waits for once it has been sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum CompletesOn {
    /// It is a local request, and waits only for those before it.
    #[default]
    Nothing,
    /// It is a SEND or WRITE, which any later response acknowledges.
    Ack,
    /// It needs a reply of its own, as a READ or an atomic does.
    Reply,
}

/// One row of the table of outstanding requests. The host stores it, starting from the default.
#[derive(Clone, Copy, Debug, Default)]
pub struct WqeState {
    pub(crate) first_psn: Psn,
    /// How many PSNs the request takes.
    pub(crate) psns: u32,
    pub(crate) completes_on: CompletesOn,
}

impl WqeState {
    #[inline]
    pub(crate) fn new(request: &Request, mtu: Mtu, first_psn: Psn) -> Self {
        Self {
            first_psn,
            psns: request.psns(mtu),
            completes_on: match request.operation {
                Operation::Local => CompletesOn::Nothing,
                _ if request.expects_reply() => CompletesOn::Reply,
                _ => CompletesOn::Ack,
            },
        }
    }

    /// How many of its PSNs there are from `psn` on.
    #[inline]
    pub(crate) fn psns_from(&self, psn: Psn) -> u32 {
        self.psns.saturating_sub(psn.since(self.first_psn))
    }
}
