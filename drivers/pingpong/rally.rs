// SPDX-License-Identifier: GPL-2.0

//! The two players. After the first serve, each runs only from its completion handler.

use kernel::fmt;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::{Arc, CondVar, CondVarTimeoutResult, SpinLockIrq};
use rdma::consumer::{Device, Endpoint, Handler, Outcome, Queues};
use rdma::sync::{Bh, SpinLockBh};
use rdma::system::monotonic_ns;

pub(crate) const MAX_DEPTH: u16 = 256;

/// A send's completion can trail the reply to it, so the queues are deeper than a game.
const QUEUE_DEPTH: u16 = 4 * MAX_DEPTH;

/// A game with no completion for this long has stalled.
const PATIENCE_MS: u32 = 20_000;

/// How a game ends.
#[pin_data]
struct Umpire {
    #[pin]
    verdict: SpinLockIrq<Option<Result>>,
    #[pin]
    decided: CondVar,
}

impl Umpire {
    fn decide(&self, verdict: Result) {
        self.verdict.lock().get_or_insert(verdict);
        self.decided.notify_all();
    }

    /// Checks a completion, and gives the message if it brings the one that is due.
    fn judge(&self, outcome: Outcome, due: u32) -> Option<u32> {
        match outcome {
            Outcome::Sent => return None,
            Outcome::Received(message) if message == due => return Some(message),
            _ if self.verdict.lock().is_some_and(|verdict| verdict.is_err()) => return None,
            Outcome::Received(message) => pr_err!("message {message} came in place of {due}\n"),
            Outcome::Failed(status) => pr_err!("work failed with status {status}\n"),
        }
        self.decide(Err(EIO));
        None
    }
}

/// Returns each message.
struct Returner {
    umpire: Arc<Umpire>,
    due: Atomic<u32>,
}

impl Handler for Returner {
    fn complete(&self, queues: &Queues, outcome: Outcome, _: &Bh) {
        if let Some(message) = self.umpire.judge(outcome, self.due.load(Relaxed)) {
            self.due.store(message.wrapping_add(1), Relaxed);
            if let Err(error) = queues.expect().and_then(|()| queues.send(message)) {
                self.umpire.decide(Err(error));
            }
        }
    }
}

#[derive(Default)]
struct Score {
    /// The message that started this game. They are numbered on from one game to the next.
    first: u32,
    served: usize,
    returned: usize,
    /// For each message, when it was served, and then how long it took to come back.
    times: KVVec<u64>,
}

impl Score {
    fn serve(&mut self, queues: &Queues) -> Result {
        let Some(time) = self.times.get_mut(self.served) else {
            return Ok(());
        };
        *time = monotonic_ns();
        let message = self.first.wrapping_add(self.served as u32);
        self.served += 1;
        queues.send(message)
    }
}

/// Serves again for each message that comes back.
struct Server {
    umpire: Arc<Umpire>,
    score: Pin<KBox<SpinLockBh<Score>>>,
}

impl Handler for Server {
    fn complete(&self, queues: &Queues, outcome: Outcome, bh: &Bh) {
        let score = &mut *self.score.lock(bh);
        let due = score.first.wrapping_add(score.returned as u32);
        let (Some(_), Some(time)) = (
            self.umpire.judge(outcome, due),
            score.times.get_mut(score.returned),
        ) else {
            return;
        };
        *time = monotonic_ns().saturating_sub(*time);
        score.returned += 1;
        let played = queues.expect().and_then(|()| score.serve(queues));
        if played.is_err() || score.returned == score.times.len() {
            self.umpire.decide(played);
        }
    }
}

/// The result of a game.
pub(crate) struct Report {
    depth: u16,
    iterations: usize,
    elapsed_ns: u64,
    median_ns: u64,
    p99_ns: u64,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            depth,
            iterations,
            elapsed_ns,
            median_ns,
            p99_ns,
        } = self;
        write!(
            f,
            "depth={depth} iterations={iterations} elapsed_ns={elapsed_ns} "
        )?;
        write!(f, "median_ns={median_ns} p99_ns={p99_ns}")
    }
}

