// SPDX-License-Identifier: GPL-2.0

//! What a QP is made of, and what it shares with the others of its device.

use super::arrival::Arrival;
use super::backlog::{BacklogQuota, RxBacklog};
use super::kept::Kept;
use super::log::QpLog;
use super::peer::{Membership, Peers};
use super::spread::Spreader;
use super::test_state::Testing;
use super::tx_path::TxPath;
use crate::abi::ring::QP_STATE;
use crate::ah::Destination;
use crate::cq::CompletionQueue;
use crate::mr::{Keys, Paging};
use crate::owner::Owner;
use crate::pd::Domain;
use crate::port::Port;
use crate::quota::{Quota, Serial};
use crate::srq::{SharedQueue, XrcSrqs};
use crate::wq::{Receive, ReceiveQueue, SendQueue};
use ibcore::notifier::Notifier;
use ibcore::types::QpState;
use ibcore::wq::QpCaps;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;
use kext::sync::{Local, Softirq, SpinLockBh, Table, Timer, Work};
use roce::doorbell::Coalescer;
use roce::wire::Transport;
use roce::{Instant, Qpn, Reply, State};
use softrdma::trace;

/// Every QP of every link, by number. Links under one bridge share its addresses, and then only the
/// number tells whose a packet is.
pub(crate) type AllQps = Arc<Table<QueuePair>>;

/// The QPs of a device, and all else that they reach by a number or a key.
pub(crate) struct QpTable {
    pub(super) all: AllQps,
    /// Where in `all` the device's QP 1 is, or zero.
    pub(super) gsi_index: Atomic<u32>,
    pub(super) quota: Quota,
    pub(super) port: Arc<Port>,
    pub(super) keys: Arc<Keys>,
    pub(crate) destinations: Arc<Table<Destination>>,
    pub(crate) srqs: XrcSrqs,
    pub(super) spreader: Option<Spreader>,
    pub(super) peers: Arc<Peers>,
    pub(super) backlog_quota: BacklogQuota,
    /// The same for the packets that rules have delayed, and for those that have come out of order.
    pub(super) delay_quota: BacklogQuota,
    pub(super) keep_quota: BacklogQuota,
}

pub(super) const NEVER: Instant = Instant(u64::MAX);

pub(super) type Engine = roce::Qp<KVec<Reply>>;

pub(super) enum Receives {
    Own(ReceiveQueue),
    Shared(Arc<SharedQueue>),
    /// It is an XRC receive QP, and uses any SRQ of this XRC domain.
    Xrc(Serial),
    /// It is an XRC send QP.
    None,
}

/// What the transport acts on.
pub(super) struct Resources {
    pub(super) sends: SendQueue,
    pub(super) receives: Receives,
    pub(super) receive: Receive,
    pub(super) tx: TxPath,
    pub(super) window: Option<Membership>,
    pub(super) kept: Option<KBox<Kept>>,
    pub(super) paging: Paging,
    pub(super) coalescer: Coalescer,
    /// Whether the latest request to finish left no completion.
    pub(super) finished_unseen: bool,
    /// Whether a completion has been lost to a full CQ.
    pub(super) overflowed: bool,
    pub(super) testing: Option<KBox<Testing>>,
    pub(super) log: Option<KBox<QpLog>>,
}

impl Resources {
    pub(super) fn own_receives(&mut self) -> Option<&mut ReceiveQueue> {
        match &mut self.receives {
            Receives::Own(queue) => Some(queue),
            _ => None,
        }
    }
}

pub(super) struct Inner {
    pub(super) engine: Engine,
    pub(super) resources: KBox<Resources>,
    /// An arrival that waits for a page, ahead of those in the backlog.
    pub(super) stalled: Option<KBox<Arrival>>,
    /// When the timer will fire, or [`NEVER`]. It is left to fire early when the deadline moves later.
    pub(super) alarm: Instant,
    pub(super) max_dest_rd_atomic: u8,
    /// If its receives are posted with no doorbell: how often it has looked for them in vain since it
    /// last ran in the error state.
    pub(super) flush_polls: Option<u8>,
}

/// The part of a QP that packets reach. It fits in 1 KiB and its resources in half that: `make bench FILTER=memory` shows if not.
#[pin_data]
pub(crate) struct QueuePair {
    #[pin]
    pub(super) inner: SpinLockBh<Inner>,
    #[pin]
    pub(super) backlog: RxBacklog,
    #[pin]
    pub(super) timer: Timer<Self>,
    #[pin]
    pub(super) work: Work<Self, Local>,
    /// Makes a pass on the CPU that its requests must leave from.
    #[pin]
    pub(super) tx_work: Work<Self, Softirq>,
    /// If the send ring is watched: its producer index, as of the latest pass.
    pub(super) answered: Option<Atomic<u32>>,
    /// When the latest doorbell that was not held returned.
    pub(super) returned: Atomic<u64>,
    /// A copy of the engine's state, for verbs that cannot take the lock.
    pub(super) state: Atomic<u32>,
    pub(super) table: Arc<QpTable>,
    pub(super) send_cq: Option<Arc<CompletionQueue>>,
    pub(super) receive_cq: Option<Arc<CompletionQueue>>,
    pub(super) notifier: Arc<Notifier>,
    pub(crate) owner: Arc<Owner>,
    /// How many QPs its owner had made before it.
    pub(super) ordinal: u32,
    pub(super) domain: Domain,
    pub(super) serial: Serial,
    pub(crate) number: Qpn,
    pub(super) transport: Transport,
    pub(super) caps: QpCaps,
    pub(super) signal_all: bool,
}

impl QueuePair {
    /// The state as of the latest pass. It needs no lock.
    pub(crate) fn state(&self) -> QpState {
        QpState(self.state.load(Relaxed))
    }

    #[inline]
    pub(super) fn port(&self) -> &Port {
        &self.table.port
    }

    pub(crate) fn cqs(&self) -> impl Iterator<Item = &CompletionQueue> {
        Iterator::chain(self.send_cq.iter(), &self.receive_cq).map(|cq| &**cq)
    }

    /// Whether the CQ of its send queue has completions that have not been polled.
    #[inline]
    pub(super) fn has_unpolled(&self) -> bool {
        self.send_cq.as_ref().is_some_and(|cq| !cq.is_empty())
    }

    /// Shows a new state to those who post without the lock.
    pub(super) fn publish(&self, resources: &mut Resources, state: State) {
        let old = self.state();
        if let Some(event) = trace::state().filter(|_| old.0 != state as u32) {
            event.record(
                &self.port().link,
                self.number.get(),
                old.name(),
                state.name(),
            );
        }
        self.state.store(state as u32, Relaxed);
        if let Some(ring) = resources.sends.ring() {
            ring.publish(QP_STATE, state as u32);
        }
        if let Some(ring) = resources.own_receives().and_then(ReceiveQueue::ring) {
            ring.publish(QP_STATE, state as u32);
        }
        // Pairs with the barrier between posting a receive and reading the state.
        kext::compat::smp_mb();
    }
}
