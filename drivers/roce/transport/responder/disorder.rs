// SPDX-License-Identifier: GPL-2.0

//! What a responder does with requests that come early or come again.

use super::super::context::Context;
use super::super::executor::{Message, Refusal};
use super::super::replies::Reply;
use super::{Responder, Sequence};
use crate::host::{Diagnosis, Host, Role, Stat};
use crate::recovery::{missing, Gaps, KEEP_SPAN};
use crate::units::{Access, Psn, MAX_MESSAGE};
use crate::wire::{Hint, Kind, Packet, Syndrome};
use core::ops::DerefMut;

impl<R: DerefMut<Target = [Reply]>> Responder<R> {
    /// Takes note that the packet which a NAK asked for has come. A requester that has gone back must
    /// not get an ACK for what it has yet to send again: rxe then hangs.
    #[cold]
    pub(super) fn on_retry(&mut self, host: &mut impl Host, hint: Hint) {
        self.is_selective |= hint.has(Hint::IS_SELECTIVE);
        if !self.is_selective {
            host.forget_kept(Role::Responder, 0..u32::MAX);
            self.gap.close();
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
    pub(super) fn expire_gap<H: Host>(&mut self, context: &mut Context<'_, H>) {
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
    pub(super) fn out_of_order<H: Host>(
        &mut self,
        context: &mut Context<'_, H>,
        packet: &Packet<'_>,
    ) {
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
        if let Some(srq) = packet.xrc.filter(|_| new != 0) {
            context.host.select_srq(srq);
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
}
