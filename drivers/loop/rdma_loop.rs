// SPDX-License-Identifier: GPL-2.0

//! The smallest driver on `ibcore`: one device whose RC QPs can SEND to each other.
//!
//! It has no netdev and no provider, and serves only kernel consumers such as `rdma_pingpong`. One
//! work item does all the copying. A SEND waits for as long as its peer has no receive.

#![forbid(unsafe_code)]

use ibcore::device::Registration;
use ibcore::notifier::Notifier;
use ibcore::types::{Event, QpState, QpType, WcOpcode, WcStatus, WrOpcode};
use ibcore::verbs::{Capabilities, CqInit, Driver, PortAttr, Protocol, QpChange, QpInit, User};
use ibcore::wq::{Buffer, Completion, CurrentReceive, KernelCq, KernelWq, Overflow, SendWr};
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Full, Relaxed};
use kernel::sync::Arc;
use kext::compat::EOPNOTSUPP;
use kext::sync::{Bh, OnWork, RunningWork, Sleep, SpinLockBh, Table, Work};
use kext::ModuleGuard;

module! {
    type: LoopModule,
    name: "rdma_loop",
    description: "A minimal RDMA loopback device",
    license: "GPL v2",
}

/// The most objects of a kind. Only QPs are counted, by the numbers that there are for them.
const MAX_OBJECTS: u32 = 256;
const MAX_WR: u32 = 4096;
/// QPs 0 and 1 are for management.
const FIRST_QPN: u32 = 2;

/// The fields are dropped in this order.
struct LoopModule {
    _device: Registration<Loop>,
    _work: RunningWork<Fabric>,
    _guard: ModuleGuard,
}

impl kernel::Module for LoopModule {
    fn init(_: &'static ThisModule) -> Result<Self> {
        let guard = ModuleGuard::new(Loop::DESCRIPTION)?;
        let fabric = pin_init!(Fabric {
            qps <- Table::new(),
            work <- kext::new_work!(c"Fabric::work"),
        });
        let fabric = Arc::pin_init(fabric, GFP_KERNEL)?;
        let work = Work::start(&fabric)?;
        let driver = Arc::new(Loop(fabric), GFP_KERNEL)?;
        Ok(Self {
            _device: Registration::new(Loop::DESCRIPTION, driver)?,
            _work: work,
            _guard: guard,
        })
    }
}

struct Cq {
    entries: KernelCq,
    is_armed: Atomic<bool>,
    notifier: Arc<Notifier>,
}

impl Cq {
    /// Raises the event that follows from completing a request.
    fn notify(&self, stored: Result<(), Overflow>) {
        if stored.is_err() {
            self.notifier.event(Event::CQ_ERR);
        } else if !self.entries.is_empty() && self.is_armed.xchg(false, Full) {
            self.notifier.completion();
        }
    }
}

/// The part of a QP that its peer reaches. An `sq` is locked before any `rq`.
#[pin_data]
struct QueuePair {
    #[pin]
    sq: SpinLockBh<KernelWq<SendWr>>,
    #[pin]
    rq: SpinLockBh<CurrentReceive>,
    send_cq: Arc<Cq>,
    recv_cq: Arc<Cq>,
    state: Atomic<u32>,
    peer: Atomic<u32>,
}

impl QueuePair {
    fn state(&self) -> QpState {
        QpState(self.state.load(Relaxed))
    }

    fn fail(&self) {
        self.state.store(QpState::ERR.0, Relaxed);
    }

