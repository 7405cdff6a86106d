// SPDX-License-Identifier: GPL-2.0

//! A stand-in, for tests, for the hardware that no emulator has.
//!
//! `stamp0` and `stamp1` are two NICs on one cable that stamp what they receive. Their PTP clock has
//! a known offset and rate, so a stamp from any other clock cannot pass for theirs.
//! `/dev/unmappable_dmabuf` answers any ioctl with a dma-buf that the CPU cannot map.

#![forbid(unsafe_code)]

use kernel::fs::File;
use kernel::miscdevice::{MiscDevice, MiscDeviceOptions, MiscDeviceRegistration};
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kext::compat::param_value;
use kext::testing::{self, Filters, Nic, NicPair, Stamp};

module! {
    type: StampingNic,
    name: "stamping_nic",
    description: "A NIC with receive timestamps, for tests",
    license: "GPL v2",
    params: {
        offset_s: u32 {
            default: 1000000,
            description: "Seconds that the PTP clock read when the monotonic clock read zero",
        },
        rate_ppm: i32 {
            default: 50000,
            description: "Parts per million by which the PTP clock is fast",
        },
        age_us: u32 {
            default: 0,
            description: "Microseconds by which each stamp is earlier than its packet",
        },
        miss_every: u32 {
            default: 0,
            description: "Leave every nth packet with no stamp",
        },
        deferred: u8 {
            default: 0,
            description: "Give stamps through ndo_get_tstamp",
        },
    },
}

struct StampingNic {
    _pair: NicPair<Card>,
    _exporter: Pin<KBox<MiscDeviceRegistration<Exporter>>>,
}

impl kernel::Module for StampingNic {
    fn init(module: &'static ThisModule) -> Result<Self> {
        let card = Card {
            offset_ns: Atomic::new(
                i64::from(param_value(&module_parameters::offset_s)) * 1_000_000_000,
            ),
            ports: core::array::from_fn(|_| Port {
                sent: Atomic::new(0),
                received: Atomic::new(0),
                packets: Atomic::new(0),
            }),
        };
        let name = c"unmappable_dmabuf";
        let exporter = MiscDeviceRegistration::register(MiscDeviceOptions { name });
        Ok(Self {
            _pair: NicPair::new(module, card)?,
            _exporter: KBox::pin_init(exporter, GFP_KERNEL)?,
        })
    }
}

struct Port {
    sent: Atomic<u32>,
    received: Atomic<u32>,
    packets: Atomic<u32>,
}

struct Card {
    offset_ns: Atomic<i64>,
    ports: [Port; 2],
}

impl Nic for Card {
    const NAMES: [&'static CStr; 2] = [c"stamp0", c"stamp1"];

    fn time(&self) -> u64 {
        let host = kext::system::monotonic_ns() as i64;
        let rate = i64::from(param_value(&module_parameters::rate_ppm));
        let gain = host / 1_000_000 * rate + host % 1_000_000 * rate / 1_000_000;
        (host + gain).wrapping_add(self.offset_ns.load(Relaxed)) as u64
    }

    fn step(&self, ns: i64) {
        self.offset_ns.add(ns, Relaxed);
    }

    fn filters(&self, port: usize) -> Filters {
        Filters {
            sent: self.ports[port].sent.load(Relaxed),
            received: self.ports[port].received.load(Relaxed),
        }
    }

    fn set_filters(&self, port: usize, filters: Filters) {
        self.ports[port].sent.store(filters.sent, Relaxed);
        self.ports[port].received.store(filters.received, Relaxed);
    }

    fn stamp(&self, port: usize) -> Stamp {
        let count = self.ports[port]
            .packets
            .fetch_add(1, Relaxed)
            .wrapping_add(1);
        let is_missed = count.checked_rem(param_value(&module_parameters::miss_every)) == Some(0);
        let age_ns = u64::from(param_value(&module_parameters::age_us)) * 1000;
        let time = self.time().wrapping_sub(age_ns);
        match param_value(&module_parameters::deferred) {
            _ if is_missed || !self.filters(port).takes_all() => Stamp::None,
            0 => Stamp::Direct(time),
            _ => Stamp::Deferred(!time),
        }
    }

    fn resolve(&self, token: u64) -> u64 {
        !token
    }
}

struct Exporter;

#[vtable]
impl MiscDevice for Exporter {
    type Ptr = ();

    fn open(_: &File, _: &MiscDeviceRegistration<Self>) -> Result {
        Ok(())
    }

    fn ioctl((): (), _: &File, _: u32, _: usize) -> Result<isize> {
        let fd = testing::export_unmappable()?;
        Ok(fd as isize)
    }
}
