// SPDX-License-Identifier: GPL-2.0

//! Creating and destroying a QP.

use super::backlog::RxBacklog;
use super::pair::{Inner, QpTable, QueuePair, Receives, Resources, NEVER};
use super::table::Listing;
use super::tx_path::TxPath;
use super::watcher::{Watch, Watcher};
use crate::abi::{CreateQpRequest, CreateQpResponse, QP_MEMORY_DOORBELL};
use crate::context::{extended_request, respond, MmapEntry, User};
use crate::cq::Cq;
use crate::limits::{MAX_SGE, MAX_WR};
use crate::mr::Paging;
use crate::owner::Owner;
use crate::params;
use crate::pd::{Domain, Pd};
use crate::quota::Serial;
use crate::ring::Ring;
use crate::srq::Srq;
use crate::wq::{Receive, ReceiveQueue, SendQueue};
use crate::xrcd::Xrcd;
use ibcore::types::QpType;
use ibcore::verbs::{Driver, QpInit};
use kernel::prelude::*;
use kernel::sync::atomic::Atomic;
use kernel::sync::Arc;
use kext::compat::EOPNOTSUPP;
use kext::sync::{Bh, Local, RunningTimer, RunningWork, Softirq, SpinLockBh, Timer, Work};
use roce::doorbell::Coalescer;
use roce::host::Role;
use roce::wire::Transport;
use roce::State;

pub(crate) struct Qp {
    pub(crate) pair: Arc<QueuePair>,
    listing: Option<Listing>,
    _mmap_entries: [Option<MmapEntry>; 2],
    watch: Option<Watch>,
    _running: (
        RunningTimer<QueuePair>,
        RunningWork<QueuePair, Local>,
        RunningWork<QueuePair, Softirq>,
    ),
}

impl Resources {
    /// Makes the queues for `init`, and raises its caps to what they really offer.
    fn new(init: &mut QpInit<'_, impl Driver<Srq = Srq, Xrcd = Xrcd>>) -> Result<Self> {
        let caps = &mut init.caps;
        // A process can chain its requests, and may be timing each.
        let coalescer = match init.kernel {
            Some(_) if params::TRIALS.is_on() => Coalescer::with_trials(),
            _ => Coalescer::default(),
        };
        let (sends, receives, current) = match init.kernel.take() {
            Some(kernel) => (Some(kernel.sq), Some(kernel.rq), Some(kernel.current)),
            None => (None, None, None),
        };
        // An XRC receive QP gets the smallest ring, which nobody can map.
        let sends = match init.xrcd {
            Some(_) => SendQueue::new(&mut caps.clone(), None)?,
            None => SendQueue::new(caps, sends)?,
        };
        caps.max_send_wr = caps.max_send_wr.min(MAX_WR);
        let (receives, max_sge) = match (init.xrcd, init.srq) {
            (Some(xrcd), _) => (Receives::Xrc(xrcd.serial), MAX_SGE),
            (_, Some(srq)) => (Receives::Shared(srq.shared.clone()), srq.shared.max_sge),
            _ if init.kind == QpType::XRC_INI => (Receives::None, 0),
            _ => {
                let queue = ReceiveQueue::new(caps.max_recv_wr, caps.max_recv_sge, receives)?;
                caps.max_recv_wr = queue.capacity().min(MAX_WR);
                (Receives::Own(queue), caps.max_recv_sge)
            }
        };
        Ok(Self {
            sends,
            receives,
            receive: Receive::new(max_sge, current)?,
            tx: TxPath::default(),
            window: None,
            kept: None,
            paging: Paging::default(),
            coalescer,
            finished_unseen: false,
            overflowed: false,
            testing: None,
            log: None,
        })
    }

    /// Tells a process how to map the receive ring and the send ring.
    fn share(&mut self, user: &User<'_>) -> Result<[Option<MmapEntry>; 2]> {
        let entry = |ring: &Ring| MmapEntry::new(user.context, ring.memory());
        let send = self.sends.ring().map(entry).transpose()?;
        let receive = (self.own_receives().and_then(ReceiveQueue::ring))
            .map(|ring| entry(ring))
            .transpose()?;
        let info =
            |entry: &Option<MmapEntry>| entry.as_ref().map(|entry| entry.info).unwrap_or_default();
        respond::<CreateQpResponse>(
            user,
            &CreateQpResponse {
                receive: info(&receive),
                send: info(&send),
            },
        )?;
        Ok([receive, send])
    }
}

