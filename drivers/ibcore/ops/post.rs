// SPDX-License-Identifier: GPL-2.0

//! Posting to a QP. These verbs may be called in any context.

use super::slot::{errno, AhSlot, QpData, QpSlot};
use crate::types::{Access, QpState, Rkey, SendFlags, WrOpcode};
use crate::verbs::Driver;
use crate::wq::{sg_list, KernelQp, KernelRq, SendWr, Target, WrList};
use kernel::prelude::*;
use kernel::sync::atomic::Relaxed;
use kext::bindings::{self, ib_device_ops, ib_qp, ib_recv_wr, ib_send_wr};
use kext::compat::EOPNOTSUPP;

pub(super) fn install<D: Driver>(ops: &mut ib_device_ops) {
    ops.post_send = Some(post_send::<D>);
    ops.post_recv = Some(post_recv::<D>);
}

impl<D: Driver> QpData<D> {
    /// The queues, if a kernel consumer may post to one that opens in `state`.
    #[inline]
    fn open_from(&self, state: QpState) -> Result<&KernelQp> {
        let kernel = self.kernel.as_ref().ok_or(EOPNOTSUPP)?;
        let is_open = D::qp_state(&self.value) >= state || kernel.is_draining.load(Relaxed);
        is_open.then_some(kernel).ok_or(EINVAL)
    }

    /// Says why a kernel consumer could not post to a queue that opens in `state`.
    #[cold]
    fn explain(&self, verb: &str, state: QpState, error: Error) {
        let why = match error {
            ENOMEM => "the queue is full",
            EOPNOTSUPP => "the opcode is not supported",
            _ if D::qp_state(&self.value) < state => "the QP has not reached the state for it",
            _ => "it has more SGEs or inline data than the QP was made for, or no address handle",
        };
        D::explain_qp(&self.value, fmt!("{verb}: {why}"));
    }
}

/// Reads the structure that follows from the opcode of a request and the type of its QP.
///
/// # Safety
///
/// `wr` must be a request with this `opcode` that a kernel consumer is posting to a QP of `D`.
#[inline]
unsafe fn target<D: Driver>(
    wr: *const ib_send_wr,
    opcode: WrOpcode,
    is_datagram: bool,
) -> Result<Target> {
    Ok(match opcode {
        WrOpcode::SEND | WrOpcode::SEND_WITH_IMM if is_datagram => {
            // SAFETY: A SEND for a UD or GSI QP starts an `ib_ud_wr`.
            let wr = unsafe { &*wr.cast::<bindings::ib_ud_wr>() };
            // SAFETY: The consumer keeps the address handle of a request live until it completes.
            let ah = (!wr.ah.is_null()).then(|| unsafe { AhSlot::<D>::get(wr.ah) }.1);
            Target::Datagram {
                ah: ah.ok_or(EINVAL)?,
                qp: wr.remote_qpn,
                qkey: wr.remote_qkey,
            }
        }
        WrOpcode::SEND
        | WrOpcode::SEND_WITH_IMM
        | WrOpcode::SEND_WITH_INV
        | WrOpcode::LOCAL_INV => Target::None,
        WrOpcode::RDMA_WRITE | WrOpcode::RDMA_WRITE_WITH_IMM | WrOpcode::RDMA_READ => {
            // SAFETY: A request with one of these opcodes starts an `ib_rdma_wr`.
            let wr = unsafe { &*wr.cast::<bindings::ib_rdma_wr>() };
            Target::Rdma {
                address: wr.remote_addr,
                key: Rkey(wr.rkey),
            }
        }
        WrOpcode::ATOMIC_CMP_AND_SWP | WrOpcode::ATOMIC_FETCH_AND_ADD => {
            // SAFETY: A request with one of these opcodes starts an `ib_atomic_wr`.
            let wr = unsafe { &*wr.cast::<bindings::ib_atomic_wr>() };
            Target::Atomic {
                address: wr.remote_addr,
                key: Rkey(wr.rkey),
                compare_add: wr.compare_add,
                swap: wr.swap,
            }
        }
        WrOpcode::REG_MR => {
            // SAFETY: A request with this opcode starts an `ib_reg_wr`.
            let wr = unsafe { &*wr.cast::<bindings::ib_reg_wr>() };
            Target::Register {
                key: Rkey(wr.key),
                access: Access(wr.access as u32),
                // SAFETY: The region is live, and the consumer has finished mapping it.
                iova: unsafe { (*wr.mr).iova },
                // SAFETY: The region is live, and the consumer has finished mapping it.
                length: unsafe { (*wr.mr).length },
            }
        }
        _ => return Err(EOPNOTSUPP),
    })
}

