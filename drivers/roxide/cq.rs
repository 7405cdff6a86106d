// SPDX-License-Identifier: GPL-2.0

//! Completion queues, and when they raise their events.

mod adaptive;
mod entries;

use crate::abi::{CreateCqRequest, MapInfo, CQ_WITHOUT_DIM, CQ_WITH_DIM};
use crate::clock::{Clock, Lease, Moment, Stamper};
use crate::context::{extended_request, no_request, respond, MmapEntry, User};
use crate::limits::{MAX_CQE, MAX_MODERATION_COUNT};
use crate::owner::Owner;
use crate::params;
use crate::port::{counters::Counter, Port};
use crate::quota::Charge;
use crate::ring::{Resize, Ring};
use crate::system::now;
use adaptive::Adaptive;
use entries::Entries;
use ibcore::notifier::Notifier;
use ibcore::types::Event;
use ibcore::verbs::{CqInit, DriverAttrs};
use ibcore::wq::{Completion, Overflow};
use kernel::prelude::*;
use kernel::sync::{Arc, Mutex};
use kext::compat::{SpinLockIrq, SpinLockIrqGuard, EOPNOTSUPP};
use kext::sync::{Bh, OnTimer, RunningTimer, Sleep, Table, Timer};
use roce::moderation::{Action, Arming, Moderator, Profile, Urgency};
use roce::{Instant, Qpn};
use softrdma::trace;

/// Every CQ of every link, by an id that traces and `rdma resource` show.
pub(crate) type AllCqs = Arc<Table<CompletionQueue>>;

struct Inner {
    entries: Entries,
    moderator: Moderator,
    adaptive: Option<Adaptive>,
    stamper: Option<Stamper>,
    overflowed: bool,
    /// Whether it has been given a `cq_err` event.
    has_failed: bool,
    /// Whether a completion has been added since the latest event.
    has_news: bool,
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
    port: Arc<Port>,
    pub(crate) owner: Arc<Owner>,
    id: u32,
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
        let stamp = || Some(inner.stamper.as_mut()?.stamp(&self.port, moment));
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
        inner.has_news = true;
        self.port.count(Counter::Completions, 1);

