// SPDX-License-Identifier: GPL-2.0

//! Queue pairs: what they are made of, and their verbs.
//!
//! [`runner`] takes a QP's turns. During one, a [`session::Session`] is the transport's host.

mod arrival;
mod attributes;
mod direct;
mod framer;
mod inbox;
mod incidents;
mod order;
mod placement;
mod runner;
mod session;
mod transmit;
mod watcher;

pub(crate) use arrival::Arrival;
pub(crate) use watcher::Watcher;

use crate::abi::{ring::QP_STATE, CreateQpRequest, CreateQpResponse, QP_MEMORY_DOORBELL};
use crate::context::{extended_request, Offer};
use crate::cq::CompletionQueue;
use crate::device::{Device, Domain};
use crate::limits::{MAX_OBJECTS, MAX_WR};
use crate::memory::Paging;
use crate::queue::{Receive, ReceiveQueue, SendQueue};
use crate::srq::SharedQueue;
use inbox::Inbox;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;
use rdma::net::Address;
use rdma::sync::{Bh, Local, RunningTimer, RunningWork, Sleep, Softirq, SpinLockBh, Timer, Work};
use rdma::verbs::abi::{IB_QPT_GSI, IB_QPT_RC, IB_QPT_UC, IB_QPT_UD};
use rdma::verbs::{self, Notifier, QpAttributes, QpCaps, QpChange, QpInit, User};
use roce::doorbell::Coalescer;
use roce::wire::Transport;
use roce::{Instant, Qpn, Reply, State};
use transmit::Outlet;
use watcher::Watch;

/// Lower numbers are left to special QPs.
const FIRST_NUMBER: u32 = 16;

enum Receives {
    Own(ReceiveQueue),
    Shared(Arc<SharedQueue>),
}

/// What the transport acts on.
struct Resources {
    sends: SendQueue,
    receives: Receives,
    receive: Receive,
    outlet: Outlet,
    paging: Paging,
    coalescer: Coalescer,
    /// Whether the latest request to finish left no completion.
    finished_unseen: bool,
    /// Whether a completion has been lost to a full CQ.
    overflowed: bool,
}

struct Inner {
    engine: roce::Qp<KVec<Reply>>,
    resources: Resources,
    /// An arrival that waits for a page, ahead of those in the inbox.
    stalled: Option<KBox<Arrival>>,
    /// When the timer will fire. It is left to fire early when the deadline moves later.
    alarm: Option<Instant>,
    max_dest_rd_atomic: u8,
}

/// The part of a QP that packets reach. It just fits in 1 KiB: `make bench FILTER=memory` shows if not.
#[pin_data]
pub(crate) struct QueuePair {
    #[pin]
    inner: SpinLockBh<Inner>,
    #[pin]
    inbox: Inbox,
    #[pin]
    timer: Timer<Self>,
    #[pin]
    work: Work<Self, Local>,
    /// Takes a turn on the CPU that its requests must leave from.
    #[pin]
    errand: Work<Self, Softirq>,
    /// If the send ring is watched: its producer index, as of the latest turn.
    answered: Option<Atomic<u32>>,
    /// When the latest doorbell that was not held returned.
    returned: Atomic<u64>,
    /// A copy of the engine's state, for verbs that cannot take the lock.
    state: Atomic<u32>,
    device: Arc<Device>,
    send_cq: Arc<CompletionQueue>,
    receive_cq: Arc<CompletionQueue>,
    notifier: Arc<Notifier>,
    domain: Domain,
    /// Unlike its number, this is never used again.
    serial: u64,
    number: Qpn,
    transport: Transport,
    caps: QpCaps,
    signal_all: bool,
}

impl QueuePair {
    fn is_at_least(&self, state: State) -> bool {
        self.state.load(Relaxed) >= state as u32
    }

