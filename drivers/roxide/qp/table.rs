// SPDX-License-Identifier: GPL-2.0

//! Numbers QPs, and finds them.

use super::backlog::{BacklogQuota, MAX_DEVICE_BUFFERS};
use super::kept::MAX_DEVICE_PACKETS;
use super::pair::{AllQps, QpTable, QueuePair};
use super::peer::Peers;
use super::spread::Spreader;
use crate::mr::Keys;
use crate::port::Port;
use crate::quota::{Charge, Quota};
use core::ops::RangeInclusive;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;
use kext::sync::{Bh, Sleep, Table};
use roce::Qpn;

/// Lower numbers are left to special QPs, and the highest stands for a multicast group.
const NUMBERS: RangeInclusive<u32> = 16..=Qpn::MULTICAST.get() - 1;

/// Keeps a QP where packets can find it.
pub(super) struct Listing {
    table: Arc<QpTable>,
    index: u32,
    _charge: Option<Charge>,
}

impl Drop for Listing {
    fn drop(&mut self) {
        let _ = self.table.gsi_index.cmpxchg(self.index, 0, Relaxed);
        self.table.all.remove(self.index);
    }
}

impl QpTable {
    pub(crate) fn new(all: &AllQps, port: Arc<Port>, keys: Arc<Keys>) -> Result<Arc<Self>> {
        let table = Self {
            all: all.clone(),
            gsi_index: Atomic::new(0),
            quota: Quota::new()?,
            port,
            keys,
            destinations: Arc::pin_init(Table::new(), GFP_KERNEL)?,
            srqs: Arc::pin_init(Table::new(), GFP_KERNEL)?,
            spreader: Spreader::new()?,
            peers: Peers::new()?,
            backlog_quota: BacklogQuota::new(MAX_DEVICE_BUFFERS)?,
            delay_quota: BacklogQuota::new(MAX_DEVICE_BUFFERS)?,
            keep_quota: BacklogQuota::new(MAX_DEVICE_PACKETS)?,
        };
        Ok(Arc::new(table, GFP_KERNEL)?)
    }

    /// Lists the QP that `make` makes for a free number, or for QP 1.
    pub(super) fn insert(
        this: &Arc<Self>,
        is_gsi: bool,
        make: impl FnOnce(Qpn) -> Result<Arc<QueuePair>>,
    ) -> Result<(Arc<QueuePair>, Listing)> {
        let charge = (!is_gsi).then(|| this.quota.charge()).transpose()?;
        let mut index = 0;
        // Each link has a QP 1, so that is listed under a number that it does not answer to.
        let pair = this.all.insert(NUMBERS, Sleep::Allowed, |free| {
            index = free;
            make(if is_gsi { Qpn::GSI } else { Qpn::new(free) })
        })?;
        let listing = Listing {
            table: this.clone(),
            index,
            _charge: charge,
        };
        if is_gsi {
            (this.gsi_index.cmpxchg(0, index, Relaxed)).map_err(|_| EBUSY)?;
        }
        Ok((pair, listing))
    }

    /// This device's QP of that number.
    #[inline]
    pub(crate) fn get<'a>(&'a self, number: Qpn, bh: &'a Bh) -> Option<&'a QueuePair> {
        let index = match number {
            Qpn::GSI => self.gsi_index.load(Relaxed),
            _ => number.get(),
        };
        let qp = self.all.get(index, bh)?;
        (core::ptr::eq(&*qp.table, self) && qp.number == number).then_some(qp)
    }
}

/// Has every QP give up a route in a namespace that is exiting. Sleeps.
pub(crate) fn forget_orphaned_routes(all: &AllQps) {
    all.for_each(|qp, bh| qp.inner.lock(bh).resources.tx.route.forget_if_orphaned(bh));
}

/// Puts each QP that is `chosen` in error, because of an injected `event`. Sleeps.
pub(crate) fn fail_each(all: &AllQps, event: rules::Event, chosen: impl Fn(&QueuePair) -> bool) {
    all.for_each(|qp, bh| {
        if chosen(qp) {
            qp.fail(event, bh);
        }
    });
}
