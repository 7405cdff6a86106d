// SPDX-License-Identifier: GPL-2.0

//! Decides when an RC requester sends packets again, and moves the WQE table's cursor to them.

mod go_back_n;
mod probe;
mod rnr;

pub(crate) use go_back_n::{Expired, GoBackN, RNR_RETRY_FOR_EVER};
pub(crate) use rnr::is_long_wait;
