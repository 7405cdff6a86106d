// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

use super::device::DeviceSlot;
use super::notifier::{Connection, Object};
use super::slot::Slot;
use super::{callbacks, check_size, errno, Completions, Driver, Notifier, User};
use crate::bindings::{self, ib_cq, ib_udata};
use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::Arc;

/// What a new CQ is to be.
pub struct CqInit {
    /// How many completions it must hold.
    pub entries: u32,
    /// Whether each is to have a timestamp. Only a process can ask, as `ib_wc` has no room for one.
    pub stamped: bool,
    /// Its way to the consumer's handlers.
    pub notifier: Arc<Notifier>,
    /// Where they wait, if it is a kernel consumer's. A process's wait where the driver likes.
    pub kernel: Option<Completions>,
}

/// What `rdma resource show cq -dd` prints.
#[allow(missing_docs)]
pub struct CqStatistics {
    pub count: u16,
    pub period_us: u16,
    pub completions: u64,
    pub events: u64,
}

/// A completion queue.
pub trait Cq<D: Driver>: Sized + Send + Sync {
    /// Makes one, and says how many completions it holds.
    fn new(device: &Arc<D>, init: CqInit, user: Option<User<'_, D>>) -> Result<(Self, u32)>;

    /// Resizes a process's CQ, and says how many completions it now holds.
    fn resize(&self, entries: u32, user: User<'_, D>) -> Result<u32>;

    /// Asks for an event, and says whether completions are waiting. Any context.
    fn arm(&self, solicited_only: bool) -> bool;

    /// Sets how long an event may be held back.
    fn moderate(&self, count: u16, period_us: u16) -> Result;

    /// Describes it.
    fn statistics(&self) -> CqStatistics;
}

type CqSlot<D> = Slot<ib_cq, (Connection, <D as Driver>::Cq, Option<Completions>)>;

/// # Safety
///
/// `cq` must be a CQ of `D` that outlives `'a`.
#[inline]
pub(super) unsafe fn value<'a, D: Driver>(cq: *mut ib_cq) -> &'a D::Cq {
    // SAFETY: By the requirement above.
    &unsafe { CqSlot::<D>::get(cq) }.1
}

/// Where the completions of a new QP are to wait, if the CQ is a kernel consumer's.
///
/// # Safety
///
/// As for [`value`].
pub(super) unsafe fn for_new_qp<'a, D: Driver>(cq: *mut ib_cq) -> Option<&'a Completions> {
    // SAFETY: By the requirement above.
    let (connection, _, completions) = unsafe { CqSlot::<D>::get(cq) };
    connection.serve_qp();
    completions.as_ref()
}

pub(super) fn install<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.create_cq = Some(create_cq::<D>);
    ops.resize_user_cq = Some(resize_user_cq::<D>);
    ops.poll_cq = Some(poll_cq::<D>);
    ops.req_notify_cq = Some(req_notify_cq::<D>);
    ops.modify_cq = Some(modify_cq::<D>);
    ops.fill_res_cq_entry = Some(fill_res_cq_entry::<D>);
    ops.pre_destroy_cq = Some(pre_destroy_cq::<D>);
    ops.destroy_cq = Some(destroy_cq::<D>);
    ops.size_ib_cq = CqSlot::<D>::SIZE;
}

callbacks! {
    fn create_cq(cq: *mut ib_cq, attr: *const bindings::ib_cq_init_attr, bundle: *mut bindings::uverbs_attr_bundle) -> c_int {
        // SAFETY: By ib_core's contract. The connection is dropped here or by `destroy_cq`.
        errno(|| unsafe {
            let attr = &*attr;
            let user = User::new(bindings::shim_bundle_udata(bundle));
            let stamped = user.is_some() && attr.flags == bindings::IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION;
            if attr.flags != 0 && !stamped {
                return Err(EOPNOTSUPP);
            }
            if attr.comp_vector >= kernel::cpu::nr_cpu_ids() {
                return Err(EINVAL);
            }
            check_size(attr.cqe, D::CAPABILITIES.max_cqe)?;
            let kernel = user.is_none().then(|| Completions::new(attr.cqe)).transpose()?;
            let connection = Connection::new(user.is_some(), Some(attr.comp_vector), None)?;
            let init = CqInit {
                entries: attr.cqe,
                stamped,
                notifier: connection.notifier(),
                kernel: kernel.clone(),
            };
            let (value, entries) = D::Cq::new(&DeviceSlot::get((*cq).device).driver, init, user)?;
            (*cq).cqe = entries as c_int;
            CqSlot::<D>::put(cq, (connection, value, kernel));
            CqSlot::<D>::get(cq).0.open(Object::Cq(cq));
            Ok(())
        })
    }

    fn resize_user_cq(cq: *mut ib_cq, entries: c_uint, udata: *mut ib_udata) -> c_int {
        // SAFETY: By ib_core's contract.
        errno(|| unsafe {
            check_size(entries, D::CAPABILITIES.max_cqe)?;
            let entries = value::<D>(cq).resize(entries, User::new(udata).ok_or(EINVAL)?)?;
            (&raw mut (*cq).cqe).write_volatile(entries as c_int);
            Ok(())
        })
    }

    fn poll_cq(cq: *mut ib_cq, limit: c_int, out: *mut bindings::ib_wc) -> c_int {
        let Ok(limit @ 1..) = usize::try_from(limit) else {
            return 0;
        };
        // SAFETY: By ib_core's contract. `out` has room for `limit` entries.
        let (completions, out) = unsafe { (CqSlot::<D>::get(cq).2.as_ref(), core::slice::from_raw_parts_mut(out.cast(), limit)) };
        completions.map_or(0, |completions| completions.poll(out) as c_int)
    }

    fn req_notify_cq(cq: *mut ib_cq, flags: bindings::ib_cq_notify_flags) -> c_int {
        let solicited_only = flags & bindings::IB_CQ_SOLICITED_MASK == bindings::IB_CQ_SOLICITED;
        // SAFETY: By ib_core's contract.
        let (connection, value, _) = unsafe { CqSlot::<D>::get(cq) };
        connection.arm();
        let waiting = value.arm(solicited_only);
        (waiting && flags & bindings::IB_CQ_REPORT_MISSED_EVENTS != 0).into()
    }

    fn modify_cq(cq: *mut ib_cq, count: u16, period_us: u16) -> c_int {
        // SAFETY: By ib_core's contract.
        errno(|| unsafe { value::<D>(cq) }.moderate(count, period_us))
    }

    fn fill_res_cq_entry(message: *mut bindings::sk_buff, cq: *mut ib_cq) -> c_int {
        // SAFETY: By ib_core's contract.
        let statistics = unsafe { value::<D>(cq) }.statistics();
        let names = [c"count", c"period", c"completions", c"events"].map(|name| name.as_char_ptr());
        let values = [
            statistics.count.into(),
            statistics.period_us.into(),
            statistics.completions,
            statistics.events,
        ];
        // SAFETY: The message is valid, and there are as many names as values.
        errno(|| to_result(unsafe {
            bindings::shim_put_driver_table(message, names.as_ptr(), values.as_ptr(), names.len())
        }))
    }

    // ib_core is about to stop the work that the completion handler would queue.
    fn pre_destroy_cq(cq: *mut ib_cq) -> c_int {
        // SAFETY: By ib_core's contract.
        unsafe { CqSlot::<D>::get(cq) }.0.cut();
        0
    }

    fn destroy_cq(cq: *mut ib_cq, _: *mut ib_udata) -> c_int {
        // SAFETY: By ib_core's contract. Handlers may call verbs, so they end before the take.
        drop(unsafe {
            CqSlot::<D>::get(cq).0.cut();
            CqSlot::<D>::take(cq)
        });
        0
    }
}
