// SPDX-License-Identifier: GPL-2.0

//! The responder of an RC or UC QP: executes requests in PSN order, and acknowledges them.

use super::context::{Context, Fatal, Progress, Stalled};
use super::executor::{invalid, Message, Outcome, Refusal};
use super::replies::{Content, Replies, Reply, Sending};
use crate::host::{Diagnosis, Event, Host, Role, Stat};
use crate::recovery::{is_long_wait, missing, Gap, Gaps, KEEP_SPAN};
use crate::units::{Access, Deadline, Psn, MAX_MESSAGE};
use crate::wire::{Hint, Kind, Packet, Syndrome};
use crate::wqe::{Received, Status};
use core::ops::DerefMut;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Sequence {
    #[default]
    InOrder,
    /// A NAK has asked for the expected PSN, so later ones draw no other.
    AwaitingRetry,
    /// The same for an RNR NAK, after which none is kept either.
    NotReady,
    /// A request was refused. The QP fails once the NAK is out.
    Refused,
}

#[derive(Default)]
pub(super) struct Responder<R> {
    expected: Psn,
    /// The latest SEND or WRITE packet. An ACK never names a PSN that has a reply of its own.
    latest_data: Psn,
    msn: u32,
    sequence: Sequence,
    /// The RNR NAKs that have been sent for the expected PSN.
    rnr_naks: u8,
    message: Message,
    pub(super) replies: Replies<R>,
    gap: Gap,
    /// The ACK or NAK to send after the replies. A later one takes its place.
    pending_ack: Option<(Psn, Syndrome)>,
    /// How many packets the latest sequence NAK asks for.
    wanted: Hint,
    /// Whether the requester has said that it heeds that.
    is_selective: bool,
}

impl<R: DerefMut<Target = [Reply]>> Responder<R> {
    pub(super) fn expected(&self) -> Psn {
        self.expected
    }

    #[inline]
    pub(super) fn deadline(&self) -> Deadline {
        self.gap.deadline()
    }

    /// Whether it may have packets kept.
    #[inline]
    pub(super) fn has_gap(&self) -> bool {
        self.gap.is_open()
    }

    #[inline]
    pub(super) fn owes_ack(&self) -> bool {
        self.pending_ack.is_some()
    }

    pub(super) fn close_gap(&mut self) {
        self.gap.close();
    }

    pub(super) fn expect(&mut self, psn: Psn) {
        self.expected = psn;
        self.latest_data = psn.plus(u32::MAX);
    }

    pub(super) fn set_reply_slots(&mut self, slots: R) {
        self.replies = Replies::new(slots);
    }

    pub(super) fn receive<H: Host>(
        &mut self,
        context: &mut Context<'_, H>,
        packet: &Packet<'_>,
    ) -> Result<Result<(), Fatal>, Stalled> {
        if context.is_reliable() {
            self.receive_reliable(context, packet).map(Ok)
        } else {
            self.receive_unreliable(context, packet)
        }
    }

    fn receive_reliable<H: Host>(
        &mut self,
        context: &mut Context<'_, H>,
        packet: &Packet<'_>,
    ) -> Result<(), Stalled> {
        let header = &packet.header;
        if self.sequence == Sequence::Refused {
            return Ok(());
        }
        if header.psn != self.expected {
            self.out_of_order(context, packet);
            return Ok(());
        }

        if self.sequence == Sequence::AwaitingRetry {
            self.on_retry(context.host, packet.hint);
        }
        let has_slot = matches!(header.kind, Kind::Send | Kind::Write) || self.replies.has_room();
        let outcome = match has_slot || self.replies.is_next_part(header, context.qp.attributes.mtu)
        {
            true => self.message.execute(context, packet),
            false => Err(invalid(
                context.host,
                Diagnosis::NoReplySlot(self.replies.capacity()),
            )),
        };
        if outcome.is_ok() && header.position.ends() {
            self.msn = self.msn.wrapping_add(1);
        }
        match outcome {
            Ok(Outcome::Stored) => {
                self.latest_data = header.psn.plus(packet.psns().wrapping_sub(1));
                if header.ack_request || self.pending_ack.is_some() {
                    self.pending_ack = Some((self.latest_data, Syndrome::Ack));
                }
                self.accept(context, packet.psns());
            }
            Ok(Outcome::Reply(content)) => {
                let psns = content.psns(context.qp.attributes.mtu);
                match content {
                    Content::Data(range) if !has_slot => self.replies.extend(range, psns),
                    _ => self.replies.add(content, header.psn, psns, self.msn),
                }
                // The reply acknowledges all that came before.
                self.pending_ack = None;
                self.accept(context, psns);
            }
            Err(Refusal::Stalled) => return Err(Stalled),
            Err(refusal) => self.refuse(context, header.psn, refusal),
        }
        Ok(())
    }

