// SPDX-License-Identifier: GPL-2.0

//! `ibv_post_send` and `ibv_bind_mw`.

use super::state::Qp;
use super::wqe;
use crate::error::{self, require, status};
use crate::handle::Handle;
use crate::mapping::Mapping;
use crate::mr::Mw;
use crate::object::Ref;
use crate::sys::*;
use crate::wr_list::{array, set_bad_wr, sge_count, to_sge};
use core::ffi::c_int;
use roxidedv::{Error, Operation, RemoteAddress, SendQueue};

/// One request of a program's list.
///
/// # Invariants
///
/// The request is as ibv_post_send(3) requires. It has `num_sge` SGEs, whose memory is readable if
/// it is inline. The union members that its opcode and its QP's type use are set, and the objects
/// that they name are live or null.
#[derive(Clone, Copy)]
struct SendWr<'a>(&'a ibv_send_wr);

impl SendWr<'_> {
    /// Returns `None` if `ibv_post_send` cannot express the opcode, or a bind names no window.
    #[inline]
    fn operation(self) -> Option<Operation> {
        let wr = self.0;
        // SAFETY: This is called only for the opcodes that set `imm_data`.
        let imm_data = || unsafe { wr.__bindgen_anon_1.imm_data }.to_ne_bytes();
        // SAFETY: This is called only for the opcodes that set `invalidate_rkey`.
        let invalidate_rkey = || unsafe { wr.__bindgen_anon_1.invalidate_rkey };
        // SAFETY: This is called only for RDMA READ and WRITE, which set `wr.rdma`.
        let rdma = || unsafe { &wr.wr.rdma };
        // SAFETY: This is called only for the atomics, which set `wr.atomic`.
        let atomic = || unsafe { &wr.wr.atomic };
        let rdma_target = || RemoteAddress {
            address: rdma().remote_addr,
            key: rdma().rkey,
        };
        let atomic_target = || RemoteAddress {
            address: atomic().remote_addr,
            key: atomic().rkey,
        };
        Some(match wr.opcode {
            IBV_WR_SEND => Operation::Send,
            IBV_WR_SEND_WITH_IMM => Operation::SendWithImmediate(imm_data()),
            IBV_WR_SEND_WITH_INV => Operation::SendWithInvalidate(invalidate_rkey()),
            IBV_WR_RDMA_WRITE => Operation::Write(rdma_target()),
            IBV_WR_RDMA_WRITE_WITH_IMM => Operation::WriteWithImmediate(rdma_target(), imm_data()),
            IBV_WR_RDMA_READ => Operation::Read(rdma_target()),
            IBV_WR_ATOMIC_CMP_AND_SWP => Operation::CompareSwap {
                remote: atomic_target(),
                compare: atomic().compare_add,
                swap: atomic().swap,
            },
            IBV_WR_ATOMIC_FETCH_AND_ADD => {
                Operation::FetchAdd(atomic_target(), atomic().compare_add)
            }
            IBV_WR_LOCAL_INV => Operation::Invalidate(invalidate_rkey()),
            IBV_WR_BIND_MW => {
                // SAFETY: This opcode sets `bind_mw`.
                let request = unsafe { &wr.__bindgen_anon_2.bind_mw };
                // SAFETY: By the invariant the window is live or null.
                let mw = unsafe { Handle::from_nullable(request.mw) }?;
                // SAFETY: By the invariant the MR is live or null.
                Operation::Bind(unsafe { wqe::bind(mw, request.rkey, &request.bind_info) })
            }
            // Only `ibv_wr_*` can express a FLUSH or an ATOMIC WRITE.
            _ => return None,
        })
    }

    /// Posts the request on `sq`, which is the locked send queue of `qp`.
    #[inline]
    fn post(self, qp: Ref<'_, Qp>, sq: &mut SendQueue<Mapping>) -> roxidedv::Result {
        let wr = self.0;
        let count = sge_count(wr.num_sge).map_err(|_| Error::TooMuchData)?;
        // SAFETY: By the invariant the request has that many SGEs.
        let sges = unsafe { array(wr.sg_list, count) };
        sq.push(
            wr.wr_id,
            wr.send_flags,
            self.operation().ok_or(Error::Malformed)?,
        );
        if wr.send_flags & IBV_SEND_INLINE != 0 {
            let pieces = sges.map(|sge| ibv_data_buf {
                addr: sge.addr as _,
                length: sge.length as usize,
            });
            // SAFETY: By the invariant the SGEs of an inline request name readable memory.
            unsafe { wqe::set_inline_data(sq, pieces) };
        } else {
            sq.sges(sges.map(to_sge));
        }
        if qp.is_ud {
            // SAFETY: A request for a UD QP sets `wr.ud`.
            let ud = unsafe { &wr.wr.ud };
            // SAFETY: By the invariant the AH is live or null.
            let ah = unsafe { Handle::from_nullable(ud.ah) };
            wqe::set_ud_address(sq, qp.context(), ah, ud.remote_qpn, ud.remote_qkey);
        } else if qp.is_xrc {
            // SAFETY: A request for an XRC QP sets `qp_type.xrc`.
            sq.xrc_srq(unsafe { wr.qp_type.xrc.remote_srqn });
        }
        sq.commit()?;
        Ok(())
    }
}