    /// Takes a message, and gives the status for its sender. Gives none if no receive is posted.
    fn receive(&self, message: Option<Buffer<'_>>, bh: &Bh) -> Option<WcStatus> {
        let mut rq = self.rq.lock(bh);
        let (room, length) = (rq.claim()?, message.map_or(0, |buffer| buffer.size()));
        let status = match (message, rq.buffer(0, bh)) {
            _ if length == 0 => WcStatus::SUCCESS,
            _ if length > room => WcStatus::LOC_LEN_ERR,
            (Some(Buffer::Dma(from)), Some(Buffer::Dma(to))) => {
                let spans = to
                    .span::<true>(0, length)
                    .zip(from.span::<false>(0, length));
                let copied = spans.map(|(to, from)| to.copy_from(&from));
                copied.map_or(WcStatus::LOC_PROT_ERR, |()| WcStatus::SUCCESS)
            }
            // The device has no regions, so no other key is valid.
            _ => WcStatus::LOC_PROT_ERR,
        };
        (self.recv_cq).notify(rq.complete(&Completion::new(status, WcOpcode::RECV, length)));
        if status == WcStatus::SUCCESS {
            return Some(status);
        }
        self.fail();
        Some(WcStatus::REM_OP_ERR)
    }

    /// Carries out the requests that can be. Any that are posted meanwhile queue the work again.
    fn send(&self, qps: &Table<Self>, bh: &Bh) {
        let mut sq = self.sq.lock(bh);
        let peer = qps.get(self.peer.load(Relaxed), bh);
        let is_ready = |peer: &&Arc<Self>| (QpState::RTR..=QpState::SQD).contains(&peer.state());
        for _ in 0..MAX_WR {
            let Some(request) = sq.request(0) else { return };
            let status = match (self.state(), peer.filter(is_ready)) {
                (QpState::ERR, _) => Some(WcStatus::WR_FLUSH_ERR),
                (QpState::RTS, _) if request.opcode != WrOpcode::SEND => {
                    Some(WcStatus::LOC_QP_OP_ERR)
                }
                (QpState::RTS, Some(peer)) => peer.receive(sq.buffer(0, 0, bh), bh),
                (QpState::RTS, None) => Some(WcStatus::RETRY_EXC_ERR),
                _ => None,
            };
            let Some(status) = status else { return };
            if status != WcStatus::SUCCESS {
                self.fail();
            }
            (self.send_cq).notify(sq.complete(&Completion::new(status, WcOpcode::SEND, 0)));
        }
    }

    /// Flushes the receives if the QP is in error.
    fn flush(&self, bh: &Bh) {
        let flushed = Completion::new(WcStatus::WR_FLUSH_ERR, WcOpcode::RECV, 0);
        let mut rq = self.rq.lock(bh);
        for _ in 0..MAX_WR {
            if self.state() != QpState::ERR || rq.claim().is_none() {
                return;
            }
            self.recv_cq.notify(rq.complete(&flushed));
        }
    }
}

/// All the QPs, and the work that moves their messages.
#[pin_data]
struct Fabric {
    #[pin]
    qps: Table<QueuePair>,
    #[pin]
    work: Work<Self>,
}

impl Fabric {
    fn for_each_qp(&self, visit: impl Fn(&QueuePair, &Bh)) {
        for number in FIRST_QPN..FIRST_QPN + MAX_OBJECTS {
            let bh = Bh::disable();
            if let Some(qp) = self.qps.get(number, &bh) {
                visit(qp, &bh);
            }
        }
    }
}

impl OnWork for Fabric {
    fn work(&self) -> &Work<Self> {
        &self.work
    }

    fn run(&self) {
        self.for_each_qp(|qp, bh| qp.send(&self.qps, bh));
        // A send can put any QP in error, so the flushes come after all the sends.
        self.for_each_qp(|qp, bh| {
            if qp.state() == QpState::ERR {
                qp.send(&self.qps, bh);
                qp.flush(bh);
            }
        });
    }
}

struct Qp {
    pair: Arc<QueuePair>,
    number: u32,
    fabric: Arc<Fabric>,
}

impl Drop for Qp {
    fn drop(&mut self) {
        self.pair.fail();
        self.fabric.qps.remove(self.number);
        // The peer may be waiting for a receive that will now never come.
        self.fabric.work.queue();
    }
}

