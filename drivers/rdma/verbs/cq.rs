// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

use super::device::DeviceSlot;
use super::notifier::{Connection, Object};
use super::slot::Slot;
use super::{callbacks, errno, Driver, Notifier, User, PORT};
use crate::bindings::{self, ib_cq, ib_udata};
use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::Arc;

/// Stands for a QP in its completions. Remove those from a CQ when the QP is destroyed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct QpRef(pub(super) usize);

/// A work completion, in the verbs API's numbers.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Completion {
    pub id: u64,
    pub qp: QpRef,
    pub qp_number: u32,
    pub status: u32,
    pub opcode: u32,
    pub flags: u32,
    pub length: u32,
    /// Immediate data or an invalidated key, as it lies in memory.
    pub extra: [u8; 4],
    pub source_qp: u32,
    /// Where a datagram came in.
    pub vlan: Option<u16>,
    pub is_ipv6: bool,
}

impl Completion {
    #[inline]
    fn to_raw(self) -> bindings::ib_wc {
        let mut wc = bindings::ib_wc {
            status: self.status,
            opcode: self.opcode,
            byte_len: self.length,
            qp: self.qp.0 as *mut bindings::ib_qp,
            src_qp: self.source_qp,
            port_num: PORT,
            ..Default::default()
        };
        wc.__bindgen_anon_1.wr_id = self.id;
        wc.ex.imm_data = u32::from_ne_bytes(self.extra);
        let mut flags = self.flags;
        if flags & bindings::IB_WC_GRH != 0 {
            flags |= bindings::IB_WC_WITH_NETWORK_HDR_TYPE;
            wc.network_hdr_type = match self.is_ipv6 {
                true => bindings::RDMA_NETWORK_IPV6,
                false => bindings::RDMA_NETWORK_IPV4,
            } as u8;
            if let Some(vlan) = self.vlan {
                flags |= bindings::IB_WC_WITH_VLAN;
                wc.vlan_id = vlan;
            }
        }
        wc.wc_flags = flags as c_int;
        wc
    }
}

/// What a new CQ is to be.
pub struct CqInit {
    /// How many completions it must hold.
    pub entries: u32,
    /// Whether each is to have a timestamp. Only a process can ask, as `ib_wc` has no room for one.
    pub stamped: bool,
    /// Its way to the consumer's handlers.
    pub notifier: Arc<Notifier>,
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

    /// Passes up to `limit` completions to a kernel consumer. Any context.
    fn poll(&self, limit: usize, deliver: impl FnMut(Completion));

    /// Asks for an event, and says whether completions are waiting. Any context.
    fn arm(&self, solicited_only: bool) -> bool;

    /// Sets how long an event may be held back.
    fn moderate(&self, count: u16, period_us: u16) -> Result;

    /// Describes it.
    fn statistics(&self) -> CqStatistics;
}

type CqSlot<D> = Slot<ib_cq, (Connection, <D as Driver>::Cq)>;

/// # Safety
///
/// `cq` must be a CQ of `D` that outlives `'a`.
#[inline]
pub(super) unsafe fn value<'a, D: Driver>(cq: *mut ib_cq) -> &'a D::Cq {
    // SAFETY: By the requirement above.
    &unsafe { CqSlot::<D>::get(cq) }.1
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
            let connection = Connection::new(Object::Cq(cq), user.is_some(), Some(attr.comp_vector))?;
            let init = CqInit {
                entries: attr.cqe,
                stamped,
                notifier: connection.notifier(),
            };
            let (value, entries) = D::Cq::new(&DeviceSlot::get((*cq).device).driver, init, user)?;
            (*cq).cqe = entries as c_int;
            CqSlot::<D>::put(cq, (connection, value));
            Ok(())
        })
    }

    fn resize_user_cq(cq: *mut ib_cq, entries: c_uint, udata: *mut ib_udata) -> c_int {
        // SAFETY: By ib_core's contract.
        errno(|| unsafe {
            let entries = value::<D>(cq).resize(entries, User::new(udata).ok_or(EINVAL)?)?;
            (&raw mut (*cq).cqe).write_volatile(entries as c_int);
            Ok(())
        })
    }

    fn poll_cq(cq: *mut ib_cq, limit: c_int, out: *mut bindings::ib_wc) -> c_int {
        let limit = usize::try_from(limit).unwrap_or(0);
        let mut count = 0;
        // SAFETY: By ib_core's contract.
        unsafe { value::<D>(cq) }.poll(limit, |completion| {
            if count < limit {
                // SAFETY: `out` has room for `limit` entries.
                unsafe { out.add(count).write(completion.to_raw()) };
                count += 1;
            }
        });
        count as c_int
    }

    fn req_notify_cq(cq: *mut ib_cq, flags: bindings::ib_cq_notify_flags) -> c_int {
        let solicited_only = flags & bindings::IB_CQ_SOLICITED_MASK == bindings::IB_CQ_SOLICITED;
        // SAFETY: By ib_core's contract.
        let waiting = unsafe { value::<D>(cq) }.arm(solicited_only);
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
