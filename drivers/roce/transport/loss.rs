// SPDX-License-Identifier: GPL-2.0

//! What a requester does about each sign of a loss: a NAK, a gap in the responses, or silence.
//!
//! A responder answers a READ that is sent again from what its memory holds by then. A later READ must
//! not return older data than that, so its response is kept across reordering but not across a loss.

use super::context::{Context, Fatal};
use super::send_state::SendState;
use crate::host::{Diagnosis, Host, Role, Stat, Trigger};
use crate::path::Signal;
use crate::recovery::{missing, Expired, Gaps};
use crate::units::Psn;
use crate::wire::{Kind, Packet, Syndrome};
use crate::wqe::Status;

/// Acts on the timers.
#[inline]
pub(super) fn expire<H: Host>(
    send: &mut SendState,
    context: &mut Context<'_, H>,
) -> Result<(), Fatal> {
    if send.gap.is_open() {
        expire_gap(send, context)?;
    }
    if context.qp.window.is_waiting() && send.table.in_flight() == 0 {
        send.recovery.excuse(context.now);
    }
    let may_probe = !send.gap.is_waiting();
    match (send.recovery).expire(&send.table, &context.qp.attributes, context.now, may_probe) {
        Some(expired) => on_silence(send, context, expired),
        None => Ok(()),
    }
}

#[cold]
fn on_silence<H: Host>(
    send: &mut SendState,
    context: &mut Context<'_, H>,
    expired: Expired,
) -> Result<(), Fatal> {
    send.is_repairing = false;
    let is_first = send.recovery.is_first_silence();
    match expired {
        Expired::AckTimeout => {
            context.host.note(Stat::AckTimeout);
            context.signal(Signal::Timeout);
            return retry(send, context, Trigger::AckTimeout, None);
        }
        // Its place in the window goes to other QPs.
        Expired::Late => {
            send.table.resend(0, 0);
            return Ok(());
        }
        _ if has_gap(send) => {
            let wanted = missing_responses(send, context);
            go_back(send, context, Some(wanted));
        }
        // The first may be the one that the responder has asked for. The last makes it ask.
        Expired::Probe => go_back(send, context, Some((1, 1))),
        Expired::Tail => {
            on_loss(send, context);
            go_back(send, context, None);
        }
    }
    if is_first {
        context.signal(Signal::Probe);
    }
    let psn = send.table.unacked();
    (context.host).diagnose(Diagnosis::Retransmission(psn, Trigger::TailLossProbe));
    context.host.note(Stat::EarlyRetry);
    Ok(())
}

/// Handles a response which shows that all before `end` has been carried out, though a reply is missing.
#[cold]
pub(super) fn on_early_response<H: Host>(
    send: &mut SendState,
    context: &mut Context<'_, H>,
    packet: &Packet<'_>,
    end: Psn,
) -> Result<(), Fatal> {
    let header = &packet.header;
    let is_later = !send.gap.is_open() || send.executed.is_before(end);
    let is_new = match (header.kind, header.aeth.syndrome) {
        (Kind::Ack, Syndrome::Ack) => is_later,
        // The NAK must come again, once what is before it has.
        (Kind::Ack, _) => return on_gap(send, context, None),
        _ if send.resent_end.is_some() && !header.psn.is_before(end_of_oldest(send, context)) => {
            false
        }
        _ => context.host.keep(Role::Requester, packet),
    };
    if !is_new && !send.gap.is_open() {
        return on_gap(send, context, None);
    }
    if is_new {
        send.executed = if is_later { end } else { send.executed };
        (send.gap).on_early(context.now, header.psn, send.table.unacked());
    }
    Ok(())
}

fn has_gap(send: &SendState) -> bool {
    send.gap.is_open() && send.table.unacked().is_before(send.executed)
}

#[inline(never)]
fn end_of_oldest<H: Host>(send: &SendState, context: &mut Context<'_, H>) -> Psn {
    let oldest = send.table.oldest(context.host, context.qp.attributes.mtu);
    oldest.map_or(send.table.unacked(), |oldest| {
        oldest.first_psn.plus(oldest.psns)
    })
}

