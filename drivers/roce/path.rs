// SPDX-License-Identifier: GPL-2.0

//! What the RC QPs to one peer have in common: a [`SharedWindow`], whose size is that of [`cubic`],
//! and is held back by what [`delay`] finds. Documentation/congestion.md has the reasons.

mod cubic;
mod delay;
mod pacer;
mod shared;

pub(crate) use cubic::MAX_WINDOW;
pub(crate) use pacer::Pacer;
pub(crate) use shared::{Demand, Member, Report, Signal, LARGEST_BURST};
pub use shared::{SharedWindow, Waiters};
