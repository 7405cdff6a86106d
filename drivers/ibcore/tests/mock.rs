// SPDX-License-Identifier: GPL-2.0

//! A driver that does only what a test tells it to, and keeps what it is given for the test to use.

use ibcore::notifier::Notifier;
use ibcore::types::{QpState, Rkey, WcOpcode, WcStatus};
use ibcore::umem::FastReg;
use ibcore::verbs::{Capabilities, CqInit, Driver, PortAttr, Protocol, QpChange, QpInit, User};
use ibcore::wq::{Completion, KernelQueues};
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;
use kext::compat::SpinLockIrq;

pub(super) const NAME: &CStr = c"kunit_mock";
pub(super) const KEY: Rkey = Rkey(0x100);

/// What the driver was given with the latest object of each kind.
#[derive(Default)]
pub(super) struct Latest {
    pub(super) cq: Option<Arc<Notifier>>,
    pub(super) qp: Option<Arc<Notifier>>,
    pub(super) queues: Option<KernelQueues>,
    pub(super) pages: Option<Arc<FastReg>>,
}

#[pin_data]
pub(super) struct State {
    #[pin]
    pub(super) latest: SpinLockIrq<Latest>,
    pub(super) refuses_modify: Atomic<bool>,
    pub(super) lacks_inline: Atomic<bool>,
    qp_state: Atomic<u32>,
}

impl State {
    pub(super) fn new() -> Result<Arc<Self>> {
        let state = pin_init!(Self {
            latest <- kext::new_spinlock_irq!(Latest::default(), "State::latest"),
            refuses_modify: Atomic::new(false),
            lacks_inline: Atomic::new(false),
            qp_state: Atomic::new(QpState::RESET.0),
        });
        Arc::pin_init(state, GFP_KERNEL)
    }

    /// Completes each request of the latest QP as flushed.
    pub(super) fn flush(&self) {
        let flushed = Completion::new(WcStatus::WR_FLUSH_ERR, WcOpcode::SEND, 0);
        let latest = &mut *self.latest.lock();
        let Some((queues, cq)) = latest.queues.as_mut().zip(latest.cq.as_ref()) else {
            return;
        };
        while queues.sq.request(0).is_some() && queues.sq.complete(&flushed).is_ok() {}
        while queues.current.claim().is_some() && queues.current.complete(&flushed).is_ok() {}
        cq.completion();
    }
}

pub(super) struct Mock(pub(super) Arc<State>);

#[vtable]
impl Driver for Mock {
    type Context = ();
    type Pd = ();
    type Ah = ();
    type Cq = ();
    type Srq = ();
    type Qp = Arc<State>;
    type Mr = ();
    type Mw = ();
    type Xrcd = ();
    type Dm = ();

    const DESCRIPTION: &'static CStr = NAME;
    const PROTOCOL: Protocol = Protocol::InfiniBand;
    const CAPABILITIES: Capabilities = Capabilities {
        max_objects: 1,
        max_wr: 8,
        max_sge: 1,
        max_inline: 8,
        max_cqe: 16,
        max_fast_reg_pages: 1,
        ..Capabilities::NONE
    };

    fn query_port(&self) -> Result<PortAttr> {
        Ok(PortAttr::default())
    }

    fn alloc_pd(&self, _: Option<&()>) -> Result {
        Ok(())
    }

    fn create_cq(&self, init: CqInit, _: Option<User<'_, ()>>) -> Result<((), u32)> {
        let _earlier = self.0.latest.lock().cq.replace(init.notifier);
        Ok(((), init.entries))
    }

    fn req_notify_cq((): &(), _: bool) -> bool {
        false
    }

    fn create_qp(
        &self,
        init: &mut QpInit<'_, Self>,
        _: Option<User<'_, ()>>,
    ) -> Result<(Arc<State>, u32)> {
        if self.0.lacks_inline.load(Relaxed) {
            init.caps.max_inline = 0;
        }
        self.0.qp_state.store(QpState::RESET.0, Relaxed);
        let _earlier = self.0.latest.lock().qp.replace(init.notifier.clone());
        let _earlier = core::mem::replace(&mut self.0.latest.lock().queues, init.kernel.take());
        Ok((self.0.clone(), 2))
    }

    fn modify_qp(&self, qp: &Arc<State>, change: &QpChange<'_>) -> Result {
        let state = change
            .attributes
            .state
            .filter(|_| !qp.refuses_modify.load(Relaxed));
        state
            .map(|state| qp.qp_state.store(state.0, Relaxed))
            .ok_or(EIO)
    }

    fn qp_state(qp: &Arc<State>) -> QpState {
        QpState(qp.qp_state.load(Relaxed))
    }

    fn doorbell(qp: &Arc<State>) -> Result {
        Self::receives_posted(qp);
        Ok(())
    }

    fn receives_posted(qp: &Arc<State>) {
        if Self::qp_state(qp) == QpState::ERR {
            qp.flush();
        }
    }

    fn alloc_mr(&self, (): &(), pages: Arc<FastReg>) -> Result<((), Rkey)> {
        let _earlier = self.0.latest.lock().pages.replace(pages);
        Ok(((), KEY))
    }
}
