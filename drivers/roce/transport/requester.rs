// SPDX-License-Identifier: GPL-2.0

//! The requester: sends the requests of the send queue in order, a batch at a time.
//!
//! A message need not set AckReq if another is about to follow it, since one ACK covers both. If the
//! other then cannot be sent, the last packet of the first is sent again with AckReq.

mod limits;

use super::context::{Context, Fatal, Progress};
use super::send_state::SendState;
use super::{completer, loss};
use crate::host::{Diagnosis, Fault, GsoBatch, Host, Stat, Tally, TxError};
use crate::wire::{Hint, Kind, PacketRun, Transport};
use crate::wqe::{CompletesOn, Cursor, Operation, Request, Status};

/// Acts on the timers, and then sends up to `budget` packets. While the queue `is_draining`, no
/// request begins.
pub(super) fn run<H: Host>(
    send: &mut SendState,
    context: &mut Context<'_, H>,
    is_draining: bool,
    budget: u32,
) -> Result<Progress, Fatal> {
    if send.table.outstanding() != 0 || send.gap.is_open() {
        loss::expire(send, context)?;
        if send.recovery.is_in_rnr_wait() {
            return Ok(Progress::Idle);
        }
    }
    // Each refusal can cost a repeated packet, so after one every message sets AckReq.
    // So does every message that may be the last to have a credit.
    let shares_acks = !core::mem::take(&mut send.was_refused)
        && context.is_reliable()
        && !send.credits.are_in_use();
    let mut pass = Pass {
        send,
        is_draining,
        shares_acks,
        budget,
        room: 0,
        without_ack_req: None,
    };
    pass.run(context)
}

/// One pass over the send queue.
struct Pass<'a> {
    send: &'a mut SendState,
    is_draining: bool,
    /// Whether a message may leave AckReq to the next.
    shares_acks: bool,
    /// How many more packets may be sent. A local request counts as one.
    budget: u32,
    /// How many more PSNs the window has allowed.
    room: u32,
    /// The last packet sent, if it ends a message and has left AckReq to the next.
    without_ack_req: Option<Cursor>,
}

/// Why the request at the cursor was not sent.
enum Stop {
    /// It must wait for an ACK, a page or room in a queue.
    Blocked,
    /// It can never be sent.
    Failed(Status),
}

