// SPDX-License-Identifier: GPL-2.0

//! A NIC's receive stamps, and the PTP clock that they are readings of.

use super::NetDev;
use crate::bindings::{self, kernel_hwtstamp_config};
use crate::link::Link;
use core::ptr::NonNull;
use kernel::error::{from_err_ptr, to_result};
use kernel::prelude::*;
use kernel::str::CString;
use kernel::sync::Arc;

/// The stamp that a packet came with, if any.
#[derive(Clone, Copy, Default)]
pub struct NicStamp {
    pub(super) ns: u64,
    pub(super) ifindex: i32,
}

impl NicStamp {
    /// Its time, if the NIC with this index made it.
    #[inline]
    pub fn made_by(self, ifindex: i32) -> Option<u64> {
        (self.ns != 0 && self.ifindex == ifindex).then_some(self.ns)
    }
}

/// Why a NIC's stamps cannot be used.
#[derive(Clone, Copy)]
pub enum Unsuitable {
    /// It has no PTP clock.
    NoClock,
    /// It cannot stamp every packet that it receives.
    NotEveryPacket,
    /// Someone has set it to stamp only some.
    SetByAnother,
    /// `/dev/ptpN`, for this N, cannot be opened.
    NoDeviceFile(i32, Error),
    /// Anything else.
    Other(Error),
}

impl From<Error> for Unsuitable {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

/// The stamping settings of a registered netdev, with the RTNL held.
struct Settings(NetDev);

impl Settings {
    /// What a NIC that stamps nothing has, and one that only this module has turned on.
    const OFF: (u32, u32) = (bindings::HWTSTAMP_TX_OFF, bindings::HWTSTAMP_FILTER_NONE);
    const OURS: (u32, u32) = (bindings::HWTSTAMP_TX_OFF, bindings::HWTSTAMP_FILTER_ALL);

    fn lock(link: &Link) -> Result<Self> {
        let netdev = link.netdev().ok_or(ENODEV)?.real();
        // SAFETY: `drop` makes the matching call.
        unsafe { bindings::rtnl_lock() };
        let this = Self(netdev);
        // SAFETY: The device is valid.
        let registered = unsafe { bindings::shim_netdev_is_registered(this.0.as_raw()) };
        registered.then_some(this).ok_or(ENODEV)
    }

    fn abilities(&self) -> Result<bindings::kernel_ethtool_ts_info> {
        let mut info = Default::default();
        // SAFETY: The device is registered, and the RTNL is held.
        to_result(unsafe { bindings::shim_get_ts_info(self.0.as_raw(), &mut info) })?;
        Ok(info)
    }

    /// What is stamped on the way out, and on the way in.
    fn get(&self) -> Result<(u32, u32)> {
        let mut config = kernel_hwtstamp_config::default();
        // SAFETY: The device is registered, and the RTNL is held.
        to_result(unsafe { bindings::generic_hwtstamp_get_lower(self.0.as_raw(), &mut config) })?;
        Ok((config.tx_type as u32, config.rx_filter as u32))
    }

    fn set(&self, (tx_type, rx_filter): (u32, u32)) -> Result {
        let mut config = kernel_hwtstamp_config {
            tx_type: tx_type as c_int,
            rx_filter: rx_filter as c_int,
            ..Default::default()
        };
        let mut message = Default::default();
        // SAFETY: The device is registered, and the RTNL is held.
        to_result(unsafe {
            bindings::generic_hwtstamp_set_lower(self.0.as_raw(), &mut config, &mut message)
        })
    }
}

impl Drop for Settings {
    fn drop(&mut self) {
        // SAFETY: `lock` made the matching call.
        unsafe { bindings::rtnl_unlock() };
    }
}

/// The PTP clock of a link's NIC, which stamps all that it receives while this lives. Dropping it
/// sleeps, and undoes any change that was made to the NIC unless the link is gone.
///
/// # Invariants
///
/// This holds a reference to `file`, which keeps `clock` valid.
pub struct NicClock {
    file: *mut bindings::file,
    clock: NonNull<bindings::posix_clock>,
    ifindex: i32,
    turned_on: Option<Arc<Link>>,
}

// SAFETY: A file may be released from any thread.
unsafe impl Send for NicClock {}
// SAFETY: The clock is read under its own lock, as any number of processes may.
unsafe impl Sync for NicClock {}

impl NicClock {
    /// Turns stamping on if it is wholly off. Settings that someone else has made are never changed.
    /// No function leads from a PTP clock's index to the clock, so it is opened by its device file,
    /// in the name of the calling process. Sleeps.
    pub fn open(link: &Arc<Link>) -> Result<Self, Unsuitable> {
        let settings = Settings::lock(link)?;
        let abilities = settings.abilities()?;
        let index = abilities.phc_index;
        if index < 0 {
            return Err(Unsuitable::NoClock);
        }
        if abilities.rx_filters & (1 << bindings::HWTSTAMP_FILTER_ALL) == 0 {
            return Err(Unsuitable::NotEveryPacket);
        }
        let ifindex = settings.0.info().0.ifindex;
        drop(settings);
        let mut this = Self::by_index(index, ifindex)
            .map_err(|error| Unsuitable::NoDeviceFile(index, error))?;

        let settings = Settings::lock(link)?;
        match settings.get()? {
            (_, bindings::HWTSTAMP_FILTER_ALL) => {}
            Settings::OFF => {
                settings.set(Settings::OURS)?;
                this.turned_on = Some(link.clone());
            }
            _ => return Err(Unsuitable::SetByAnother),
        }
        Ok(this)
    }

    fn by_index(index: i32, ifindex: i32) -> Result<Self> {
        let name = CString::try_from_fmt(fmt!("ptp{index}"))?;
        let path = CString::try_from_fmt(fmt!("/dev/ptp{index}"))?;
        let flags =
            (kernel::fs::file::flags::O_RDONLY | kernel::fs::file::flags::O_NONBLOCK) as c_int;
        // SAFETY: Both strings end in a NUL. The file is put here or by `drop`.
        unsafe {
            let file = from_err_ptr(bindings::filp_open(path.as_char_ptr(), flags, 0))?;
            let clock = bindings::shim_file_posix_clock(file, name.as_char_ptr());
            let Some(clock) = NonNull::new(clock) else {
                bindings::fput(file);
                return Err(ENODEV);
            };
            Ok(Self {
                file,
                clock,
                ifindex,
                turned_on: None,
            })
        }
    }

    /// The index of the NIC, for [`NicStamp::made_by`].
    pub fn ifindex(&self) -> i32 {
        self.ifindex
    }

    /// The time, in nanoseconds. Sleeps.
    pub fn read(&self) -> Result<u64> {
        let mut ns = 0;
        // SAFETY: The clock is valid.
        to_result(unsafe { bindings::shim_posix_clock_read(self.clock.as_ptr(), &mut ns) })?;
        Ok(ns as u64)
    }
}

impl Drop for NicClock {
    fn drop(&mut self) {
        if let Some(Ok(settings)) = self.turned_on.as_deref().map(Settings::lock) {
            if settings.get() == Ok(Settings::OURS) {
                // If the NIC refuses, it only goes on stamping.
                let _ = settings.set(Settings::OFF);
            }
        }
        // SAFETY: This owns the reference.
        unsafe { bindings::fput(self.file) };
    }
}
