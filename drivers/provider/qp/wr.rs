// SPDX-License-Identifier: GPL-2.0

//! Posting by `ibv_wr_*`.
//!
//! `ibv_wr_start` takes the send queue's lock, and `ibv_wr_complete` or `ibv_wr_abort` releases it.
//! ibv_wr_post(3) calls this the critical region, and allows the builders and setters only there.

use super::state::Qp;
use super::wqe;
use crate::error::status;
use crate::handle::Handle;
use crate::mapping::Mapping;
use crate::object::Ref;
use crate::sys::*;
use crate::wr_list::{array, to_sge};
use core::ffi::{c_int, c_void};
use core::iter::once;
use roxidedv::{Error, Operation, RemoteAddress, SendQueue};

/// The `IBV_QP_EX_WITH_*` operations of a type of QP, or `None` if the device lacks that type.
pub(super) fn send_ops(kind: ibv_qp_type) -> Option<u64> {
    const UD: u32 = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
    const UC: u32 = UD
        | IBV_QP_EX_WITH_RDMA_WRITE
        | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM
        | IBV_QP_EX_WITH_BIND_MW
        | IBV_QP_EX_WITH_LOCAL_INV;
    const RC: u32 = UC
        | IBV_QP_EX_WITH_SEND_WITH_INV
        | IBV_QP_EX_WITH_RDMA_READ
        | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP
        | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD
        | IBV_QP_EX_WITH_ATOMIC_WRITE
        | IBV_QP_EX_WITH_FLUSH;
    match kind {
        IBV_QPT_UD => Some(UD.into()),
        IBV_QPT_UC => Some(UC.into()),
        IBV_QPT_RC | IBV_QPT_XRC_SEND => Some(RC.into()),
        IBV_QPT_XRC_RECV => Some(0),
        _ => None,
    }
}

/// A QP whose critical region this thread is in, and its send queue.
struct Batch<'a> {
    qp: Ref<'a, Qp>,
    sq: &'a mut SendQueue<Mapping>,
}

impl Batch<'_> {
    /// # Safety
    ///
    /// This thread must be in the critical region of this provider's `qp`, and must drop the result
    /// before it returns to the program.
    unsafe fn of(qp: *mut ibv_qp_ex) -> Option<Self> {
        // SAFETY: A QP cannot be destroyed in its critical region, and starts with an `ibv_qp`.
        let qp = unsafe { Ref::<Qp>::from_raw(qp.cast()) };
        // SAFETY: `start` kept the lock, and each verb since has dropped its reference.
        let sq = unsafe { qp.state().sq.as_ref()?.held() };
        Some(Self { qp, sq })
    }

    /// Adds a request, or fails the batch if there is no `operation`.
    #[inline(always)]
    fn push(self, operation: Option<Operation>) {
        let Some(operation) = operation else {
            return self.sq.fail(Error::Malformed);
        };
        let qp = self.qp.as_ptr().cast::<ibv_qp_ex>();
        // SAFETY: The core holds an `ibv_qp_ex`, whose `wr_id` only this region's thread may set.
        let id = unsafe { (*qp).wr_id };
        // SAFETY: The core holds an `ibv_qp_ex`, whose `wr_flags` only this region's thread may
        // set.
        let flags = unsafe { (*qp).wr_flags };
        self.sq.push(id, flags, operation);
    }
}

/// `ibv_wr_start`.
unsafe extern "C" fn start(qp: *mut ibv_qp_ex) {
    // SAFETY: `ibv_wr_start` found this function in the live QP, where `install` put it.
    let qp = unsafe { Ref::<Qp>::from_raw(qp.cast()) };
    if let Some(sq) = &qp.sq {
        sq.lock().keep_locked();
    }
}

/// `ibv_wr_complete`.
unsafe extern "C" fn complete(qp: *mut ibv_qp_ex) -> c_int {
    // SAFETY: `ibv_wr_complete` found this function in the live QP, where `install` put it.
    let qp = unsafe { Ref::<Qp>::from_raw(qp.cast()) };
    // SAFETY: `ibv_wr_complete` ends the critical region for which `start` kept the lock.
    let count = (qp.sq.as_ref()).map_or(Err(Error::NotReady), |sq| unsafe { sq.resume() }.commit());
    status(|| match count.map_err(|error| qp.refuse_post(error))? {
        0 => Ok(()),
        _ => qp.start_sends(),
    })
}

/// `ibv_wr_abort`.
unsafe extern "C" fn abort(qp: *mut ibv_qp_ex) {
    // SAFETY: `ibv_wr_abort` found this function in the live QP, where `install` put it.
    let qp = unsafe { Ref::<Qp>::from_raw(qp.cast()) };
    if let Some(sq) = &qp.sq {
        // SAFETY: `ibv_wr_abort` ends the critical region for which `start` kept the lock.
        unsafe { sq.resume() }.abort();
    }
}

