// SPDX-License-Identifier: GPL-2.0

//! The responder of an RC, XRC or UC QP: executes requests in PSN order, and acknowledges them.

mod disorder;

use super::context::{Context, Fatal, Progress, Stalled};
use super::executor::{invalid, Message, Outcome, Refusal};
use super::replies::{Content, Replies, Reply, Sending};
use crate::host::{Diagnosis, Event, Host, Role, Stat};
use crate::recovery::{is_long_wait, Gap};
use crate::units::{Deadline, Psn};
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
    /// The SRQ of the latest XRC request.
    srq: u32,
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

    pub(super) fn srq(&self) -> u32 {
        self.srq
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
        let outcome = match has_slot || self.replies.is_next_part(packet, context.qp.attributes.mtu)
        {
            true => self
                .select_srq(context.host, packet)
                .and_then(|()| self.message.execute(context, packet)),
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
                    _ => self
                        .replies
                        .add((content, self.srq), header.psn, psns, self.msn),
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

    /// Has the host use the SRQ that an XRC request names.
    #[inline(always)]
    fn select_srq(&mut self, host: &mut impl Host, packet: &Packet<'_>) -> Result<(), Refusal> {
        let Some(found) = packet.xrc else {
            return Ok(());
        };
        // A first packet that has stalled may have taken a receive already.
        if found != self.srq && (self.message != Message::None || host.holds_receive()) {
            let first = self.srq;
            return Err(invalid(host, Diagnosis::SrqChanged { first, found }));
        }
        self.srq = found;
        match host.select_srq(found) {
            true => Ok(()),
            false => Err(invalid(host, Diagnosis::NoSrq(found))),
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
