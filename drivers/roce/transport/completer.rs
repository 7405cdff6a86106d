// SPDX-License-Identifier: GPL-2.0

//! The completer: matches responses to the WQE table, and completes requests in order.

use super::context::{Context, Fatal, Stalled};
use super::loss::{self, fail};
use super::send_state::SendState;
use crate::host::{Diagnosis, Fault, Host, Role, Stat, Trigger};
use crate::recovery::{is_long_wait, RNR_RETRY_FOR_EVER};
use crate::units::{Mtu, Psn};
use crate::wire::{Data, Kind, Packet, Position, Syndrome};
use crate::wqe::{CompletesOn, Operation, Status, WqeState};

/// Handles an ACK, a NAK or a reply.
pub(super) fn receive<H: Host>(
    send: &mut SendState,
    context: &mut Context<'_, H>,
    packet: &Packet<'_>,
) -> Result<Result<(), Fatal>, Stalled> {
    let header = &packet.header;
    if header.psn.since(send.table.unacked()) >= send.table.outstanding() {
        // It is a duplicate, or is left over from an earlier connection. A responder repeats its
        // latest ACK to announce new credits.
        if let (Kind::Ack, Some(code)) = (header.kind, packet.credits) {
            if header.psn.plus(1) == send.table.unacked() {
                send.credits.on_ack(code);
            }
        }
        if header.kind != Kind::Ack {
            send.gap.on_duplicate(context.now, header.psn);
        }
        return Ok(Ok(()));
    }

    // Each response acknowledges all that came before it, and an ACK its own PSN as well.
    let is_ack = header.kind == Kind::Ack && header.aeth.syndrome == Syndrome::Ack;
    let end = header.psn.plus(is_ack.into());
    if end != send.table.unacked() {
        if let Err(fatal) = acknowledge(send, context, end) {
            return Ok(Err(fatal));
        }
    }
    if send.table.unacked() != end {
        // It is for a later request than one whose reply has not come, so that reply is late or lost.
        return Ok(loss::on_early_response(send, context, packet, end));
    }

    if let Some(code) = packet.credits {
        send.credits.on_ack(code);
    }
    Ok(match header.aeth.syndrome {
        Syndrome::Ack if is_ack => Ok(()),
        Syndrome::Ack => return accept_reply(send, context, packet),
        Syndrome::Rnr(code) => on_rnr_nak(send, context, code),
        Syndrome::SequenceError => {
            context.host.note(Stat::SequenceNakReceived);
            send.peer_keeps |= packet.hint.psns().is_some();
            loss::on_gap(send, context, packet.hint.psns().map(|psns| (psns, 0)))
        }
        Syndrome::InvalidRequest => Err(fail(context, Status::RemoteInvalidRequest)),
        Syndrome::AccessError => Err(fail(context, Status::RemoteAccess)),
        Syndrome::OperationError => Err(fail(context, Status::RemoteOperation)),
    })
}

/// Takes every PSN before `end` as acknowledged, but stops at a request that needs a reply. Local
/// requests complete, and a request that could not be sent fails, as each becomes the oldest.
pub(super) fn acknowledge<H: Host>(
    send: &mut SendState,
    context: &mut Context<'_, H>,
    end: Psn,
) -> Result<(), Fatal> {
    let before = send.table.unacked();
    loop {
        if let Some((0, status)) = send.failure {
            return Err(fail(context, status));
        }
        let Some(oldest) = send.table.oldest(context.host, context.qp.attributes.mtu) else {
            break;
        };
        let psns = match (oldest.completes_on, end.since(send.table.unacked())) {
            (CompletesOn::Nothing, _) => 0,
            (CompletesOn::Ack, psns @ 1..) => psns,
            _ => break,
        };
        advance_oldest(send, context, &oldest, psns);
    }
    // One ACK can complete dozens of requests, and restarts the timers once.
    if send.table.unacked() != before {
        on_progress(send, context, before);
    }
    Ok(())
}

/// Completes the oldest requests for as long as they wait for no response.
#[inline]
pub(super) fn complete_unsent<H: Host>(
    send: &mut SendState,
    context: &mut Context<'_, H>,
) -> Result<(), Fatal> {
    acknowledge(send, context, send.table.unacked())
}

/// Takes note that PSNs have been acknowledged since `before` was the oldest that was not.
#[inline]
fn on_progress<H: Host>(send: &mut SendState, context: &mut Context<'_, H>, before: Psn) {
    if context.is_reliable() {
        let rtt_ns = (send.recovery).on_ack(&mut send.table, &context.qp.attributes, context.now);
        (send.resent_end).take_if(|end| !send.table.unacked().is_before(*end));
        (context.qp.window).on_ack(send.table.unacked().since(before), rtt_ns);
    }
}