    /// Takes note that the packet which a NAK asked for has come. A requester that has gone back must
    /// not get an ACK for what it has yet to send again: rxe then hangs.
    #[cold]
    fn on_retry(&mut self, host: &mut impl Host, hint: Hint) {
        self.is_selective |= hint.has(Hint::IS_SELECTIVE);
        if !self.is_selective {
            host.forget_kept(Role::Responder, 0..u32::MAX);
            self.gap.close();
        }
    }

    #[inline]
    fn accept<H: Host>(&mut self, context: &mut Context<'_, H>, psns: u32) {
        self.expected = self.expected.plus(psns);
        (self.sequence, self.rnr_naks) = (Sequence::InOrder, 0);
        if self.gap.is_open() {
            let is_ahead = context.host.kept(Role::Responder, 0).is_some();
            self.gap.on_progress(context.now, self.expected, is_ahead);
        }
    }

    /// Keeps a packet that has come early, and returns whether any is kept.
    fn keep<H: Host>(&mut self, context: &mut Context<'_, H>, packet: &Packet<'_>) -> bool {
        let psn = packet.header.psn;
        if self.sequence == Sequence::NotReady || psn.since(self.expected) > KEEP_SPAN {
            return false;
        }
        if context.host.keep(Role::Responder, packet) {
            if !self.gap.is_open() {
                context.host.note(Stat::OutOfSequence);
            }
            self.gap.on_early(context.now, psn, self.expected);
        }
        self.gap.is_open()
    }

    fn diagnose(&self, host: &mut impl Host, found: Psn) {
        host.diagnose(Diagnosis::OutOfSequence {
            found,
            expected: self.expected,
            is_first: self.msn == 0 && self.message == Message::None && self.rnr_naks == 0,
        });
    }

    /// Asks for the expected PSN, unless that has been done. With no count, it is for all from there on.
    fn ask<H: Host>(&mut self, context: &mut Context<'_, H>, wanted: Hint) {
        if self.sequence == Sequence::InOrder {
            if !self.gap.is_open() {
                context.host.note(Stat::OutOfSequence);
            }
            (self.sequence, self.wanted) = (Sequence::AwaitingRetry, wanted);
            self.pending_ack = Some((self.expected, Syndrome::SequenceError));
        }
    }

    #[cold]
    fn expire_gap<H: Host>(&mut self, context: &mut Context<'_, H>) {
        if !self
            .gap
            .expire(context.host, Role::Responder, self.expected, context.now)
        {
            return;
        }
        let mtu = context.qp.attributes.mtu;
        match missing(
            context.host,
            Role::Responder,
            self.expected,
            mtu,
            Gaps::Half,
        ) {
            Some(psns) => {
                let wanted = Hint::resend(psns);
                (self.gap).on_asked(context.now, self.expected, wanted.psns().unwrap_or(psns));
                if let Some(first) = context.host.kept(Role::Responder, 0).map(|first| first.psn) {
                    self.diagnose(context.host, first);
                }
                self.ask(context, wanted);
            }
            None => self.gap.close(),
        }
    }

    #[cold]
    fn out_of_order<H: Host>(&mut self, context: &mut Context<'_, H>, packet: &Packet<'_>) {
        let header = &packet.header;
        let is_duplicate = header.psn.is_before(self.expected);
        if !is_duplicate && self.keep(context, packet) {
            return;
        }
        self.diagnose(context.host, header.psn);
        if is_duplicate {
            context.host.note(Stat::DuplicateRequest);
            self.is_selective |= packet.hint.has(Hint::IS_SELECTIVE);
            self.gap.on_duplicate(context.now, header.psn);
            let attributes = &context.qp.attributes;
            match header.kind {
                // Such a requester sends a range again, and asks for an ACK at its end.
                Kind::Send | Kind::Write if self.is_selective && !header.ack_request => {}
                // A duplicate is acknowledged again and not executed (IBA C9-105).
                Kind::Send | Kind::Write => {
                    self.pending_ack
                        .get_or_insert((self.latest_data, Syndrome::Ack));
                }
                // A duplicate READ names its own range, so it needs the right as much as a new one.
                Kind::Read if !attributes.access.allows(Access::REMOTE_READ) => {}
                Kind::Read => self.read_again(context, packet),
                _ => self.replies.replay(header),
            }
        } else {
            self.ask(context, Hint::default());
        }
    }

