// SPDX-License-Identifier: GPL-2.0

//! The way back from a driver to a consumer's handlers.
//!
//! A kernel consumer's handlers may call verbs. So they run from a softirq of their own, as they
//! would from a card's interrupt, and never inside the driver's call.

use crate::types::Event;
use crate::wq::WrQueue;
use kernel::prelude::*;
use kernel::sync::atomic::{Acquire, Atomic, Full, Relaxed, Release};
use kernel::sync::Arc;
use kext::bindings::{ib_cq, ib_event, ib_qp, ib_srq};
use kext::compat::SpinLockIrq;
use kext::sync::{OnWork, RunningWork, Softirq, Work};

/// No CPU has this number, so work for it stays on the CPU that queues it.
const ANY_CPU: u32 = u32::MAX;

#[derive(Clone, Copy)]
pub(crate) enum Object {
    Cq(*mut ib_cq),
    Qp(*mut ib_qp),
    Srq(*mut ib_srq),
}

// SAFETY: The pointers are used only to call handlers, which may run on any CPU.
unsafe impl Send for Object {}

impl Object {
    /// # Safety
    ///
    /// The object must be valid during the call, and its completion handler ready to run.
    unsafe fn call_completion_handler(self) {
        let Self::Cq(cq) = self else { return };
        // SAFETY: The CQ is valid, and these fields do not change once its handler is ready.
        let (handler, context) = (unsafe { (*cq).comp_handler }, unsafe { (*cq).cq_context });
        if let Some(handler) = handler {
            // SAFETY: A completion handler takes its own CQ and context, in any context.
            unsafe { handler(cq, context) };
        }
    }

    /// # Safety
    ///
    /// The object must be valid during the call, and `kind` one of [`Self::events`].
    #[allow(clippy::multiple_unsafe_ops_per_block)] // Each block only reads fields.
    unsafe fn call_event_handler(self, kind: u32) {
        let mut event = ib_event {
            event: kind,
            ..Default::default()
        };
        let (handler, context);
        (event.device, handler, context) = match self {
            Self::Cq(cq) => {
                event.element.cq = cq;
                // SAFETY: The CQ is valid, and ib_core set these fields before it was created.
                unsafe { ((*cq).device, (*cq).event_handler, (*cq).cq_context) }
            }
            Self::Qp(qp) => {
                event.element.qp = qp;
                // SAFETY: The QP is valid, and ib_core set these fields before it was created.
                unsafe { ((*qp).device, (*qp).event_handler, (*qp).qp_context) }
            }
            Self::Srq(srq) => {
                event.element.srq = srq;
                // SAFETY: The SRQ is valid, and ib_core set these fields before it was created.
                unsafe { ((*srq).device, (*srq).event_handler, (*srq).srq_context) }
            }
        };
        if let Some(handler) = handler {
            // SAFETY: The handler picks the member of `element` by the kind of event, and the
            // caller guarantees a kind that names the member which is set.
            unsafe { handler(&mut event, context) };
        }
    }

    /// The events that this kind of object can have, one bit each.
    fn events(self) -> u32 {
        let kinds: &[Event] = match self {
            Self::Cq(_) => &[Event::CQ_ERR],
            Self::Srq(_) => &[Event::SRQ_ERR, Event::SRQ_LIMIT_REACHED],
            Self::Qp(_) => &[
                Event::QP_FATAL,
                Event::QP_REQ_ERR,
                Event::QP_ACCESS_ERR,
                Event::COMM_EST,
                Event::SQ_DRAINED,
                Event::QP_LAST_WQE_REACHED,
            ],
        };
        kinds
            .iter()
            .fold(0, |set, kind| set | 1u32.wrapping_shl(kind.0))
    }
}

