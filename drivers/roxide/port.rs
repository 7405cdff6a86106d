// SPDX-License-Identifier: GPL-2.0

//! What every object of a device shares: its link, its counters and its log. All of it may be used
//! in any context.

pub(crate) mod counters;
pub(crate) mod log;

use counters::Counter;
use ibcore::verbs::{roce_mtu, AddressVector, PortAttr};
use kernel::fmt::Arguments;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;
use kext::compat::EADDRNOTAVAIL;
use kext::net::NetDevInfo;
use kext::sync::Counters;
use log::{report, Cause, Log};
use roce::Mtu;
use softrdma::{Link, Path, PathError};

pub(crate) struct Port {
    pub(crate) link: Arc<Link>,
    mtu: Atomic<u32>,
    counters: Counters<{ counters::NAMES.len() }>,
    log: Log,
}

impl Port {
    pub(crate) fn new(link: Arc<Link>, netdev: &NetDevInfo) -> Result<Arc<Self>> {
        let port = Self {
            link,
            mtu: Atomic::new(roce_mtu(netdev.mtu)),
            counters: Counters::new()?,
            log: Log::new(),
        };
        Ok(Arc::new(port, GFP_KERNEL)?)
    }

    pub(crate) fn netdev_changed(&self, netdev: &NetDevInfo, has_flipped: bool) {
        self.mtu.store(roce_mtu(netdev.mtu), Relaxed);
        if has_flipped && !netdev.is_active {
            self.count(Counter::LinkDowned, 1);
        }
    }

    /// The largest path MTU that the netdev can carry.
    pub(crate) fn mtu(&self) -> Mtu {
        Mtu::from_bytes(self.mtu.load(Relaxed)).unwrap_or_default()
    }

    pub(crate) fn attributes(&self) -> Result<PortAttr> {
        let netdev = self.link.netdev_info().ok_or(ENODEV)?;
        // The specification gives these two counters 16 bits.
        let total = |counter| self.total(counter as usize).min(u16::MAX.into()) as u32;
        Ok(PortAttr {
            is_active: netdev.is_active,
            active_mtu: roce_mtu(netdev.mtu),
            phys_mtu: netdev.mtu,
            bad_pkeys: total(Counter::BadPkey),
            bad_qkeys: total(Counter::BadQkey),
        })
    }

    #[inline]
    pub(crate) fn count(&self, counter: Counter, amount: u64) {
        self.counters.add(counter as usize, amount);
    }

    /// The value of one of [`counters::NAMES`].
    pub(crate) fn total(&self, index: usize) -> u64 {
        self.counters.sum(index)
    }

    /// Counts a fault, and logs it unless its cause has been logged lately.
    #[cold]
    pub(crate) fn report(&self, counter: Counter, cause: Cause, line: Arguments<'_>) {
        self.count(counter, 1);
        self.log.write(&self.link, cause, line);
    }

    /// Resolves a consumer's address vector, or logs why it cannot be used.
    pub(crate) fn resolve(&self, vector: &AddressVector<'_>) -> Result<Path> {
        Path::resolve(&self.link, vector).map_err(|why| match why {
            PathError::LinkGone => ENODEV,
            PathError::SourceGone(source) => {
                report!(self, GidRefused, BadPath, "GID {source} is no longer an address of this link: pick another GID index");
                EADDRNOTAVAIL
            }
            PathError::MixedFamilies { source, destination } => {
                report!(self, GidRefused, BadPath, "GID {source} cannot reach {destination}: pick a GID index of the same IP version");
                EINVAL
            }
        })
    }
}
