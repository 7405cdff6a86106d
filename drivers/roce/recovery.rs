// SPDX-License-Identifier: GPL-2.0

//! Decides when RC packets are taken for lost, and which are sent again.
//!
//! The end that is missing packets waits for a [`Gap`] to fill, and then asks for them. The
//! requester's [`Retransmitter`] moves the WQE table's cursor for that, and when answers are late.

mod gap;
mod probe;
mod retransmitter;
mod rnr;
mod rtt;

pub(crate) use gap::{missing, Gap, Gaps, KEEP_SPAN};
pub(crate) use retransmitter::{Expired, Retransmitter, RNR_RETRY_FOR_EVER};
pub(crate) use rnr::is_long_wait;