impl Pass<'_> {
    fn run<H: Host>(&mut self, context: &mut Context<'_, H>) -> Result<Progress, Fatal> {
        loop {
            (self.send.table).skip_ahead(context.host, context.qp.attributes.mtu);
            let Some(request) = self.request(context.host, self.send.table.cursor.index) else {
                break;
            };
            if self.budget == 0 {
                // If anything is in flight, its ACK will run the QP again.
                let is_ack_due = self.send.table.in_flight() != 0;
                return Ok(if is_ack_due {
                    Progress::Idle
                } else {
                    Progress::More
                });
            }
            let stepped = match request.operation {
                Operation::Local => self.execute_local(context, &request),
                _ => self.send_batch(context, &request),
            };
            if let Err(stop) = stepped {
                let table = &mut self.send.table;
                let stopped_at = table.cursor;
                table.cursor = self.without_ack_req.take().unwrap_or(stopped_at);
                let Stop::Failed(status) = stop else { break };
                self.send.failure = Some((stopped_at.index, status));
                // Earlier requests may have left AckReq to the last packet of this one.
                if stopped_at.index != 0 && stopped_at.skipped != 0 {
                    table.rewind();
                }
            }
            if context.is_reliable() {
                if request.operation == Operation::Local || self.send.failure.is_some() {
                    completer::complete_unsent(self.send, context)?;
                }
            } else {
                completer::acknowledge(self.send, context, self.send.table.next_psn())?;
            }
        }
        Ok(Progress::Idle)
    }

    /// Returns the request at `index`, if there is one and this pass may send it.
    #[inline(always)]
    fn request(&self, host: &mut impl Host, index: u32) -> Option<Request> {
        let has_failed = self.send.failure.is_some_and(|(failed, _)| failed <= index);
        if has_failed || (self.is_draining && !self.send.table.has_begun(index)) {
            return None;
        }
        host.request(index)
    }

    /// Executes a request that sends nothing, unless that was done before going back.
    fn execute_local<H: Host>(
        &mut self,
        context: &mut Context<'_, H>,
        request: &Request,
    ) -> Result<(), Stop> {
        let (table, mtu) = (&mut self.send.table, context.qp.attributes.mtu);
        let index = table.cursor.index;
        if !table.has_begun(index) {
            if request.fence && index != 0 {
                return Err(Stop::Blocked);
            }
            context.host.execute_local(index).map_err(Stop::Failed)?;
        }
        table.record_sent(context.host, request, mtu, 0);
        self.budget = self.budget.saturating_sub(1);
        Ok(())
    }

    /// Sends one batch, which starts at the cursor in `request`.
    fn send_batch<H: Host>(
        &mut self,
        context: &mut Context<'_, H>,
        request: &Request,
    ) -> Result<(), Stop> {
        let cursor = self.send.table.cursor;
        let allowed = self.peer_limit(context, &cursor, request);
        if allowed == 0 {
            return Err(Stop::Blocked);
        }
        let left = (request.psns(context.qp.attributes.mtu)).saturating_sub(cursor.skipped);
        let room = self.room(context, request, left);
        let is_read = matches!(request.operation, Operation::Read { .. });
        let limit = match is_read {
            true => self.read_psns(left, room),
            false => room.min(allowed).min(self.budget),
        };
        if limit == 0 {
            return Err(Stop::Blocked);
        }
        let mut run = PacketRun::bare(context.qp.header(cursor.psn), context.qp.is_xrc());
        (run.mtu, run.index) = (context.qp.attributes.mtu, cursor.index);
        let is_datagram = context.qp.transport == Transport::Ud;
        if is_datagram {
            (run.header.source, run.header.qkey) = (context.qp.number, context.qp.attributes.qkey);
        }
        run.name_srq(|index| context.host.srq_number(index));
        run.load(request, cursor.skipped, limit);
        run.check(request).map_err(Stop::Failed)?;
        let is_new = cursor.psn == self.send.table.next_psn();
        let part = (is_read && limit < left).then_some(limit);
        if let Some(psns) = part {
            run.cut_read(psns);
        }
        if !is_new {
            self.add_hint(context, &mut run);
        }

        let mut is_followed = false;
        let sent = if is_datagram && request.length > run.mtu.bytes() {
            // Such a request completes with no packet and no error (IBA C10-93.1.1).
            let (length, mtu) = (request.length, run.mtu.bytes());
            (context.host).diagnose(Diagnosis::OversizedDatagram { length, mtu });
            context.host.note(Stat::OversizedDatagram);
            Ok(1)
        } else {
            context.transmit(&run, |context, batch| {
                // Each datagram has its own destination, so only connected QPs batch requests.
                let batches = !is_datagram
                    && run.hint == Hint::default()
                    && (matches!(run.header.kind, Kind::Send | Kind::Write)
                        || (is_read && is_new && part.is_none()));
                if batches
                    && self.fill(context, batch, (&run, request), room)
                    && self.shares_acks
                    && is_new
                {
                    batch.set_followed();
                }
                is_followed = batch.is_followed();
            })
        };
        match sent {
            Ok(packets) => self.record_sent(context, request, (packets, part), is_followed),
            Err(TxError::Fault(Fault::Denied)) => {
                return Err(Stop::Failed(Status::LocalProtection))
            }
            Err(_) => {
                self.send.was_refused = true;
                return Err(Stop::Blocked);
            }
        }
        Ok(())
    }

    /// Gives a `run` that is being sent again its hint, if it has one, and then cuts it to one packet.
    #[cold]
    fn add_hint<H: Host>(&self, context: &Context<'_, H>, run: &mut PacketRun) {
        let send = &*self.send;
        // If the peer drops what has a hint, the retry after a timeout gets through.
        if !send.recovery.has_timed_out() {
            run.hint = Hint::default()
                .with(
                    Hint::HAS_WINDOW,
                    run.header.kind == Kind::Read && context.host.shares_window(),
                )
                .with(
                    Hint::IS_SELECTIVE,
                    send.peer_keeps && run.header.psn == send.table.unacked(),
                );
        }
        if run.hint != Hint::default() {
            run.count = 1;
        }
    }

    /// Pushes the requests after `request` into the `batch` that holds its `first` run, for as long
    /// as they fit it and the `room`. Returns whether SEND or WRITE packets can follow the batch at once.
    #[inline]
    fn fill<H: Host>(
        &self,
        context: &mut Context<'_, H>,
        batch: &mut GsoBatch,
        (first, request): (&PacketRun, &Request),
        room: u32,
    ) -> bool {
        if batch.packets() < first.count {
            return true;
        }
        let mut cursor = self.send.table.cursor;
        cursor.advance(request, first.mtu, first.count);
        let mut previous = None;
        // A run that ends inside its message was cut short by the window or the budget.
        while cursor.skipped == 0 {
            let Some(next) = self.request(context.host, cursor.index) else {
                break;
            };
            let budget = self.budget.saturating_sub(batch.packets());
            let left = room.saturating_sub(cursor.psn.since(first.header.psn));
            let limit = self
                .peer_limit(context, &cursor, &next)
                .min(left)
                .min(budget);
            let is_new =
                || cursor.psn.since(self.send.table.unacked()) >= self.send.table.outstanding();
            match next.operation {
                _ if limit == 0 || next.fence => break,
                // A fixed window's room for READs is not for these.
                Operation::Send(_) | Operation::Write { .. }
                    if first.header.kind != Kind::Read || context.host.shares_window() => {}
                Operation::Read { .. } if next.psns(first.mtu) <= left && is_new() => {}
                Operation::Local if first.header.kind != Kind::Read => {
                    return self.is_data_next(context.host, cursor.index, limit)
                }
                _ => break,
            }
            let run = previous.get_or_insert(*first);
            run.load_next(&next, limit);
            run.name_srq(|index| context.host.srq_number(index));
            if run.check(&next).is_err() {
                break;
            }
            let wanted = batch.packets().wrapping_add(run.count);
            // A run that cannot be pushed meets its error again when it starts the next batch.
            let _ = context.host.push(batch, run);
            if batch.packets() < wanted {
                return next.is_unfenced_data();
            }
            cursor.advance(&next, run.mtu, run.count);
        }
        false
    }

    /// Whether a SEND or WRITE is among the `limit` requests from `index` on, with only local
    /// requests before it. Storage protocols put a registration before each SEND.
    fn is_data_next(&self, host: &mut impl Host, index: u32, limit: u32) -> bool {
        let is_local = |next: Request| next.operation == Operation::Local && !next.fence;
        (1..limit)
            .map(|ahead| self.request(host, index.wrapping_add(ahead)))
            .find(|next| !next.is_some_and(is_local))
            .is_some_and(|next| next.is_some_and(|next| next.is_unfenced_data()))
    }

    /// Enters in the table the `packets` that have been sent, starting at the cursor in `first`. If that
    /// is a READ that has been cut, it has asked for a `part` of this many PSNs.
    #[inline]
    fn record_sent<H: Host>(
        &mut self,
        context: &mut Context<'_, H>,
        first: &Request,
        (packets, part): (u32, Option<u32>),
        is_followed: bool,
    ) {
        let (table, attributes) = (&mut self.send.table, &context.qp.attributes);
        let (start, next_psn) = (table.cursor.psn, table.next_psn());
        self.without_ack_req = None;
        if let Some(psns) = part {
            table.record_part(context.host, first, attributes.mtu, psns);
        } else {
            let last = table.record_sent(context.host, first, attributes.mtu, packets);
            if is_followed && table.cursor.skipped == 0 && last.completes_on != CompletesOn::Reply {
                self.without_ack_req = Some(table.cursor.end_of_previous(last.psns));
            }
        }
        self.budget = self.budget.saturating_sub(packets);
        if !context.is_reliable() {
            return context.qp.throttle.on_sent(context.now, packets);
        }
        if start != next_psn {
            (context.host).tally(Tally::Retransmitted, packets.min(next_psn.since(start)));
        }
        let psns = table.cursor.psn.since(start);
        self.room = self.room.saturating_sub(psns);
        context.qp.window.on_sent(psns);
        self.send
            .recovery
            .set_shared_rtt(context.qp.window.rtt_ns());
        (self.send.recovery).on_sent(table, attributes, context.now, table.next_psn() != next_psn);
    }
}
