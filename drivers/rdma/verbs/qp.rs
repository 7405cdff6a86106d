// SPDX-License-Identifier: GPL-2.0

//! Queue pairs.

use super::completions::QpAddress;
use super::device::PdSlot;
use super::loans::Lender;
use super::notifier::{Connection, Object};
use super::slot::Slot;
use super::work_request::post_receives;
use super::{callbacks, cq, errno, srq};
use super::{Capabilities, Driver, KernelQueues, Notifier, QpAttributes, QpChange, SendWr, User};
use crate::bindings::{self, ib_qp, ib_qp_attr, ib_qp_init_attr, ib_recv_wr, ib_send_wr, ib_udata};
use crate::net::Address;
use kernel::prelude::*;
use kernel::sync::atomic::Relaxed;
use kernel::sync::Arc;

/// The sizes of a QP's queues.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct QpCaps {
    pub max_send_wr: u32,
    pub max_recv_wr: u32,
    pub max_send_sge: u32,
    pub max_recv_sge: u32,
    pub max_inline: u32,
}

impl QpCaps {
    /// What a consumer asks for, if the device offers that much.
    fn new(cap: &bindings::ib_qp_cap, has_srq: bool, limits: &Capabilities) -> Result<Self> {
        let caps = Self {
            max_send_wr: cap.max_send_wr,
            max_recv_wr: if has_srq { 0 } else { cap.max_recv_wr },
            max_send_sge: cap.max_send_sge,
            max_recv_sge: if has_srq { 0 } else { cap.max_recv_sge },
            max_inline: cap.max_inline_data,
        };
        let is_offered = caps.max_send_wr.max(caps.max_recv_wr) <= limits.max_wr
            && caps.max_send_sge.max(caps.max_recv_sge) <= limits.max_sge
            && caps.max_inline <= limits.max_inline;
        is_offered.then_some(caps).ok_or(EINVAL)
    }

    fn write(self, cap: &mut bindings::ib_qp_cap) {
        cap.max_send_wr = self.max_send_wr;
        cap.max_recv_wr = self.max_recv_wr;
        cap.max_send_sge = self.max_send_sge;
        cap.max_recv_sge = self.max_recv_sge;
        cap.max_inline_data = self.max_inline;
    }
}

/// What a new QP is to be.
#[allow(missing_docs)]
pub struct QpInit<'a, D: Driver> {
    /// `IB_QPT_*`.
    pub kind: u32,
    pub pd: &'a D::Pd,
    pub send_cq: &'a D::Cq,
    pub recv_cq: &'a D::Cq,
    pub srq: Option<&'a D::Srq>,
    pub caps: QpCaps,
    pub signal_all: bool,
    /// Its queues, if it is a kernel consumer's. A process's are the driver's to make.
    pub kernel: Option<KernelQueues>,
    pub notifier: Arc<Notifier>,
}

/// A queue pair.
pub trait Qp<D: Driver>: Sized + Send + Sync {
    /// Makes one.
    fn new(init: QpInit<'_, D>, user: Option<User<'_, D>>) -> Result<Self>;

    /// Its number.
    fn number(&self) -> u32;

    /// The sizes that its queues really have.
    fn caps(&self) -> QpCaps;

    /// Changes its state or attributes, all or not at all.
    fn modify(&self, change: &QpChange) -> Result;

    /// Its state and attributes.
    fn attributes(&self) -> QpAttributes;

    /// Its `IB_QPS_*`, which decides what a kernel consumer may post. Any context.
    fn state(&self) -> u32;

    /// Requests have been added to the send queue, by either kind of consumer. Any context.
    fn doorbell(&self) -> Result;

    /// A kernel consumer has posted receives. Any context.
    fn receives_posted(&self);

    /// It is about to be destroyed under a process that may still be polling, as when the device is
    /// being removed.
    fn abandon(&self);

    /// Puts it in a multicast group.
    fn attach(&self, group: Address) -> Result;

    /// Takes it out of a multicast group.
    fn detach(&self, group: Address) -> Result;
}

struct Data<D: Driver> {
    connection: Connection,
    value: D::Qp,
    /// It is dropped after `value`, so that it normally has nothing to wait for.
    lender: Option<Lender>,
    signal_all: bool,
}

