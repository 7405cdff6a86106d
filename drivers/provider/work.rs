// SPDX-License-Identifier: GPL-2.0

//! Posting by `ibv_wr_*`. `ibv_wr_start` takes the send queue's lock, and by the contract the others
//! are called only after it, up to `ibv_wr_complete` or `ibv_wr_abort`.

use crate::error::status;
use crate::mapping::Mapping;
use crate::qp;
use crate::send::{self, array, buffers};
use crate::sys::*;
use core::ffi::{c_int, c_void};
use roxidedv::{Error, Operation, Remote, SendQueue};

/// The `IBV_QP_EX_WITH_*` operations of a type of QP, if the device has that type.
pub(crate) fn operations(kind: ibv_qp_type) -> Option<u64> {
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
        IBV_QPT_RC => Some(RC.into()),
        _ => None,
    }
}

unsafe fn batch<'a>(qp: *mut ibv_qp_ex) -> &'a mut SendQueue<Mapping> {
    // SAFETY: By the contract, the caller is in the critical section.
    unsafe { qp::state(qp).sends.held() }
}

unsafe extern "C" fn start(qp: *mut ibv_qp_ex) {
    // SAFETY: By the contract.
    unsafe { qp::state(qp) }.sends.acquire();
}

unsafe extern "C" fn complete(qp: *mut ibv_qp_ex) -> c_int {
    // SAFETY: By the contract.
    status(|| unsafe {
        let count = batch(qp).commit();
        qp::state(qp).sends.release();
        match count? {
            0 => Ok(()),
            _ => qp::start_sends(qp.cast()),
        }
    })
}

unsafe extern "C" fn abort(qp: *mut ibv_qp_ex) {
    // SAFETY: By the contract.
    unsafe {
        batch(qp).abort();
        qp::state(qp).sends.release();
    }
}

unsafe extern "C" fn set_sge(qp: *mut ibv_qp_ex, lkey: u32, addr: u64, length: u32) {
    // SAFETY: By the contract.
    unsafe { batch(qp) }.buffers(buffers(&[ibv_sge { addr, length, lkey }]));
}

unsafe extern "C" fn set_sge_list(qp: *mut ibv_qp_ex, count: usize, list: *const ibv_sge) {
    // SAFETY: By the contract.
    unsafe { batch(qp).buffers(buffers(array(list, count))) };
}

unsafe extern "C" fn set_inline(qp: *mut ibv_qp_ex, addr: *mut c_void, length: usize) {
    // SAFETY: By the contract.
    unsafe { set_inline_list(qp, 1, &ibv_data_buf { addr, length }) };
}

unsafe extern "C" fn set_inline_list(qp: *mut ibv_qp_ex, count: usize, list: *const ibv_data_buf) {
    // SAFETY: By the contract.
    unsafe {
        let bytes = |piece: &ibv_data_buf| array(piece.addr.cast::<u8>(), piece.length);
        batch(qp).inline(array(list, count).iter().map(bytes));
    }
}

unsafe extern "C" fn set_address(qp: *mut ibv_qp_ex, ah: *mut ibv_ah, number: u32, qkey: u32) {
    // SAFETY: By the contract.
    unsafe { send::address(batch(qp), ah, number, qkey) };
}

/// Fills in the operations of a new QP. It gets even those that its type lacks, because libibverbs
/// calls them unchecked. The kernel judges each request.
pub(crate) unsafe fn install(qp: *mut ibv_qp_ex) {
    // SAFETY: By the contract, and nothing else has the QP yet.
    let qp = unsafe { &mut *qp };
    qp.wr_start = Some(start);
    qp.wr_complete = Some(complete);
    qp.wr_abort = Some(abort);
    qp.wr_set_sge = Some(set_sge);
    qp.wr_set_sge_list = Some(set_sge_list);
    qp.wr_set_inline_data = Some(set_inline);
    qp.wr_set_inline_data_list = Some(set_inline_list);
    qp.wr_set_ud_addr = Some(set_address);

    /// Each builder's body gives its operation, or none if the arguments make no sense.
    macro_rules! builders {
        ($($name:ident($($argument:ident: $type:ty),*) $operation:block)*) => {$(
            unsafe extern "C" fn $name(qp: *mut ibv_qp_ex, $($argument: $type),*) {
                let operation: Option<Operation> = $operation;
                // SAFETY: By the contract.
                let (batch, id, flags) = unsafe { (batch(qp), (*qp).wr_id, (*qp).wr_flags) };
                match operation {
                    Some(operation) => _ = batch.push(id, flags, operation),
                    None => batch.fail(Error::Malformed),
                }
            }
            qp.$name = Some($name);
        )*};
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
            Some(Operation::Write(Remote { address, key }))
        }
        wr_rdma_write_imm(key: u32, address: u64, data: u32) {
            Some(Operation::WriteWithImmediate(Remote { address, key }, data.to_ne_bytes()))
        }
        wr_rdma_read(key: u32, address: u64) {
            Some(Operation::Read(Remote { address, key }))
        }
        wr_atomic_cmp_swp(key: u32, address: u64, compare: u64, swap: u64) {
            Some(Operation::CompareSwap { remote: Remote { address, key }, compare, swap })
        }
        wr_atomic_fetch_add(key: u32, address: u64, addend: u64) {
            Some(Operation::FetchAdd(Remote { address, key }, addend))
        }
        wr_atomic_write(key: u32, address: u64, bytes: *const c_void) {
            // SAFETY: By the contract, it is null or points to eight bytes.
            let bytes = unsafe { bytes.cast::<[u8; 8]>().as_ref() };
            bytes.map(|bytes| Operation::AtomicWrite(Remote { address, key }, *bytes))
        }
        wr_flush(key: u32, address: u64, length: usize, placement: u8, level: u8) {
            let remote = Remote { address, key };
            let length = u32::try_from(length).ok();
            length.map(|length| Operation::Flush { remote, length, placement, level })
        }
        wr_local_inv(key: u32) {
            Some(Operation::Invalidate(key))
        }
        wr_bind_mw(mw: *mut ibv_mw, key: u32, info: *const ibv_mw_bind_info) {
            // SAFETY: By the contract.
            unsafe { send::bind(mw, key, &*info) }.map(Operation::Bind)
        }
    }
}
