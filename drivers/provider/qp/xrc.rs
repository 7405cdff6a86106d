// SPDX-License-Identifier: GPL-2.0

//! XRC receive QPs. They have no PD, no CQ and no ring, and any process of their domain can open them.

use super::state::Qp;
use crate::allocation::Allocator;
use crate::command::{core_only, execute};
use crate::error::{self, pointer, require, Result};
use crate::handle::Handle;
use crate::object::{self, Context, Ref};
use crate::pd::Pd;
use crate::sys::*;
use crate::xrcd::Xrcd;
use core::ffi::c_int;
use core::ptr::null_mut;

/// Makes one, and zeroes the capabilities in `attr`. Its CQs and SRQ are ignored, as cards ignore them.
/// So is `pd`, but librdmacm reads that back from the QP.
pub(super) fn new_receiver(
    xrcd: Ref<'_, Xrcd>,
    pd: Option<Ref<'_, Pd>>,
    attr: &mut ibv_qp_init_attr,
) -> Result<*mut ibv_qp> {
    let mut attr_ex = ibv_qp_init_attr_ex {
        qp_context: attr.qp_context,
        qp_type: IBV_QPT_XRC_RECV,
        comp_mask: IBV_QP_INIT_ATTR_XRCD,
        xrcd: xrcd.as_ptr(),
        pd: pd.map_or(null_mut(), Ref::as_ptr),
        ..Default::default()
    };
    let (mut command, mut response) = (core_only(), core_only());
    let qp = object::create(Allocator::default(), |qp| {
        let (context, init) = (xrcd.context().as_ptr(), &raw mut attr_ex);
        // SAFETY: The domain in `init` is live and is this context's, and `qp` is the new core.
        unsafe { execute!(ibv_cmd_create_qp_ex(context, qp, init), command, response) }?;
        Ok(Qp::default())
    })?;
    attr.cap = attr_ex.cap;
    Ok(qp)
}

/// `ibv_open_qp`.
pub(crate) unsafe extern "C" fn open(
    raw: *mut ibv_context,
    attr: *mut ibv_qp_open_attr,
) -> *mut ibv_qp {
    // SAFETY: `ibv_open_qp` calls the provider of the open context that it is given.
    let context = unsafe { Context::from_raw(raw) };
    // SAFETY: The structure has had one version, and the program leaves it alone during the call.
    let mut attr = unsafe { *attr };
    let (mut command, mut response) = (core_only(), core_only());
    let size = size_of::<verbs_qp>() as c_int;
    let init = |qp| {
        require(attr.comp_mask & IBV_QP_OPEN_ATTR_XRCD != 0, error::EINVAL)?;
        // SAFETY: With that flag the program names a live XRC domain, or none.
        context.own::<Xrcd>(unsafe { Handle::from_nullable(attr.xrcd) })?;
        // SAFETY: The domain is live and is this context's, and `qp` is the new core, of that size.
        unsafe { execute!(ibv_cmd_open_qp(raw, qp, size, &mut attr), command, response) }?;
        Ok(Qp::default())
    };
    pointer(|| object::create(Allocator::default(), init))
}
