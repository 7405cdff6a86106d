// SPDX-License-Identifier: GPL-2.0

//! What a QP keeps of its log: a rate limit for each cause, and the line that says why it failed.

use crate::owner::Line;
use crate::port::log::QUIET_NS;
use roce::Instant;

/// What a line is about. A QP logs each once in five seconds.
#[derive(Clone, Copy)]
pub(super) enum Topic {
    Malformed,
    BadIcrc,
    Misdirected,
    WrongState,
    BadKey,
    FirstPsn,
    NoReceive,
    PeerNotReady,
    NoRoom,
    NoRoute,
    RouteMtu,
    InvalidRequest,
    AccessViolation,
    FailedRequest,
    FailedReceive,
    Fatal,
    ChangedBuffer,
    NeverSignalled,
    Overposted,
    MissingFence,
    Unmapped,
    NoInitiatorDepth,
    OversizedDatagram,
}

impl Topic {
    /// Whether it can be what puts a QP in error.
    pub(super) fn is_failure(self) -> bool {
        use Topic::*;
        matches!(
            self,
            InvalidRequest | AccessViolation | FailedRequest | FailedReceive | Fatal
        )
    }
}

/// It is made with a QP's first line, and lasts until the QP is reset.
#[derive(Default)]
pub(super) struct QpLog {
    /// A bit for each topic that has been logged since then.
    topics: u32,
    since: Instant,
    pub(super) failure: Option<Line>,
}

impl QpLog {
    /// Whether a line about `topic` may be logged now. If so, it is counted.
    pub(super) fn admits(&mut self, topic: Topic, now: Instant) -> bool {
        if self.topics == 0 || now.since(self.since) >= QUIET_NS {
            (self.topics, self.since) = (0, now);
        }
        let bit = 1u32.wrapping_shl(topic as u32);
        let is_new = self.topics & bit == 0;
        self.topics |= bit;
        is_new
    }
}