/// Drops the responses to all but the oldest request.
fn forget_later_responses<H: Host>(send: &mut SendState, context: &mut Context<'_, H>) {
    let (end, host) = (end_of_oldest(send, context), &mut *context.host);
    let is_own = |index: &u32| {
        (host.kept(Role::Requester, *index)).is_some_and(|kept| kept.psn.is_before(end))
    };
    let first = (0..u32::MAX).find(|index| !is_own(index)).unwrap_or(0);
    host.forget_kept(Role::Requester, first..u32::MAX);
    if end.is_before(send.executed) {
        send.executed = end;
    }
}

/// Returns how many of the first and of the last PSNs to ask for again, for a gap in the responses.
fn missing_responses<H: Host>(send: &mut SendState, context: &mut Context<'_, H>) -> (u32, u32) {
    forget_later_responses(send, context);
    let (end, sent, unacked) = (
        end_of_oldest(send, context),
        send.table.sent_psn(),
        send.table.unacked(),
    );
    let later = if end.is_before(sent) {
        sent.since(end)
    } else {
        0
    };
    // Each further round would cost all the later requests again.
    let gaps = if later == 0 { Gaps::Half } else { Gaps::All };
    let first = missing(
        context.host,
        Role::Requester,
        unacked,
        context.qp.attributes.mtu,
        gaps,
    );
    (first.unwrap_or(send.executed.since(unacked)), later)
}

#[cold]
fn expire_gap<H: Host>(send: &mut SendState, context: &mut Context<'_, H>) -> Result<(), Fatal> {
    let unacked = send.table.unacked();
    if !(send.gap).expire(context.host, Role::Requester, unacked, context.now) {
        return Ok(());
    }
    if !has_gap(send) {
        send.gap.close();
        return Ok(());
    }
    let wanted = missing_responses(send, context);
    send.gap.on_asked(context.now, unacked, wanted.0);
    on_gap(send, context, Some(wanted))
}

/// Goes back for a gap as [`go_back`] does, once however many packets reveal it.
#[cold]
pub(super) fn on_gap<H: Host>(
    send: &mut SendState,
    context: &mut Context<'_, H>,
    wanted: Option<(u32, u32)>,
) -> Result<(), Fatal> {
    if !send.recovery.on_gap(context.now) {
        return Ok(());
    }
    let is_new = on_loss(send, context);
    retry(send, context, Trigger::Gap, wanted)?;
    send.is_repairing = !is_new;
    Ok(())
}

/// Returns false if the window has been cut for these packets already.
fn on_loss<H: Host>(send: &mut SendState, context: &mut Context<'_, H>) -> bool {
    let is_new = send.recovery.on_loss(&send.table);
    if is_new {
        context.signal(Signal::Loss);
    }
    is_new
}

/// Goes back to the oldest packet that is not acknowledged, or fails its request if no retry is left.
fn retry<H: Host>(
    send: &mut SendState,
    context: &mut Context<'_, H>,
    trigger: Trigger,
    wanted: Option<(u32, u32)>,
) -> Result<(), Fatal> {
    let (attributes, psn) = (&context.qp.attributes, send.table.unacked());
    if let Err(status) = send.recovery.retry(attributes) {
        let tries = u32::from(attributes.retry_count).wrapping_add(1);
        context.host.diagnose(Diagnosis::NoAnswer(psn, tries));
        context.host.note(Stat::RetryExceeded);
        return Err(fail(context, status));
    }
    context
        .host
        .diagnose(Diagnosis::Retransmission(psn, trigger));
    go_back(send, context, wanted);
    Ok(())
}

/// Has so many of the first and of the last PSNs that are not acknowledged sent again, or else all.
fn go_back<H: Host>(
    send: &mut SendState,
    context: &mut Context<'_, H>,
    wanted: Option<(u32, u32)>,
) {
    send.resent_end = Some(send.table.next_psn());
    if send.gap.is_open() {
        forget_later_responses(send, context);
    }
    match wanted {
        Some((first, last)) => send.table.resend(first, last),
        None => send.table.rewind(),
    }
}

/// Completes the oldest request with an error.
pub(super) fn fail<H: Host>(context: &mut Context<'_, H>, status: Status) -> Fatal {
    context.host.complete_request(status);
    Fatal
}
