// SPDX-License-Identifier: GPL-2.0

//! Turns what the transport reports into events, counters, trace events and log lines.

use super::host::QpHost;
use super::log::Topic;
use crate::port::counters::Counter;
use ibcore::types;
use roce::host::{Diagnosis, Role, Tally, Trigger, Wire};
use roce::{Event, Observer, Stat, State};
use softrdma::trace;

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
        let (counter, is_drop) = match stat {
            Stat::DuplicateRequest => (Counter::DuplicateRequest, false),
            Stat::OutOfSequence => (Counter::OutOfSequence, false),
            Stat::RnrNakSent => (Counter::RnrNakSent, true),
            Stat::RnrNakReceived => (Counter::RnrNakReceived, false),
            Stat::SequenceNakReceived => (Counter::SequenceNakReceived, false),
            Stat::AckTimeout => (Counter::AckTimeout, false),
            Stat::EarlyRetry => (Counter::EarlyRetry, false),
            Stat::RetryExceeded => (Counter::RetryExceeded, false),
            Stat::RnrRetryExceeded => (Counter::RnrRetryExceeded, false),
            Stat::InvalidRequest => (Counter::InvalidRequest, true),
            Stat::AccessViolation => (Counter::AccessViolation, true),
            Stat::Misdirected => (Counter::Misdirected, true),
            Stat::BadPkey => (Counter::BadPkey, true),
            Stat::BadQkey => (Counter::BadQkey, true),
            Stat::NoReceive => (Counter::NoBuffer, true),
            Stat::OversizedDatagram => (Counter::SendError, true),
        };
        self.qp.port().count(counter, 1);
        if is_drop {
            self.trace_drop(counter.name());
        }
    }

    fn tally(&mut self, tally: Tally, count: u32) {
        let counter = match tally {
            Tally::Retransmitted => Counter::Retransmitted,
            Tally::WindowCuts => Counter::WindowCuts,
            _ => return,
        };
        self.qp.port().count(counter, count.into());
    }

    #[cold]
    fn diagnose(&mut self, diagnosis: Diagnosis) {
        use Diagnosis::*;
        let topic = match diagnosis {
            Retransmission(psn, trigger) => {
                if let Some(event) = trace::retransmit() {
                    let reason = match trigger {
                        Trigger::AckTimeout => "ack_timeout",
                        Trigger::TailLossProbe => "tail_loss_probe",
                        Trigger::RnrNak => "rnr_nak",
                        _ => "gap",
                    };
                    event.record(
                        &self.qp.port().link,
                        self.qp.number.get(),
                        psn.get(),
                        reason,
                    );
                }
                return;
            }
            OutOfSequence {
                found,
                expected,
                is_first,
            } => {
                let is_kept = self.kept(Role::Responder, 0).is_some();
                if found.is_before(expected) {
                    self.trace_drop(Counter::DuplicateRequest.name());
                } else if !is_kept {
                    self.trace_drop(Counter::OutOfSequence.name());
                }
                // A sound connection recovers from later gaps by itself.
                if !is_first {
                    return;
                }
                Topic::FirstPsn
            }
            // What was on its way to a QP that has failed or been reset is nobody's mistake.
            WrongState(State::Error | State::Reset) => return,
            NoAnswer(..) | RnrRetryExceeded(_) | BadResponse(..) => {
                return self.log_request(Topic::FailedRequest, format_args!("{diagnosis}"))
            }
            PeerNotReady => {
                return self.log_request(Topic::PeerNotReady, format_args!("{diagnosis}"))
            }
            WrongState(_) => Topic::WrongState,
            WrongTransport(_) | XrcMismatch => Topic::Misdirected,
            WrongPkey | WrongQkey { .. } => Topic::BadKey,
            NoReceive => Topic::NoReceive,
            OversizedDatagram { .. } => Topic::OversizedDatagram,
            _ => Topic::InvalidRequest,
        };
        self.log(topic, format_args!("{diagnosis}"));
    }
}
