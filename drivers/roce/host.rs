// SPDX-License-Identifier: GPL-2.0

//! What a queue pair needs from its host, which is the driver or the simulator.
//!
//! The host calls the QP, and the QP calls back through these traits before that call returns. In
//! the driver that is under the QP's lock with bottom halves off, so no method may sleep.

mod diagnosis;
mod memory;
mod observer;
mod transmit;

pub use crate::gso::{GsoBatch, GsoLimits};
pub use crate::path::{SharedWindow, Waiters};
pub use crate::wqe::{Queues, WqeState};
pub use diagnosis::{Diagnosis, Trigger};
pub use memory::{Fault, Memory};
pub use observer::{Event, Observer, Stat, Tally};
pub use transmit::{Pushed, Role, TxError, Wire};

/// All that a QP needs. It is implemented for every type that has the four parts.
pub trait Host: Queues + Memory + Wire + Observer {}

impl<T: Queues + Memory + Wire + Observer> Host for T {}
