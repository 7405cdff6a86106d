// SPDX-License-Identifier: GPL-2.0

//! Translates the parts of a send request that `ibv_post_send` and `ibv_wr_*` have in common.

use crate::ah::Ah;
use crate::handle::Handle;
use crate::mapping::Mapping;
use crate::object::Context;
use crate::sys::*;
use roxidedv::{Bind, Error, SendQueue, UdAddress};

/// Copies `pieces` into the newest request as its inline data.
///
/// # Safety
///
/// Each piece must be readable, unless it is empty or is longer than the QP's inline limit.
#[inline]
pub(super) unsafe fn set_inline_data(
    sq: &mut SendQueue<Mapping>,
    pieces: impl Iterator<Item = ibv_data_buf>,
) {
    let (limit, mut is_too_long) = (sq.max_inline() as usize, false);
    // A length is checked before it becomes a slice's, since a wrong one may exceed `isize::MAX`.
    sq.inline(pieces.map_while(|piece| match piece.length {
        0 => Some(&[][..]),
        length if length <= limit => {
            // SAFETY: The piece is neither empty nor too long, so the caller lets it be read.
            Some(unsafe { core::slice::from_raw_parts(piece.addr.cast(), length) })
        }
        _ => {
            is_too_long = true;
            None
        }
    }));
    if is_too_long {
        sq.fail(Error::TooMuchData);
    }
}

/// Addresses the newest request. The batch fails unless `ah` is this provider's.
#[inline]
pub(super) fn set_ud_address(
    sq: &mut SendQueue<Mapping>,
    context: Context<'_>,
    ah: Option<Handle<'_, ibv_ah>>,
    qp: u32,
    qkey: u32,
) {
    match context.same_provider::<Ah>(ah).map(|ah| ah.number) {
        Ok(ah) => _ = sq.ud_address(UdAddress { ah, qp, qkey }),
        Err(_) => sq.fail(Error::Malformed),
    }
}

/// Describes the binding of `mw`. If `info` names no MR, the window is unbound.
///
/// # Safety
///
/// `info.mr` must be null or a live MR.
pub(super) unsafe fn bind(mw: Handle<'_, ibv_mw>, new_key: u32, info: &ibv_mw_bind_info) -> Bind {
    // SAFETY: The caller keeps the MR live, if there is one.
    let mr = unsafe { Handle::from_nullable(info.mr) };
    Bind {
        window_key: mw.rkey(),
        new_key,
        region_key: mr.map_or(0, |mr| mr.lkey()),
        address: info.addr,
        length: info.length,
        access: info.mw_access_flags,
    }
}