impl<D: Driver> Data<D> {
    /// Whether a kernel consumer may post to a queue that opens in that state.
    fn takes_posts_from(&self, state: u32) -> bool {
        self.value.state() >= state
            || self
                .lender
                .as_ref()
                .is_some_and(|lender| lender.is_draining.load(Relaxed))
    }
}

type QpSlot<D> = Slot<ib_qp, Data<D>>;

pub(super) fn install<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.create_qp = Some(create_qp::<D>);
    ops.modify_qp = Some(modify_qp::<D>);
    ops.query_qp = Some(query_qp::<D>);
    ops.post_send = Some(post_send::<D>);
    ops.post_recv = Some(post_recv::<D>);
    ops.attach_mcast = Some(attach_mcast::<D>);
    ops.detach_mcast = Some(detach_mcast::<D>);
    ops.destroy_qp = Some(destroy_qp::<D>);
    ops.size_ib_qp = QpSlot::<D>::SIZE;
}

/// Makes the queues of a kernel consumer's QP.
///
/// # Safety
///
/// The CQs in `attr`, and its SRQ if it has one, must be valid objects of `D`.
unsafe fn lend<D: Driver>(
    qp: *mut ib_qp,
    attr: &ib_qp_init_attr,
    caps: &mut QpCaps,
) -> Result<(Lender, KernelQueues)> {
    // SAFETY: By the requirement above.
    let (send_cq, recv_cq, srq) = unsafe {
        let srq = (!attr.srq.is_null()).then(|| srq::receives::<D>(attr.srq).ok_or(EINVAL));
        (
            cq::for_new_qp::<D>(attr.send_cq),
            cq::for_new_qp::<D>(attr.recv_cq),
            srq.transpose()?,
        )
    };
    Lender::new(
        QpAddress(qp as usize),
        caps,
        [send_cq.ok_or(EINVAL)?, recv_cq.ok_or(EINVAL)?],
        srq,
    )
}

