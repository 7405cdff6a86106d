// SPDX-License-Identifier: GPL-2.0

//! Shares out among the CPUs what one thread posts to many QPs.
//!
//! A doorbell sends on its poster's CPU, which is quickest for one QP. But a poster that goes from QP
//! to QP, and waits for none, spends nearly all its time sending. Its QPs then go to each CPU in turn.

use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use roce::{Instant, Qpn};

/// How many QPs must follow each other closely before one is handed over.
const STREAK: u32 = 3;

/// The most QPs that one CPU has been handed and has not finished with. A CPU that is slow or busy
/// then gets no more.
const MAX_HANDED: u32 = 4;

#[repr(align(64))]
struct Poster {
    /// The latest QP to send, and how many have followed each other closely.
    qp: Atomic<u32>,
    streak: Atomic<u32>,
    /// When the latest doorbell that sent returned, and how long it took.
    returned: Atomic<u64>,
    cost_ns: Atomic<u64>,
}

#[repr(align(64))]
struct Handed(Atomic<u32>);

/// What each CPU is doing for one device. It is only a guide, so no race on it matters.
pub(super) struct Spreader(KVVec<(Poster, Handed)>);

impl Spreader {
    /// Gives nothing if the machine can have only one CPU.
    pub(super) fn new() -> Result<Option<Self>> {
        let count = kernel::cpu::nr_cpu_ids() as usize;
        let mut cpus = KVVec::with_capacity(count, GFP_KERNEL)?;
        for _ in 0..count {
            let poster = Poster {
                qp: Atomic::new(0),
                streak: Atomic::new(0),
                returned: Atomic::new(0),
                cost_ns: Atomic::new(0),
            };
            cpus.push((poster, Handed(Atomic::new(0))), GFP_KERNEL)?;
        }
        Ok((count > 1).then_some(Self(cpus)))
    }

    /// Takes note of a doorbell on `cpu` that is to send, and returns another CPU if that is to do it.
    /// That one must be [released](Self::release).
    #[inline(never)]
    pub(super) fn choose(
        &self,
        cpu: u32,
        qp: Qpn,
        now: Instant,
        is_ahead: impl FnOnce() -> bool,
    ) -> Option<u32> {
        let (poster, _) = self.0.get(cpu as usize)?;
        if poster.qp.load(Relaxed) == qp.get() {
            return None;
        }
        poster.qp.store(qp.get(), Relaxed);
        let away = now.since(Instant(poster.returned.load(Relaxed)));
        let streak = match away < poster.cost_ns.load(Relaxed) && is_ahead() {
            true => poster.streak.load(Relaxed).wrapping_add(1),
            false => 0,
        };
        poster.streak.store(streak, Relaxed);
        let other =
            kext::system::nearby_cpu(streak.checked_sub(STREAK)?).filter(|other| *other != cpu)?;
        let (_, Handed(handed)) = self.0.get(other as usize)?;
        (handed.load(Relaxed) < MAX_HANDED).then_some(())?;
        handed.add(1, Relaxed);
        poster.returned.store(now.0, Relaxed);
        Some(other)
    }

    /// Takes note that a doorbell on `cpu` has itself sent, from `rang` until it `returned`.
    pub(super) fn on_sent(&self, cpu: u32, rang: Instant, returned: Instant) {
        if let Some((poster, _)) = self.0.get(cpu as usize) {
            poster.returned.store(returned.0, Relaxed);
            poster.cost_ns.store(returned.since(rang), Relaxed);
        }
    }

    /// Takes note that `cpu` has finished with a QP.
    pub(super) fn release(&self, cpu: u32) {
        if let Some((_, Handed(handed))) = self.0.get(cpu as usize) {
            handed.fetch_sub(1, Relaxed);
        }
    }
}
