// SPDX-License-Identifier: GPL-2.0

//! How much a QP may send, and when.
//!
//! An RC requester asks its [`SendWindow`] for room before each batch, and keeps to [`Credits`] too.
//! What nothing acknowledges has a [`Throttle`] instead. Every packet waits for [`TxBackoff`].

mod backoff;
mod credits;
mod throttle;
mod window;

pub(crate) use backoff::TxBackoff;
pub(crate) use credits::Credits;
pub(crate) use throttle::Throttle;
pub(crate) use window::SendWindow;
