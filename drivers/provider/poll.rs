// SPDX-License-Identifier: GPL-2.0

//! `ibv_poll_cq`, and polling by `ibv_start_poll`, which holds the CQ's lock until `ibv_end_poll`.

use crate::cq::{poller, Poller};
use crate::error::{self, Errno, Result};
use crate::sys::*;
use core::ffi::c_int;
use roxidedv::Completion;

fn to_wc(completion: Completion) -> ibv_wc {
    ibv_wc {
        wr_id: completion.id,
        status: completion.status,
        opcode: completion.opcode,
        vendor_err: completion.vendor_error,
        byte_len: completion.length,
        __bindgen_anon_1: ibv_wc__bindgen_ty_1 {
            imm_data: completion.extra,
        },
        qp_num: completion.qp,
        src_qp: completion.source_qp,
        wc_flags: completion.flags,
        pkey_index: completion.pkey_index,
        slid: completion.source_lid,
        sl: completion.service_level,
        dlid_path_bits: completion.path_bits,
    }
}

pub(crate) unsafe extern "C" fn poll(cq: *mut ibv_cq, room: c_int, wcs: *mut ibv_wc) -> c_int {
    // SAFETY: By the contract.
    let result: Result<c_int> = unsafe { poller(cq) }.with(|poller| {
        let queue = poller.queue()?;
        for count in 0..room {
            let Some(completion) = queue.poll() else {
                return Ok(count);
            };
            // SAFETY: The caller has room for this many.
            unsafe { wcs.add(count as usize).write(to_wc(completion)) };
        }
        Ok(room.max(0))
    });
    result.unwrap_or_else(|error| -error.number())
}

unsafe fn advance(cq: *mut ibv_cq_ex, poller: &mut Poller) -> Result {
    poller.current = poller.queue()?.poll().ok_or(error::ENOENT)?;
    // SAFETY: By the contract. These fields belong to whoever is polling.
    unsafe {
        (*cq).wr_id = poller.current.id;
        (*cq).status = poller.current.status;
    }
    Ok(())
}

unsafe extern "C" fn start(cq: *mut ibv_cq_ex, attr: *mut ibv_poll_cq_attr) -> c_int {
    // SAFETY: By the contract. The caller ends the critical section only if this succeeds.
    unsafe {
        if !attr.is_null() && (*attr).comp_mask != 0 {
            return error::EINVAL.number();
        }
        let lock = poller(cq);
        lock.acquire();
        let result = advance(cq, lock.held()).inspect_err(|_| lock.release());
        result.map_or_else(Errno::number, |()| 0)
    }
}

unsafe extern "C" fn next(cq: *mut ibv_cq_ex) -> c_int {
    // SAFETY: By the contract, `start` has succeeded.
    unsafe { advance(cq, poller(cq).held()) }.map_or_else(Errno::number, |()| 0)
}

unsafe extern "C" fn end(cq: *mut ibv_cq_ex) {
    // SAFETY: By the contract, `start` has succeeded.
    unsafe { poller(cq).release() };
}

/// # Safety
///
/// The caller must be between `ibv_start_poll` and `ibv_end_poll`, and stay there for `'a`.
pub(crate) unsafe fn current<'a>(cq: *mut ibv_cq_ex) -> &'a Completion {
    // SAFETY: That is the critical section.
    unsafe { &poller(cq).held().current }
}

/// Fills in the operations of a new CQ.
pub(crate) unsafe fn install(cq: *mut ibv_cq_ex) {
    // SAFETY: By the contract, and nothing else has the CQ yet.
    let cq = unsafe { &mut *cq };
    cq.start_poll = Some(start);
    cq.next_poll = Some(next);
    cq.end_poll = Some(end);

    macro_rules! readers {
        ($($name:ident: $field:ident -> $type:ty,)*) => {$(
            unsafe extern "C" fn $name(cq: *mut ibv_cq_ex) -> $type {
                // SAFETY: By the contract, `start` has succeeded.
                unsafe { current(cq) }.$field.into()
            }
            cq.$name = Some($name);
        )*};
    }
    readers! {
        read_opcode: opcode -> u32,
        read_vendor_err: vendor_error -> u32,
        read_byte_len: length -> u32,
        read_imm_data: extra -> u32,
        read_qp_num: qp -> u32,
        read_src_qp: source_qp -> u32,
        read_wc_flags: flags -> u32,
        read_slid: source_lid -> u32,
        read_sl: service_level -> u8,
        read_dlid_path_bits: path_bits -> u8,
        read_completion_ts: ticks -> u64,
        read_completion_wallclock_ns: wallclock_ns -> u64,
    }
}
