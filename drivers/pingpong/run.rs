// SPDX-License-Identifier: GPL-2.0

//! The two ends of a run. After the first messages, each acts only in its completion handler.

use ibcore::consumer::{Device, Endpoint, Handler, Outcome, Queues};
use kernel::fmt;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::{Arc, CondVar, CondVarTimeoutResult};
use kext::compat::SpinLockIrq;
use kext::sync::{Bh, SpinLockBh};
use kext::system::monotonic_ns;

pub(crate) const MAX_DEPTH: u16 = 256;

/// A send's completion can trail the reply to it, so the queues are deeper than a run.
const QUEUE_DEPTH: u16 = 4 * MAX_DEPTH;

/// A run with no completion for this long has stalled.
const TIMEOUT_MS: u32 = 20_000;

/// How a run ends.
#[pin_data]
struct RunStatus {
    #[pin]
    result: SpinLockIrq<Option<Result>>,
    #[pin]
    finished: CondVar,
}

impl RunStatus {
    fn finish(&self, result: Result) {
        self.result.lock().get_or_insert(result);
        self.finished.notify_all();
    }

    /// Checks a completion, and gives the message if it brings the one that is due.
    fn check(&self, outcome: Outcome, due: u32) -> Option<u32> {
        match outcome {
            Outcome::Sent => return None,
            Outcome::Received(message) if message == due => return Some(message),
            _ if self.result.lock().is_some_and(|result| result.is_err()) => return None,
            Outcome::Received(message) => pr_err!("message {message} came in place of {due}\n"),
            Outcome::Failed(status) => pr_err!("work failed with status {}\n", status.0),
        }
        self.finish(Err(EIO));
        None
    }
}

/// Sends each message back.
struct Echo {
    status: Arc<RunStatus>,
    due: Atomic<u32>,
}

impl Handler for Echo {
    fn complete(&self, queues: &Queues, outcome: Outcome, _: &Bh) {
        if let Some(message) = self.status.check(outcome, self.due.load(Relaxed)) {
            self.due.store(message.wrapping_add(1), Relaxed);
            if let Err(error) = queues.post_recv().and_then(|()| queues.post_send(message)) {
                self.status.finish(Err(error));
            }
        }
    }
}

#[derive(Default)]
struct Progress {
    /// The message that started this run. They are numbered on from one run to the next.
    first: u32,
    sent: usize,
    returned: usize,
    /// For each message, when it was sent, and then how long it took to come back.
    times: KVVec<u64>,
}

impl Progress {
    fn send_next(&mut self, queues: &Queues) -> Result {
        let Some(time) = self.times.get_mut(self.sent) else {
            return Ok(());
        };
        *time = monotonic_ns();
        let message = self.first.wrapping_add(self.sent as u32);
        self.sent += 1;
        queues.post_send(message)
    }
}

/// Sends another message for each message that comes back.
struct Sender {
    status: Arc<RunStatus>,
    progress: Pin<KBox<SpinLockBh<Progress>>>,
}

impl Handler for Sender {
    fn complete(&self, queues: &Queues, outcome: Outcome, bh: &Bh) {
        let progress = &mut *self.progress.lock(bh);
        let due = progress.first.wrapping_add(progress.returned as u32);
        let (Some(_), Some(time)) = (
            self.status.check(outcome, due),
            progress.times.get_mut(progress.returned),
        ) else {
            return;
        };
        *time = monotonic_ns().saturating_sub(*time);
        progress.returned += 1;
        let posted = queues.post_recv().and_then(|()| progress.send_next(queues));
        if posted.is_err() || progress.returned == progress.times.len() {
            self.status.finish(posted);
        }
    }
}

/// The result of a run.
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

/// The two ends, connected to each other.
pub(crate) struct Connection {
    sender: Endpoint<Sender>,
    echo: Endpoint<Echo>,
}

impl Connection {
    pub(crate) fn new(device: &Arc<Device>, gid_index: u8) -> Result<Self> {
        let status = pin_init!(RunStatus {
            result <- kext::new_spinlock_irq!(None, "RunStatus::result"),
            finished <- kernel::new_condvar!("RunStatus::finished"),
        });
        let status = Arc::pin_init(status, GFP_KERNEL)?;
        let progress = SpinLockBh::new(kernel::new_spinlock!(
            Progress::default(),
            "Sender::progress"
        ));
        let sender = Sender {
            status: status.clone(),
            progress: KBox::pin_init(progress, GFP_KERNEL)?,
        };
        let echo = Echo {
            status,
            due: Atomic::new(0),
        };

        let sender = Endpoint::new(device, QUEUE_DEPTH, 0, sender)?;
        let echo = Endpoint::new(device, QUEUE_DEPTH, 1, echo)?;
        for _ in 0..MAX_DEPTH {
            sender.queues().post_recv()?;
            echo.queues().post_recv()?;
        }
        sender.connect(&echo, gid_index)?;
        echo.connect(&sender, gid_index)?;
        Ok(Self { sender, echo })
    }

    pub(crate) fn moderate(&self, count: u16, period_us: u16) -> Result {
        self.sender.moderate(count, period_us)?;
        self.echo.moderate(count, period_us)
    }

    fn with_progress<T>(&self, change: impl FnOnce(&mut Progress) -> T) -> T {
        change(&mut self.sender.handler().progress.lock(&Bh::disable()))
    }

    pub(crate) fn run(&self, depth: u16, iterations: u32) -> Result<Report> {
        let times = KVVec::from_elem(0, iterations as usize, GFP_KERNEL)?;
        let start = monotonic_ns();
        self.with_progress(|progress| {
            progress.times = times;
            (0..depth).try_for_each(|_| progress.send_next(self.sender.queues()))
        })?;
        self.wait()?;
        let elapsed_ns = monotonic_ns().saturating_sub(start);

        let times = self.with_progress(|progress| {
            let first = progress.first.wrapping_add(iterations);
            core::mem::replace(
                progress,
                Progress {
                    first,
                    ..Progress::default()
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

    fn wait(&self) -> Result {
        let status = &self.sender.handler().status;
        let timeout = kernel::time::msecs_to_jiffies(TIMEOUT_MS);
        loop {
            let before = self.with_progress(|progress| progress.returned);
            let mut result = status.result.lock();
            if let Some(result) = result.take() {
                return result;
            }
            let waited = status
                .finished
                .wait_interruptible_timeout(&mut result, timeout);
            drop(result);
            match waited {
                CondVarTimeoutResult::Signal { .. } => return Err(EINTR),
                CondVarTimeoutResult::Timeout
                    if self.with_progress(|progress| progress.returned) == before =>
                {
                    pr_err!("no message came back after the first {before}\n");
                    return Err(ETIMEDOUT);
                }
                _ => {}
            }
        }
    }
}