/// The least value that `share` percent of `values` do not exceed, found a bit at a time.
fn percentile(values: &[u64], share: usize) -> u64 {
    let rank = (values.len() * share).div_ceil(100);
    (0..u64::BITS).rev().fold(0, |found, bit| {
        let trial = found | (1 << bit);
        let below = values.iter().filter(|value| **value < trial).count();
        if below < rank {
            trial
        } else {
            found
        }
    })
}

/// Two connected players.
pub(crate) struct Court {
    server: Endpoint<Server>,
    returner: Endpoint<Returner>,
}

impl Court {
    pub(crate) fn new(device: &Arc<Device>, gid_index: u8) -> Result<Self> {
        let umpire = pin_init!(Umpire {
            verdict <- kernel::new_spinlock_irq!(None, "Umpire::verdict"),
            decided <- kernel::new_condvar!("Umpire::decided"),
        });
        let umpire = Arc::pin_init(umpire, GFP_KERNEL)?;
        let score = SpinLockBh::new(kernel::new_spinlock!(Score::default(), "Server::score"));
        let server = Server {
            umpire: umpire.clone(),
            score: KBox::pin_init(score, GFP_KERNEL)?,
        };
        let returner = Returner {
            umpire,
            due: Atomic::new(0),
        };

        let server = Endpoint::new(device, QUEUE_DEPTH, 0, server)?;
        let returner = Endpoint::new(device, QUEUE_DEPTH, 1, returner)?;
        for _ in 0..MAX_DEPTH {
            server.queues().expect()?;
            returner.queues().expect()?;
        }
        server.connect(&returner, gid_index)?;
        returner.connect(&server, gid_index)?;
        Ok(Self { server, returner })
    }

    pub(crate) fn moderate(&self, count: u16, period_us: u16) -> Result {
        self.server.moderate(count, period_us)?;
        self.returner.moderate(count, period_us)
    }

    fn with_score<T>(&self, change: impl FnOnce(&mut Score) -> T) -> T {
        change(&mut self.server.handler().score.lock(&Bh::disable()))
    }

    pub(crate) fn play(&self, depth: u16, iterations: u32) -> Result<Report> {
        let times = KVVec::from_elem(0, iterations as usize, GFP_KERNEL)?;
        let start = monotonic_ns();
        self.with_score(|score| {
            score.times = times;
            (0..depth).try_for_each(|_| score.serve(self.server.queues()))
        })?;
        self.await_verdict()?;
        let elapsed_ns = monotonic_ns().saturating_sub(start);

        let times = self.with_score(|score| {
            let first = score.first.wrapping_add(iterations);
            core::mem::replace(
                score,
                Score {
                    first,
                    ..Score::default()
                },
            )
            .times
        });
        Ok(Report {
            depth,
            iterations: times.len(),
            elapsed_ns,
            median_ns: percentile(&times, 50),
            p99_ns: percentile(&times, 99),
        })
    }

    fn await_verdict(&self) -> Result {
        let umpire = &self.server.handler().umpire;
        let patience = kernel::time::msecs_to_jiffies(PATIENCE_MS);
        loop {
            let before = self.with_score(|score| score.returned);
            let mut verdict = umpire.verdict.lock();
            if let Some(verdict) = verdict.take() {
                return verdict;
            }
            let waited = umpire
                .decided
                .wait_interruptible_timeout(&mut verdict, patience);
            drop(verdict);
            match waited {
                CondVarTimeoutResult::Signal { .. } => return Err(EINTR),
                CondVarTimeoutResult::Timeout
                    if self.with_score(|score| score.returned) == before =>
                {
                    pr_err!("no message came back after the first {before}\n");
                    return Err(ETIMEDOUT);
                }
                _ => {}
            }
        }
    }
}
