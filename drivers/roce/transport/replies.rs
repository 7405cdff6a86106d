// SPDX-License-Identifier: GPL-2.0

//! The responder's record of its latest READs, atomics and flushes: the replies that are still to
//! be sent, and those that a duplicate request may ask for again.

use super::context::{Context, Progress, Shared};
use crate::host::{Fault, Host, Tally, TxError};
use crate::units::{Mtu, Psn, MAX_MESSAGE};
use crate::wire::{Aeth, Header, Hint, Kind, Packet, PacketRun, Reth, Source, Syndrome};
use core::ops::DerefMut;

/// What a reply says.
#[derive(Clone, Copy, Debug)]
pub(super) enum Content {
    /// The bytes of a range, read as they are sent. An empty one answers a FLUSH or ATOMIC WRITE.
    Data(Reth),
    /// The value that an atomic found.
    Original(u64),
}

impl Content {
    pub(super) fn psns(self, mtu: Mtu) -> u32 {
        match self {
            Self::Data(range) => mtu.packets_for(range.length),
            Self::Original(_) => 1,
        }
    }
}

impl Default for Content {
    fn default() -> Self {
        Self::Data(Reth::default())
    }
}

/// The responder's resource for one READ, atomic or FLUSH.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reply {
    content: Content,
    /// On an XRC QP, the SRQ in whose protection domain `content` is read.
    srq: u32,
    /// The PSN at which `content` starts. A retried READ moves it.
    psn: Psn,
    /// The PSN after the last, and how many the request took.
    end: Psn,
    psns: u32,
    msn: u32,
    /// The packets from `psn` on that have been sent, and those that are still to be.
    sent: u32,
    unsent: u32,
    /// Whether it has been asked for again.
    replayed: bool,
}

impl Reply {
    /// Returns up to `budget` of its packets that are still to be sent.
    #[inline]
    fn run(&self, qp: &Shared, budget: u32) -> PacketRun {
        let mtu = qp.attributes.mtu;
        let mut header = qp.header(self.psn.plus(self.sent));
        header.aeth = Aeth {
            syndrome: Syndrome::Ack,
            msn: self.msn,
        };
        match self.content {
            Content::Original(operand) => PacketRun::bare(
                Header {
                    kind: Kind::AtomicAck,
                    operand,
                    ..header
                },
                qp.is_xrc(),
            ),
            Content::Data(range) => {
                let rest = range.skip(mtu.bytes_in(self.sent));
                header.kind = Kind::ReadResponse;
                PacketRun {
                    mtu,
                    skipped: self.sent,
                    remaining: rest.length,
                    count: self.unsent.min(budget),
                    source: Source::Remote(rest),
                    ..PacketRun::bare(header, qp.is_xrc())
                }
            }
        }
    }
}

/// How far sending got.
pub(super) enum Sending {
    Done,
    Paused(Progress),
    /// The memory for the response with this PSN may no longer be read by the peer. That reply and
    /// all after it are given up.
    Denied(Psn),
}

/// A ring of replies, in the order of their requests.
#[derive(Default)]
pub(super) struct Replies<R> {
    slots: R,
    /// The slot to fill next.
    next: usize,
    /// Only the latest this many can have packets to send.
    open: usize,
    /// The PSN after the latest packet sent, and how many consecutive ones lead up to it since the
    /// latest sign of congestion.
    sent_end: Psn,
    streak: u32,
    /// Whether the requester has said that it has a window for the responses.
    has_window: bool,
}

impl<R: DerefMut<Target = [Reply]>> Replies<R> {
    pub(super) fn new(slots: R) -> Self {
        Self {
            slots,
            next: 0,
            open: 0,
            sent_end: Psn::default(),
            streak: 0,
            has_window: false,
        }
    }

    /// The reply that was added `age` ago; the latest has age one.
    fn at(&mut self, age: usize) -> Option<&mut Reply> {
        let len = self.slots.len();
        let index = (self.next.checked_add(len)?.checked_sub(age)?).checked_rem(len)?;
        self.slots.get_mut(index)
    }

    /// Whether a new reply would find a slot. A requester that keeps to its limit has had the
    /// oldest reply, so a replay of that one can be given up.
    pub(super) fn has_room(&self) -> bool {
        (self.slots.get(self.next)).is_some_and(|oldest| oldest.replayed || oldest.unsent == 0)
    }

    pub(super) fn capacity(&self) -> u32 {
        self.slots.len() as u32
    }

