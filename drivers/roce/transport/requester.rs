// SPDX-License-Identifier: GPL-2.0

//! The requester: walks the send queue and sends each request in its turn.
//!
//! It keeps no record for each request. PSNs follow from lengths, so knowing where the oldest
//! request starts is enough both to go back to it and to tell what an ACK covers.

use super::prober::Prober;
use super::{segmenter, Broken, Context, Progress};
use crate::wire::{Train, ACK_INTERVAL};
use crate::{Attributes, Fault, Host, Incident, Instant, Operation, Psn, Request, Status, Unsent};

/// The most PSNs that may be unacknowledged when a SEND or WRITE packet goes out.
const WINDOW: u32 = 256;

/// The same for the responses that READs ask for. It keeps well inside half the PSN space.
const READ_WINDOW: u32 = 1 << 22;

/// The shortest wait for an ACK. Below this, the scheduler would cause most timeouts.
const SHORTEST_TIMEOUT_NS: u64 = 4_000_000;

/// The next packet to send.
#[derive(Clone, Copy, Default)]
pub(super) struct Cursor {
    /// Its request.
    pub(super) index: u32,
    /// The PSNs of that request that come before it.
    pub(super) skipped: u32,
    pub(super) psn: Psn,
    /// The requests before it that wait for a reply of their own.
    pub(super) replies_owed: u32,
}