struct Loop(Arc<Fabric>);

#[vtable]
impl Driver for Loop {
    type Context = ();
    type Pd = ();
    type Ah = ();
    type Cq = Arc<Cq>;
    type Srq = ();
    type Qp = Qp;
    type Mr = ();
    type Mw = ();
    type Xrcd = ();
    type Dm = ();

    const DESCRIPTION: &'static CStr = c"rdma_loop";
    const PROTOCOL: Protocol = Protocol::InfiniBand;
    const CAPABILITIES: Capabilities = Capabilities {
        max_objects: MAX_OBJECTS,
        max_wr: MAX_WR,
        max_sge: 1,
        max_inline: 64,
        max_cqe: 4 * MAX_WR,
        max_message: u32::MAX,
        ..Capabilities::NONE
    };

    fn query_port(&self) -> Result<PortAttr> {
        Ok(PortAttr {
            is_active: true,
            active_mtu: 4096,
            ..Default::default()
        })
    }

    fn alloc_pd(&self, _: Option<&()>) -> Result {
        Ok(())
    }

    fn create_cq(&self, init: CqInit, _: Option<User<'_, ()>>) -> Result<(Arc<Cq>, u32)> {
        let cq = Cq {
            entries: init.kernel.ok_or(EOPNOTSUPP)?,
            is_armed: Atomic::new(false),
            notifier: init.notifier,
        };
        let capacity = cq.entries.capacity();
        Ok((Arc::new(cq, GFP_KERNEL)?, capacity))
    }

    /// Every completion counts as solicited.
    fn req_notify_cq(cq: &Arc<Cq>, _: bool) -> bool {
        cq.is_armed.xchg(true, Full);
        !cq.entries.is_empty()
    }

    fn create_qp(&self, init: &mut QpInit<'_, Self>, _: Option<User<'_, ()>>) -> Result<(Qp, u32)> {
        let (QpType::RC, Some(queues), Some((send_cq, recv_cq))) = (
            init.kind,
            init.kernel.take(),
            init.send_cq.zip(init.recv_cq),
        ) else {
            return Err(EOPNOTSUPP);
        };
        let pair = pin_init!(QueuePair {
            sq <- SpinLockBh::new(kernel::new_spinlock!(queues.sq, "QueuePair::sq")),
            rq <- SpinLockBh::new(kernel::new_spinlock!(queues.current, "QueuePair::rq")),
            send_cq: send_cq.clone(),
            recv_cq: recv_cq.clone(),
            state: Atomic::new(QpState::RESET.0),
            peer: Atomic::new(0),
        });
        let (fabric, mut number) = (self.0.clone(), 0);
        let numbers = FIRST_QPN..=FIRST_QPN + MAX_OBJECTS - 1;
        let pair = fabric.qps.insert(numbers, Sleep::Allowed, |free| {
            number = free;
            Arc::pin_init(pair, GFP_KERNEL)
        })?;
        Ok((
            Qp {
                pair,
                number,
                fabric,
            },
            number,
        ))
    }

    fn modify_qp(&self, qp: &Qp, change: &QpChange<'_>) -> Result {
        let (state, new) = (qp.pair.state(), &change.attributes);
        if !change.transition(state).is_legal()
            || change.address_vector.is_some_and(|to| !to.is_loopback())
        {
            return Err(EINVAL);
        }
        if let Some(peer) = new.peer {
            qp.pair.peer.store(peer, Relaxed);
        }
        if let Some(state) = new.state {
            qp.pair.state.store(state.0, Relaxed);
        }
        Self::doorbell(qp)
    }

    fn qp_state(qp: &Qp) -> QpState {
        qp.pair.state()
    }

    fn doorbell(qp: &Qp) -> Result {
        qp.fabric.work.queue();
        Ok(())
    }

    fn receives_posted(qp: &Qp) {
        qp.fabric.work.queue();
    }
}