/// Takes as acknowledged what the responses beyond a gap imply, now that the gap has shrunk.
#[cold]
fn follow_gap<H: Host>(send: &mut SendState, context: &mut Context<'_, H>) -> Result<(), Fatal> {
    let is_executed = |send: &SendState| send.table.unacked().is_before(send.executed);
    let end = if is_executed(send) {
        send.executed
    } else {
        send.table.unacked()
    };
    acknowledge(send, context, end)?;
    let is_ahead = is_executed(send) || context.host.kept(Role::Requester, 0).is_some();
    (send.gap).on_progress(context.now, send.table.unacked(), is_ahead);
    Ok(())
}

/// Takes up to `psns` more PSNs of the `oldest` request as done, and completes it if none is left.
#[inline]
fn advance_oldest<H: Host>(
    send: &mut SendState,
    context: &mut Context<'_, H>,
    oldest: &WqeState,
    psns: u32,
) {
    if send.table.acknowledge(oldest, psns) {
        send.credits.on_completion(context.host);
        context.host.complete_request(Status::Success);
        send.failure = (send.failure).and_then(|(index, why)| Some((index.checked_sub(1)?, why)));
    }
}

/// Where the data of `packet` belongs, if it is the next of a READ that has had some, and not the last.
#[inline]
pub(super) fn inner_offset(
    send: &SendState,
    host: &mut impl Host,
    mtu: Mtu,
    packet: &Packet<'_>,
) -> Option<u32> {
    let (header, table) = (&packet.header, &send.table);
    let is_next = (header.kind, header.position, header.psn)
        == (Kind::ReadResponse, Position::Middle, table.unacked())
        && packet.length() == mtu.bytes_in(packet.psns())
        && table.is_oldest_partly_acked();
    is_next.then_some(())?;
    let (oldest, request) = (table.oldest(host, mtu)?, host.request(0)?);
    let offset = mtu.bytes_in(header.psn.since(oldest.first_psn));
    let is_inside = request.length.saturating_sub(offset) > packet.length();
    (matches!(request.operation, Operation::Read { .. }) && is_inside).then_some(offset)
}

/// Takes the next packet of the reply to the oldest request.
fn accept_reply<H: Host>(
    send: &mut SendState,
    context: &mut Context<'_, H>,
    packet: &Packet<'_>,
) -> Result<Result<(), Fatal>, Stalled> {
    let mtu = context.qp.attributes.mtu;
    let oldest = send.table.oldest(context.host, mtu);
    let (Some(oldest), Some(request)) = (oldest, context.host.request(0)) else {
        return Ok(Ok(()));
    };
    let offset = mtu.bytes_in(packet.header.psn.since(oldest.first_psn));
    let left = request.length.saturating_sub(offset);
    let (full, ends) = (mtu.bytes_in(packet.psns()), packet.header.position.ends());

    // A response may start or end at any packet before the last, since a READ can be asked for in parts.
    let stored = match (request.operation, packet.header.kind) {
        (Operation::Read { .. }, Kind::ReadResponse)
            if packet.length() == left.min(full) && (ends || left > full) =>
        {
            context.host.write_response(offset, packet.data())
        }
        (Operation::Atomic { .. }, Kind::AtomicAck) => {
            let original = packet.header.operand.to_ne_bytes();
            context.host.write_response(0, Data::Bytes(&original))
        }
        (Operation::AtomicWrite { .. } | Operation::Flush { .. }, Kind::ReadResponse)
            if packet.length() == 0 =>
        {
            Ok(())
        }
        (_, kind) => {
            (context.host).diagnose(Diagnosis::BadResponse(kind, packet.length()));
            return Ok(Err(fail(context, Status::BadResponse)));
        }
    };
    match stored {
        Ok(()) => {
            advance_oldest(send, context, &oldest, packet.psns());
            on_progress(send, context, packet.header.psn);
            Ok(match send.gap.is_open() {
                true => follow_gap(send, context),
                false if send.table.is_oldest_partly_acked() => Ok(()),
                false => complete_unsent(send, context),
            })
        }
        Err(Fault::Denied) => Ok(Err(fail(context, Status::LocalProtection))),
        Err(Fault::Absent) => Err(Stalled),
    }
}

fn on_rnr_nak<H: Host>(
    send: &mut SendState,
    context: &mut Context<'_, H>,
    code: u8,
) -> Result<(), Fatal> {
    context.host.note(Stat::RnrNakReceived);
    let attributes = &context.qp.attributes;
    let waiting = (send.recovery).on_rnr_nak(&mut send.table, attributes, context.now, code);
    let (limit, (_, naks)) = (attributes.rnr_retry, send.recovery.retries());
    if let Err(status) = waiting {
        context.host.diagnose(Diagnosis::RnrRetryExceeded(limit));
        context.host.note(Stat::RnrRetryExceeded);
        return Err(fail(context, status));
    }
    (context.host).diagnose(Diagnosis::Retransmission(
        send.table.unacked(),
        Trigger::RnrNak,
    ));
    if limit == RNR_RETRY_FOR_EVER && is_long_wait(naks, code) {
        context.host.diagnose(Diagnosis::PeerNotReady);
    }
    Ok(())
}