    /// Answers a duplicate READ. A requester need not cut its retry as it cut the first attempt, so
    /// this may end sooner than that did, or go on into PSNs that are new.
    fn read_again<H: Host>(&mut self, context: &mut Context<'_, H>, packet: &Packet<'_>) {
        let (header, mtu) = (&packet.header, context.qp.attributes.mtu);
        let psns = mtu.packets_for(header.remote.length);
        self.replies.on_duplicate_read(context, packet);
        let new = psns.saturating_sub(self.expected.since(header.psn));
        if header.remote.length > MAX_MESSAGE || (new != 0 && self.message != Message::None) {
            return;
        }
        if new != 0
            && (context
                .host
                .check_remote(header.remote, Access::REMOTE_READ))
            .is_err()
        {
            return self.refuse(context, self.expected, Refusal::Access);
        }
        if self.replies.read_again(packet, mtu, new != 0) && new != 0 {
            self.pending_ack = None;
            self.accept(context, new);
        }
    }

    /// Queues the NAK for `refusal`, and tells this side's owner by a completion or an event.
    fn refuse<H: Host>(&mut self, context: &mut Context<'_, H>, psn: Psn, refusal: Refusal) {
        let host = &mut *context.host;
        self.sequence = Sequence::Refused;
        host.forget_kept(Role::Responder, 0..u32::MAX);
        self.gap.close();
        let syndrome = match refusal {
            Refusal::NotReady | Refusal::Stalled => {
                self.rnr_naks = self.rnr_naks.saturating_add(1);
                if is_long_wait(self.rnr_naks, context.qp.attributes.min_rnr_timer) {
                    host.diagnose(Diagnosis::NoReceive);
                }
                host.note(Stat::RnrNakSent);
                self.sequence = Sequence::NotReady;
                Syndrome::Rnr(context.qp.attributes.min_rnr_timer)
            }
            Refusal::Invalid => {
                host.note(Stat::InvalidRequest);
                host.raise(Event::InvalidRequest);
                Syndrome::InvalidRequest
            }
            Refusal::Access => {
                host.note(Stat::AccessViolation);
                host.raise(Event::AccessViolation);
                Syndrome::AccessError
            }
            Refusal::AccessWithReceive => {
                host.note(Stat::AccessViolation);
                host.complete_receive(&Received {
                    by_write: true,
                    ..Received::failed(Status::LocalProtection)
                });
                Syndrome::AccessError
            }
            Refusal::TooLong => {
                host.note(Stat::InvalidRequest);
                host.complete_receive(&Received::failed(Status::LocalLength));
                Syndrome::InvalidRequest
            }
            Refusal::BadBuffer => {
                host.complete_receive(&Received::failed(Status::LocalProtection));
                Syndrome::OperationError
            }
        };
        self.pending_ack = Some((psn, syndrome));
    }

    /// UC has no way to ask again, so whatever goes wrong drops the message and keeps the receive.
    fn receive_unreliable<H: Host>(
        &mut self,
        context: &mut Context<'_, H>,
        packet: &Packet<'_>,
    ) -> Result<Result<(), Fatal>, Stalled> {
        let header = &packet.header;
        if header.psn != self.expected {
            context.host.note(Stat::OutOfSequence);
        }
        if header.psn != self.expected || header.position.starts() {
            self.message = Message::None;
        }

        if header.position.starts() || self.message != Message::None {
            if let Err(refusal) = self.message.execute(context, packet) {
                let stat = match refusal {
                    Refusal::Stalled => return Err(Stalled),
                    Refusal::BadBuffer => {
                        let failed = Received::failed(Status::LocalProtection);
                        context.host.complete_receive(&failed);
                        return Ok(Err(Fatal));
                    }
                    Refusal::NotReady => {
                        context.host.diagnose(Diagnosis::NoReceive);
                        Stat::NoReceive
                    }
                    Refusal::Invalid | Refusal::TooLong => Stat::InvalidRequest,
                    Refusal::Access | Refusal::AccessWithReceive => Stat::AccessViolation,
                };
                context.host.note(stat);
                self.message = Message::None;
            }
        }
        self.expected = header.psn.plus(packet.psns());
        Ok(Ok(()))
    }

    /// Sends the replies that are owed, and then the ACK or NAK.
    pub(super) fn run<H: Host>(
        &mut self,
        context: &mut Context<'_, H>,
        budget: u32,
    ) -> Result<Progress, Fatal> {
        if self.gap.is_open() {
            self.expire_gap(context);
        }
        match self.replies.send(context, budget) {
            Sending::Done => {}
            Sending::Paused(progress) => return Ok(progress),
            Sending::Denied(psn) => self.refuse(context, psn, Refusal::Access),
        }
        if let Some((psn, syndrome)) = self.pending_ack {
            let hint = match syndrome {
                Syndrome::SequenceError => self.wanted,
                _ => Hint::default(),
            };
            if context.send_ack(psn, (syndrome, hint), self.msn).is_err() {
                return Ok(Progress::Idle);
            }
            self.pending_ack = None;
        }
        match self.sequence {
            Sequence::Refused => Err(Fatal),
            _ => Ok(Progress::Idle),
        }
    }
}