    pub(super) fn add(&mut self, (content, srq): (Content, u32), psn: Psn, psns: u32, msn: u32) {
        let len = self.slots.len();
        if let Some(slot) = self.slots.get_mut(self.next) {
            *slot = Reply {
                content,
                srq,
                psn,
                end: psn.plus(psns),
                psns,
                msn,
                unsent: psns,
                ..Reply::default()
            };
            self.next = self.next.wrapping_add(1).checked_rem(len).unwrap_or(0);
            self.open = self.open.saturating_add(1).min(len);
        }
    }

    /// Finds the reply that took `psn`, and its age.
    fn find(&mut self, psn: Psn) -> Option<(usize, &mut Reply)> {
        let took_psn = |reply: &mut Reply| (1..=reply.psns).contains(&reply.end.since(psn));
        let age = (1..=self.slots.len()).find(|age| self.at(*age).is_some_and(took_psn))?;
        Some((age, self.at(age)?))
    }

    /// Whether `request` is the next part of the latest READ. That needs no slot, so that a requester
    /// which cuts a READ is never refused where one that does not would be answered.
    #[cold]
    pub(super) fn is_next_part(&mut self, request: &Packet<'_>, mtu: Mtu) -> bool {
        let (srq, request) = (request.xrc.unwrap_or(0), &request.header);
        let (Some(&mut latest), next) = (self.at(1), request.remote) else {
            return false;
        };
        let Content::Data(range) = latest.content else {
            return false;
        };
        (request.kind, request.psn, srq) == (Kind::Read, latest.end, latest.srq)
            && range.length == mtu.bytes_in(latest.end.since(latest.psn))
            && (next.key, next.address) == (range.key, range.skip(range.length).address)
            && (1..=MAX_MESSAGE.saturating_sub(range.length)).contains(&next.length)
    }

    /// Adds that part, of `psns` packets, to the latest reply.
    #[cold]
    pub(super) fn extend(&mut self, part: Reth, psns: u32) {
        if let Some(latest) = self.at(1) {
            if let Content::Data(range) = &mut latest.content {
                range.length = range.length.wrapping_add(part.length);
            }
            (latest.end, latest.psns) = (latest.end.plus(psns), latest.psns.wrapping_add(psns));
            latest.unsent = latest.unsent.wrapping_add(psns);
        }
    }

    /// Slows the responses down for a CNP, unless the requester does that or none has been sent since
    /// the last. Returns whether the CNP can be for a response.
    pub(super) fn on_cnp<H>(&mut self, context: &mut Context<'_, H>, hint: Hint) -> bool {
        self.has_window |= hint.has(Hint::HAS_WINDOW);
        if core::mem::take(&mut self.streak) != 0 && !self.has_window {
            context.qp.throttle.on_cnp(context.now);
        }
        self.at(1).is_some_and(|latest| latest.psns != 0)
    }

    /// Does the same for a READ that has come again. Of all that come for one loss, only the first is
    /// behind what has been sent since.
    pub(super) fn on_duplicate_read<H>(&mut self, context: &mut Context<'_, H>, read: &Packet<'_>) {
        self.has_window |= read.hint.has(Hint::HAS_WINDOW);
        let psn = read.header.psn;
        if self.streak != 0 && !self.has_window && psn.is_before(self.sent_end) {
            // rxe notices a gap only when its READ ends, however short the round trip.
            let (sent_end, end) = (self.sent_end, self.find(psn).map(|(_, reply)| reply.end));
            let noticed = end.filter(|end| !sent_end.is_before(*end)).unwrap_or(psn);
            let behind = core::mem::take(&mut self.streak).min(sent_end.since(noticed));
            context.qp.throttle.on_loss(context.now, behind);
        }
    }

    /// Queues again the first answer to a duplicate atomic or FLUSH, if it is still on record.
    pub(super) fn replay(&mut self, request: &Header) {
        if let Some((age, reply)) = self.find(request.psn).filter(|(_, reply)| reply.psns == 1) {
            (reply.psn, reply.unsent, reply.sent) = (request.psn, 1, 0);
            reply.replayed = true;
            self.open = self.open.max(age);
        }
    }

