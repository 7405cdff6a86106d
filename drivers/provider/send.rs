// SPDX-License-Identifier: GPL-2.0

//! `ibv_post_send` and `ibv_bind_mw`, and the translation of the parts of a request.

use crate::error::{self, require, status, Result};
use crate::mapping::Mapping;
use crate::sys::*;
use crate::{ah, qp};
use core::ffi::c_int;
use roxidedv::{Bind, Buffer, Destination, Error, Operation, Remote, SendQueue};

/// # Safety
///
/// There must be `count` items at `start`, which may be null only if that is none.
pub(crate) unsafe fn array<'a, T>(start: *const T, count: usize) -> &'a [T] {
    match count {
        0 => &[],
        // SAFETY: The caller says so.
        _ => unsafe { core::slice::from_raw_parts(start, count) },
    }
}

pub(crate) unsafe fn sges<'a>(start: *const ibv_sge, count: c_int) -> Result<&'a [ibv_sge]> {
    let count = usize::try_from(count).map_err(|_| error::EINVAL)?;
    // SAFETY: By the contract.
    Ok(unsafe { array(start, count) })
}

pub(crate) fn buffers(sges: &[ibv_sge]) -> impl ExactSizeIterator<Item = Buffer> + '_ {
    sges.iter().map(|sge| Buffer {
        address: sge.addr,
        length: sge.length,
        key: sge.lkey,
    })
}

/// Addresses the newest request.
pub(crate) unsafe fn address(queue: &mut SendQueue<Mapping>, ah: *mut ibv_ah, qp: u32, qkey: u32) {
    if ah.is_null() {
        return queue.fail(Error::Malformed);
    }
    // SAFETY: By the contract.
    let ah = unsafe { ah::number(ah) };
    queue.destination(Destination { ah, qp, qkey });
}

/// A null region unbinds the window.
pub(crate) unsafe fn bind(mw: *mut ibv_mw, new_key: u32, info: &ibv_mw_bind_info) -> Option<Bind> {
    // SAFETY: By the contract, each is null or live.
    let (window, region) = unsafe { (mw.as_ref()?, info.mr.as_ref()) };
    Some(Bind {
        window_key: window.rkey,
        new_key,
        region_key: region.map_or(0, |region| region.lkey),
        address: info.addr,
        length: info.length,
        access: info.mw_access_flags,
    })
}

#[inline]
unsafe fn operation(wr: &ibv_send_wr) -> Option<Operation> {
    // SAFETY: By the contract, the opcode says which member of each union has been set.
    unsafe {
        let extra = || wr.__bindgen_anon_1.imm_data;
        let rdma = || Remote {
            address: wr.wr.rdma.remote_addr,
            key: wr.wr.rdma.rkey,
        };
        let atomic = || Remote {
            address: wr.wr.atomic.remote_addr,
            key: wr.wr.atomic.rkey,
        };
        Some(match wr.opcode {
            IBV_WR_SEND => Operation::Send,
            IBV_WR_SEND_WITH_IMM => Operation::SendWithImmediate(extra().to_ne_bytes()),
            IBV_WR_SEND_WITH_INV => Operation::SendWithInvalidate(extra()),
            IBV_WR_RDMA_WRITE => Operation::Write(rdma()),
            IBV_WR_RDMA_WRITE_WITH_IMM => {
                Operation::WriteWithImmediate(rdma(), extra().to_ne_bytes())
            }
            IBV_WR_RDMA_READ => Operation::Read(rdma()),
            IBV_WR_ATOMIC_CMP_AND_SWP => Operation::CompareSwap {
                remote: atomic(),
                compare: wr.wr.atomic.compare_add,
                swap: wr.wr.atomic.swap,
            },
            IBV_WR_ATOMIC_FETCH_AND_ADD => Operation::FetchAdd(atomic(), wr.wr.atomic.compare_add),
            IBV_WR_LOCAL_INV => Operation::Invalidate(extra()),
            IBV_WR_BIND_MW => {
                let request = &wr.__bindgen_anon_2.bind_mw;
                Operation::Bind(bind(request.mw, request.rkey, &request.bind_info)?)
            }
            // Only `ibv_wr_*` can express a flush or an atomic write.
            _ => return None,
        })
    }
}

#[inline]
unsafe fn post_one(queue: &mut SendQueue<Mapping>, wr: &ibv_send_wr, is_datagram: bool) -> Result {
    // SAFETY: By the contract. The SGEs of an inline request name readable memory.
    unsafe {
        let sges = sges(wr.sg_list, wr.num_sge)?;
        queue.push(wr.wr_id, wr.send_flags, operation(wr).ok_or(error::EINVAL)?);
        if wr.send_flags & IBV_SEND_INLINE != 0 {
            let bytes = |sge: &ibv_sge| array(sge.addr as *const u8, sge.length as usize);
            queue.inline(sges.iter().map(bytes));
        } else {
            queue.buffers(buffers(sges));
        }
        if is_datagram {
            address(
                queue,
                wr.wr.ud.ah,
                wr.wr.ud.remote_qpn,
                wr.wr.ud.remote_qkey,
            );
        }
    }
    queue.commit()?;
    Ok(())
}

pub(crate) unsafe extern "C" fn post(
    qp: *mut ibv_qp,
    first: *mut ibv_send_wr,
    bad: *mut *mut ibv_send_wr,
) -> c_int {
    // SAFETY: By the contract.
    status(|| unsafe {
        let (state, mut next) = (qp::state(qp), first);
        let posted = state.sends.with(|queue| {
            while let Some(wr) = next.as_ref() {
                post_one(queue, wr, state.is_datagram)?;
                next = wr.next;
            }
            Ok(())
        });
        // Those before a bad request are posted, and must start.
        if next != first {
            qp::start_sends(qp).inspect_err(|_| *bad = first)?;
        }
        posted.inspect_err(|_| *bad = next)
    })
}

/// Binds a window of type 1, whose next key is the provider's to choose.
pub(crate) unsafe extern "C" fn bind_window(
    qp: *mut ibv_qp,
    mw: *mut ibv_mw,
    request: *mut ibv_mw_bind,
) -> c_int {
    // SAFETY: By the contract.
    status(|| unsafe {
        let (state, request) = (qp::state(qp), &*request);
        let is_zero_based = request.bind_info.mw_access_flags & IBV_ACCESS_ZERO_BASED != 0;
        require(!is_zero_based && !state.is_datagram, error::EINVAL)?;
        let [tag, a, b, c] = (*mw).rkey.to_le_bytes();
        let new_key = u32::from_le_bytes([tag.wrapping_add(1), a, b, c]);
        let bind = Operation::Bind(bind(mw, new_key, &request.bind_info).ok_or(error::EINVAL)?);
        (state.sends).with(|queue| queue.push(request.wr_id, request.send_flags, bind).commit())?;
        (*mw).rkey = new_key;
        qp::start_sends(qp)
    })
}
