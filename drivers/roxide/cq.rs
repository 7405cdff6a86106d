// SPDX-License-Identifier: GPL-2.0

//! Completion queues, and when they raise their events.

mod adaptive;
mod entries;

use crate::abi::{CreateCqRequest, CQ_WITHOUT_DIM, CQ_WITH_DIM};
use crate::clock::{Lease, Moment, Stamper};
use crate::context::{extended_request, Offer};
use crate::counters::Counter;
use crate::device::{Counted, Device, Quota};
use crate::limits::{MAX_CQE, MAX_MODERATION_COUNT};
use crate::log::report;
use crate::now;
use adaptive::Adaptive;
use entries::Entries;
use kernel::prelude::*;
use kernel::sync::{Arc, Mutex, SpinLockIrq, SpinLockIrqGuard};
use rdma::sync::{Bh, OnTimer, RunningTimer, Timer};
use rdma::verbs::abi::IB_EVENT_CQ_ERR;
use rdma::verbs::{self, Completion, CqInit, CqStatistics, Notifier, Overflow, User};
use roce::moderation::{Action, Arming, Moderator, Profile, Urgency};
use roce::Qpn;

struct Inner {
    entries: Entries,
    moderator: Moderator,
    adaptive: Option<Adaptive>,
    stamper: Option<Stamper>,
    overflowed: bool,
    completions: u64,
    events: u64,
}

/// The part of a CQ that its QPs hold.
#[pin_data]
#[repr(align(64))]
pub(crate) struct CompletionQueue {
    #[pin]
    inner: SpinLockIrq<Inner>,
    #[pin]
    timer: Timer<Self>,
    notifier: Arc<Notifier>,
    device: Arc<Device>,
}

impl CompletionQueue {
    /// Adds a process's completion.
    pub(crate) fn add(
        &self,
        id: u64,
        qp: Qpn,
        completion: &Completion,
        urgency: Urgency,
        moment: Moment,
    ) -> Result<(), Overflow> {
        let mut guard = self.inner.lock();
        let inner = &mut *guard;
        let stamp = || Some(inner.stamper.as_mut()?.stamp(&self.device, moment));
        let stored = inner.entries.push(id, qp, completion, stamp);
        self.account(guard, stored, urgency)
    }

    /// Takes note of a kernel consumer's completion, which its queue has tried to store.
    pub(crate) fn announce(
        &self,
        stored: Result<(), Overflow>,
        urgency: Urgency,
    ) -> Result<(), Overflow> {
        self.account(self.inner.lock(), stored, urgency)
    }

    #[inline]
    fn account(
        &self,
        mut guard: SpinLockIrqGuard<'_, Inner>,
        stored: Result<(), Overflow>,
        urgency: Urgency,
    ) -> Result<(), Overflow> {
        if stored.is_err() {
            return Err(self.overflow(guard));
        }
        let inner = &mut *guard;
        inner.completions = inner.completions.wrapping_add(1);
        self.device.count(Counter::Completions, 1);

        let mut action = inner.moderator.complete(urgency, now);
        if let (Action::Wake(_), Some(adaptive)) = (action, &mut inner.adaptive) {
            let now = now();
            if let Some(profile) = adaptive.period_starts(now) {
                action = inner.moderator.set_profile(profile, now);
            }
        }
        self.act(guard, action);
        Ok(())
    }

    #[cold]
    fn overflow(&self, mut inner: SpinLockIrqGuard<'_, Inner>) -> Overflow {
        let first = !core::mem::replace(&mut inner.overflowed, true);
        let capacity = inner.entries.capacity();
        drop(inner);
        if first {
            self.notifier.event(IB_EVENT_CQ_ERR);
        }
        report!(
            self.device,
            CqOverflows,
            CqOverflow,
            "a CQ of {capacity} entries overflowed: poll it sooner or make it larger"
        );
        Overflow
    }

    /// Does what the moderator has asked, and unlocks.
    fn act(&self, mut inner: SpinLockIrqGuard<'_, Inner>, action: Action) {
        match action {
            Action::None => {}
            Action::Wake(time) => self.timer.set(time.0),
            Action::Raise => {
                inner.events = inner.events.wrapping_add(1);
                drop(inner);
                self.device.count(Counter::CqEvents, 1);
                self.notifier.completion();
            }
        }
    }

    /// Whether its consumer has taken every completion.
    pub(crate) fn is_empty(&self) -> bool {
        self.inner.lock().entries.is_empty()
    }
}

impl OnTimer for CompletionQueue {
    fn timer(&self) -> &Timer<Self> {
        &self.timer
    }

    fn expire(&self, _: &Bh) {
        let mut inner = self.inner.lock();
        let action = inner.moderator.expire(now());
        self.act(inner, action);
    }
}

pub(crate) struct Cq {
    pub(crate) queue: Arc<CompletionQueue>,
    _timer: RunningTimer<CompletionQueue>,
    offer: Pin<KBox<Mutex<Option<Offer>>>>,
    _lease: Option<Lease>,
    _quota: Quota,
}

