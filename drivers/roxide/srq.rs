// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues.

use crate::abi::{CreateSrqResponse, MapInfo, ModifySrqRequest};
use crate::context::Offer;
use crate::device::{Counted, Device, Domain, Pd, Quota};
use crate::limits::MAX_WR;
use crate::queue::{Receive, ReceiveQueue};
use kernel::prelude::*;
use kernel::sync::{Arc, Mutex};
use kernel::uaccess::UserSlice;
use rdma::sync::{Bh, SpinLockBh};
use rdma::verbs::abi::IB_EVENT_SRQ_LIMIT_REACHED;
use rdma::verbs::{self, Notifier, Receives, SrqAttributes, User};

struct Inner {
    queue: ReceiveQueue,
    /// The depth below which to raise an event, once. Zero is never.
    limit: u32,
}

/// The part of an SRQ that its QPs hold.
#[pin_data]
pub(crate) struct SharedQueue {
    #[pin]
    inner: SpinLockBh<Inner>,
    notifier: Arc<Notifier>,
    /// The domain of its receives' keys, which need not be that of the QP.
    pub(crate) domain: Domain,
    pub(crate) max_sge: u32,
}

impl SharedQueue {
    pub(crate) fn take(&self, receive: &mut Receive, bh: &Bh) -> Option<()> {
        let mut inner = self.inner.lock(bh);
        inner.queue.take(receive)?;
        if inner.limit != 0 && inner.queue.len() < inner.limit {
            inner.limit = 0;
            self.notifier.event(IB_EVENT_SRQ_LIMIT_REACHED);
        }
        Some(())
    }
}

pub(crate) struct Srq {
    pub(crate) shared: Arc<SharedQueue>,
    offer: Pin<KBox<Mutex<Option<Offer>>>>,
    _quota: Quota,
}

/// A queue, and for a process the offer of its ring.
fn make_queue(
    max_wr: u32,
    max_sge: u32,
    user: Option<&User<'_, Device>>,
    kernel: Option<Receives>,
) -> Result<(ReceiveQueue, Option<Offer>)> {
    let mut queue = ReceiveQueue::new(max_wr, max_sge, kernel)?;
    let offer = user
        .zip(queue.ring())
        .map(|(user, ring)| Offer::new(user.context, ring.memory()));
    Ok((queue, offer.transpose()?))
}

impl Srq {
    fn resize(&self, max_wr: u32, limit: Option<u32>, user: &User<'_, Device>) -> Result {
        let request: ModifySrqRequest = user.data.request()?.ok_or(EINVAL)?;
        let (mut queue, offer) = make_queue(max_wr, self.shared.max_sge, Some(user), None)?;
        let info = offer.as_ref().ok_or(EINVAL)?.info;
        let to = UserPtr::from_addr(request.map_info_address as usize);
        UserSlice::new(to, size_of::<MapInfo>())
            .writer()
            .write_slice(info.as_bytes())?;

        let mut current_offer = self.offer.lock();
        let bh = Bh::disable();
        let mut inner = self.shared.inner.lock(&bh);
        let limit = limit.unwrap_or(inner.limit);
        if limit > queue.capacity() {
            return Err(EINVAL);
        }
        (inner.queue.ring().ok_or(EINVAL)?).move_into(queue.ring().ok_or(EINVAL)?, |_, _| ())?;
        inner.limit = limit;
        drop(inner);
        drop(bh);
        *current_offer = offer;
        Ok(())
    }
}

impl verbs::Srq<Device> for Srq {
    fn new(
        pd: &Pd,
        max_wr: u32,
        max_sge: u32,
        notifier: Arc<Notifier>,
        user: Option<User<'_, Device>>,
        receives: Option<Receives>,
    ) -> Result<Self> {
        let quota = Quota::take(pd.device(), Counted::Srq)?;
        let (queue, offer) = make_queue(max_wr, max_sge, user.as_ref(), receives)?;
        if let (Some(user), Some(offer)) = (user, &offer) {
            user.data.respond(&CreateSrqResponse {
                ring: offer.info,
                ..Default::default()
            })?;
        }
        let shared = pin_init!(SharedQueue {
            inner <- SpinLockBh::new(kernel::new_spinlock!(Inner { queue, limit: 0 }, "SharedQueue::inner")),
            notifier,
            domain: pd.domain,
            max_sge,
        });
        Ok(Self {
            shared: Arc::pin_init(shared, GFP_KERNEL_ACCOUNT)?,
            offer: KBox::pin_init(kernel::new_mutex!(offer, "Srq::offer"), GFP_KERNEL_ACCOUNT)?,
            _quota: quota,
        })
    }

    fn modify(
        &self,
        max_wr: Option<u32>,
        limit: Option<u32>,
        user: Option<User<'_, Device>>,
    ) -> Result {
        if let Some(max_wr) = max_wr {
            return self.resize(max_wr, limit, &user.ok_or(EOPNOTSUPP)?);
        }
        let bh = Bh::disable();
        let mut inner = self.shared.inner.lock(&bh);
        let limit = limit.unwrap_or(inner.limit);
        if limit > inner.queue.capacity() {
            return Err(EINVAL);
        }
        inner.limit = limit;
        Ok(())
    }

    fn attributes(&self) -> SrqAttributes {
        let bh = Bh::disable();
        let inner = self.shared.inner.lock(&bh);
        SrqAttributes {
            max_wr: inner.queue.capacity().min(MAX_WR),
            max_sge: self.shared.max_sge,
            limit: inner.limit,
        }
    }
}