        let mut action = inner.moderator.complete(urgency, now);
        if let (Action::Wake(_), Some(adaptive)) = (action, &mut inner.adaptive) {
            let now = now();
            if let Some(profile) = adaptive.period_starts(now) {
                action = self.tune(&mut inner.moderator, profile, now);
            }
        }
        self.act(guard, action);
        Ok(())
    }

    /// Takes a profile from DIM.
    #[inline]
    fn tune(&self, moderator: &mut Moderator, profile: Profile, now: Instant) -> Action {
        if let Some(event) = trace::dim().filter(|_| moderator.profile() != profile) {
            event.record(&self.port.link, self.id, profile.count, profile.period_us);
        }
        moderator.set_profile(profile, now)
    }

    #[cold]
    fn overflow(&self, mut inner: SpinLockIrqGuard<'_, Inner>) -> Overflow {
        let first = !core::mem::replace(&mut inner.overflowed, true);
        let capacity = inner.entries.capacity();
        drop(inner);
        if first {
            self.notifier.event(Event::CQ_ERR);
        }
        self.port.count(Counter::CqOverflows, 1);
        if first {
            self.owner.explain(fmt!(
                "a CQ of {capacity} entries overflowed: poll it sooner or make it larger"
            ));
        }
        Overflow
    }

    /// Raises its error event, for a fault rule.
    pub(crate) fn fail(&self) {
        if !core::mem::replace(&mut self.inner.lock().has_failed, true) {
            self.notifier.event(Event::CQ_ERR);
        }
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.inner.lock().has_failed
    }

    /// How many completions a process's CQ has had, and how many of those have been polled.
    pub(crate) fn totals(&self) -> (u64, u64) {
        let mut inner = self.inner.lock();
        let waiting = inner.entries.ring().map_or(0, |ring| ring.len());
        (
            inner.completions,
            inner.completions.saturating_sub(waiting.into()),
        )
    }

    /// Does what the moderator has asked, and unlocks.
    fn act(&self, mut inner: SpinLockIrqGuard<'_, Inner>, action: Action) {
        match action {
            Action::None => {}
            Action::Wake(time) => self.timer.set(time.0),
            Action::Raise => {
                inner.events = inner.events.wrapping_add(1);
                inner.has_news = false;
                drop(inner);
                self.port.count(Counter::CqEvents, 1);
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
    mmap_entry: Pin<KBox<Mutex<Option<MmapEntry>>>>,
    _lease: Option<Lease>,
    _charge: Charge,
    all: AllCqs,
}

impl Drop for Cq {
    fn drop(&mut self) {
        self.all.remove(self.queue.id);
    }
}

/// A ring for `count` completions, which the process is told how to map.
fn make_ring(count: u32, user: &User<'_>) -> Result<(Ring, Option<MmapEntry>)> {
    let ring = entries::new_ring(count)?;
    let mmap_entry = MmapEntry::new(user.context, ring.memory())?;
    respond::<MapInfo>(user, &mmap_entry.info)?;
    Ok((ring, Some(mmap_entry)))
}

/// Whether the driver is to run DIM on a new CQ. ib_core runs it on the kernel's own.
fn wants_dim(user: Option<&User<'_>>) -> Result<bool> {
    let CreateCqRequest { flags, reserved } = extended_request(user)?;
    match (flags, reserved) {
        (0, 0) => Ok(user.is_some() && params::USER_DIM.is_on()),
        (CQ_WITH_DIM, 0) => Ok(true),
        (CQ_WITHOUT_DIM, 0) => Ok(false),
        (flags, 0) if flags == CQ_WITH_DIM | CQ_WITHOUT_DIM => Err(EINVAL),
        _ => Err(EOPNOTSUPP),
    }
}

impl Cq {
    /// Makes one, and says how many completions it holds.
    pub(crate) fn new(
        all: &AllCqs,
        owner: &Arc<Owner>,
        clock: &Arc<Clock>,
        charge: Charge,
        init: CqInit,
        user: Option<&User<'_>>,
    ) -> Result<(Self, u32)> {
        let adaptive = wants_dim(user)?;
        if init.stamped && !owner.is_extended {
            return Err(EOPNOTSUPP);
        }
        let (entries, mmap_entry) = match init.kernel {
            Some(completions) => (Entries::Kernel(completions), None),
            None => make_ring(init.entries, user.ok_or(EINVAL)?)
                .map(|(ring, mmap_entry)| (Entries::User(ring), mmap_entry))?,
        };
        let capacity = entries.capacity().min(MAX_CQE);
        let (lease, stamper) = init.stamped.then(|| Lease::take(clock)).unzip();
        let inner = Inner {
            entries,
            moderator: Moderator::default(),
            adaptive: adaptive.then(Adaptive::new).transpose()?,
            stamper,
            overflowed: false,
            has_failed: false,
            has_news: false,
            completions: 0,
            events: 0,
        };
        let notifier = init.notifier;
        let mmap_entry = kernel::new_mutex!(mmap_entry, "Cq::mmap_entry");
        let mmap_entry = KBox::pin_init(mmap_entry, GFP_KERNEL_ACCOUNT)?;
        let queue = all.insert(1..=i32::MAX as u32, Sleep::Allowed, |id| {
            let queue = pin_init!(CompletionQueue {
                inner <- kext::new_spinlock_irq!(inner, "CompletionQueue::inner"),
                timer <- Timer::new(),
                notifier,
                port: owner.port.clone(),
                owner: owner.clone(),
                id,
            });
            Arc::pin_init(queue, GFP_KERNEL_ACCOUNT)
        })?;
        let cq = Self {
            _timer: Timer::start(&queue).inspect_err(|_| all.remove(queue.id))?,
            queue,
            mmap_entry,
            _lease: lease,
            _charge: charge,
            all: all.clone(),
        };
        Ok((cq, capacity))
    }

    pub(crate) fn resize(&self, count: u32, user: &User<'_>) -> Result<u32> {
        no_request(Some(user))?;
        let (ring, mmap_entry) = make_ring(count, user)?;
        let capacity = ring.capacity();
        let mut resize = Resize::new(ring, count, entries::put_on_first_lap);
        let mut current = self.mmap_entry.lock();
        while !resize.try_finish(self.queue.inner.lock().entries.ring().ok_or(EINVAL)?)? {
            resize.copy();
        }
        *current = mmap_entry;
        Ok(capacity)
    }

    /// Asks for an event, and says whether completions are waiting.
    pub(crate) fn arm(&self, solicited_only: bool) -> bool {
        let mut guard = self.queue.inner.lock();
        let inner = &mut *guard;
        let waiting = !inner.entries.is_empty();
        let mut action = Action::None;
        if let Some(adaptive) = &mut inner.adaptive {
            let now = now();
            if let Some(profile) = adaptive.rearmed(inner.events, inner.completions, now) {
                action = self.queue.tune(&mut inner.moderator, profile, now);
            }
        }
        inner.moderator.arm(if solicited_only {
            Arming::Solicited
        } else {
            Arming::Next
        });
        // The specification has a consumer poll after it arms. UCX does not, and counts on this.
        let is_overdue = waiting && inner.has_news && inner.entries.ring().is_some();
        if is_overdue && params::EVENT_ON_ARM.is_on() {
            action = inner.moderator.complete(Urgency::Error, now);
        }
        self.queue.act(guard, action);
        waiting
    }

    pub(crate) fn moderate(&self, count: u16, period_us: u16) -> Result {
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

    pub(crate) fn has_dim(&self) -> bool {
        self.queue.inner.lock().adaptive.is_some()
    }

    /// Adds what `rdma resource show cq -dd` prints.
    pub(crate) fn describe(&self, attrs: &mut DriverAttrs<'_>) -> Result {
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
        let (completions, events) = (inner.completions, inner.events);
        drop(inner);
        attrs.put(c"id", self.queue.id.into())?;
        attrs.put(c"count", profile.count.into())?;
        attrs.put(c"period", profile.period_us.into())?;
        attrs.put(c"completions", completions)?;
        attrs.put(c"events", events)
    }
}
