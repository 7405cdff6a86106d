// SPDX-License-Identifier: GPL-2.0

//! The way back from a driver to a consumer's handlers.
//!
//! A kernel consumer's handlers may call verbs, so they run from a softirq of their own, as they
//! would from a card's interrupt, and never inside the driver's call.

use super::posted::Posted;
use crate::bindings::{self, ib_cq, ib_event, ib_qp, ib_srq};
use crate::sync::{OnWork, RunningWork, Softirq, Work};
use kernel::prelude::*;
use kernel::sync::atomic::{Acquire, Atomic, Full, Relaxed, Release};
use kernel::sync::{Arc, SpinLockIrq};

/// Not a CPU's number, so work for it stays on the CPU that queues it.
const ANY_CPU: u32 = u32::MAX;

#[derive(Clone, Copy)]
pub(super) enum Object {
    Cq(*mut ib_cq),
    Qp(*mut ib_qp),
    Srq(*mut ib_srq),
}

// SAFETY: Handlers may be called on any CPU.
unsafe impl Send for Object {}

impl Object {
    /// # Safety
    ///
    /// The object must not have been destroyed.
    unsafe fn call_completion_handler(self) {
        let Self::Cq(cq) = self else { return };
        // SAFETY: The CQ is valid, and this is how its handler expects to be called.
        unsafe {
            if let Some(handler) = (*cq).comp_handler {
                handler(cq, (*cq).cq_context);
            }
        }
    }

    /// # Safety
    ///
    /// The object must not have been destroyed.
    unsafe fn call_event_handler(self, kind: u32) {
        let mut event = ib_event::default();
        let (handler, context);
        // SAFETY: The object is valid, and this is how its handler expects to be called.
        unsafe {
            (event.device, handler, context) = match self {
                Self::Cq(cq) => {
                    event.element.cq = cq;
                    ((*cq).device, (*cq).event_handler, (*cq).cq_context)
                }
                Self::Qp(qp) => {
                    event.element.qp = qp;
                    ((*qp).device, (*qp).event_handler, (*qp).qp_context)
                }
                Self::Srq(srq) => {
                    event.element.srq = srq;
                    ((*srq).device, (*srq).event_handler, (*srq).srq_context)
                }
            };
            event.event = kind;
            if let Some(handler) = handler {
                handler(&mut event, context);
            }
        }
    }

    /// The events that a handler of this kind of object can make sense of, one bit each.
    fn events(self) -> u32 {
        use bindings::*;
        let kinds: &[u32] = match self {
            Self::Cq(_) => &[IB_EVENT_CQ_ERR],
            Self::Srq(_) => &[IB_EVENT_SRQ_ERR, IB_EVENT_SRQ_LIMIT_REACHED],
            Self::Qp(_) => &[
                IB_EVENT_QP_FATAL,
                IB_EVENT_QP_REQ_ERR,
                IB_EVENT_QP_ACCESS_ERR,
                IB_EVENT_COMM_EST,
                IB_EVENT_SQ_DRAINED,
                IB_EVENT_QP_LAST_WQE_REACHED,
            ],
        };
        kinds
            .iter()
            .fold(0, |set, kind| set | 1u32.wrapping_shl(*kind))
    }
}

/// Calls the handlers of one CQ, QP or SRQ, and does nothing until that has been made or once
/// it has been destroyed. It may be used from any context.
///
/// # Invariants
///
/// The object is valid while it is in `object`, and while `delivery` is running.
#[pin_data]
#[repr(align(64))]
pub struct Notifier {
    #[pin]
    object: SpinLockIrq<Option<Object>>,
    #[pin]
    delivery: Work<Self, Softirq>,
    events: Atomic<u32>,
    completions: Atomic<u32>,
    cpu: u32,
    /// Whether the handlers are those of uverbs, which only queue an entry and wake a reader.
    is_user: bool,
    /// Until both, a kernel consumer's completion handler may not be ready: ib_core arms a CQ before
    /// it has finished making it.
    has_been_armed: Atomic<bool>,
    has_had_a_qp: Atomic<bool>,
    /// Where a kernel consumer's QP holds its receive.
    held: Option<Arc<Posted<u32>>>,
}

