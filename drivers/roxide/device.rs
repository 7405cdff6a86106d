// SPDX-License-Identifier: GPL-2.0

//! The device: its tables of objects, and the first stop of each packet.

use crate::abi::{self, ClockResponse};
use crate::ah::{Ah, Destination};
use crate::clock::{self, Clock};
use crate::counters::{self, Counter};
use crate::limits::{self, MAX_OBJECTS};
use crate::log::{complain, report, Cause, Log};
use crate::memory::{FastRegion, Mr, Mw, Region, Window};
use crate::multicast::Groups;
use crate::qp::{Arrival, Qp, QueuePair, Watcher};
use crate::{context::Context, cq::Cq, srq::Srq};
use kernel::fmt::Arguments;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;
use rdma::link::Link;
use rdma::net::{Incoming, NetDevInfo, Receiver};
use rdma::sync::{Bh, Counters, Table};
use rdma::verbs::{self, Attribute, Capabilities, Driver, PathError, Ticks, User};
use roce::{Mtu, Qpn};

/// The kinds of object that are counted because no table limits them.
#[derive(Clone, Copy)]
pub(crate) enum Counted {
    Pd,
    Cq,
    Srq,
    Mr,
    Mw,
}

#[pin_data]
pub(crate) struct Device {
    pub(crate) link: Arc<Link>,
    #[pin]
    pub(crate) qps: Table<QueuePair>,
    #[pin]
    pub(crate) regions: Table<Region>,
    #[pin]
    pub(crate) fast_regions: Table<FastRegion>,
    #[pin]
    pub(crate) windows: Table<Window>,
    #[pin]
    pub(crate) destinations: Table<Destination>,
    #[pin]
    pub(crate) groups: Groups,
    #[pin]
    pub(crate) clock: Clock,
    #[pin]
    pub(crate) watcher: Watcher,
    /// How many buffers the inboxes of its QPs hold.
    pub(crate) waiting: Atomic<usize>,
    mtu: Atomic<u32>,
    counters: Counters<{ counters::NAMES.len() }>,
    log: Log,
    in_use: [Atomic<u32>; 5],
    serial: Atomic<u64>,
}

impl Device {
    /// The port's MTU.
    pub(crate) fn mtu(&self) -> Mtu {
        Mtu::from_bytes(self.mtu.load(Relaxed)).unwrap_or_default()
    }

    pub(crate) fn count(&self, counter: Counter, amount: u64) {
        self.counters.add(counter as usize, amount);
    }

    pub(crate) fn complain(&self, cause: Cause, line: Arguments<'_>) {
        self.log.write(&self.link, cause, line);
    }

    /// A number that no other object of this device has had.
    pub(crate) fn serial(&self) -> u64 {
        self.serial.fetch_add(1, Relaxed)
    }

    fn in_use(&self, kind: Counted) -> &Atomic<u32> {
        let [pds, cqs, srqs, mrs, mws] = &self.in_use;
        match kind {
            Counted::Pd => pds,
            Counted::Cq => cqs,
            Counted::Srq => srqs,
            Counted::Mr => mrs,
            Counted::Mw => mws,
        }
    }
}

impl Receiver for Device {
    const PORT: u16 = roce::wire::UDP_PORT;

    fn receive(&self, buffer: Incoming, bh: &Bh) {
        let destination = buffer.payload().get(4..).and_then(<[u8]>::first_chunk);
        let Some(destination) = destination.filter(|_| !buffer.headers().is_empty()) else {
            return report!(
                self,
                Malformed,
                Malformed,
                "dropped a packet that is truncated or has IP options"
            );
        };
        let number = Qpn::new(u32::from_be_bytes(*destination));

        if buffer.destination().is_multicast() {
            self.groups.for_each_member(buffer.destination(), bh, |qp| {
                qp.drive(bh, Some(Arrival::from_network(buffer.share())));
            });
        } else if let Some(qp) = self.qps.get(number.get(), bh) {
            qp.drive(bh, Some(Arrival::from_network(buffer)));
        } else {
            report!(
                self,
                Misdirected,
                Misdirected,
                "dropped a packet from {} for QP {}, which does not exist",
                buffer.source(),
                number.get()
            );
        }
    }
}

