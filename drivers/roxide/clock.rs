// SPDX-License-Identifier: GPL-2.0

//! The device's clock, which stamps completions: the host's monotonic clock, or the NIC's.

use crate::abi::{self, ClockResponse, CLOCK_HARDWARE, CLOCK_SOFTWARE, CQE_STAMP_CONVERTED};
use crate::port::{counters::Counter, Port};
use crate::system::now;
use ibcore::verbs::Ticks;
use kernel::prelude::*;
use kernel::sync::{Arc, Mutex};
use kernel::time::{delay::fsleep, Delta};
use kext::compat::{SpinLockIrq, EOPNOTSUPP};
use kext::net::{NicClock, NicClockError, NicStamp};
use kext::sync::{Bh, OnTimer, OnWork, RunningTimer, RunningWork, Timer, Work};
use kext::system::real_time_ns;
use roce::clock::{Line, Stamps};
use roce::Instant;
use softrdma::Link;

/// Both clocks count nanoseconds.
pub(crate) const TICKS: Ticks = Ticks {
    khz: 1_000_000,
    mask: u64::MAX,
};

/// How often the NIC's clock is compared with the host's.
const PERIOD_NS: u64 = 100_000_000;

/// The readings that one comparison takes the quickest of.
const READINGS: usize = 5;

/// What a CQ needs to know of the NIC's clock. It may be dropped in softirq.
#[pin_data]
struct NicTime {
    #[pin]
    line: SpinLockIrq<Line>,
    ifindex: i32,
}

/// Keeps a [`NicTime`] up to date.
#[pin_data]
struct Tracker {
    clock: NicClock<Link>,
    time: Arc<NicTime>,
    #[pin]
    timer: Timer<Self>,
    #[pin]
    work: Work<Self>,
}

/// The two clocks at one moment.
fn compare(clock: &NicClock<Link>) -> Result<(Instant, u64)> {
    let mut best = (u64::MAX, Instant::default(), 0);
    for _ in 0..READINGS {
        let (before, nic, after) = (now(), clock.read()?, now());
        let took = after.since(before);
        best = best.min((took, before.plus(took / 2), nic));
    }
    Ok((best.1, best.2))
}

impl Tracker {
    fn start(clock: NicClock<Link>) -> Result<Tracking> {
        let (host, nic) = compare(&clock)?;
        let ifindex = clock.ifindex();
        let time = pin_init!(NicTime {
            line <- kext::new_spinlock_irq!(Line::new(host, nic), "NicTime::line"),
            ifindex,
        });
        let time = Arc::pin_init(time, GFP_KERNEL)?;
        let tracker = pin_init!(Self {
            clock,
            time,
            timer <- Timer::new(),
            work <- kext::new_work!(c"Tracker::work"),
        });
        let tracker = Arc::pin_init(tracker, GFP_KERNEL)?;
        let tracking = Tracking {
            _timer: Timer::start(&tracker)?,
            work: Work::start(&tracker)?,
        };
        // The rate must be known before the first stamp.
        fsleep(Delta::from_nanos(PERIOD_NS as i64));
        tracker.run();
        Ok(tracking)
    }
}

impl OnTimer for Tracker {
    fn timer(&self) -> &Timer<Self> {
        &self.timer
    }

    fn expire(&self, _: &Bh) {
        self.work.queue();
    }
}

impl OnWork for Tracker {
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

struct Tracking {
    _timer: RunningTimer<Tracker>,
    work: RunningWork<Tracker>,
}

struct Choice {
    nic: Option<Tracking>,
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

    /// The word in `timestamp_source`.
    pub(crate) fn source(&self) -> &'static str {
        match self.choice.lock().nic {
            Some(_) => "hardware",
            None => "software",
        }
    }

    /// Takes a word that root has written to `timestamp_source`.
    pub(crate) fn set_source(&self, link: &Arc<Link>, word: &str) -> Result {
        let hardware = word.eq_ignore_ascii_case("hardware");
        if !hardware && !word.eq_ignore_ascii_case("software") {
            return Err(EINVAL);
        }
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
            true => Some(Tracker::start(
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

fn refuse(link: &Link, why: NicClockError) -> Error {
    let say = |why| pr_warn!("{}: no hardware timestamps: {why}\n", link.name());
    match why {
        NicClockError::NoClock => {
            say("the NIC has no PTP clock");
            EOPNOTSUPP
        }
        NicClockError::NotEveryPacket => {
            say("the NIC cannot stamp every packet that it receives");
            EOPNOTSUPP
        }
        NicClockError::SetByAnother => {
            say("the NIC is set to stamp only some packets, as for a PTP daemon: have that stamp them all");
            EBUSY
        }
        NicClockError::NoDeviceFile(index, error) => {
            pr_warn!(
                "{}: no hardware timestamps: cannot open /dev/ptp{index} ({error:?})\n",
                link.name()
            );
            error
        }
        NicClockError::Other(error) => {
            pr_warn!("{}: no hardware timestamps: the NIC's settings cannot be read or changed ({error:?})\n", link.name());
            error
        }
    }
}

/// Keeps the device's source as it is. Dropping it sleeps.
pub(crate) struct Lease(Arc<Clock>);

impl Lease {
    pub(crate) fn take(clock: &Arc<Clock>) -> (Self, Stamper) {
        let mut choice = clock.choice.lock();
        choice.leases = choice.leases.saturating_add(1);
        let nic = choice.nic.as_ref();
        let stamper = nic.map(|nic| (nic.work.owner().time.clone(), Stamps::default()));
        (
            Self(clock.clone()),
            Stamper {
                nic: stamper,
                latest: abi::Stamps::default(),
            },
        )
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut choice = self.0.choice.lock();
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
    pub(crate) fn stamp(&mut self, port: &Port, moment: Moment) -> (abi::Stamps, u8) {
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
                port.count(Counter::ConvertedStamps, 1);
            } else {
                port.count(Counter::HardwareStamps, 1);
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