callbacks! {
    fn create_qp(qp: *mut ib_qp, attr: *mut ib_qp_init_attr, udata: *mut ib_udata) -> c_int {
        // SAFETY: By ib_core's contract. The connection is dropped here or by `destroy_qp`.
        errno(|| unsafe {
            let attr = &mut *attr;
            // The types that lack a PD or a CQ are among those that are not offered.
            if attr.create_flags != 0 || (*qp).pd.is_null() || attr.send_cq.is_null() || attr.recv_cq.is_null() {
                return Err(EOPNOTSUPP);
            }
            let signal_all = attr.sq_sig_type == bindings::IB_SIGNAL_ALL_WR;
            let srq = Some(attr.srq).filter(|srq| !srq.is_null());
            let mut caps = QpCaps::new(&attr.cap, srq.is_some(), &D::CAPABILITIES)?;
            let (lender, kernel) = udata.is_null().then(|| lend::<D>(qp, attr, &mut caps)).transpose()?.unzip();
            let connection = Connection::new(!udata.is_null(), None, lender.as_ref().map(|lender| lender.held.clone()))?;
            let init = QpInit {
                kind: attr.qp_type,
                pd: PdSlot::<D>::get((*qp).pd),
                send_cq: cq::value::<D>(attr.send_cq),
                recv_cq: cq::value::<D>(attr.recv_cq),
                srq: srq.map(|srq| srq::value::<D>(srq)),
                caps,
                signal_all,
                kernel,
                notifier: connection.notifier(),
            };
            let value = D::Qp::new(init, User::new(udata))?;
            (*qp).qp_num = value.number();
            value.caps().write(&mut attr.cap);
            QpSlot::<D>::put(qp, Data { connection, value, lender, signal_all });
            QpSlot::<D>::get(qp).connection.open(Object::Qp(qp));
            Ok(())
        })
    }

    fn modify_qp(qp: *mut ib_qp, attr: *mut ib_qp_attr, mask: c_int, _: *mut ib_udata) -> c_int {
        // SAFETY: By ib_core's contract.
        let (data, change) = unsafe { (QpSlot::<D>::get(qp), QpChange::new::<D>(qp, &*attr, mask as u32)) };
        errno(|| {
            let change = change?;
            let outcome = data.value.modify(&change);
            let is_drain = mask == bindings::IB_QP_STATE as c_int;
            match (&data.lender, change.attributes.state, outcome) {
                (Some(lender), Some(bindings::IB_QPS_RESET), Ok(())) => lender.reset(),
                (Some(lender), Some(bindings::IB_QPS_ERR), Ok(())) => lender.is_draining.store(true, Relaxed),
                // `ib_drain_qp` gives up here, and its caller goes on to free the buffers.
                (Some(lender), Some(bindings::IB_QPS_ERR), Err(_)) if is_drain => lender.recall(false),
                _ => {}
            }
            outcome
        })
    }

    fn query_qp(qp: *mut ib_qp, attr: *mut ib_qp_attr, _: c_int, init: *mut ib_qp_init_attr) -> c_int {
        // SAFETY: By ib_core's contract.
        unsafe {
            let data = QpSlot::<D>::get(qp);
            attr.write(Default::default());
            data.value.attributes().write(&mut *attr);
            data.value.caps().write(&mut (*attr).cap);
            init.write(ib_qp_init_attr {
                qp_context: (*qp).qp_context,
                send_cq: (*qp).send_cq,
                recv_cq: (*qp).recv_cq,
                srq: (*qp).srq,
                cap: (*attr).cap,
                sq_sig_type: if data.signal_all { bindings::IB_SIGNAL_ALL_WR } else { bindings::IB_SIGNAL_REQ_WR },
                qp_type: (*qp).qp_type,
                port_num: super::PORT,
                ..Default::default()
            });
        }
        0
    }

    fn post_send(qp: *mut ib_qp, first: *const ib_send_wr, bad: *mut *const ib_send_wr) -> c_int {
        let (mut wr, mut outcome) = (first, Ok(()));
        // SAFETY: By ib_core's contract. A process can reach this verb, and its requests, whose
        // addresses must never be taken for the kernel's, are refused unread.
        unsafe {
            let data @ Data { value, lender, signal_all, .. } = QpSlot::<D>::get(qp);
            let is_datagram = matches!((*qp).qp_type, bindings::IB_QPT_UD | bindings::IB_QPT_GSI);
            while !wr.is_null() {
                // Once it is queued it may complete, and be freed, at any moment.
                let next = (*wr).next;
                outcome = match lender {
                    None => Err(EOPNOTSUPP),
                    Some(_) if !data.takes_posts_from(bindings::IB_QPS_RTS) => Err(EINVAL),
                    Some(lender) => SendWr::new::<D>(wr, is_datagram)
                        .and_then(|(request, id, list)| lender.post_send(request, id, list, *signal_all)),
                };
                if outcome.is_err() {
                    bad.write(wr);
                    break;
                }
                wr = next;
            }
            // Requests that are in the queue cannot be refused now.
            let rung = value.doorbell();
            if first.is_null() {
                outcome = rung;
            }
        }
        errno(|| outcome)
    }

    fn post_recv(qp: *mut ib_qp, wr: *const ib_recv_wr, bad: *mut *const ib_recv_wr) -> c_int {
        // SAFETY: By ib_core's contract. `uverbs_cmd_mask` keeps processes from this verb.
        errno(|| unsafe {
            let data @ Data { value, lender, .. } = QpSlot::<D>::get(qp);
            let receives = lender.as_ref().and_then(|lender| lender.own_receives.as_ref());
            let receives = receives.filter(|_| data.takes_posts_from(bindings::IB_QPS_INIT));
            let outcome = post_receives(wr, bad, |id, list| receives.ok_or(EINVAL)?.post(id, list));
            value.receives_posted();
            outcome
        })
    }

    fn attach_mcast(qp: *mut ib_qp, gid: *mut bindings::ib_gid, _: u16) -> c_int {
        // SAFETY: By ib_core's contract.
        errno(|| unsafe { QpSlot::<D>::get(qp).value.attach(Address((*gid).raw)) })
    }

    fn detach_mcast(qp: *mut ib_qp, gid: *mut bindings::ib_gid, _: u16) -> c_int {
        // SAFETY: By ib_core's contract.
        errno(|| unsafe { QpSlot::<D>::get(qp).value.detach(Address((*gid).raw)) })
    }

    fn destroy_qp(qp: *mut ib_qp, udata: *mut ib_udata) -> c_int {
        // SAFETY: By ib_core's contract. Handlers may call verbs, so they end before the take.
        drop(unsafe {
            if !udata.is_null() && bindings::shim_udata_is_forced(udata) {
                QpSlot::<D>::get(qp).value.abandon();
            }
            QpSlot::<D>::get(qp).connection.cut();
            QpSlot::<D>::take(qp)
        });
        0
    }
}
