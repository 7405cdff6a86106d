// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues.

use super::device::PdSlot;
use super::notifier::{Connection, Object};
use super::slot::Slot;
use super::work_request::post_receives;
use super::{callbacks, check_size, errno, Driver, Notifier, Receives, User};
use crate::bindings::{self, ib_recv_wr, ib_srq, ib_srq_attr, ib_udata};
use kernel::prelude::*;
use kernel::sync::Arc;

/// The size of an SRQ, and the depth below which it raises an event.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct SrqAttributes {
    pub max_wr: u32,
    pub max_sge: u32,
    pub limit: u32,
}

impl SrqAttributes {
    fn to_raw(self) -> ib_srq_attr {
        ib_srq_attr {
            max_wr: self.max_wr,
            max_sge: self.max_sge,
            srq_limit: self.limit,
        }
    }
}

/// A shared receive queue.
pub trait Srq<D: Driver>: Sized + Send + Sync {
    /// Makes one of at least this size: for a process, or on a kernel consumer's `receives`.
    fn new(
        pd: &D::Pd,
        max_wr: u32,
        max_sge: u32,
        notifier: Arc<Notifier>,
        user: Option<User<'_, D>>,
        receives: Option<Receives>,
    ) -> Result<Self>;

    /// Resizes it, sets its limit, or both.
    fn modify(&self, max_wr: Option<u32>, limit: Option<u32>, user: Option<User<'_, D>>) -> Result;

    /// Describes it.
    fn attributes(&self) -> SrqAttributes;
}

type SrqSlot<D> = Slot<ib_srq, (Connection, <D as Driver>::Srq, Option<Receives>)>;

/// # Safety
///
/// `srq` must be an SRQ of `D` that outlives `'a`.
pub(super) unsafe fn value<'a, D: Driver>(srq: *mut ib_srq) -> &'a D::Srq {
    // SAFETY: By the requirement above.
    &unsafe { SrqSlot::<D>::get(srq) }.1
}

/// Its receives, if it is a kernel consumer's.
///
/// # Safety
///
/// As for [`value`].
pub(super) unsafe fn receives<'a, D: Driver>(srq: *mut ib_srq) -> Option<&'a Receives> {
    // SAFETY: By the requirement above.
    unsafe { SrqSlot::<D>::get(srq) }.2.as_ref()
}

pub(super) fn install<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.create_srq = Some(create_srq::<D>);
    ops.modify_srq = Some(modify_srq::<D>);
    ops.query_srq = Some(query_srq::<D>);
    ops.post_srq_recv = Some(post_srq_recv::<D>);
    ops.destroy_srq = Some(destroy_srq::<D>);
    ops.size_ib_srq = SrqSlot::<D>::SIZE;
}

callbacks! {
    fn create_srq(srq: *mut ib_srq, init: *mut bindings::ib_srq_init_attr, udata: *mut ib_udata) -> c_int {
        // SAFETY: By ib_core's contract. The connection is dropped here or by `destroy_srq`.
        errno(|| unsafe {
            if (*init).srq_type != bindings::IB_SRQT_BASIC {
                return Err(EOPNOTSUPP);
            }
            let attr = &mut (*init).attr;
            check_size(attr.max_wr, D::CAPABILITIES.max_wr)?;
            let max_sge = attr.max_sge.max(1);
            check_size(max_sge, D::CAPABILITIES.max_sge)?;
            let receives = udata.is_null().then(|| Receives::new(attr.max_wr, max_sge)).transpose()?;
            let connection = Connection::new(!udata.is_null(), None, None)?;
            let pd = PdSlot::<D>::get((*srq).pd);
            let value = D::Srq::new(pd, attr.max_wr, max_sge, connection.notifier(), User::new(udata), receives.clone())?;
            *attr = value.attributes().to_raw();
            SrqSlot::<D>::put(srq, (connection, value, receives));
            SrqSlot::<D>::get(srq).0.open(Object::Srq(srq));
            Ok(())
        })
    }

    fn modify_srq(srq: *mut ib_srq, attr: *mut ib_srq_attr, mask: bindings::ib_srq_attr_mask, udata: *mut ib_udata) -> c_int {
        if mask & !(bindings::IB_SRQ_MAX_WR | bindings::IB_SRQ_LIMIT) != 0 {
            return EOPNOTSUPP.to_errno();
        }
        // SAFETY: By ib_core's contract.
        let (srq, attr, user) = unsafe { (value::<D>(srq), &*attr, User::new(udata)) };
        let max_wr = (mask & bindings::IB_SRQ_MAX_WR != 0).then_some(attr.max_wr);
        let limit = (mask & bindings::IB_SRQ_LIMIT != 0).then_some(attr.srq_limit);
        errno(|| {
            if let Some(max_wr) = max_wr {
                check_size(max_wr, D::CAPABILITIES.max_wr)?;
            }
            srq.modify(max_wr, limit, user)
        })
    }

    fn query_srq(srq: *mut ib_srq, attr: *mut ib_srq_attr) -> c_int {
        // SAFETY: By ib_core's contract.
        unsafe { attr.write(value::<D>(srq).attributes().to_raw()) };
        0
    }

    fn post_srq_recv(srq: *mut ib_srq, wr: *const ib_recv_wr, bad: *mut *const ib_recv_wr) -> c_int {
        // SAFETY: By ib_core's contract. `uverbs_cmd_mask` keeps processes from this verb.
        errno(|| unsafe { post_receives(wr, bad, |id, list| receives::<D>(srq).ok_or(EOPNOTSUPP)?.post(id, list)) })
    }

    fn destroy_srq(srq: *mut ib_srq, _: *mut ib_udata) -> c_int {
        // SAFETY: By ib_core's contract. Handlers may call verbs, so they end before the take.
        drop(unsafe {
            SrqSlot::<D>::get(srq).0.cut();
            SrqSlot::<D>::take(srq)
        });
        0
    }
}
