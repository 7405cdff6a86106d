// SPDX-License-Identifier: GPL-2.0

//! The behaviour of an emulated NIC, which a test module supplies. It is called in any context.

use crate::bindings;
use kernel::prelude::*;

/// Which packets a port stamps.
#[derive(Clone, Copy, Default)]
pub struct Filters {
    /// An `HWTSTAMP_TX_*`.
    pub sent: u32,
    /// An `HWTSTAMP_FILTER_*`.
    pub received: u32,
}

impl Filters {
    /// Whether every received packet is stamped.
    #[inline]
    pub fn takes_all(self) -> bool {
        self.received == bindings::HWTSTAMP_FILTER_ALL
    }
}

/// What comes with a received packet.
pub enum Stamp {
    /// Nothing.
    None,
    /// A time.
    Direct(u64),
    /// Something for [`Nic::resolve`] to turn into a time. It must not be zero.
    Deferred(u64),
}

/// How a [`NicPair`](super::NicPair) behaves. Its ports are 0 and 1, and only `set_filters` may sleep.
pub trait Nic: Send + Sync + 'static {
    /// The names of the ports' netdevs.
    const NAMES: [&'static CStr; 2];

    /// The PTP clock, in nanoseconds.
    fn time(&self) -> u64;

    /// Steps that clock.
    fn step(&self, ns: i64);

    /// What `port` stamps.
    fn filters(&self, port: usize) -> Filters;

    /// Changes what `port` stamps.
    fn set_filters(&self, port: usize, filters: Filters);

    /// Stamps a packet that `port` is receiving.
    fn stamp(&self, port: usize) -> Stamp;

    /// The time of a deferred stamp.
    fn resolve(&self, token: u64) -> u64;
}
