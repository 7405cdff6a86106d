// SPDX-License-Identifier: GPL-2.0

//! The requester: sends the requests of the send queue in order, a batch at a time.
//!
//! A message need not set AckReq if another is about to follow it, since one ACK covers both. If the
//! other then cannot be sent, the last packet of the first is sent again with AckReq.

use super::completer;
use super::context::{Context, Fatal, Progress};
use super::send_state::SendState;
use crate::host::{Diagnosis, Fault, GsoBatch, Host, Stat, Trigger, TxError};
use crate::recovery::Expired;
use crate::wire::{Kind, PacketRun, Transport};
use crate::wqe::{CompletesOn, Cursor, Operation, Request, Status};

/// Acts on the timers, and then sends up to `budget` packets. While the queue `is_draining`, no
/// request begins.
pub(super) fn run<H: Host>(
    send: &mut SendState,
    context: &mut Context<'_, H>,
    is_draining: bool,
    budget: u32,
) -> Result<Progress, Fatal> {
    match (send.recovery).expire(&mut send.table, &context.qp.attributes, context.now) {
        Some(Expired::AckTimeout) => {
            context.host.note(Stat::AckTimeout);
            completer::retry(send, context, Trigger::AckTimeout)?;
        }
        Some(Expired::Probe) => {
            let psn = send.table.unacked();
            (context.host).diagnose(Diagnosis::Retransmission(psn, Trigger::TailLossProbe));
            context.host.note(Stat::EarlyRetry);
        }
        None if send.recovery.is_in_rnr_wait() => return Ok(Progress::Idle),
        None => {}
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
        while let Some(request) = self.request(context.host, self.send.table.cursor.index) {
            if self.budget == 0 {
                // If anything is outstanding, its ACK will run the QP again.
                let is_ack_due = self.send.table.outstanding() != 0;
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
                completer::complete_unsent(self.send, context)?;
            } else {
                completer::acknowledge(self.send, context, self.send.table.next_psn())?;
            }
        }
        Ok(Progress::Idle)
    }

    /// Returns the request at `index`, if there is one and this pass may send it.
    #[inline(always)]
    fn request(&self, host: &mut impl Host, index: u32) -> Option<Request> {
        let has_failed = self.send.failure.is_some_and(|(failed, _)| failed == index);
        if has_failed || (self.is_draining && !self.send.table.has_begun(index)) {
            return None;
        }
        host.request(index)
    }

    /// Returns how many packets like those of `request` the window and the credits allow from
    /// `cursor` on.
    #[inline]
    fn window<H: Host>(
        &self,
        context: &mut Context<'_, H>,
        cursor: &Cursor,
        request: &Request,
    ) -> u32 {
        let SendState {
            table,
            window,
            credits,
            ..
        } = &*self.send;
        (window.limit(&context.qp.attributes, table.unacked(), cursor, request)).min(credits.limit(
            context.host,
            table,
            cursor,
            request,
        ))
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
        table.record_sent(context.host, request, mtu, 0, context.now);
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
        let limit = self.window(context, &cursor, request).min(self.budget);
        if limit == 0 {
            return Err(Stop::Blocked);
        }
        let mut run = PacketRun::bare(context.qp.header(cursor.psn));
        (run.mtu, run.index) = (context.qp.attributes.mtu, cursor.index);
        let is_datagram = context.qp.transport == Transport::Ud;
        if is_datagram {
            (run.header.source, run.header.qkey) = (context.qp.number, context.qp.attributes.qkey);
        }
        run.load(request, cursor.skipped, limit);
        run.check(request).map_err(Stop::Failed)?;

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
                    && matches!(run.header.kind, Kind::Send | Kind::Write | Kind::Read);
                let is_new = cursor.psn == self.send.table.next_psn();
                if batches && self.fill(context, batch, &run, request) && self.shares_acks && is_new
                {
                    batch.set_followed();
                }
                is_followed = batch.is_followed();
            })
        };
        match sent {
            Ok(packets) => self.record_sent(context, request, packets, is_followed),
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

    /// Pushes the requests after `request` into the `batch` that holds its `first` run, for as long
    /// as they fit. Returns whether SEND or WRITE packets can follow the batch at once.
    #[inline]
    fn fill<H: Host>(
        &self,
        context: &mut Context<'_, H>,
        batch: &mut GsoBatch,
        first: &PacketRun,
        request: &Request,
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
            let limit = self.window(context, &cursor, &next).min(budget);
            match next.operation {
                _ if limit == 0 || next.fence => break,
                Operation::Send(_) | Operation::Write { .. } | Operation::Read { .. } => {}
                Operation::Local => return self.is_data_next(context.host, cursor.index, limit),
                _ => break,
            }
            let run = previous.get_or_insert(*first);
            run.load_next(&next, limit);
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

    /// Enters in the table the `packets` that have been sent, starting at the cursor in `first`.
    #[inline]
    fn record_sent<H: Host>(
        &mut self,
        context: &mut Context<'_, H>,
        first: &Request,
        packets: u32,
        is_followed: bool,
    ) {
        let (table, attributes) = (&mut self.send.table, &context.qp.attributes);
        let last = table.record_sent(context.host, first, attributes.mtu, packets, context.now);
        let needs_ack =
            is_followed && table.cursor.skipped == 0 && last.completes_on != CompletesOn::Reply;
        self.without_ack_req = needs_ack.then(|| table.cursor.end_of_previous(last.psns));
        self.budget = self.budget.saturating_sub(packets);
        if context.is_reliable() {
            self.send.recovery.on_sent(table, attributes, context.now);
        }
    }
}
