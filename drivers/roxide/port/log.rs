// SPDX-License-Identifier: GPL-2.0

//! Rate limits for the log. A line that is about no QP has a limit for its cause, so that a flood of one
//! cannot hide another. All of a device's lines also share one limit, since anyone can make more QPs.

use crate::system::now;
use kernel::fmt::Arguments;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use softrdma::Link;

/// The period of every limit.
pub(crate) const QUIET_NS: u64 = 5_000_000_000;

/// How many lines a device logs in that time.
const DEVICE_LINES: u32 = 100;

#[derive(Clone, Copy)]
pub(crate) enum Cause {
    Malformed,
    Misdirected,
    WrongVrf,
}

const CAUSES: usize = Cause::WrongVrf as usize + 1;

/// Counts and traces a packet that has reached no QP, and logs a line under a [`Cause`].
macro_rules! report {
    ($port:expr, $counter:ident, $cause:ident, $($line:tt)*) => {
        $port.drop_packet(
            $crate::port::counters::Counter::$counter,
            $crate::port::log::Cause::$cause,
            ::kernel::prelude::fmt!($($line)*),
        )
    };
}
pub(crate) use report;

/// Lets a number of lines through in each period.
pub(crate) struct Burst {
    period_ends: Atomic<u64>,
    lines: Atomic<u32>,
}

impl Burst {
    pub(crate) const fn new() -> Self {
        Self {
            period_ends: Atomic::new(0),
            lines: Atomic::new(0),
        }
    }

    /// Counts a line, and returns how many have come before it in this period.
    fn count(&self) -> u32 {
        let (now, end) = (now(), self.period_ends.load(Relaxed));
        if now.0 >= end && (self.period_ends.cmpxchg(end, now.plus(QUIET_NS).0, Relaxed)).is_ok() {
            self.lines.store(0, Relaxed);
        }
        self.lines.fetch_add(1, Relaxed)
    }

    pub(crate) fn allows(&self, limit: u32) -> bool {
        self.count() < limit
    }
}

pub(crate) struct Log {
    causes: [Burst; CAUSES],
    device: Burst,
}

impl Log {
    pub(crate) fn new() -> Self {
        Self {
            causes: [const { Burst::new() }; CAUSES],
            device: Burst::new(),
        }
    }

    #[cold]
    pub(crate) fn write(&self, link: &Link, cause: Cause, line: Arguments<'_>) {
        if (self.causes.get(cause as usize)).is_some_and(|burst| burst.allows(1)) {
            pr_warn!("{}: {line}\n", link.name());
        }
    }

    #[cold]
    pub(crate) fn print(&self, link: &Link, line: Arguments<'_>) {
        match self.device.count() {
            ..DEVICE_LINES => pr_warn!("{}: {line}\n", link.name()),
            DEVICE_LINES => pr_warn!(
                "{}: too many lines: the rest are left out for up to 5 s\n",
                link.name()
            ),
            _ => {}
        }
    }
}
