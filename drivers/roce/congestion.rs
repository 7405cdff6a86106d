// SPDX-License-Identifier: GPL-2.0

//! How much a QP may send, and when.
//!
//! The requester tells [`SendWindow`] of completions and losses, and asks it for a limit before each
//! run, as it does [`Credits`]. The responder does the same with [`ResponseThrottle`]. Every packet waits for [`TxBackoff`].

mod backoff;
mod credits;
mod throttle;
mod window;

pub(crate) use backoff::TxBackoff;
pub(crate) use credits::Credits;
pub(crate) use throttle::ResponseThrottle;
pub(crate) use window::SendWindow;
