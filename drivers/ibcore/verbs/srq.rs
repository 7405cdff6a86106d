// SPDX-License-Identifier: GPL-2.0

//! The arguments of the SRQ verbs.

use crate::notifier::Notifier;
use crate::wq::KernelRq;
use kernel::sync::Arc;

/// What a new SRQ is to be.
pub struct SrqInit {
    /// How many receives it must hold.
    pub max_wr: u32,
    /// How many buffers each may have.
    pub max_sge: u32,
    /// Calls the consumer's event handler.
    pub notifier: Arc<Notifier>,
    /// The receives of a kernel consumer's SRQ. The driver keeps those of a process.
    pub kernel: Option<KernelRq>,
}

/// The state of an SRQ.
#[derive(Clone, Copy, Default)]
pub struct SrqAttributes {
    /// How many receives it can hold.
    pub max_wr: u32,
    /// How many buffers each may have.
    pub max_sge: u32,
    /// The number of receives below which it raises an event, or zero.
    pub limit: u32,
}
