// SPDX-License-Identifier: GPL-2.0

//! `ibv_post_recv` and `ibv_post_srq_recv`.

use crate::error::{self, status, Result};
use crate::mapping::Mapping;
use crate::send::{buffers, sges};
use crate::srq::Srq;
use crate::sys::*;
use crate::{object, qp};
use core::ffi::c_int;
use roxidedv::ReceiveQueue;

/// Posts the list at `next`, and leaves there the request that fails.
#[inline]
unsafe fn post_list(queue: &mut ReceiveQueue<Mapping>, next: &mut *mut ibv_recv_wr) -> Result {
    // SAFETY: By the contract, the list and its SGEs are valid.
    unsafe {
        while let Some(wr) = next.as_ref() {
            queue.post(wr.wr_id, buffers(sges(wr.sg_list, wr.num_sge)?))?;
            *next = wr.next;
        }
    }
    Ok(())
}

pub(crate) unsafe extern "C" fn post(
    qp: *mut ibv_qp,
    mut wr: *mut ibv_recv_wr,
    bad: *mut *mut ibv_recv_wr,
) -> c_int {
    // SAFETY: By the contract.
    let mut post = || unsafe {
        let receives = qp::state(qp).receives.as_ref().ok_or(error::EINVAL)?;
        let (result, needs_flush) =
            receives.with(|queue| (post_list(queue, &mut wr), queue.needs_flush()));
        if needs_flush {
            // It fails only if the QP has since been reset or has gone, and the receives with it.
            let _ = qp::doorbell(qp);
        }
        result
    };
    let result = post();
    // SAFETY: By the contract.
    status(|| result.inspect_err(|_| unsafe { *bad = wr }))
}

pub(crate) unsafe extern "C" fn post_shared(
    srq: *mut ibv_srq,
    mut wr: *mut ibv_recv_wr,
    bad: *mut *mut ibv_recv_wr,
) -> c_int {
    // SAFETY: By the contract.
    status(|| unsafe {
        (object::state::<Srq>(srq).queue)
            .with(|queue| post_list(queue.as_mut().map_err(|error| *error)?, &mut wr))
            .inspect_err(|_| *bad = wr)
    })
}