    /// Queues the `psns` packets that a duplicate READ now asks for, and says whether it starts in a
    /// READ that is still on record. If it `is_longer` than all that has been asked, the record grows.
    pub(super) fn read_again(&mut self, request: &Packet<'_>, mtu: Mtu, is_longer: bool) -> bool {
        let (has_window, srq) = (request.hint.has(Hint::HAS_WINDOW), request.xrc.unwrap_or(0));
        let request = &request.header;
        let (mut range, mut psns) = (request.remote, mtu.packets_for(request.remote.length));
        let is_read = |(_, reply): &(usize, &mut Reply)| matches!(reply.content, Content::Data(_));
        let Some((age, reply)) = self.find(request.psn).filter(is_read) else {
            return false;
        };
        if is_longer {
            (reply.end, reply.psns) = (request.psn.plus(psns), psns);
        }
        // A requester that has a window still waits for the rest.
        if let (Content::Data(whole), true) = (reply.content, has_window && reply.unsent != 0) {
            let skipped = request.psn.since(reply.psn);
            let rest = whole.skip(mtu.bytes_in(skipped.min(reply.sent)));
            if skipped <= reply.sent && rest.length > range.length {
                (range, psns) = (rest, mtu.packets_for(rest.length));
            }
        }
        (reply.content, reply.srq) = (Content::Data(range), srq);
        (reply.psn, reply.unsent, reply.sent) = (request.psn, psns, 0);
        reply.replayed = true;
        self.open = self.open.max(age);
        true
    }

    /// Returns the reply of that age, if it has packets to send.
    #[inline]
    fn unsent(&mut self, age: usize) -> Option<&Reply> {
        self.at(age)
            .filter(|reply| reply.unsent != 0)
            .map(|reply| &*reply)
    }

    #[inline]
    fn advance(&mut self, age: usize, packets: u32) {
        if let Some(reply) = self.at(age) {
            reply.sent = reply.sent.saturating_add(packets);
            reply.unsent = reply.unsent.saturating_sub(packets);
        }
    }

    pub(super) fn send<H: Host>(
        &mut self,
        context: &mut Context<'_, H>,
        mut budget: u32,
    ) -> Sending {
        while self.open != 0 {
            let Some(&reply) = self.unsent(self.open) else {
                self.open = self.open.saturating_sub(1);
                continue;
            };
            if budget == 0 {
                return Sending::Paused(Progress::More);
            }
            let limit = match self.has_window {
                true => budget,
                false => context.qp.throttle.limit(context.now).min(budget),
            };
            if limit == 0 {
                return Sending::Paused(Progress::Idle);
            }
            // If the SRQ has gone, so has its protection domain, and the host denies the memory.
            if context.qp.is_xrc() {
                context.host.select_srq(reply.srq);
            }
            let run = reply.run(context.qp, limit);
            let next_age = self.open.wrapping_sub(1);
            let sent = context.transmit(&run, |context, batch| {
                // The next reply may share the batch if all of this one is in it.
                let room = limit.saturating_sub(run.count);
                if next_age != 0 && room != 0 && batch.packets() == run.count {
                    if let Some(next) = self.unsent(next_age).filter(|next| next.srq == reply.srq) {
                        // A reply that cannot be pushed meets its error again when it is first.
                        let _ = context.host.push(batch, &next.run(context.qp, room));
                    }
                }
            });
            match sent {
                Ok(sent) => {
                    self.advance(self.open, sent.min(run.count));
                    if sent > run.count {
                        self.advance(next_age, sent.wrapping_sub(run.count));
                    }
                    if reply.replayed {
                        context
                            .host
                            .tally(Tally::Retransmitted, sent.min(run.count));
                    }
                    let streak = if run.header.psn == self.sent_end {
                        self.streak
                    } else {
                        0
                    };
                    (self.sent_end, self.streak) =
                        (run.header.psn.plus(sent), streak.saturating_add(sent));
                    context.qp.throttle.on_sent(context.now, sent);
                    budget = budget.saturating_sub(sent);
                }
                // A stray duplicate can outlive the region that it read, through no one's fault.
                // So the QP carries on, and only a requester that still waits acts on the NAK.
                Err(TxError::Fault(Fault::Denied)) if reply.replayed => {
                    self.advance(self.open, u32::MAX);
                    let _ = context.send_ack(
                        run.header.psn,
                        (Syndrome::AccessError, Hint::default()),
                        reply.msn,
                    );
                    budget = budget.saturating_sub(1);
                }
                Err(TxError::Fault(Fault::Denied)) => {
                    self.open = 0;
                    return Sending::Denied(run.header.psn);
                }
                Err(_) => return Sending::Paused(Progress::Idle),
            }
        }
        Sending::Done
    }
}
