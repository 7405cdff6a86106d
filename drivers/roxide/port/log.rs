// SPDX-License-Identifier: GPL-2.0

//! Log lines that name a cause. Each cause has its own rate limit, so that a flood of one cannot
//! hide another.

use crate::system::now;
use kernel::fmt::Arguments;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use softrdma::Link;

const QUIET_NS: u64 = 5_000_000_000;

#[derive(Clone, Copy)]
pub(crate) enum Cause {
    Malformed,
    BadIcrc,
    Misdirected,
    WrongVrf,
    BadKey,
    NoBuffer,
    InvalidRequest,
    AccessViolation,
    NoAnswer,
    ReceiverNotReady,
    NoRoute,
    PathMtu,
    RouteMtu,
    BadPath,
    BadWork,
    Version,
    DmaBuf,
    CqOverflow,
}

const CAUSES: usize = Cause::CqOverflow as usize + 1;

/// Adds one to a port's counter, and logs a line under a [`Cause`].
macro_rules! report {
    ($port:expr, $counter:ident, $cause:ident, $($line:tt)*) => {
        $port.report(
            $crate::port::counters::Counter::$counter,
            $crate::port::log::Cause::$cause,
            ::kernel::prelude::fmt!($($line)*),
        )
    };
}
pub(crate) use report;

pub(crate) struct Log {
    quiet_until: [Atomic<u64>; CAUSES],
}

impl Log {
    pub(crate) fn new() -> Self {
        Self {
            quiet_until: [const { Atomic::new(0) }; CAUSES],
        }
    }

    #[cold]
    pub(crate) fn write(&self, link: &Link, cause: Cause, line: Arguments<'_>) {
        let Some(quiet_until) = self.quiet_until.get(cause as usize) else {
            return;
        };
        let (now, until) = (now(), quiet_until.load(Relaxed));
        if now.0 >= until
            && quiet_until
                .cmpxchg(until, now.plus(QUIET_NS).0, Relaxed)
                .is_ok()
        {
            pr_warn!("{}: {line}\n", link.name());
        }
    }
}
