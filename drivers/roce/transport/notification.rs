// SPDX-License-Identifier: GPL-2.0

//! Explicit congestion notification, with the notification and reaction points of DCQCN.

use super::context::Context;
use super::replies::{Replies, Reply};
use crate::host::Host;
use crate::path::Signal;
use crate::wire::{decode_cnp, encode_cnp, Header, Hint, Kind, Transport, CNP_LEN};
use core::ops::DerefMut;

/// The least time between two CNPs of one QP.
const CNP_INTERVAL_NS: u64 = 50_000;

/// Returns the CNP that answers a marked packet, if one is due.
pub(super) fn on_mark<H: Host>(
    context: &mut Context<'_, H>,
    header: &Header,
) -> Option<[u8; CNP_LEN]> {
    // Nothing could make ACKs come more slowly.
    if header.kind == Kind::Ack || context.now < context.qp.next_cnp {
        return None;
    }
    context.qp.next_cnp = context.now.plus(CNP_INTERVAL_NS);
    let mut hint = Hint::default();
    if header.kind.is_response() && context.host.shares_window() {
        context.signal(Signal::Mark);
        hint = Hint::HAS_WINDOW;
    }
    let source = match header.transport {
        Transport::Ud => header.source,
        _ => context.qp.attributes.peer,
    };
    Some(encode_cnp(source, hint))
}

/// Slows down whatever a CNP may be about, and returns whether there is any such thing.
pub(super) fn on_cnp<H: Host>(
    context: &mut Context<'_, H>,
    replies: &mut Replies<impl DerefMut<Target = [Reply]>>,
    bytes: &[u8],
) -> bool {
    let Some(hint) = decode_cnp(bytes, context.qp.number) else {
        return false;
    };
    if !context.is_reliable() {
        context.qp.throttle.on_cnp(context.now);
        return true;
    }
    let is_for_requests = !hint.has(Hint::HAS_WINDOW) && context.host.shares_window();
    if is_for_requests {
        context.signal(Signal::Mark);
    }
    replies.on_cnp(context, hint) || is_for_requests
}
