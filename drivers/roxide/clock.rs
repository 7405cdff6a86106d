// SPDX-License-Identifier: GPL-2.0

//! The device's clock, which stamps completions: the host's monotonic clock, or the NIC's.

use crate::abi::{self, ClockResponse, CLOCK_HARDWARE, CLOCK_SOFTWARE, CQE_STAMP_CONVERTED};
use crate::counters::Counter;
use crate::device::Device;
use crate::now;
use kernel::prelude::*;
use kernel::sync::{Arc, Mutex, SpinLockIrq};
use kernel::time::{delay::fsleep, Delta};
use rdma::link::Link;
use rdma::net::{NicClock, NicStamp, Unsuitable};
use rdma::sync::{Bh, OnTimer, OnWork, RunningTimer, RunningWork, Timer, Work};
use rdma::system::real_time_ns;
use rdma::verbs::{Attribute, Ticks};
use roce::clock::{Line, Stamps};
use roce::Instant;

/// Both clocks count nanoseconds.
pub(crate) const TICKS: Ticks = Ticks {
    khz: 1_000_000,
    mask: u64::MAX,
};

/// How often the NIC's clock is compared with the host's.
const PERIOD_NS: u64 = 100_000_000;

/// The readings that one comparison takes the quickest of.
const READINGS: usize = 5;

pub(crate) const SOURCE: Attribute<Device> = Attribute {
    name: c"timestamp_source",
    show: |device| match device.clock.choice.lock().nic {
        Some(_) => "hardware",
        None => "software",
    },
    store: Some(|device, word| match word {
        "software" => device.clock.choose(&device.link, false),
        "hardware" => device.clock.choose(&device.link, true),
        _ => Err(EINVAL),
    }),
};

/// What a CQ needs to know of the NIC's clock. It may be dropped in softirq.
#[pin_data]
struct NicTime {
    #[pin]
    line: SpinLockIrq<Line>,
    ifindex: i32,
}

/// Keeps a [`NicTime`] up to date.
#[pin_data]
struct Follower {
    clock: NicClock,
    time: Arc<NicTime>,
    #[pin]
    timer: Timer<Self>,
    #[pin]
    work: Work<Self>,
}

/// The two clocks at one moment.
fn compare(clock: &NicClock) -> Result<(Instant, u64)> {
    let mut best = (u64::MAX, Instant::default(), 0);
    for _ in 0..READINGS {
        let (before, nic, after) = (now(), clock.read()?, now());
        let took = after.since(before);
        best = best.min((took, before.plus(took / 2), nic));
    }
    Ok((best.1, best.2))
}

impl Follower {
    fn start(clock: NicClock) -> Result<Following> {
        let (host, nic) = compare(&clock)?;
        let ifindex = clock.ifindex();
        let time = pin_init!(NicTime {
            line <- kernel::new_spinlock_irq!(Line::new(host, nic), "NicTime::line"),
            ifindex,
        });
        let time = Arc::pin_init(time, GFP_KERNEL)?;
        let follower = pin_init!(Self {
            clock,
            time,
            timer <- Timer::new(),
            work <- rdma::new_work!(c"Follower::work"),
        });
        let follower = Arc::pin_init(follower, GFP_KERNEL)?;
        let following = Following {
            _timer: Timer::start(&follower)?,
            work: Work::start(&follower)?,
        };
        // The rate must be known before the first stamp.
        fsleep(Delta::from_nanos(PERIOD_NS as i64));
        follower.run();
        Ok(following)
    }
}

impl OnTimer for Follower {
    fn timer(&self) -> &Timer<Self> {
        &self.timer
    }

    fn expire(&self, _: &Bh) {
        self.work.queue();
    }
}

impl OnWork for Follower {
    fn work(&self) -> &Work<Self> {
        &self.work
    }

    fn run(&self) {
        // While the clock cannot be read, the last line stands.
        if let Ok((host, nic)) = compare(&self.clock) {
            self.time.line.lock().follow(host, nic);
        }
        self.timer.set(now().plus(PERIOD_NS).0);
    }
}

struct Following {
    _timer: RunningTimer<Follower>,
    work: RunningWork<Follower>,
}

struct Choice {
    nic: Option<Following>,
    /// The CQs that have stamps. The source cannot change under them.
    leases: u32,
}

#[pin_data]
pub(crate) struct Clock {
    #[pin]
    choice: Mutex<Choice>,
}

