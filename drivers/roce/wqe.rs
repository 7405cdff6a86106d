// SPDX-License-Identifier: GPL-2.0

//! Work queue entries: what they ask for, which packets they become, and the table of those that
//! are outstanding.

mod cuts;
mod queues;
mod request;
mod segmenter;
mod state;
mod table;

pub(crate) use cuts::MAX_CUTS;
pub use queues::Queues;
pub use request::{Operation, Received, Request, Status};
pub(crate) use state::CompletesOn;
pub use state::WqeState;
pub(crate) use table::{Cursor, WqeTable};