/// # Safety
///
/// `wr` must be a valid request for the QP of `data`.
#[inline]
unsafe fn post_one<D: Driver>(data: &QpData<D>, wr: *const ib_send_wr) -> Result {
    // A process can reach this verb. Its addresses must never be taken for the kernel's, so its
    // requests are refused here, unread.
    let kernel = data.open_from(QpState::RTS)?;
    // SAFETY: The request is valid. It is copied, since it may be freed once it is queued.
    let head = unsafe { wr.read() };
    let opcode = WrOpcode(head.opcode);
    let request = SendWr {
        opcode,
        flags: SendFlags(head.send_flags as u32),
        // SAFETY: Both members of the union are 32-bit integers.
        extra: unsafe { head.ex.imm_data }.to_ne_bytes(),
        // SAFETY: The QP has kernel queues, so this is a kernel consumer's request.
        target: unsafe { target::<D>(wr, opcode, data.is_datagram) }?,
        length: 0,
    };
    let list = match opcode {
        // Consumers leave the list of these two unset.
        WrOpcode::REG_MR | WrOpcode::LOCAL_INV => &[],
        // SAFETY: A valid request has `num_sge` elements.
        _ => unsafe { sg_list(head.sg_list, head.num_sge) }?,
    };
    // SAFETY: The union holds an integer or a pointer, and either is a valid `u64`.
    let id = unsafe { head.__bindgen_anon_1.wr_id };
    // SAFETY: The arguments are those of the request that the kernel consumer is posting.
    unsafe { kernel.post_send(request, id, list, data.signal_all) }
}

/// An empty list is a process's doorbell.
///
/// # Safety
///
/// `qp` must be live.
unsafe extern "C" fn post_send<D: Driver>(
    qp: *mut ib_qp,
    first: *const ib_send_wr,
    bad: *mut *const ib_send_wr,
) -> c_int {
    // SAFETY: The QP is live.
    let data = unsafe { QpSlot::<D>::get(qp) };
    if first.is_null() {
        return errno(|| D::doorbell(&data.value));
    }
    // SAFETY: The consumer leaves each request alone until it is queued.
    let list = unsafe { WrList::new(first) };
    // SAFETY: The list yields only valid requests for this QP.
    let post = |wr| unsafe { post_one(data, wr) };
    // SAFETY: `ib_post_send` and uverbs always pass a place for the pointer.
    let outcome = unsafe { list.post_each(bad, post) };
    // Requests that are in the queue cannot be refused now.
    let _ = D::doorbell(&data.value);
    errno(|| outcome.inspect_err(|error| data.explain("post_send", QpState::RTS, *error)))
}

/// # Safety
///
/// `qp` must be live.
unsafe extern "C" fn post_recv<D: Driver>(
    qp: *mut ib_qp,
    first: *const ib_recv_wr,
    bad: *mut *const ib_recv_wr,
) -> c_int {
    // SAFETY: The QP is live.
    let data = unsafe { QpSlot::<D>::get(qp) };
    let queue = (data.open_from(QpState::INIT)).and_then(|kernel| kernel.rq.as_ref().ok_or(EINVAL));
    // SAFETY: The caller is a kernel consumer, since `uverbs_cmd_mask` does not have this verb.
    let outcome = unsafe { KernelRq::post_list(queue, first, bad) };
    D::receives_posted(&data.value);
    errno(|| outcome.inspect_err(|error| data.explain("post_recv", QpState::INIT, *error)))
}
