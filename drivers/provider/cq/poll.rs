// SPDX-License-Identifier: GPL-2.0

//! `ibv_poll_cq`, and the extended polling that holds the CQ's lock from `ibv_start_poll` to
//! `ibv_end_poll`.

use super::state::{Cq, CqRing};
use crate::error::{self, Errno, Result};
use crate::object::Ref;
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

/// `ibv_poll_cq`.
pub(crate) unsafe extern "C" fn poll_cq(cq: *mut ibv_cq, room: c_int, wcs: *mut ibv_wc) -> c_int {
    // SAFETY: `ibv_poll_cq` calls the provider of the live CQ that it is given.
    let cq = unsafe { Ref::<Cq>::from_raw(cq) };
    let mut ring = cq.ring.lock();
    let queue = match ring.queue() {
        Ok(queue) => queue,
        Err(error) => return -error.number(),
    };
    for count in 0..room {
        let Some(completion) = queue.poll() else {
            return count;
        };
        // SAFETY: The program's array has `room` entries, and `count` is less than that.
        unsafe { wcs.wrapping_add(count as usize).write(to_wc(completion)) };
    }
    room.max(0)
}

/// Makes the oldest completion the current one.
///
/// # Safety
///
/// `cq` must be the live CQ whose locked state `ring` is.
unsafe fn advance(cq: *mut ibv_cq_ex, ring: &mut CqRing) -> Result {
    ring.current = ring.queue()?.poll().ok_or(error::ENOENT)?;
    // SAFETY: Only the thread that holds the CQ's lock uses `wr_id`.
    unsafe { (*cq).wr_id = ring.current.id };
    // SAFETY: Only the thread that holds the CQ's lock uses `status`.
    unsafe { (*cq).status = ring.current.status };
    Ok(())
}

/// The state of a CQ that is being polled.
///
/// # Safety
///
/// This thread must be between a successful `ibv_start_poll` and `ibv_end_poll` on this provider's
/// `cq`, and must drop the result before it returns to the program.
pub(crate) unsafe fn polled<'a>(cq: *mut ibv_cq_ex) -> &'a mut CqRing {
    // SAFETY: A CQ cannot be destroyed while it is polled, and starts with an `ibv_cq`.
    let cq = unsafe { Ref::<Cq>::from_raw(cq.cast()) }.state();
    // SAFETY: `start_poll` kept the lock, and each verb since has dropped its reference.
    unsafe { cq.ring.held() }
}

/// `ibv_start_poll`.
unsafe extern "C" fn start_poll(raw: *mut ibv_cq_ex, attr: *mut ibv_poll_cq_attr) -> c_int {
    // SAFETY: The program passes readable attributes, or none.
    if unsafe { attr.as_ref() }.is_some_and(|attr| attr.comp_mask != 0) {
        return error::EINVAL.number();
    }
    // SAFETY: `ibv_start_poll` found this function in the live CQ, where `install` put it.
    let cq = unsafe { Ref::<Cq>::from_raw(raw.cast()) };
    let mut ring = cq.ring.lock();
    // SAFETY: `ring` is this CQ's state, and is locked.
    if let Err(error) = unsafe { advance(raw, &mut ring) } {
        // The program calls `ibv_end_poll` only after a success, so the guard unlocks here.
        return error.number();
    }
    ring.keep_locked();
    0
}

/// `ibv_next_poll`.
unsafe extern "C" fn next_poll(cq: *mut ibv_cq_ex) -> c_int {
    // SAFETY: A program may call `ibv_next_poll` only between `ibv_start_poll` and `ibv_end_poll`.
    let ring = unsafe { polled(cq) };
    // SAFETY: `ring` is this CQ's state, which `start_poll` left locked.
    unsafe { advance(cq, ring) }.map_or_else(Errno::number, |()| 0)
}

/// `ibv_end_poll`.
unsafe extern "C" fn end_poll(cq: *mut ibv_cq_ex) {
    // SAFETY: `ibv_end_poll` found this function in the live CQ, where `install` put it.
    let cq = unsafe { Ref::<Cq>::from_raw(cq.cast()) };
    // SAFETY: A program calls `ibv_end_poll` once for each `ibv_start_poll` that kept the lock.
    drop(unsafe { cq.ring.resume() });
}

/// Fills in the operations of a new CQ.
pub(super) fn install(cq: &mut ibv_cq_ex) {
    cq.start_poll = Some(start_poll);
    cq.next_poll = Some(next_poll);
    cq.end_poll = Some(end_poll);

    /// Defines and installs each `ibv_wc_read_*` function, given the field that it returns.
    macro_rules! readers {
        ($($name:ident: $field:ident -> $type:ty,)*) => {$(
            unsafe extern "C" fn $name(cq: *mut ibv_cq_ex) -> $type {
                // SAFETY: A program may read a completion only between `ibv_start_poll` and
                // `ibv_end_poll`.
                unsafe { polled(cq) }.current.$field.into()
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