impl Notifier {
    /// Calls a CQ's completion handler, on the CPU of its completion vector.
    pub fn completion(&self) {
        // SAFETY: It only reads this CPU's number.
        if self.is_user && unsafe { bindings::shim_runs_on(self.cpu) } {
            let held = self.object.lock();
            if let Some(object) = *held {
                // SAFETY: The lock is still held, so the object is valid.
                unsafe { object.call_completion_handler() };
            }
        } else if self.has_been_armed.load(Acquire) && self.has_had_a_qp.load(Acquire) {
            self.completions.fetch_add(1, Full);
            self.delivery.queue_on(self.cpu);
        }
    }

    /// Calls the event handler with an `IB_EVENT_*` that suits the object.
    pub fn event(&self, kind: u32) {
        let Some(bit) = 1u32.checked_shl(kind) else {
            return;
        };
        // The consumer takes this one to mean that no more receives will complete.
        if let (bindings::IB_EVENT_QP_LAST_WQE_REACHED, Some(held)) = (kind, &self.held) {
            held.requests.lock().set_open(false);
        }
        let mut events = self.events.load(Relaxed);
        while let Err(seen) = self.events.cmpxchg(events, events | bit, Full) {
            events = seen;
        }
        self.delivery.queue_on(self.cpu);
    }
}

impl OnWork<Softirq> for Notifier {
    fn work(&self) -> &Work<Self, Softirq> {
        &self.delivery
    }

    fn run(&self) {
        let Some(object) = *self.object.lock() else {
            return;
        };
        for _ in 0..self.completions.xchg(0, Full) {
            // SAFETY: `delivery` is running, so the object is valid.
            unsafe { object.call_completion_handler() };
        }
        if self.events.load(Relaxed) != 0 {
            let events = self.events.xchg(0, Full) & object.events();
            for kind in (0..u32::BITS).filter(|kind| (events >> kind) & 1 != 0) {
                // SAFETY: As above.
                unsafe { object.call_event_handler(kind) };
            }
        }
    }
}

/// Connects a [`Notifier`] to its object. Dropping it waits for handlers that are running.
pub(super) struct Connection(RunningWork<Notifier, Softirq>);

impl Connection {
    /// One that leads nowhere yet. A CQ's has the `cpu` of its vector.
    pub(super) fn new(
        is_user: bool,
        cpu: Option<u32>,
        held: Option<Arc<Posted<u32>>>,
    ) -> Result<Self> {
        let notifier = pin_init!(Notifier {
            object <- kernel::new_spinlock_irq!(None, "Notifier::object"),
            delivery <- crate::new_work!(c"Notifier::delivery"),
            events: Atomic::new(0),
            completions: Atomic::new(0),
            cpu: cpu.unwrap_or(ANY_CPU),
            is_user,
            has_been_armed: Atomic::new(false),
            has_had_a_qp: Atomic::new(*is_user),
            held,
        });
        Work::start(&Arc::pin_init(notifier, GFP_KERNEL_ACCOUNT)?).map(Self)
    }

    /// # Safety
    ///
    /// `object` must be ready for any verb, and this be dropped, or [`Self::cut`], before it is freed.
    pub(super) unsafe fn open(&self, object: Object) {
        *self.0.owner().object.lock() = Some(object);
    }

    /// The consumer is asking for a completion event.
    #[inline]
    pub(super) fn arm(&self) {
        self.0.owner().has_been_armed.store(true, Release);
    }

    /// The consumer is making a QP that completes here.
    pub(super) fn serve_qp(&self) {
        self.0.owner().has_had_a_qp.store(true, Release);
    }

    pub(super) fn notifier(&self) -> Arc<Notifier> {
        self.0.owner().clone()
    }

    /// Ends all calls to the handlers. Sleeps.
    pub(super) fn cut(&self) {
        *self.0.owner().object.lock() = None;
        self.0.stop();
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.cut();
    }
}
