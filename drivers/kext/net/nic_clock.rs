// SPDX-License-Identifier: GPL-2.0

//! Turns on a NIC's receive timestamps, and reads the clock that they come from. All of it sleeps.

use super::netdev::NetDev;
use super::ptp::PtpClock;
use super::rtnl::Rtnl;
use crate::bindings::{self, kernel_hwtstamp_config};
use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::Arc;

/// The holder of a network device, which lets go of it when it is unregistered. A [`NicClock`] asks
/// for the device each time, so that it does not hold up the unregistration itself.
pub trait NetDevSource: Send + Sync {
    /// The device, unless it has gone.
    fn netdev(&self) -> Option<NetDev>;
}

/// Why a NIC's stamps cannot be used.
#[derive(Clone, Copy)]
pub enum NicClockError {
    /// It has no PTP clock.
    NoClock,
    /// It cannot stamp every packet that it receives.
    NotEveryPacket,
    /// Someone has set it to stamp only some packets.
    SetByAnother,
    /// `/dev/ptpN`, for this N, cannot be opened.
    NoDeviceFile(i32, Error),
    /// Something else failed.
    Other(Error),
}

impl From<Error> for NicClockError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

/// What a NIC stamps, as an `HWTSTAMP_TX_*` and an `HWTSTAMP_FILTER_*`.
type Config = (u32, u32);

/// The configuration of a NIC that stamps nothing.
const OFF: Config = (bindings::HWTSTAMP_TX_OFF, bindings::HWTSTAMP_FILTER_NONE);

/// The configuration that a [`NicClock`] gives such a NIC.
const RECEIVE_ALL: Config = (bindings::HWTSTAMP_TX_OFF, bindings::HWTSTAMP_FILTER_ALL);

/// Access to a NIC's timestamping configuration.
///
/// # Invariants
///
/// `netdev` is registered, and the RTNL keeps it so.
struct LockedNic {
    _rtnl: Rtnl,
    netdev: NetDev,
}

impl LockedNic {
    fn lock(source: &impl NetDevSource) -> Result<Self> {
        let netdev = source.netdev().ok_or(ENODEV)?.real();
        let rtnl = Rtnl::lock();
        if !netdev.is_registered(&rtnl) {
            return Err(ENODEV);
        }
        Ok(Self {
            _rtnl: rtnl,
            netdev,
        })
    }

    fn ts_info(&self) -> Result<bindings::kernel_ethtool_ts_info> {
        let netdev = self.netdev.as_raw();
        let mut info = Default::default();
        // SAFETY: The device is valid, and its lock nests inside the RTNL.
        unsafe { bindings::shim_netdev_lock_ops(netdev) };
        // SAFETY: The device is registered, and both the RTNL and its own lock are held.
        let status = unsafe { bindings::ethtool_get_ts_info_by_layer(netdev, &mut info) };
        // SAFETY: This task took the device's lock above.
        unsafe { bindings::shim_netdev_unlock_ops(netdev) };
        to_result(status).map(|()| info)
    }

    fn config(&self) -> Result<Config> {
        let netdev = self.netdev.as_raw();
        let mut config = kernel_hwtstamp_config::default();
        // SAFETY: The device is registered and the RTNL is held. The call takes the device's lock.
        to_result(unsafe { bindings::generic_hwtstamp_get_lower(netdev, &mut config) })?;
        Ok((config.tx_type as u32, config.rx_filter as u32))
    }

    fn set_config(&self, (tx_type, rx_filter): Config) -> Result {
        let netdev = self.netdev.as_raw();
        let mut config = kernel_hwtstamp_config {
            tx_type: tx_type as c_int,
            rx_filter: rx_filter as c_int,
            ..Default::default()
        };
        let mut extack = Default::default();
        // SAFETY: The device is registered and the RTNL is held. A zeroed `extack` is an empty one.
        to_result(unsafe { bindings::generic_hwtstamp_set_lower(netdev, &mut config, &mut extack) })
    }
}

/// The PTP clock of a NIC, which stamps all that it receives while this lives. Dropping it undoes
/// any change that was made to the NIC, unless the source has lost the device.
///
/// # Examples
///
/// ```
/// use kext::net::{Incoming, NetDevSource, NicClock};
///
/// /// How many nanoseconds ago the NIC received `buffer`.
/// fn age<S: NetDevSource>(clock: &NicClock<S>, buffer: &Incoming) -> Result<u64> {
///     let stamp = buffer.stamp().made_by(clock.ifindex()).ok_or(kext::compat::ENODATA)?;
///     Ok(clock.read()?.saturating_sub(stamp))
/// }
/// ```
pub struct NicClock<S: NetDevSource> {
    clock: PtpClock,
    ifindex: i32,
    /// The source of the NIC, if this turned its stamping on.
    turned_on: Option<Arc<S>>,
}

impl<S: NetDevSource> NicClock<S> {
    /// Opens the clock of the source's device, or of the device under that if it is a VLAN. Turns
    /// stamping on if it is wholly off, but never changes what someone else has configured. The
    /// calling process must be able to open the clock's `/dev/ptpN`.
    pub fn open(source: &Arc<S>) -> Result<Self, NicClockError> {
        let nic = LockedNic::lock(&**source)?;
        let info = nic.ts_info()?;
        let index = info.phc_index;
        if index < 0 {
            return Err(NicClockError::NoClock);
        }
        if info.rx_filters & (1 << bindings::HWTSTAMP_FILTER_ALL) == 0 {
            return Err(NicClockError::NotEveryPacket);
        }
        let ifindex = nic.netdev.info().ifindex;
        // A path lookup can wait for a file system, so it must not hold the RTNL.
        drop(nic);
        let clock =
            PtpClock::open(index).map_err(|error| NicClockError::NoDeviceFile(index, error))?;

        let nic = LockedNic::lock(&**source)?;
        let turned_on = match nic.config()? {
            (_, bindings::HWTSTAMP_FILTER_ALL) => None,
            OFF => nic.set_config(RECEIVE_ALL).map(|()| Some(source.clone()))?,
            _ => return Err(NicClockError::SetByAnother),
        };
        Ok(Self {
            clock,
            ifindex,
            turned_on,
        })
    }

    /// The index of the NIC, for [`NicStamp::made_by`](super::NicStamp::made_by).
    pub fn ifindex(&self) -> i32 {
        self.ifindex
    }

    /// The time, in nanoseconds.
    pub fn read(&self) -> Result<u64> {
        self.clock.read()
    }
}

impl<S: NetDevSource> Drop for NicClock<S> {
    fn drop(&mut self) {
        if let Some(Ok(nic)) = self.turned_on.as_deref().map(LockedNic::lock) {
            if nic.config() == Ok(RECEIVE_ALL) {
                // If the NIC refuses, it only goes on stamping.
                let _ = nic.set_config(OFF);
            }
        }
    }
}
