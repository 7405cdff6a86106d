// SPDX-License-Identifier: GPL-2.0

//! The arguments of the CQ verbs.

use crate::notifier::Notifier;
use crate::wq::KernelCq;
use kernel::sync::Arc;

/// What a new CQ is to be.
pub struct CqInit {
    /// How many completions it must hold.
    pub entries: u32,
    /// Whether each is to have a timestamp. Only a process can ask, as `ib_wc` has no room for one.
    pub stamped: bool,
    /// Calls the consumer's handlers.
    pub notifier: Arc<Notifier>,
    /// The completions of a kernel consumer's CQ. The driver keeps those of a process.
    pub kernel: Option<KernelCq>,
}