impl Driver for Device {
    type Context = Arc<Context>;
    type Pd = Pd;
    type Ah = Ah;
    type Cq = Cq;
    type Srq = Srq;
    type Qp = Qp;
    type Mr = Mr;
    type Mw = Mw;

    const LINK_TYPE: &'static CStr = c"roxide";
    // The provider that every distribution ships for rxe then opens this device too.
    const DRIVER_ID: u32 = verbs::abi::RDMA_DRIVER_RXE;
    const ABI_VERSION: u32 = abi::VERSION;
    const CAPABILITIES: Capabilities = limits::CAPABILITIES;
    const COUNTERS: &'static [&'static CStr] = counters::NAMES;
    const ATTRIBUTES: &'static [Attribute<Self>] = &[
        Attribute {
            name: c"hca_type",
            show: |_| abi::HCA_TYPE,
            store: None,
        },
        clock::SOURCE,
    ];

    fn gid_table_len() -> u16 {
        crate::module_parameters::gids.value()
    }

    fn new(link: Arc<Link>, netdev: &NetDevInfo) -> Result<Arc<Self>> {
        let device = try_pin_init!(Self {
            link,
            qps <- Table::new(),
            regions <- Table::new(),
            fast_regions <- Table::new(),
            windows <- Table::new(),
            destinations <- Table::new(),
            groups <- Groups::new(),
            clock <- Clock::new(),
            watcher <- Watcher::new(),
            waiting: Atomic::new(0),
            mtu: Atomic::new(netdev.rdma_mtu()),
            counters: Counters::new()?,
            log: Log::new(),
            in_use: [const { Atomic::new(0) }; 5],
            serial: Atomic::new(0),
        });
        Arc::pin_init(device, GFP_KERNEL)
    }

    fn netdev_changed(&self, netdev: &NetDevInfo, flipped: bool) {
        self.mtu.store(netdev.rdma_mtu(), Relaxed);
        if flipped && !netdev.is_active() {
            self.count(Counter::LinkDowned, 1);
        }
    }

    fn release(&self) {
        self.clock.release();
    }

    fn query(&self, user: User<'_, Self>) -> Result<Option<Ticks>> {
        if !user.context.is_extended {
            return Ok(None);
        }
        if user.data.has_room::<ClockResponse>() {
            user.data.respond(&self.clock.read()?)?;
        }
        Ok(Some(clock::TICKS))
    }

    fn counter(&self, index: usize) -> u64 {
        self.counters.sum(index)
    }

    fn key_violations(&self) -> (u32, u32) {
        let total = |counter| self.counters.sum(counter as usize).min(u16::MAX.into()) as u32;
        (total(Counter::BadPkey), total(Counter::BadQkey))
    }

    fn path_refused(&self, why: PathError) {
        match why {
            PathError::SourceGone(source) => complain!(
                self,
                BadPath,
                "GID {source} is no longer an address of this link: pick another GID index"
            ),
            PathError::MixedFamilies {
                source,
                destination,
            } => complain!(
                self,
                BadPath,
                "GID {source} cannot reach {destination}: pick a GID index of the same IP version"
            ),
        }
    }
}

/// One of the device's [`MAX_OBJECTS`] places for a kind of object.
pub(crate) struct Quota {
    pub(crate) device: Arc<Device>,
    kind: Counted,
}

impl Quota {
    pub(crate) fn take(device: &Arc<Device>, kind: Counted) -> Result<Self> {
        let taken = device.in_use(kind).fetch_add(1, Relaxed);
        let quota = Self {
            device: device.clone(),
            kind,
        };
        (taken < MAX_OBJECTS).then_some(quota).ok_or(ENOMEM)
    }
}

impl Drop for Quota {
    fn drop(&mut self) {
        self.device.in_use(self.kind).fetch_sub(1, Relaxed);
    }
}

/// Tells protection domains apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Domain(u64);

pub(crate) struct Pd {
    pub(crate) domain: Domain,
    quota: Quota,
}

impl Pd {
    pub(crate) fn device(&self) -> &Arc<Device> {
        &self.quota.device
    }
}

impl verbs::Pd<Device> for Pd {
    fn new(device: &Arc<Device>) -> Result<Self> {
        Ok(Self {
            domain: Domain(device.serial()),
            quota: Quota::take(device, Counted::Pd)?,
        })
    }
}
