// SPDX-License-Identifier: GPL-2.0

//! Locks, lockless containers and deferred work for code that runs in softirq.
//!
//! | To share | Use | A change waits for |
//! |-|-|-|
//! | a value that changes in any context | [`SpinLockBh`], [`RwLock`] | the holders of the lock |
//! | a value that seldom changes | [`RcuBox`] | every CPU |
//! | one of many values that come and go | [`HazardBox`] | the readers of that value |
//! | objects by number | [`Table`] | nothing |

mod bh;
mod counters;
mod hazard_box;
mod rcu_box;
mod rwlock;
mod table;
mod timer;
mod work;

pub use bh::{Bh, BhGuard, SpinLockBh};
pub use counters::Counters;
pub use hazard_box::{HazardBox, HazardGuard};
pub use rcu_box::{synchronize_rcu_expedited, RcuBox};
pub use rwlock::{ReadGuard, RwLock};
pub use table::{Sleep, Table};
pub use timer::{OnTimer, RunningTimer, Timer};
pub use work::{Local, OnWork, RunningWork, Softirq, Unbound, Work};