impl Cursor {
    /// The last packet of the previous request, which is data of `psns` PSNs.
    #[inline]
    fn before(self, psns: u32) -> Self {
        Self {
            index: self.index.wrapping_sub(1),
            skipped: psns.wrapping_sub(1),
            psn: self.psn.plus(u32::MAX),
            ..self
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Wait {
    #[default]
    Nothing,
    /// For an ACK, until the time to send again.
    Ack(Instant),
    /// For the time that an RNR NAK asked for.
    Rnr(Instant),
}

/// The state of the send side. The completer's half of the methods is in its own module.
#[derive(Default)]
pub(super) struct Requester {
    /// The oldest PSN that is not acknowledged.
    pub(super) unacked: Psn,
    /// The PSNs of the oldest request that are.
    pub(super) head_acked: u32,
    /// The PSN after the highest ever sent.
    pub(super) sent_end: Psn,
    /// How many requests have begun. Going back does not lower it.
    pub(super) begun: u32,
    pub(super) cursor: Cursor,
    /// A request that cannot be sent. It fails once those before it have completed.
    pub(super) failure: Option<(u32, Status)>,
    pub(super) wait: Wait,
    pub(super) retries: u8,
    pub(super) rnr_retries: u8,
    /// Whether it has gone back for a gap, so that further signs of that gap mean nothing.
    pub(super) recovering: bool,
    pub(super) prober: Prober,
    /// Since a loss, the most replies to wait for. A gap wastes all that were asked for after it.
    pub(super) reply_window: Option<u8>,
    /// Whether the latest turn ended with a packet that the host would not take.
    was_refused: bool,
}

/// The outcome of trying to move the cursor.
enum Step {
    /// It moved over a request that sends nothing.
    Passed,
    /// It sent these `packets`. If they end with a message that has left it to a later one to ask for
    /// an ACK, `unasked` is that message's PSNs.
    Sent {
        packets: u32,
        unasked: Option<u32>,
    },
    Blocked,
}

impl Requester {
    #[inline]
    pub(super) fn new(psn: Psn) -> Self {
        let mut requester = Self {
            unacked: psn,
            sent_end: psn,
            ..Self::default()
        };
        requester.rewind();
        requester
    }

    #[inline]
    pub(super) fn next_psn(&self) -> Psn {
        self.sent_end
    }

    #[inline]
    pub(super) fn is_idle(&self) -> bool {
        self.begun == 0
    }

    #[inline]
    pub(super) fn outstanding(&self) -> u32 {
        self.sent_end.since(self.unacked)
    }

    #[inline]
    pub(super) fn deadline(&self) -> Option<Instant> {
        match self.wait {
            Wait::Nothing => None,
            Wait::Ack(deadline) => {
                Some(self.prober.due().map_or(deadline, |due| due.min(deadline)))
            }
            Wait::Rnr(deadline) => Some(deadline),
        }
    }

    /// Moves the cursor to the oldest packet that is not acknowledged.
    #[inline]
    pub(super) fn rewind(&mut self) {
        self.cursor = Cursor {
            index: 0,
            skipped: self.head_acked,
            psn: self.unacked,
            replies_owed: 0,
        };
    }

    pub(super) fn restart_ack_timer<H: Host>(&mut self, context: &Context<'_, H>) {
        self.prober.start(context.now);
        self.wait = match context.qp.attributes.timeout {
            timeout @ 1.. if self.outstanding() != 0 => {
                let wait = 4096u64.wrapping_shl((timeout & 31).into());
                Wait::Ack(context.now.plus(wait.max(SHORTEST_TIMEOUT_NS)))
            }
            _ => Wait::Nothing,
        };
    }

    pub(super) fn run<H: Host>(
        &mut self,
        context: &mut Context<'_, H>,
        draining: bool,
        mut budget: u32,
    ) -> Result<Progress, Broken> {
        match self.wait {
            Wait::Rnr(until) if until > context.now => return Ok(Progress::Idle),
            Wait::Rnr(_) => self.restart_ack_timer(context),
            Wait::Ack(deadline) if deadline <= context.now => {
                context.host.note(Incident::AckTimeout);
                self.retry(context)?;
                self.recovering = false;
            }
            Wait::Ack(_) if self.prober.expire(context.now) => {
                context.host.note(Incident::EarlyRetry);
                self.rewind();
            }
            _ => {}
        }

        // Each refusal can cost a repeat, so after one every message asks for its own ACK.
        let shares_acks = !core::mem::take(&mut self.was_refused) && context.is_reliable();
        // The last packet sent, if it ends a message and has not asked for an ACK.
        let mut unasking: Option<Cursor> = None;
        loop {
            let index = self.cursor.index;
            if self.failure.is_some_and(|(failed, _)| failed == index)
                || (draining && index >= self.begun)
            {
                return Ok(Progress::Idle);
            }
            let Some(request) = context.host.request(index) else {
                return Ok(Progress::Idle);
            };
            if budget == 0 {
                // The ACK for what has just gone will resume it, with no help from the host.
                let clocked = self.outstanding() != 0;
                return Ok(if clocked {
                    Progress::Idle
                } else {
                    Progress::More
                });
            }
            let step = self.step(context, &request, draining, shares_acks, budget);
            if let (Some(last), Ok(Step::Blocked) | Err(_)) = (unasking, &step) {
                // Nothing followed after all, so it must go again, and ask.
                (self.cursor, unasking) = (last, None);
            }
            match step {
                Ok(Step::Passed) => budget = budget.saturating_sub(1),
                Ok(Step::Sent { packets, unasked }) => {
                    budget = budget.saturating_sub(packets);
                    unasking = unasked.map(|psns| self.cursor.before(psns));
                }
                Ok(Step::Blocked) => return Ok(Progress::Idle),
                Err(status) => {
                    self.failure = Some((index, status));
                    // Its last packet would have asked for the ACK that earlier requests need.
                    if index != 0 && self.cursor.index == index && self.cursor.skipped != 0 {
                        self.rewind();
                    }
                }
            }
            if context.is_reliable() {
                self.retire_unsent(context)?;
            } else {
                self.acknowledge(context, self.sent_end)?;
            }
        }
    }

    fn step<H: Host>(
        &mut self,
        context: &mut Context<'_, H>,
        request: &Request,
        draining: bool,
        shares_acks: bool,
        budget: u32,
    ) -> Result<Step, Status> {
        if request.operation == Operation::Local {
            return self.step_locally(context.host, request);
        }
        let Cursor {
            index,
            skipped,
            psn,
            ..
        } = self.cursor;
        let mtu = context.qp.attributes.mtu;
        let psns = request.psns(mtu);
        let left = psns.saturating_sub(skipped);
        let limit = self
            .limit(&context.qp.attributes, request, left)
            .min(budget);
        if limit == 0 {
            return Ok(Step::Blocked);
        }

        let header = context.header(psn);
        let mut train = segmenter::train(context.qp, header, request, index, skipped, limit)?;
        let may_share_ack = shares_acks && psn == self.sent_end;
        let mut sequel = None;
        match request.operation {
            _ if draining || self.failure.is_some() => {}
            Operation::Send(_) | Operation::Write { .. } if psns > 1 => {
                sequel = self.sequel(context, left, limit);
                train.is_followed = sequel.is_some() && may_share_ack;
            }
            Operation::Send(_) | Operation::Write { .. } | Operation::Read { .. }
                if skipped == 0 && context.host.request(index.wrapping_add(1)).is_some() =>
            {
                find_followers(context.host, &mut train, limit);
                train.is_followed = !request.expects_reply()
                    && may_share_ack
                    && has_data_behind(context.host, &train, limit);
            }
            _ => {}
        }
        let sent = match request.operation {
            // The specification has such a request vanish with no error.
            Operation::Datagram { .. } if request.length > mtu.bytes() => {
                context.host.note(Incident::OversizedDatagram);
                1
            }
            _ => match context.transmit(&train, sequel.as_ref()) {
                Ok(sent) => sent,
                Err(Unsent::Fault(Fault::Denied)) => return Err(Status::LocalProtection),
                Err(_) => {
                    self.was_refused = true;
                    return Ok(Step::Blocked);
                }
            },
        };

        let unasked = (train.is_followed && (psns == 1 || sent == left)).then_some(psns);
        if train.followers != 0 {
            (0..sent).for_each(|_| self.advance(request, psns, psns));
        } else if request.expects_reply() {
            self.advance(request, left, psns);
        } else {
            self.advance(request, sent.min(left), psns);
            if sent > left {
                // These are from the sequel, which is also data, and which they do not finish.
                self.advance(request, sent.wrapping_sub(left), u32::MAX);
            }
        }
        if self.wait == Wait::Nothing && context.is_reliable() {
            self.restart_ack_timer(context);
        }
        Ok(Step::Sent {
            packets: sent,
            unasked,
        })
    }

    /// Carries out a request that sends nothing, unless that was done before going back.
    fn step_locally(&mut self, host: &mut impl Host, request: &Request) -> Result<Step, Status> {
        let index = self.cursor.index;
        if index >= self.begun {
            if request.fence && index != 0 {
                return Ok(Step::Blocked);
            }
            host.execute_local(index)?;
        }
        self.advance(request, 0, 0);
        Ok(Step::Passed)
    }

    /// How many packets may go, if they are like that of `request`, which has `left` PSNs to take.
    #[inline]
    fn limit(&self, attributes: &Attributes, request: &Request, left: u32) -> u32 {
        let Cursor {
            psn, replies_owed, ..
        } = self.cursor;
        let in_flight = psn.since(self.unacked);
        if request.fence && replies_owed != 0 {
            return 0;
        }
        if !request.expects_reply() {
            // The window moves in whole steps, or each small ACK would release a smaller burst.
            let excess = self.unacked.plus(WINDOW).get() % ACK_INTERVAL;
            return WINDOW.saturating_sub(excess).saturating_sub(in_flight);
        }
        let replies = attributes
            .max_rd_atomic
            .max(1)
            .min(self.reply_window.unwrap_or(u8::MAX));
        let fitting = READ_WINDOW
            .saturating_sub(in_flight)
            .checked_div(left)
            .unwrap_or(0);
        (u32::from(replies).saturating_sub(replies_owed)).min(fitting.max((in_flight == 0).into()))
    }

    /// The next message, if it is data that can go straight after the `left` packets of this one.
    #[inline]
    fn sequel<H: Host>(
        &self,
        context: &mut Context<'_, H>,
        left: u32,
        limit: u32,
    ) -> Option<Train> {
        let room = limit.checked_sub(left).filter(|room| *room != 0)?;
        let index = self.cursor.index.wrapping_add(1);
        let request = context.host.request(index).filter(is_data)?;
        let header = context.header(self.cursor.psn.plus(left));
        segmenter::train(context.qp, header, &request, index, 0, room).ok()
    }

    /// Moves the cursor over `taken` of the `psns` PSNs of `request`.
    #[inline]
    fn advance(&mut self, request: &Request, taken: u32, psns: u32) {
        let outstanding = self.outstanding();
        let cursor = &mut self.cursor;
        let next = cursor.index.saturating_add(1);

        self.begun = self.begun.max(next);
        cursor.psn = cursor.psn.plus(taken);
        cursor.skipped = cursor.skipped.saturating_add(taken);
        if cursor.psn.since(self.unacked) > outstanding {
            self.sent_end = cursor.psn;
        }
        if cursor.skipped >= psns {
            cursor.index = next;
            cursor.skipped = 0;
            cursor.replies_owed =
                (cursor.replies_owed).saturating_add(request.expects_reply().into());
        }
    }
}

/// Gives `train` the followers that are ready, so as to make at most `room` packets in all.
#[inline]
fn find_followers(host: &mut impl Host, train: &mut Train, room: u32) {
    let mut room = room.saturating_sub(1);
    while train.followers < room && train.shortfall == 0 {
        let next = host.request(train.index.wrapping_add(train.followers).wrapping_add(1));
        let Some(shortfall) = next.and_then(|next| train.shortfall_of(&next)) else {
            return;
        };
        if train.followers == 0 {
            room = room.min(host.room_behind(train));
        }
        if room != 0 {
            (train.followers, train.shortfall) = (train.followers.wrapping_add(1), shortfall);
        }
    }
}

/// Whether data can go straight after `train` and its followers, if `room` packets can go in all.
/// Requests that send nothing may come between, as a storage protocol's registrations do.
#[inline]
fn has_data_behind(host: &mut impl Host, train: &Train, room: u32) -> bool {
    (train.followers.wrapping_add(1)..room)
        .map(|ahead| host.request(train.index.wrapping_add(ahead)))
        .find(|next| !next.is_some_and(|next| next.operation == Operation::Local && !next.fence))
        .is_some_and(|next| next.as_ref().is_some_and(is_data))
}

/// Whether it is a SEND or WRITE that waits for nothing.
#[inline]
fn is_data(request: &Request) -> bool {
    !request.fence
        && matches!(
            request.operation,
            Operation::Send(_) | Operation::Write { .. }
        )
}
