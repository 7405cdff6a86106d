// SPDX-License-Identifier: GPL-2.0

//! Doorbells that are only a store to memory. One worker for each device looks at the producer index
//! of each send ring that has asked for it.
//!
//! The worker rests for as long as it has run, so it takes at most half of one CPU whatever the
//! rings hold. While they are quiet only a timer looks at them, less and less often.

use super::pair::QueuePair;
use crate::abi::ring::PRODUCER;
use crate::context::Context;
use crate::limits::{MAX_WATCHED, MAX_WATCHED_IN_CONTEXT};
use crate::quota::Serial;
use crate::system::now;
use kernel::prelude::*;
use kernel::sync::atomic::Relaxed;
use kernel::sync::{Arc, Mutex};
use kext::mem::SharedMemory;
use kext::sync::{Bh, OnTimer, OnWork, RunningTimer, RunningWork, SpinLockBh, Timer, Work};

/// How long the worker waits for more after the last doorbell, and how long it runs in all.
const SPIN_NS: u64 = 50_000;
const SLICE_NS: u64 = 500_000;

const SHORTEST_PAUSE_NS: u64 = 16_000;
const LONGEST_PAUSE_NS: u64 = 4_000_000;

struct Watched {
    qp: Arc<QueuePair>,
    context: Serial,
    ring: Arc<SharedMemory>,
    mask: u32,
}

impl Watched {
    fn has_rung(&self) -> bool {
        let words = self.ring.word(PRODUCER).zip(self.qp.answered.as_ref());
        words.is_some_and(|(now, before)| (now.load(Relaxed) & self.mask) != before.load(Relaxed))
    }
}

struct State {
    watched: KVec<Watched>,
    /// Where the next search starts, so that each QP has its turn.
    next: usize,
    pause_ns: u64,
}

#[pin_data]
struct Scanner {
    #[pin]
    state: SpinLockBh<State>,
    #[pin]
    timer: Timer<Self>,
    #[pin]
    work: Work<Self>,
}

impl Scanner {
    fn start() -> Result<Running> {
        let state = State {
            watched: KVec::with_capacity(MAX_WATCHED, GFP_KERNEL)?,
            next: 0,
            pause_ns: SHORTEST_PAUSE_NS,
        };
        let scanner = pin_init!(Self {
            state <- SpinLockBh::new(kernel::new_spinlock!(state, "Scanner::state")),
            timer <- Timer::new(),
            work <- kext::new_work!(c"Scanner::work"),
        });
        let scanner = Arc::pin_init(scanner, GFP_KERNEL)?;
        let running = (Timer::start(&scanner)?, Work::start(&scanner)?);
        scanner.work.queue();
        Ok(running)
    }

    /// Runs one QP whose doorbell has rung, if there is one.
    fn answer(&self) -> Option<()> {
        let bh = Bh::disable();
        let qp = {
            let State { watched, next, .. } = &mut *self.state.lock(&bh);
            let at = Iterator::chain(*next..watched.len(), 0..*next)
                .find(|at| watched.get(*at).is_some_and(Watched::has_rung))?;
            *next = at.wrapping_add(1);
            watched.get(at)?.qp.clone()
        };
        qp.drive(&bh, None);
        Some(())
    }
}

impl OnWork for Scanner {
    fn work(&self) -> &Work<Self> {
        &self.work
    }

    fn run(&self) {
        let start = now();
        let (mut answered, mut time) = (start, start);
        while time.since(answered) < SPIN_NS && time.since(start) < SLICE_NS {
            let has_answered = self.answer().is_some();
            time = now();
            if has_answered {
                answered = time;
            }
            kext::system::cond_resched();
        }
        let pause_ns = now().since(start).max(SHORTEST_PAUSE_NS);
        self.state.lock(&Bh::disable()).pause_ns = SHORTEST_PAUSE_NS;
        self.timer.set(now().plus(pause_ns).0);
    }
}

impl OnTimer for Scanner {
    fn timer(&self) -> &Timer<Self> {
        &self.timer
    }

    fn expire(&self, bh: &Bh) {
        let mut state = self.state.lock(bh);
        if state.watched.iter().any(Watched::has_rung) {
            return self.work.queue();
        }
        state.pause_ns = state.pause_ns.saturating_mul(2).min(LONGEST_PAUSE_NS);
        self.timer.set(now().plus(state.pause_ns).0);
    }
}

type Running = (RunningTimer<Scanner>, RunningWork<Scanner>);

/// A device's scanner, which exists only while it has a ring to watch.
#[pin_data]
pub(crate) struct Watcher {
    #[pin]
    running: Mutex<Option<Running>>,
}

impl Watcher {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            running <- kernel::new_mutex!(None, "Watcher::running"),
        })
    }
}

/// Keeps a QP's send ring watched. Dropping it sleeps.
pub(super) struct Watch {
    watcher: Arc<Watcher>,
    qp: Arc<QueuePair>,
}

impl Watch {
    pub(super) fn new(
        watcher: &Arc<Watcher>,
        qp: &Arc<QueuePair>,
        context: &Context,
        ring: Arc<SharedMemory>,
        mask: u32,
    ) -> Result<Self> {
        let mut running = watcher.running.lock();
        let (_, scanner) = match &mut *running {
            Some(running) => running,
            none => none.insert(Scanner::start()?),
        };
        let bh = Bh::disable();
        let watched = &mut scanner.owner().state.lock(&bh).watched;
        let own = watched
            .iter()
            .filter(|each| each.context == context.owner.serial);
        if watched.len() >= MAX_WATCHED || own.count() >= MAX_WATCHED_IN_CONTEXT {
            return Err(ENOMEM);
        }
        let entry = Watched {
            qp: qp.clone(),
            context: context.owner.serial,
            ring,
            mask,
        };
        watched.push_within_capacity(entry).map_err(|_| ENOMEM)?;
        Ok(Self {
            watcher: watcher.clone(),
            qp: qp.clone(),
        })
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut running = self.watcher.running.lock();
        running.take_if(|(_, scanner)| {
            let bh = Bh::disable();
            let watched = &mut scanner.owner().state.lock(&bh).watched;
            watched.retain(|each| !Arc::ptr_eq(&each.qp, &self.qp));
            watched.is_empty()
        });
    }
}