/// `ibv_post_send`.
pub(crate) unsafe extern "C" fn post_send(
    qp: *mut ibv_qp,
    first: *mut ibv_send_wr,
    bad_wr: *mut *mut ibv_send_wr,
) -> c_int {
    // SAFETY: `ibv_post_send` calls the provider of the live QP that it is given.
    let qp = unsafe { Ref::<Qp>::from_raw(qp) };
    // SAFETY: `bad_wr` is the program's place for the result.
    let report = |wr| unsafe { set_bad_wr(bad_wr, wr) };
    let mut next = first;
    let mut post_all = || {
        let mut sq = qp.sq.as_ref().ok_or(Error::NotReady)?.lock();
        // SAFETY: The program's list ends with null, and stays unchanged during the call.
        while let Some(wr) = unsafe { next.as_ref() } {
            // INVARIANT: The program gave this request to `ibv_post_send` for this QP.
            SendWr(wr).post(qp, &mut sq)?;
            next = wr.next;
        }
        Ok(())
    };
    let posted: roxidedv::Result = post_all();
    status(|| {
        // The requests before a bad one have been posted, and must start.
        if next != first {
            qp.start_sends().inspect_err(|_| report(first))?;
        }
        posted
            .map_err(|error| qp.refuse_post(error))
            .inspect_err(|_| report(next))
    })
}

/// `ibv_bind_mw`, which binds a window of type 1. The provider chooses the window's next key.
pub(crate) unsafe extern "C" fn bind_mw(
    qp: *mut ibv_qp,
    mw: *mut ibv_mw,
    request: *mut ibv_mw_bind,
) -> c_int {
    // SAFETY: `ibv_bind_mw` calls the provider of the live window, not that of the QP.
    let mw = unsafe { Ref::<Mw>::from_raw(mw) };
    // SAFETY: The program names a live QP, or none.
    let qp = unsafe { Handle::from_nullable(qp) };
    // SAFETY: The program's request is readable, and stays unchanged during the call.
    let request = unsafe { &*request };
    status(|| {
        let qp = mw.context().same_provider::<Qp>(qp)?;
        let is_zero_based = request.bind_info.mw_access_flags & IBV_ACCESS_ZERO_BASED != 0;
        require(!is_zero_based && !qp.is_ud, error::EINVAL)?;
        // Only the low byte of a key is the consumer's to change.
        let [tag, a, b, c] = mw.public().rkey().to_le_bytes();
        let new_key = u32::from_le_bytes([tag.wrapping_add(1), a, b, c]);
        // SAFETY: The program names a live MR, or none.
        let bind = Operation::Bind(unsafe { wqe::bind(mw.public(), new_key, &request.bind_info) });
        let sq = qp.sq.as_ref().ok_or(error::EINVAL)?;
        let posted = (sq.lock().push(request.wr_id, request.send_flags, bind)).commit();
        posted.map_err(|error| qp.refuse_post(error))?;
        // SAFETY: The window is live, and a program may not use its key while it is being bound.
        unsafe { (*mw.as_ptr()).rkey = new_key };
        qp.start_sends()
    })
}