impl Qp {
    pub(crate) fn new(
        table: &Arc<QpTable>,
        watcher: &Arc<Watcher>,
        owner: &Arc<Owner>,
        init: &mut QpInit<'_, impl Driver<Pd = Pd, Cq = Cq, Srq = Srq, Xrcd = Xrcd>>,
        user: Option<&User<'_>>,
    ) -> Result<Self> {
        let (is_user, is_gsi) = (!owner.is_kernel(), init.kind == QpType::GSI);
        let (transport, xrc) = match init.kind {
            QpType::RC => (Transport::Rc, None),
            QpType::XRC_INI if owner.is_extended => (Transport::Rc, Some(Role::Requester)),
            QpType::XRC_TGT => (Transport::Rc, Some(Role::Responder)),
            QpType::UC => (Transport::Uc, None),
            QpType::UD => (Transport::Ud, None),
            QpType::GSI if !is_user => (Transport::Ud, None),
            _ => return Err(EOPNOTSUPP),
        };
        let CreateQpRequest { flags, reserved } = extended_request(user)?;
        if flags & !QP_MEMORY_DOORBELL != 0 || reserved != 0 {
            return Err(EOPNOTSUPP);
        }
        let mut resources = KBox::new(Resources::new(init)?, GFP_KERNEL_ACCOUNT)?;
        let is_watched = flags & QP_MEMORY_DOORBELL != 0;
        let to_watch = (user.zip(resources.sends.ring()))
            .filter(|_| is_watched)
            .map(|(user, ring)| (user.context, ring.memory().clone(), ring.capacity()));
        let mmap_entries = user
            .map(|user| resources.share(user))
            .transpose()?
            .unwrap_or_default();

        let mut running = None;
        // roxide's provider rings the doorbell for a receive that is posted to a QP in error.
        let is_polled = init.srq.is_none() && is_user && !owner.is_extended;
        let (pair, listing) = QpTable::insert(table, is_gsi, |number| {
            let inner = Inner {
                engine: match xrc {
                    Some(role) => roce::Qp::new_xrc(role, number),
                    None => roce::Qp::new(transport, number),
                },
                resources,
                stalled: None,
                alarm: NEVER,
                max_dest_rd_atomic: 0,
                flush_polls: is_polled.then_some(0),
            };
            let pair = pin_init!(QueuePair {
                inner <- SpinLockBh::new(kernel::new_spinlock!(inner, "QueuePair::inner")),
                backlog <- RxBacklog::new(),
                timer <- Timer::new(),
                work <- kext::new_work!(c"QueuePair::work"),
                tx_work <- kext::new_work!(c"QueuePair::tx_work"),
                answered: is_watched.then(|| Atomic::new(0)),
                returned: Atomic::new(0),
                state: Atomic::new(State::Reset as u32),
                table: table.clone(),
                send_cq: init.send_cq.map(|cq| cq.queue.clone()),
                receive_cq: init.recv_cq.map(|cq| cq.queue.clone()),
                notifier: init.notifier.clone(),
                owner: owner.clone(),
                ordinal: owner.next_qp(),
                domain: init.pd.map_or(Domain::NONE, |pd| pd.domain),
                serial: Serial::next(),
                number,
                transport,
                caps: init.caps,
                signal_all: init.signal_all,
            });
            let pair = Arc::pin_init(pair, GFP_KERNEL_ACCOUNT)?;
            running = Some((
                Timer::start(&pair)?,
                // Swap may be waiting for a kernel consumer. A process's worker may wait for a page.
                match is_user {
                    true => Work::start(&pair)?,
                    false => Work::start_for_reclaim(&pair)?,
                },
                Work::start(&pair)?,
            ));
            Ok(pair)
        })?;
        let mut qp = Self {
            pair,
            listing: Some(listing),
            _mmap_entries: mmap_entries,
            watch: None,
            _running: running.ok_or(EINVAL)?,
        };
        if let Some((context, ring, mask)) = to_watch {
            qp.watch = Some(Watch::new(watcher, &qp.pair, context, ring, mask)?);
        }
        Ok(qp)
    }
}

impl Drop for Qp {
    fn drop(&mut self) {
        self.listing = None;
        let pair = &self.pair;
        // Packets that have already found the QP may still come, and in this state they do nothing.
        let bh = Bh::disable();
        pair.reset(&mut pair.inner.lock(&bh), &bh);
    }
}
