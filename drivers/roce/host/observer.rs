// SPDX-License-Identifier: GPL-2.0

//! What the transport reports to its host.

use super::diagnosis::Diagnosis;

/// An asynchronous event of a QP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// The first packet arrived while the QP was only ready to receive.
    Established,
    /// The send queue has drained.
    Drained,
    /// The peer broke the protocol.
    InvalidRequest,
    /// The peer asked for memory that it has no right to.
    AccessViolation,
    /// The QP is in error and will take no more receives from its shared queue.
    LastReceive,
}

/// An occurrence that the host counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Stat {
    DuplicateRequest,
    OutOfSequence,
    RnrNakSent,
    RnrNakReceived,
    SequenceNakReceived,
    AckTimeout,
    /// A tail loss probe sent packets again before the ACK timeout.
    EarlyRetry,
    RetryExceeded,
    RnrRetryExceeded,
    InvalidRequest,
    AccessViolation,
    /// A packet did not suit the QP's state or transport.
    Misdirected,
    BadPkey,
    BadQkey,
    /// A UC or UD message was dropped for want of a receive.
    NoReceive,
    /// A UD request longer than the MTU was completed without being sent.
    OversizedDatagram,
}

/// Something that the host counts, and that may come many at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tally {
    /// Requests and responses that have been sent before, in packets.
    Retransmitted,
    /// Signs of congestion that have made a shared window smaller.
    WindowCuts,
}

/// Receives the events and statistics of a QP.
pub trait Observer {
    /// Passes an event to the QP's owner.
    fn raise(&mut self, event: Event);

    /// Counts one occurrence.
    fn note(&mut self, stat: Stat);

    /// Adds to a count.
    #[inline]
    fn tally(&mut self, _tally: Tally, _count: u32) {}

    /// Learns which check has failed. This comes before the count, event or completion that follows
    /// from it. Checks of keys are the host's own, and are not reported.
    #[inline]
    fn diagnose(&mut self, _diagnosis: Diagnosis) {}
}
