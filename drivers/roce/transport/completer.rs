// SPDX-License-Identifier: GPL-2.0

//! The completer: matches responses to requests, completes those in order, and decides when the
//! requester goes back.

use super::requester::{Requester, Wait};
use super::{Broken, Context, Stalled};
use crate::wire::{Kind, Packet, Syndrome};
use crate::{Data, Fault, Host, Incident, Operation, Psn, Request, Status};

const RNR_RETRY_FOR_EVER: u8 = 7;

/// Two, so that the second reply shows if the end of the first is lost.
const REPLIES_AFTER_LOSS: u8 = 2;

/// The wait that an RNR timer code stands for, in nanoseconds.
///
/// In units of 10 µs the codes from 1 run 1, 2, 3, 4, 6, 8, 12, 16 and so on, and 0 follows 31.
fn rnr_wait(code: u8) -> u64 {
    let units = match u32::from(code & 31) {
        0 => 1 << 16,
        1 => 1,
        even if even & 1 == 0 => 1u64.wrapping_shl(even >> 1),
        odd => 3u64.wrapping_shl(odd >> 1) >> 1,
    };
    units.wrapping_mul(10_000)
}

impl Requester {
    /// Handles an ACK, a NAK or a reply.
    pub(super) fn receive<H: Host>(
        &mut self,
        context: &mut Context<'_, H>,
        packet: &Packet<'_>,
    ) -> Result<Result<(), Broken>, Stalled> {
        let header = &packet.header;
        if header.psn.since(self.unacked) >= self.outstanding() {
            // A duplicate, or a ghost of an earlier connection.
            return Ok(Ok(()));
        }

        // Each response acknowledges all that came before it, and an ACK its own PSN as well.
        let is_ack = header.kind == Kind::Ack && header.aeth.syndrome == Syndrome::Ack;
        let end = header.psn.plus(is_ack.into());
        if let Err(broken) = self.acknowledge(context, end) {
            return Ok(Err(broken));
        }
        if self.unacked != end {
            // It is for something beyond a reply that has not come.
            return Ok(self.recover(context));
        }

        Ok(match header.aeth.syndrome {
            Syndrome::Ack if is_ack => Ok(()),
            Syndrome::Ack => return self.accept_reply(context, packet),
            Syndrome::Rnr(code) => self.wait_for_receiver(context, code),
            Syndrome::SequenceError => {
                context.host.note(Incident::SequenceNakReceived);
                self.recover(context)
            }
            Syndrome::InvalidRequest => fail(context, Status::RemoteInvalidRequest),
            Syndrome::AccessError => fail(context, Status::RemoteAccess),
            Syndrome::OperationError => fail(context, Status::RemoteOperation),
        })
    }

    /// Takes every PSN before `end` as acknowledged, but stops at a request that needs a reply.
    pub(super) fn acknowledge<H: Host>(
        &mut self,
        context: &mut Context<'_, H>,
        end: Psn,
    ) -> Result<(), Broken> {
        self.retire_unsent(context)?;
        while self.unacked != end {
            match context.host.request(0) {
                Some(request) if !request.expects_reply() => {
                    self.credit(context, &request, end.since(self.unacked))?;
                }
                _ => break,
            }
        }
        Ok(())
    }

    /// Takes up to `psns` more PSNs of the oldest request as done.
    fn credit<H: Host>(
        &mut self,
        context: &mut Context<'_, H>,
        request: &Request,
        psns: u32,
    ) -> Result<(), Broken> {
        let left = (request.psns(context.qp.attributes.mtu)).saturating_sub(self.head_acked);
        let done = psns.min(left);

        self.unacked = self.unacked.plus(done);
        self.head_acked = self.head_acked.saturating_add(done);
        self.prober.progress(context.now, self.retries != 0);
        self.retries = 0;
        self.rnr_retries = 0;
        self.recovering = false;
        self.restart_ack_timer(context);
        if done == left {
            self.retire(context, request);
            return self.retire_unsent(context);
        }
        if self.cursor.index == 0 && self.cursor.skipped < self.head_acked {
            self.rewind();
        }
        Ok(())
    }

    /// Completes the oldest request with success.
    fn retire<H: Host>(&mut self, context: &mut Context<'_, H>, request: &Request) {
        context.host.complete_request(Status::Success);
        self.reply_window = self.reply_window.and_then(|window| window.checked_add(1));
        self.head_acked = 0;
        self.begun = self.begun.saturating_sub(1);
        self.failure = (self.failure).and_then(|(index, why)| Some((index.checked_sub(1)?, why)));
        if let Some(index) = self.cursor.index.checked_sub(1) {
            let cursor = &mut self.cursor;
            cursor.index = index;
            cursor.replies_owed =
                (cursor.replies_owed).saturating_sub(request.expects_reply().into());
        } else {
            self.rewind();
        }
    }

