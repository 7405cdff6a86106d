// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues. A QP holds an ordinary one, and finds one for XRC by the number in a packet.

use crate::abi::{CreateSrqResponse, MapInfo, ModifySrqRequest};
use crate::context::{no_request, respond, MmapEntry, User};
use crate::cq::{CompletionQueue, Cq};
use crate::limits::MAX_WR;
use crate::owner::Owner;
use crate::pd::{Domain, Pd};
use crate::quota::{Charge, Serial};
use crate::ring::Resize;
use crate::wq::{Receive, ReceiveQueue};
use crate::xrcd::Xrcd;
use core::ops::RangeInclusive;
use ibcore::notifier::Notifier;
use ibcore::types::Event;
use ibcore::verbs::{SrqAttributes, SrqInit};
use kernel::prelude::*;
use kernel::sync::{Arc, Mutex};
use kernel::uaccess::UserSlice;
use kext::compat::EOPNOTSUPP;
use kext::sync::{Bh, Sleep, SpinLockBh, Table};

/// The numbers of XRC SRQs. They start far from zero and from those of QPs, so that a request which has
/// one of those in place of an SRQ's fails.
const NUMBERS: RangeInclusive<u32> = 0x80_0000..=0xff_ffff;

/// The XRC SRQs of a device, by number.
pub(crate) type XrcSrqs = Arc<Table<SharedQueue>>;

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
    /// If it is for XRC: its XRC domain, and the CQ of its receives.
    pub(crate) xrc: Option<(Serial, Arc<CompletionQueue>)>,
}

impl SharedQueue {
    pub(crate) fn len(&self, bh: &Bh) -> u32 {
        self.inner.lock(bh).queue.len()
    }

    pub(crate) fn take(&self, receive: &mut Receive, bh: &Bh) -> Option<()> {
        let mut inner = self.inner.lock(bh);
        inner.queue.take(receive)?;
        if inner.limit != 0 && inner.queue.len() < inner.limit {
            inner.limit = 0;
            self.notifier.event(Event::SRQ_LIMIT_REACHED);
        }
        Some(())
    }
}

/// Keeps an XRC SRQ where packets can find it. Dropping it sleeps.
struct Listing {
    table: XrcSrqs,
    number: u32,
}

impl Drop for Listing {
    fn drop(&mut self) {
        self.table.remove(self.number);
        // No receive may be filled or completed once its SRQ has been destroyed.
        kext::sync::synchronize_rcu_expedited();
    }
}

pub(crate) struct Srq {
    listing: Option<Listing>,
    pub(crate) shared: Arc<SharedQueue>,
    pub(crate) owner: Arc<Owner>,
    mmap_entry: Pin<KBox<Mutex<Option<MmapEntry>>>>,
    _charge: Charge,
}

impl Srq {
    pub(crate) fn new(
        charge: Charge,
        pd: &Pd,
        init: SrqInit,
        xrc: Option<(&XrcSrqs, &Xrcd, &Cq)>,
        user: Option<&User<'_>>,
    ) -> Result<Self> {
        no_request(user)?;
        let SrqInit {
            max_wr,
            max_sge,
            notifier,
            kernel,
        } = init;
        let mut queue = ReceiveQueue::new(max_wr, max_sge, kernel)?;
        let mut mmap_entry = None;
        if let Some((user, ring)) = user.zip(queue.ring()) {
            let ring = mmap_entry
                .insert(MmapEntry::new(user.context, ring.memory())?)
                .info;
            respond::<MapInfo>(
                user,
                &CreateSrqResponse {
                    ring,
                    ..Default::default()
                },
            )?;
        }
        let shared = pin_init!(SharedQueue {
            inner <- SpinLockBh::new(kernel::new_spinlock!(Inner { queue, limit: 0 }, "SharedQueue::inner")),
            notifier,
            domain: pd.domain,
            max_sge,
            xrc: xrc.map(|(_, xrcd, cq)| (xrcd.serial, cq.queue.clone())),
        });
        let mmap_entry = kernel::new_mutex!(mmap_entry, "Srq::mmap_entry");
        let mut this = Self {
            listing: None,
            shared: Arc::pin_init(shared, GFP_KERNEL_ACCOUNT)?,
            owner: pd.owner.clone(),
            mmap_entry: KBox::pin_init(mmap_entry, GFP_KERNEL_ACCOUNT)?,
            _charge: charge,
        };
        if let Some((table, ..)) = xrc {
            let mut number = 0;
            table.insert(NUMBERS, Sleep::Allowed, |free| {
                number = free;
                Ok(this.shared.clone())
            })?;
            this.listing = Some(Listing {
                table: table.clone(),
                number,
            });
        }
        Ok(this)
    }

    /// Its number, or zero if it is not for XRC.
    pub(crate) fn number(&self) -> u32 {
        self.listing.as_ref().map_or(0, |listing| listing.number)
    }

    pub(crate) fn modify(
        &self,
        max_wr: Option<u32>,
        limit: Option<u32>,
        user: Option<&User<'_>>,
    ) -> Result {
        let request = user.map(|user| user.data.request()).transpose()?;
        if let Some(max_wr) = max_wr {
            let (user, request) = user.zip(request).ok_or(EOPNOTSUPP)?;
            return self.resize(max_wr, limit, user, request);
        }
        let bh = Bh::disable();
        let mut inner = self.shared.inner.lock(&bh);
        inner.limit = checked_limit(limit.unwrap_or(inner.limit), inner.queue.capacity())?;
        Ok(())
    }

    fn resize(
        &self,
        max_wr: u32,
        limit: Option<u32>,
        user: &User<'_>,
        request: ModifySrqRequest,
    ) -> Result {
        let to = Some(request.map_info_address as usize)
            .filter(|address| *address != 0)
            .ok_or(EINVAL)?;
        let ring = ReceiveQueue::new_ring(max_wr, self.shared.max_sge)?;
        let mmap_entry = MmapEntry::new(user.context, ring.memory())?;
        UserSlice::new(UserPtr::from_addr(to), size_of::<MapInfo>())
            .writer()
            .write_slice(mmap_entry.info.as_bytes())?;

        let capacity = ring.capacity();
        let mut resize = Resize::new(ring, capacity, |_, _| ());
        let mut current = self.mmap_entry.lock();
        loop {
            {
                let bh = Bh::disable();
                let mut inner = self.shared.inner.lock(&bh);
                let limit = checked_limit(limit.unwrap_or(inner.limit), capacity)?;
                if resize.try_finish(inner.queue.ring().ok_or(EINVAL)?)? {
                    inner.limit = limit;
                    break;
                }
            }
            resize.copy();
        }
        *current = Some(mmap_entry);
        Ok(())
    }

    pub(crate) fn attributes(&self) -> SrqAttributes {
        let bh = Bh::disable();
        let inner = self.shared.inner.lock(&bh);
        SrqAttributes {
            max_wr: inner.queue.capacity().min(MAX_WR),
            max_sge: self.shared.max_sge,
            limit: inner.limit,
        }
    }
}

fn checked_limit(limit: u32, capacity: u32) -> Result<u32> {
    (limit <= capacity).then_some(limit).ok_or(EINVAL)
}