/// Calls the handlers of one CQ, QP or SRQ. It does nothing before that has been created or after
/// it has been destroyed, and may be used in any context.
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
    /// Until both are set, a kernel consumer's completion handler may not be ready, because
    /// `__ib_alloc_cq` arms a CQ before it has finished making it.
    has_been_armed: Atomic<bool>,
    has_had_a_qp: Atomic<bool>,
    /// Where a kernel consumer's QP holds the receive that it is filling.
    current_receive: Option<Arc<WrQueue<u32>>>,
}

impl Notifier {
    /// Calls a CQ's completion handler, on the CPU of its completion vector.
    pub fn completion(&self) {
        if self.is_user && kext::system::current_cpu() == self.cpu {
            let locked = self.object.lock();
            if let Some(object) = *locked {
                // SAFETY: The object is valid while the lock is held. uverbs sets its handler
                // before it creates the CQ.
                unsafe { object.call_completion_handler() };
            }
        } else if self.has_been_armed.load(Acquire) && self.has_had_a_qp.load(Acquire) {
            self.completions.fetch_add(1, Full);
            self.delivery.queue_on(self.cpu);
        }
    }

    /// Calls the event handler. An event that the object cannot have is ignored.
    pub fn event(&self, kind: Event) {
        let Some(bit) = 1u32.checked_shl(kind.0) else {
            return;
        };
        // The consumer takes this event to mean that no more receives will complete.
        if let (Event::QP_LAST_WQE_REACHED, Some(receive)) = (kind, &self.current_receive) {
            receive.set_open(false);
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
            // SAFETY: `delivery` is running, so the object is valid. `completion` counts a call
            // only once the handler is ready.
            unsafe { object.call_completion_handler() };
        }
        if self.events.load(Relaxed) != 0 {
            let events = self.events.xchg(0, Full) & object.events();
            for kind in (0..u32::BITS).filter(|kind| (events >> kind) & 1 != 0) {
                // SAFETY: `delivery` is running, so the object is valid. The mask has left only
                // the kinds that suit it.
                unsafe { object.call_event_handler(kind) };
            }
        }
    }
}

/// Connects a [`Notifier`] to its object. Dropping it waits for handlers that are running.
pub(crate) struct Connection(RunningWork<Notifier, Softirq>);

impl Connection {
    /// One that has no object yet. That of a CQ has the `cpu` of its completion vector.
    pub(crate) fn new(
        is_user: bool,
        cpu: Option<u32>,
        current_receive: Option<Arc<WrQueue<u32>>>,
    ) -> Result<Self> {
        let notifier = pin_init!(Notifier {
            object <- kext::new_spinlock_irq!(None, "Notifier::object"),
            delivery <- kext::new_work!(c"Notifier::delivery"),
            events: Atomic::new(0),
            completions: Atomic::new(0),
            cpu: cpu.unwrap_or(ANY_CPU),
            is_user,
            has_been_armed: Atomic::new(false),
            has_had_a_qp: Atomic::new(*is_user),
            current_receive,
        });
        Work::start(&Arc::pin_init(notifier, GFP_KERNEL_ACCOUNT)?).map(Self)
    }

    /// # Safety
    ///
    /// `object` must be ready for any verb, and must stay so until [`Self::disconnect`] returns.
    pub(crate) unsafe fn connect(&self, object: Object) {
        *self.0.owner().object.lock() = Some(object);
    }

    /// Records that the consumer has asked for a completion event.
    #[inline]
    pub(crate) fn set_armed(&self) {
        self.0.owner().has_been_armed.store(true, Release);
    }

    /// Records that the consumer is making a QP that completes to this CQ.
    pub(crate) fn set_has_qp(&self) {
        self.0.owner().has_had_a_qp.store(true, Release);
    }

    pub(crate) fn notifier(&self) -> Arc<Notifier> {
        self.0.owner().clone()
    }

    /// Ends all calls to the handlers. Sleeps.
    pub(crate) fn disconnect(&self) {
        *self.0.owner().object.lock() = None;
        self.0.stop();
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.disconnect();
    }
}
