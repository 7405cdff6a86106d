// SPDX-License-Identifier: GPL-2.0

//! Writes a QP's lines: why it has dropped a packet or failed a request, and reports of misuse.

use super::host::QpHost;
use super::log::{QpLog, Topic};
use crate::owner::Line;
use crate::port::counters::Counter;
use crate::scope::Journal;
use kernel::fmt::Arguments;
use kernel::prelude::*;
use roce::wire::Transport;
use softrdma::trace;

impl QpHost<'_, '_> {
    fn line(&self, what: Arguments<'_>) -> Line {
        let (name, number) = (self.qp.owner.name(), self.qp.number.get());
        match (self.resources.tx.path).filter(|_| self.qp.transport != Transport::Ud) {
            Some(path) => Line::new(fmt!(
                "{name}: QP {number} to {}: {what}",
                path.flow.destination
            )),
            None => Line::new(fmt!("{name}: QP {number}: {what}")),
        }
    }

    /// Returns the log, unless this topic has been logged lately or there is no memory.
    fn admit_line(&mut self, topic: Topic) -> Option<&mut QpLog> {
        let log = match &mut self.resources.log {
            Some(log) => log,
            none => none.insert(KBox::new(QpLog::default(), GFP_ATOMIC | __GFP_NOWARN).ok()?),
        };
        log.admits(topic, self.now).then_some(log)
    }

    /// Logs the cause of a refusal or a failure.
    #[cold]
    pub(super) fn log(&mut self, topic: Topic, what: Arguments<'_>) {
        let is_due = self.admit_line(topic).is_some();
        // A UD or UC QP lives through most refusals, and they may come by the thousand.
        let is_kept = topic.is_failure() && (is_due || self.qp.transport == Transport::Rc);
        if !is_due && !is_kept {
            return;
        }
        if is_due {
            self.qp.owner.log(Journal::Causes, &self.line(what));
        }
        if let Some(log) = self.resources.log.as_mut().filter(|_| is_kept) {
            log.failure = Some(Line::new(what));
        }
    }

    /// Counts and traces a packet that is dropped, and logs `what` is wrong with it.
    #[cold]
    pub(super) fn drop_packet(&mut self, counter: Counter, topic: Topic, what: Arguments<'_>) {
        self.qp.port().count(counter, 1);
        self.trace_drop(counter.name());
        self.log(topic, what);
    }

    #[cold]
    pub(super) fn drop_for_room(&mut self) {
        self.drop_packet(
            Counter::NoBuffer,
            Topic::NoRoom,
            fmt!("dropped a packet, since too many are waiting for it"),
        );
    }

    #[inline]
    pub(super) fn trace_drop(&self, reason: &str) {
        if let Some(event) = trace::drop() {
            event.record(&self.qp.port().link, self.qp.number.get(), reason);
        }
    }

    /// Reports a mistake in strict mode. `what` gives the request, the mistake and its cure.
    #[cold]
    pub(super) fn report_misuse(&mut self, topic: Topic, what: Arguments<'_>) {
        let (qp, line) = (self.qp, self.line(fmt!("misuse: {what}")));
        qp.owner.count_report();
        if let Some(event) = trace::misuse() {
            event.record(&qp.port().link, qp.number.get(), fmt!("{line}"));
        }
        if self.admit_line(topic).is_some() {
            qp.owner.log(Journal::Reports, &line);
        }
    }
}
