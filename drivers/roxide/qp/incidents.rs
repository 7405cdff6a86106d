// SPDX-License-Identifier: GPL-2.0

//! Turns what the transport reports into events, counters and log lines.

use super::session::Session;
use crate::counters::Counter;
use crate::log::Cause;
use kernel::prelude::*;
use rdma::verbs::abi::*;
use roce::wire::Transport;
use roce::{Event, Incident, Observer, Status};

impl Session<'_, '_> {
    #[cold]
    fn report(&self, counter: Counter, cause: Cause, what: &str) {
        let (device, number) = (&self.qp.device, self.qp.number.get());
        device.count(counter, 1);
        let path = self.resources.outlet.path;
        match path.filter(|_| self.qp.transport != Transport::Ud) {
            Some(path) => device.complain(
                cause,
                fmt!("QP {number} to {}: {what}", path.flow.destination),
            ),
            None => device.complain(cause, fmt!("QP {number}: {what}")),
        }
    }

    /// Says what was wrong with work that failed through a fault on this side.
    pub(super) fn explain(&self, status: Status) {
        let what = match status {
            Status::LocalLength => {
                "a request is too long for its queue or opcode, or a receive is too short"
            }
            Status::LocalOperation => {
                "a request has an opcode, flag or key that this QP cannot use"
            }
            Status::LocalProtection => {
                "a request's L_Key, range, rights or address handle is wrong for this PD"
            }
            Status::WindowBind => {
                "a window cannot be bound with that region, range, rights or state"
            }
            Status::BadResponse => "a response does not match its request",
            _ => return,
        };
        self.report(Counter::LocalError, Cause::BadWork, what);
    }
}

impl Observer for Session<'_, '_> {
    fn raise(&mut self, event: Event) {
        self.qp.notifier.event(match event {
            Event::Established => IB_EVENT_COMM_EST,
            Event::Drained => IB_EVENT_SQ_DRAINED,
            Event::InvalidRequest => IB_EVENT_QP_REQ_ERR,
            Event::AccessViolation => IB_EVENT_QP_ACCESS_ERR,
            Event::LastReceive => IB_EVENT_QP_LAST_WQE_REACHED,
        });
    }

    fn note(&mut self, incident: Incident) {
        // A sound connection recovers from these by itself, so they are only counted.
        let count = |counter| self.qp.device.count(counter, 1);
        let (counter, cause, what) = match incident {
            Incident::DuplicateRequest => return count(Counter::DuplicateRequest),
            Incident::OutOfSequence => return count(Counter::OutOfSequence),
            Incident::RnrNakSent => return count(Counter::RnrNakSent),
            Incident::RnrNakReceived => return count(Counter::RnrNakReceived),
            Incident::SequenceNakReceived => return count(Counter::SequenceNakReceived),
            Incident::AckTimeout => return count(Counter::AckTimeout),
            Incident::EarlyRetry => return count(Counter::EarlyRetry),
            Incident::RetryExceeded => (
                Counter::RetryExceeded,
                Cause::NoAnswer,
                "no answer: check the peer's QP number, PSN, GID and MTU, and that UDP port 4791 is open",
            ),
            Incident::RnrRetryExceeded => (
                Counter::RnrRetryExceeded,
                Cause::ReceiverNotReady,
                "the peer posted no receive in time: post sooner or raise rnr_retry",
            ),
            Incident::InvalidRequest => (
                Counter::InvalidRequest,
                Cause::InvalidRequest,
                "refused a request: check the QP's access flags, both path MTUs and the receive's size",
            ),
            Incident::AccessViolation => (
                Counter::AccessViolation,
                Cause::AccessViolation,
                "refused a request with a wrong R_Key, range or rights",
            ),
            Incident::Misdirected => (
                Counter::Misdirected,
                Cause::Misdirected,
                "dropped a packet that does not suit its state or type",
            ),
            Incident::BadPkey => (Counter::BadPkey, Cause::BadKey, "dropped a packet with a wrong P_Key"),
            Incident::BadQkey => (Counter::BadQkey, Cause::BadKey, "dropped a packet with a wrong Q_Key"),
            Incident::NoReceive => (Counter::NoBuffer, Cause::NoBuffer, "dropped a message: no receive is posted"),
            Incident::OversizedDatagram => (
                Counter::SendError,
                Cause::RouteMtu,
                "a UD message longer than the port's MTU was not sent",
            ),
        };
        self.report(counter, cause, what);
    }
}