/// A ring for `count` completions, which the process is told how to map.
fn make_ring(count: u32, user: &User<'_, Device>) -> Result<(Entries, Option<Offer>)> {
    let mut entries = Entries::new(count)?;
    let offer = Offer::new(user.context, entries.ring().ok_or(EINVAL)?.memory())?;
    user.data.respond(&offer.info)?;
    Ok((entries, Some(offer)))
}

/// Whether the driver is to run DIM on a new CQ. ib_core runs it on the kernel's own.
fn wants_dim(user: Option<&User<'_, Device>>) -> Result<bool> {
    let CreateCqRequest { flags, reserved } = extended_request(user)?;
    match (flags, reserved) {
        (0, 0) => Ok(user.is_some() && crate::USER_DIM.is_on()),
        (CQ_WITH_DIM, 0) => Ok(true),
        (CQ_WITHOUT_DIM, 0) => Ok(false),
        (flags, 0) if flags == CQ_WITH_DIM | CQ_WITHOUT_DIM => Err(EINVAL),
        _ => Err(EOPNOTSUPP),
    }
}

impl verbs::Cq<Device> for Cq {
    fn new(
        device: &Arc<Device>,
        init: CqInit,
        user: Option<User<'_, Device>>,
    ) -> Result<(Self, u32)> {
        let adaptive = wants_dim(user.as_ref())?;
        if init.stamped && !user.as_ref().is_some_and(|user| user.context.is_extended) {
            return Err(EOPNOTSUPP);
        }
        let quota = Quota::take(device, Counted::Cq)?;
        let (entries, offer) = match init.kernel {
            Some(completions) => (Entries::Kernel(completions), None),
            None => make_ring(init.entries, &user.ok_or(EINVAL)?)?,
        };
        let capacity = entries.capacity().min(MAX_CQE);
        let (lease, stamper) = init.stamped.then(|| Lease::take(device)).unzip();
        let inner = Inner {
            entries,
            moderator: Moderator::default(),
            adaptive: adaptive.then(Adaptive::new).transpose()?,
            stamper,
            overflowed: false,
            completions: 0,
            events: 0,
        };
        let notifier = init.notifier;
        let queue = pin_init!(CompletionQueue {
            inner <- kernel::new_spinlock_irq!(inner, "CompletionQueue::inner"),
            timer <- Timer::new(),
            notifier,
            device: device.clone(),
        });
        let queue = Arc::pin_init(queue, GFP_KERNEL_ACCOUNT)?;
        let cq = Self {
            _timer: Timer::start(&queue)?,
            queue,
            offer: KBox::pin_init(kernel::new_mutex!(offer, "Cq::offer"), GFP_KERNEL_ACCOUNT)?,
            _lease: lease,
            _quota: quota,
        };
        Ok((cq, capacity))
    }

    fn resize(&self, count: u32, user: User<'_, Device>) -> Result<u32> {
        let (mut entries, offer) = make_ring(count, &user)?;
        let capacity = entries.capacity();
        let mut current_offer = self.offer.lock();
        let mut inner = self.queue.inner.lock();
        let ring = inner.entries.ring().ok_or(EINVAL)?;
        if ring.len() > count {
            return Err(EINVAL);
        }
        ring.move_into(entries.ring().ok_or(EINVAL)?, entries::put_on_first_lap)?;
        drop(inner);
        *current_offer = offer;
        Ok(capacity)
    }

    fn arm(&self, solicited_only: bool) -> bool {
        let mut guard = self.queue.inner.lock();
        let inner = &mut *guard;
        let waiting = !inner.entries.is_empty();
        let mut action = Action::None;
        if let Some(adaptive) = &mut inner.adaptive {
            let now = now();
            if let Some(profile) = adaptive.rearmed(inner.events, inner.completions, now) {
                action = inner.moderator.set_profile(profile, now);
            }
        }
        inner.moderator.arm(if solicited_only {
            Arming::Solicited
        } else {
            Arming::Next
        });
        self.queue.act(guard, action);
        waiting
    }

    fn moderate(&self, count: u16, period_us: u16) -> Result {
        if count > MAX_MODERATION_COUNT {
            return Err(EINVAL);
        }
        let mut inner = self.queue.inner.lock();
        inner.adaptive = None;
        let action = inner
            .moderator
            .set_profile(Profile { count, period_us }, now());
        self.queue.act(inner, action);
        Ok(())
    }

    fn statistics(&self) -> CqStatistics {
        let inner = self.queue.inner.lock();
        let is_stale = inner
            .adaptive
            .as_ref()
            .is_some_and(|adaptive| adaptive.is_stale(now()));
        let profile = if is_stale {
            Profile::default()
        } else {
            inner.moderator.profile()
        };
        CqStatistics {
            count: profile.count,
            period_us: profile.period_us,
            completions: inner.completions,
            events: inner.events,
        }
    }
}
