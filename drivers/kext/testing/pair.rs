// SPDX-License-Identifier: GPL-2.0

//! Two Ethernet devices on one cable, with a PTP clock and receive stamps. Registering and
//! unregistering them sleep.

use super::clock::Clock;
use super::nic::Nic;
use super::port::Ports;
use kernel::prelude::*;
use kernel::sync::Arc;

/// Keeps the devices and their clock registered.
pub struct NicPair<N> {
    // The devices name the clock, so they are dropped first.
    _ports: Ports<N>,
    _clock: Clock<N>,
}

// SAFETY: The devices and the clock may be unregistered from any thread, and `N` is `Send + Sync`.
unsafe impl<N: Nic> Send for NicPair<N> {}
// SAFETY: `&self` gives access to nothing.
unsafe impl<N: Nic> Sync for NicPair<N> {}

impl<N: Nic> NicPair<N> {
    /// Registers them in the initial namespace.
    pub fn new(module: &'static ThisModule, nic: N) -> Result<Self> {
        let nic = Arc::new(nic, GFP_KERNEL)?;
        let clock = Clock::register(module, nic.clone())?;
        Ok(Self {
            _ports: Ports::register(nic, clock.index())?,
            _clock: clock,
        })
    }
}
