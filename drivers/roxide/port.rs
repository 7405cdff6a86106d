// SPDX-License-Identifier: GPL-2.0

//! What every object of a device shares: its link, its counters and its log. All of it may be used
//! in any context.

pub(crate) mod counters;
pub(crate) mod log;

use crate::quota::Serial;
use crate::scope::{Mode, Scope};
use counters::Counter;
use ibcore::verbs::{roce_mtu, PortAttr, PortCounters};
use kernel::fmt::Arguments;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;
use kext::net::NetDevInfo;
use kext::sync::Counters;
use log::{Cause, Log};
use roce::Mtu;
use softrdma::{trace, Link};

pub(crate) struct Port {
    pub(crate) link: Arc<Link>,
    mtu: Atomic<u32>,
    counters: Counters<{ counters::NAMES.len() }>,
    log: Log,
    /// The rules and strict mode of the whole device.
    pub(crate) scope: Arc<Scope>,
    /// A [`Serial`] from the time of the latest `device_fatal` event.
    failed_at: Atomic<u64>,
}

impl Port {
    pub(crate) fn new(link: Arc<Link>, netdev: &NetDevInfo) -> Result<Arc<Self>> {
        let port = Self {
            link,
            mtu: Atomic::new(roce_mtu(netdev.mtu)),
            counters: Counters::new()?,
            log: Log::new(),
            scope: Scope::new()?,
            failed_at: Atomic::new(0),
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
            is_active: netdev.is_active && !self.scope.is(Mode::PortDown),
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

    pub(crate) fn standard_counters(&self) -> PortCounters {
        let total = |counter| self.total(counter as usize);
        PortCounters {
            sent_packets: total(Counter::SentPackets),
            sent_bytes: total(Counter::SentBytes),
            received_packets: total(Counter::ReceivedPackets),
            received_bytes: total(Counter::ReceivedBytes),
            receive_errors: total(Counter::Malformed).wrapping_add(total(Counter::BadIcrc)),
            send_discards: total(Counter::SendError),
            bad_pkeys: total(Counter::BadPkey),
            link_downs: total(Counter::LinkDowned),
        }
    }

    /// Counts and traces a packet that has reached no QP, and logs it unless its cause has been lately.
    #[cold]
    pub(crate) fn drop_packet(&self, counter: Counter, cause: Cause, line: Arguments<'_>) {
        self.count(counter, 1);
        if let Some(event) = trace::drop() {
            event.record(&self.link, 0, counter.name());
        }
        self.log.write(&self.link, cause, line);
    }

    /// Logs a line about a QP or a verb, unless the device has logged very many lately.
    pub(crate) fn print(&self, line: Arguments<'_>) {
        self.log.print(&self.link, line);
    }

    /// Fails the device for the contexts that are open now.
    pub(crate) fn fail(&self) {
        self.failed_at.store(Serial::next().0, Relaxed);
    }

    pub(crate) fn has_failed_since(&self, serial: Serial) -> bool {
        serial.0 < self.failed_at.load(Relaxed)
    }
}