    /// Shows a new state to those who post without the lock.
    fn publish(&self, resources: &mut Resources, state: State) {
        self.state.store(state as u32, Relaxed);
        if let Some(ring) = resources.sends.ring() {
            ring.publish(QP_STATE, state as u32);
        }
        if let Some(ring) = resources.own_receives().and_then(ReceiveQueue::ring) {
            ring.publish(QP_STATE, state as u32);
        }
        // Pairs with the barrier between posting a receive and reading the state.
        kernel::sync::barrier::smp_mb(kernel::sync::barrier::Full);
    }
}

pub(crate) struct Qp {
    pair: Arc<QueuePair>,
    _offers: [Option<Offer>; 2],
    watch: Option<Watch>,
    _running: (
        RunningTimer<QueuePair>,
        RunningWork<QueuePair, Local>,
        RunningWork<QueuePair, Softirq>,
    ),
}

impl Resources {
    /// Makes the queues for `init`, and raises its caps to what they really offer.
    fn new(init: &mut QpInit<'_, Device>) -> Result<Self> {
        let caps = &mut init.caps;
        // A process can chain its requests, and may be timing each.
        let coalescer = match init.kernel {
            Some(_) => Coalescer::with_trials(),
            None => Coalescer::default(),
        };
        let (sends, receives, held) = match init.kernel.take() {
            Some(kernel) => (Some(kernel.sends), Some(kernel.receives), Some(kernel.held)),
            None => (None, None, None),
        };
        let sends = SendQueue::new(caps, sends)?;
        caps.max_send_wr = caps.max_send_wr.min(MAX_WR);
        let (receives, max_sge) = match init.srq {
            Some(srq) => (Receives::Shared(srq.shared.clone()), srq.shared.max_sge),
            None => {
                let queue = ReceiveQueue::new(caps.max_recv_wr, caps.max_recv_sge, receives)?;
                caps.max_recv_wr = queue.capacity().min(MAX_WR);
                (Receives::Own(queue), caps.max_recv_sge)
            }
        };
        Ok(Self {
            sends,
            receives,
            receive: Receive::new(max_sge, held)?,
            outlet: Outlet::default(),
            paging: Paging::default(),
            coalescer,
            finished_unseen: false,
            overflowed: false,
        })
    }

    fn own_receives(&mut self) -> Option<&mut ReceiveQueue> {
        match &mut self.receives {
            Receives::Own(queue) => Some(queue),
            Receives::Shared(_) => None,
        }
    }

    /// Tells a process how to map the receive ring and the send ring.
    fn offer(&mut self, user: &User<'_, Device>) -> Result<[Option<Offer>; 2]> {
        let offer = |ring: &crate::queue::Ring| Offer::new(user.context, ring.memory());
        let send = self.sends.ring().map(offer).transpose()?;
        let receive = (self.own_receives().and_then(ReceiveQueue::ring))
            .map(|ring| offer(ring))
            .transpose()?;
        let info =
            |offer: &Option<Offer>| offer.as_ref().map(|offer| offer.info).unwrap_or_default();
        user.data.respond(&CreateQpResponse {
            receive: info(&receive),
            send: info(&send),
        })?;
        Ok([receive, send])
    }
}

