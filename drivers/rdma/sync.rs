// SPDX-License-Identifier: GPL-2.0

//! What code that runs in softirq needs for sharing and for deferring work.

mod bh;
mod counters;
mod published;
mod rwlock;
mod table;
mod timer;
mod work;

pub use bh::{Bh, BhGuard, SpinLockBh};
pub use counters::Counters;
pub use published::Published;
pub use rwlock::{ReadGuard, RwLock, WriteGuard};
pub use table::{Sleep, Table};
pub use timer::{OnTimer, RunningTimer, Timer};
pub use work::{Local, OnWork, RunningWork, Softirq, Unbound, Work};