/// Fills in the operations of a new QP.
///
/// The QP gets even those that its type lacks, because libibverbs calls them unchecked. The kernel
/// completes such a request in error.
pub(super) fn install(qp: &mut ibv_qp_ex) {
    qp.wr_start = Some(start);
    qp.wr_complete = Some(complete);
    qp.wr_abort = Some(abort);

    /// Defines and installs functions of the critical region. Each body gets the QP's `Batch`.
    macro_rules! setters {
        ($($name:ident($batch:ident $(, $argument:ident: $type:ty)*) $body:block)*) => {$(
            unsafe extern "C" fn $name(qp: *mut ibv_qp_ex $(, $argument: $type)*) {
                // SAFETY: libibverbs found this function in the QP, and a program may call a
                // builder or a setter only in that QP's critical region.
                let Some($batch) = (unsafe { Batch::of(qp) }) else { return };
                $body
            }
            qp.$name = Some($name);
        )*};
    }
    setters! {
        wr_set_sge(batch, lkey: u32, addr: u64, length: u32) {
            batch.sq.sges(once(to_sge(ibv_sge { addr, length, lkey })));
        }
        wr_set_sge_list(batch, count: usize, list: *const ibv_sge) {
            // SAFETY: The program's list has `count` SGEs, and none is read if that is too many.
            batch.sq.sges(unsafe { array(list, count) }.map(to_sge));
        }
        wr_set_inline_data(batch, addr: *mut c_void, length: usize) {
            // SAFETY: The program passes `length` readable bytes at `addr`.
            unsafe { wqe::set_inline_data(batch.sq, once(ibv_data_buf { addr, length })) };
        }
        wr_set_inline_data_list(batch, count: usize, list: *const ibv_data_buf) {
            // SAFETY: The program's list has `count` pieces.
            let pieces = unsafe { array(list, count) };
            // SAFETY: Each piece in the program's list names readable bytes.
            unsafe { wqe::set_inline_data(batch.sq, pieces) };
        }
        wr_set_xrc_srqn(batch, number: u32) {
            batch.sq.xrc_srq(number);
        }
        wr_set_ud_addr(batch, ah: *mut ibv_ah, qpn: u32, qkey: u32) {
            // SAFETY: The program names a live AH, or none.
            let ah = unsafe { Handle::from_nullable(ah) };
            wqe::set_ud_address(batch.sq, batch.qp.context(), ah, qpn, qkey);
        }
    }

    /// Does the same for builders. Each body gives its operation, or `None` for bad arguments.
    macro_rules! builders {
        ($($name:ident($($argument:ident: $type:ty),*) $operation:block)*) => {
            setters! {$(
                $name(batch $(, $argument: $type)*) { batch.push($operation) }
            )*}
        };
    }
    builders! {
        wr_send() {
            Some(Operation::Send)
        }
        wr_send_imm(data: u32) {
            Some(Operation::SendWithImmediate(data.to_ne_bytes()))
        }
        wr_send_inv(key: u32) {
            Some(Operation::SendWithInvalidate(key))
        }
        wr_rdma_write(key: u32, address: u64) {
            Some(Operation::Write(RemoteAddress { address, key }))
        }
        wr_rdma_write_imm(key: u32, address: u64, data: u32) {
            Some(Operation::WriteWithImmediate(RemoteAddress { address, key }, data.to_ne_bytes()))
        }
        wr_rdma_read(key: u32, address: u64) {
            Some(Operation::Read(RemoteAddress { address, key }))
        }
        wr_atomic_cmp_swp(key: u32, address: u64, compare: u64, swap: u64) {
            let remote = RemoteAddress { address, key };
            Some(Operation::CompareSwap { remote, compare, swap })
        }
        wr_atomic_fetch_add(key: u32, address: u64, addend: u64) {
            Some(Operation::FetchAdd(RemoteAddress { address, key }, addend))
        }
        wr_atomic_write(key: u32, address: u64, bytes: *const c_void) {
            // SAFETY: The program passes eight readable bytes, or null.
            let bytes = unsafe { bytes.cast::<[u8; 8]>().as_ref() };
            bytes.map(|bytes| Operation::AtomicWrite(RemoteAddress { address, key }, *bytes))
        }
        wr_flush(key: u32, address: u64, length: usize, placement: u8, level: u8) {
            let remote = RemoteAddress { address, key };
            let length = u32::try_from(length).ok();
            length.map(|length| Operation::Flush { remote, length, placement, level })
        }
        wr_local_inv(key: u32) {
            Some(Operation::Invalidate(key))
        }
        wr_bind_mw(mw: *mut ibv_mw, key: u32, info: *const ibv_mw_bind_info) {
            // SAFETY: The program names a live window, or none.
            let mw = unsafe { Handle::from_nullable(mw) };
            // SAFETY: `info` is null, or is readable and unchanged during the call.
            let info = unsafe { info.as_ref() };
            // SAFETY: The program names a live MR in `info`, or none.
            mw.zip(info).map(|(mw, info)| Operation::Bind(unsafe { wqe::bind(mw, key, info) }))
        }
    }
}