impl verbs::Qp<Device> for Qp {
    fn new(mut init: QpInit<'_, Device>, user: Option<User<'_, Device>>) -> Result<Self> {
        let is_user = user.is_some();
        let ordinary = FIRST_NUMBER..=FIRST_NUMBER + MAX_OBJECTS - 1;
        let (transport, numbers) = match init.kind {
            IB_QPT_RC => (Transport::Rc, ordinary),
            IB_QPT_UC => (Transport::Uc, ordinary),
            IB_QPT_UD => (Transport::Ud, ordinary),
            IB_QPT_GSI if !is_user => (Transport::Ud, Qpn::GSI.get()..=Qpn::GSI.get()),
            _ => return Err(EOPNOTSUPP),
        };
        let CreateQpRequest { flags, reserved } = extended_request(user.as_ref())?;
        if flags & !QP_MEMORY_DOORBELL != 0 || reserved != 0 {
            return Err(EOPNOTSUPP);
        }
        let mut resources = Resources::new(&mut init)?;
        let is_watched = flags & QP_MEMORY_DOORBELL != 0;
        let to_watch = (user.as_ref().zip(resources.sends.ring()))
            .filter(|_| is_watched)
            .map(|(user, ring)| (user.context, ring.memory().clone(), ring.capacity()));
        let offers = (user.as_ref())
            .map(|user| resources.offer(user))
            .transpose()?
            .unwrap_or_default();

        let device = init.pd.device();
        let mut running = None;
        let pair = device.qps.insert(numbers, Sleep::Allowed, |number| {
            let number = Qpn::new(number);
            let inner = Inner {
                engine: roce::Qp::new(transport, number),
                resources,
                stalled: None,
                alarm: None,
                max_dest_rd_atomic: 0,
            };
            let pair = pin_init!(QueuePair {
                inner <- SpinLockBh::new(kernel::new_spinlock!(inner, "QueuePair::inner")),
                inbox <- Inbox::new(),
                timer <- Timer::new(),
                work <- rdma::new_work!(c"QueuePair::work"),
                errand <- rdma::new_work!(c"QueuePair::errand"),
                answered: is_watched.then(|| Atomic::new(0)),
                returned: Atomic::new(0),
                state: Atomic::new(State::Reset as u32),
                device: device.clone(),
                send_cq: init.send_cq.queue.clone(),
                receive_cq: init.recv_cq.queue.clone(),
                notifier: init.notifier.clone(),
                domain: init.pd.domain,
                serial: device.serial(),
                number,
                transport,
                caps: init.caps,
                signal_all: init.signal_all,
            });
            let pair = Arc::pin_init(pair, GFP_KERNEL_ACCOUNT)?;
            running = Some((
                Timer::start(&pair)?,
                Work::start(&pair)?,
                Work::start(&pair)?,
            ));
            Ok(pair)
        })?;
        let mut qp = Self {
            pair,
            _offers: offers,
            watch: None,
            _running: running.ok_or(EINVAL)?,
        };
        if let Some((context, ring, mask)) = to_watch {
            qp.watch = Some(Watch::new(&qp.pair, context, ring, mask)?);
        }
        Ok(qp)
    }

    fn number(&self) -> u32 {
        self.pair.number.get()
    }

    fn caps(&self) -> QpCaps {
        self.pair.caps
    }

    fn modify(&self, change: &QpChange) -> Result {
        self.pair.modify(change)
    }

    fn attributes(&self) -> QpAttributes {
        self.pair.attributes()
    }

    fn state(&self) -> u32 {
        self.pair.state.load(Relaxed)
    }

    fn doorbell(&self) -> Result {
        if !self.pair.is_at_least(State::ReadyToSend) {
            return Err(EINVAL);
        }
        self.pair.ring();
        Ok(())
    }

    fn receives_posted(&self) {
        // Either this sees the error state, or the flush that follows entering it sees the receive.
        if self.pair.is_at_least(State::Error) {
            self.pair.kick();
        }
    }

    /// The process would wait for ever on work that is destroyed, so flush it first.
    fn abandon(&self) {
        self.pair.abort();
    }

    fn attach(&self, group: Address) -> Result {
        let device = &self.pair.device;
        device.groups.attach(&device.link, group, &self.pair)
    }

    fn detach(&self, group: Address) -> Result {
        let device = &self.pair.device;
        device.groups.detach(&device.link, group, &self.pair)
    }
}

impl Drop for Qp {
    fn drop(&mut self) {
        let pair = &self.pair;
        pair.device.qps.remove(pair.number.get());
        // Packets that have already found the QP may still come, and in this state they do nothing.
        let bh = Bh::disable();
        pair.reset(&mut pair.inner.lock(&bh), &bh);
    }
}