impl Clock {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            choice <- kernel::new_mutex!(Choice { nic: None, leases: 0 }, "Clock::choice"),
        })
    }

    fn choose(&self, link: &Arc<Link>, hardware: bool) -> Result {
        let mut choice = self.choice.lock();
        if choice.nic.is_some() == hardware {
            return Ok(());
        }
        if choice.leases != 0 {
            pr_warn!(
                "{}: the timestamp source cannot change while a CQ has timestamps\n",
                link.name()
            );
            return Err(EBUSY);
        }
        choice.nic = match hardware {
            true => Some(Follower::start(
                NicClock::open(link).map_err(|why| refuse(link, why))?,
            )?),
            false => None,
        };
        Ok(())
    }

    /// Lets go of the NIC.
    pub(crate) fn release(&self) {
        self.choice.lock().nic = None;
    }

    /// The present value. Sleeps.
    pub(crate) fn read(&self) -> Result<ClockResponse> {
        let (ticks, source) = match &self.choice.lock().nic {
            Some(nic) => (nic.work.owner().clock.read()?, CLOCK_HARDWARE),
            None => (now().0, CLOCK_SOFTWARE),
        };
        Ok(ClockResponse {
            ticks,
            source,
            reserved: 0,
        })
    }
}

fn refuse(link: &Link, why: Unsuitable) -> Error {
    let say = |why| pr_warn!("{}: no hardware timestamps: {why}\n", link.name());
    match why {
        Unsuitable::NoClock => {
            say("the NIC has no PTP clock");
            EOPNOTSUPP
        }
        Unsuitable::NotEveryPacket => {
            say("the NIC cannot stamp every packet that it receives");
            EOPNOTSUPP
        }
        Unsuitable::SetByAnother => {
            say("the NIC is set to stamp only some packets, as for a PTP daemon: have that stamp them all");
            EBUSY
        }
        Unsuitable::NoDeviceFile(index, error) => {
            pr_warn!(
                "{}: no hardware timestamps: cannot open /dev/ptp{index} ({error:?})\n",
                link.name()
            );
            error
        }
        Unsuitable::Other(error) => {
            pr_warn!("{}: no hardware timestamps: the NIC's settings cannot be read or changed ({error:?})\n", link.name());
            error
        }
    }
}

/// Keeps the device's source as it is. Dropping it sleeps.
pub(crate) struct Lease(Arc<Device>);

impl Lease {
    pub(crate) fn take(device: &Arc<Device>) -> (Self, Stamper) {
        let mut choice = device.clock.choice.lock();
        choice.leases = choice.leases.saturating_add(1);
        let nic = choice.nic.as_ref();
        let stamper = nic.map(|nic| (nic.work.owner().time.clone(), Stamps::default()));
        (
            Self(device.clone()),
            Stamper {
                nic: stamper,
                latest: abi::Stamps::default(),
            },
        )
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut choice = self.0.clock.choice.lock();
        choice.leases = choice.leases.saturating_sub(1);
    }
}

/// Makes the stamps of one CQ. The CQ's lock keeps them in order.
pub(crate) struct Stamper {
    nic: Option<(Arc<NicTime>, Stamps)>,
    latest: abi::Stamps,
}

/// When a piece of work completed.
#[derive(Clone, Copy, Default)]
pub(crate) struct Moment {
    /// The stamp of the packet that completed it, if one did.
    pub(crate) packet: NicStamp,
    /// Whether the same ACK has just completed other work on this CQ.
    pub(crate) is_shared: bool,
}

impl Stamper {
    /// The stamps and marks for work that completes now.
    #[inline]
    pub(crate) fn stamp(&mut self, device: &Device, moment: Moment) -> (abi::Stamps, u8) {
        if moment.is_shared && self.nic.is_none() {
            return (self.latest, 0);
        }
        let now = now();
        let (mut ticks, mut host, mut marks) = (now.0, now, 0);
        if let Some((time, stamps)) = &mut self.nic {
            let stamp = stamps.next(&time.line.lock(), now, moment.packet.made_by(time.ifindex));
            (ticks, host) = (stamp.nic, stamp.host);
            if stamp.converted {
                marks = CQE_STAMP_CONVERTED;
                device.count(Counter::ConvertedStamps, 1);
            } else {
                device.count(Counter::HardwareStamps, 1);
            }
        }
        let wallclock_ns = real_time_ns(host.0);
        self.latest = abi::Stamps {
            ticks,
            wallclock_ns,
        };
        (self.latest, marks)
    }
}
