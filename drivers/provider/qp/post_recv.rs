// SPDX-License-Identifier: GPL-2.0

//! `ibv_post_recv`.

use super::state::Qp;
use crate::error::{self, status, Result};
use crate::object::Ref;
use crate::sys::*;
use crate::wr_list::{set_bad_wr, RecvList};
use core::ffi::c_int;

#[inline]
fn post_list(qp: Ref<'_, Qp>, list: &mut RecvList) -> Result {
    let mut rq = qp.rq.as_ref().ok_or(error::EINVAL)?.lock();
    let (result, needs_flush) = (list.post_to(&mut rq), rq.needs_flush());
    drop(rq);
    if needs_flush {
        // This fails only if the QP has since been reset or has gone, and the receives with it.
        let _ = qp.ring_doorbell();
    }
    result
}

/// `ibv_post_recv`.
pub(crate) unsafe extern "C" fn post_recv(
    qp: *mut ibv_qp,
    wr: *mut ibv_recv_wr,
    bad_wr: *mut *mut ibv_recv_wr,
) -> c_int {
    // SAFETY: `ibv_post_recv` calls the provider of the live QP that it is given.
    let qp = unsafe { Ref::<Qp>::from_raw(qp) };
    // SAFETY: This is the list given to `ibv_post_recv`, which stays unchanged during the call.
    let mut list = unsafe { RecvList::from_raw(wr) };
    let result = post_list(qp, &mut list);
    // SAFETY: `bad_wr` is the program's place for the result.
    status(|| result.inspect_err(|_| unsafe { set_bad_wr(bad_wr, list.head()) }))
}
