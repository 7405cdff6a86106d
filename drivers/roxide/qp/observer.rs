// SPDX-License-Identifier: GPL-2.0

//! Turns what the transport reports into events, counters and log lines.

use super::host::QpHost;
use crate::port::{counters::Counter, log::Cause};
use ibcore::types;
use kernel::prelude::*;
use roce::wire::Transport;
use roce::{Event, Observer, Stat, Status};

impl QpHost<'_, '_> {
    #[cold]
    fn report(&self, counter: Counter, cause: Cause, what: &str) {
        let (port, number) = (self.qp.port(), self.qp.number.get());
        let path = self.resources.tx.path;
        match path.filter(|_| self.qp.transport != Transport::Ud) {
            Some(path) => port.report(
                counter,
                cause,
                fmt!("QP {number} to {}: {what}", path.flow.destination),
            ),
            None => port.report(counter, cause, fmt!("QP {number}: {what}")),
        }
    }

    /// Says what was wrong with work that failed through a fault on this side.
    pub(super) fn explain(&self, status: Status) {
        let what = match status {
            Status::LocalLength => {
                "a request is too long for its queue or opcode, or a receive is too short"
            }
            Status::LocalOperation => {
                "a request has an opcode, flag, key or address handle that this QP cannot use"
            }
            Status::LocalProtection => "a request's L_Key, range or rights are wrong for this PD",
            Status::WindowBind => {
                "a window cannot be bound with that region, range, rights or state"
            }
            Status::BadResponse => "a response does not match its request",
            _ => return,
        };
        self.report(Counter::LocalError, Cause::BadWork, what);
    }
}

impl Observer for QpHost<'_, '_> {
    fn raise(&mut self, event: Event) {
        self.qp.notifier.event(match event {
            Event::Established => types::Event::COMM_EST,
            Event::Drained => types::Event::SQ_DRAINED,
            Event::InvalidRequest => types::Event::QP_REQ_ERR,
            Event::AccessViolation => types::Event::QP_ACCESS_ERR,
            Event::LastReceive => types::Event::QP_LAST_WQE_REACHED,
        });
    }

    fn note(&mut self, stat: Stat) {
        // A sound connection recovers from these by itself, so they are only counted.
        let count = |counter| self.qp.port().count(counter, 1);
        let (counter, cause, what) = match stat {
            Stat::DuplicateRequest => return count(Counter::DuplicateRequest),
            Stat::OutOfSequence => return count(Counter::OutOfSequence),
            Stat::RnrNakSent => return count(Counter::RnrNakSent),
            Stat::RnrNakReceived => return count(Counter::RnrNakReceived),
            Stat::SequenceNakReceived => return count(Counter::SequenceNakReceived),
            Stat::AckTimeout => return count(Counter::AckTimeout),
            Stat::EarlyRetry => return count(Counter::EarlyRetry),
            Stat::RetryExceeded => (
                Counter::RetryExceeded,
                Cause::NoAnswer,
                "no answer: check the peer's QP number, PSN, GID and MTU, and that UDP port 4791 is open",
            ),
            Stat::RnrRetryExceeded => (
                Counter::RnrRetryExceeded,
                Cause::ReceiverNotReady,
                "the peer posted no receive in time: post sooner or raise rnr_retry",
            ),
            Stat::InvalidRequest => (
                Counter::InvalidRequest,
                Cause::InvalidRequest,
                "refused a request: check the QP's access flags and max_dest_rd_atomic, both path MTUs and the receive's size",
            ),
            Stat::AccessViolation => (
                Counter::AccessViolation,
                Cause::AccessViolation,
                "refused a request with a wrong R_Key, range or rights",
            ),
            Stat::Misdirected => (
                Counter::Misdirected,
                Cause::Misdirected,
                "dropped a packet that does not suit its state or type",
            ),
            Stat::BadPkey => (Counter::BadPkey, Cause::BadKey, "dropped a packet with a wrong P_Key"),
            Stat::BadQkey => (Counter::BadQkey, Cause::BadKey, "dropped a packet with a wrong Q_Key"),
            Stat::NoReceive => (Counter::NoBuffer, Cause::NoBuffer, "dropped a message: no receive is posted"),
            Stat::OversizedDatagram => (
                Counter::SendError,
                Cause::RouteMtu,
                "a UD message longer than the port's MTU was not sent",
            ),
        };
        self.report(counter, cause, what);
    }
}