    /// Completes the requests at the head of the queue that no response will come for.
    pub(super) fn retire_unsent<H: Host>(
        &mut self,
        context: &mut Context<'_, H>,
    ) -> Result<(), Broken> {
        loop {
            if let Some((0, status)) = self.failure {
                return fail(context, status);
            }
            if self.begun == 0 {
                return Ok(());
            }
            match context.host.request(0) {
                Some(request) if request.operation == Operation::Local => {
                    self.retire(context, &request);
                }
                _ => return Ok(()),
            }
        }
    }

    /// Takes the next packet of the reply to the oldest request.
    fn accept_reply<H: Host>(
        &mut self,
        context: &mut Context<'_, H>,
        packet: &Packet<'_>,
    ) -> Result<Result<(), Broken>, Stalled> {
        let Some(request) = context.host.request(0) else {
            return Ok(Ok(()));
        };
        let mtu = context.qp.attributes.mtu;
        let offset = mtu.bytes_in(self.head_acked);
        let left = request.length.saturating_sub(offset);
        let (full, ends) = (mtu.bytes_in(packet.psns()), packet.header.position.ends());

        // Whether a packet starts a response is not checked: after a retry, the first attempt and
        // the second give the same PSN different positions.
        let stored = match (request.operation, packet.header.kind) {
            (Operation::Read { .. }, Kind::ReadResponse)
                if packet.length() == left.min(full) && ends == (left <= full) =>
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
            _ => return Ok(fail(context, Status::BadResponse)),
        };
        match stored {
            Ok(()) => Ok(self.credit(context, &request, packet.psns())),
            Err(Fault::Denied) => Ok(fail(context, Status::LocalProtection)),
            Err(Fault::Absent) => Err(Stalled),
        }
    }

    fn wait_for_receiver<H: Host>(
        &mut self,
        context: &mut Context<'_, H>,
        code: u8,
    ) -> Result<(), Broken> {
        context.host.note(Incident::RnrNakReceived);
        if matches!(self.wait, Wait::Rnr(_)) {
            return Ok(());
        }
        let limit = context.qp.attributes.rnr_retry;
        if limit != RNR_RETRY_FOR_EVER && self.rnr_retries >= limit {
            context.host.note(Incident::RnrRetryExceeded);
            return fail(context, Status::RnrRetryExceeded);
        }
        self.rnr_retries = self.rnr_retries.saturating_add(1);
        self.retries = 0;
        self.recovering = false;
        self.wait = Wait::Rnr(context.now.plus(rnr_wait(code)));
        self.rewind();
        Ok(())
    }

    /// Goes back for a gap, once however many packets reveal it.
    fn recover<H: Host>(&mut self, context: &mut Context<'_, H>) -> Result<(), Broken> {
        if self.recovering || matches!(self.wait, Wait::Rnr(_)) {
            return Ok(());
        }
        self.recovering = true;
        self.retry(context)
    }

    /// Goes back to the oldest packet that is not acknowledged, if a retry is left.
    pub(super) fn retry<H: Host>(&mut self, context: &mut Context<'_, H>) -> Result<(), Broken> {
        if self.retries >= context.qp.attributes.retry_count {
            context.host.note(Incident::RetryExceeded);
            return fail(context, Status::RetryExceeded);
        }
        self.retries = self.retries.saturating_add(1);
        self.reply_window = Some(REPLIES_AFTER_LOSS);
        self.restart_ack_timer(context);
        self.rewind();
        Ok(())
    }
}

/// Completes the oldest request with an error.
fn fail<H: Host>(context: &mut Context<'_, H>, status: Status) -> Result<(), Broken> {
    context.host.complete_request(status);
    Err(Broken)
}

#[cfg(test)]
mod tests {
    use super::rnr_wait;

    #[test]
    fn rnr_codes_follow_the_specification() {
        let microseconds = [0, 1, 2, 3, 4, 5, 12, 13, 30, 31].map(|code| rnr_wait(code) / 1000);
        assert_eq!(
            microseconds,
            [655_360, 10, 20, 30, 40, 60, 640, 960, 327_680, 491_520]
        );
    }
}
