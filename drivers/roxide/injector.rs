// SPDX-License-Identifier: GPL-2.0

//! Carries out the lines that are written to a device's `faults` file, or given through a context. All
//! of it sleeps.

use crate::cq::{AllCqs, CompletionQueue};
use crate::owner::Owner;
use crate::port::{counters::Counter, Port};
use crate::qp::{self, AllQps};
use crate::scope::{Mode, Scope, MAX_RULES};
use ibcore::device_ref::DeviceEvent;
use kernel::fmt::Arguments;
use kernel::prelude::*;
use kernel::sync::Arc;
use kernel::uaccess::UserSliceReader;
use kext::debugfs::TextFile;
use roce::Qpn;
use rules::{Event, Line, Selectors};

/// The most text that is taken at once.
const MAX_TEXT: usize = 16384;

pub(crate) struct Injector {
    pub(crate) port: Arc<Port>,
    pub(crate) qps: AllQps,
    pub(crate) cqs: AllCqs,
}

impl Injector {
    /// Carries out all the lines of `text` in `scope`. If one is wrong it carries out none, and says why
    /// to `explain`.
    pub(crate) fn write(
        &self,
        scope: &Scope,
        text: UserSliceReader,
        explain: impl Fn(Arguments<'_>),
    ) -> Result {
        let is_device = core::ptr::eq(scope, &*self.port.scope);
        if text.len() > MAX_TEXT {
            explain(fmt!("the text is longer than {MAX_TEXT} bytes"));
            return Err(E2BIG);
        }
        let mut lines = KVec::new();
        text.read_all(&mut lines, GFP_KERNEL_ACCOUNT)?;

        let (mut clears, mut new) = (false, KVVec::new());
        for line in rules::parse(&lines) {
            match line {
                Ok(Line::Clear) => (clears, new) = (true, KVVec::new()),
                Ok(Line::Rule(rule)) => new.push(rule, GFP_KERNEL_ACCOUNT)?,
                Ok(Line::Event(event, _)) if event.is_unaffiliated() && !is_device => {
                    explain(fmt!(
                        "'type={}' would reach the device's other users",
                        event.name()
                    ));
                    return Err(EPERM);
                }
                Ok(Line::Event(..)) => {}
                Err(error) => {
                    explain(format_args!("{error}"));
                    return Err(EINVAL);
                }
            }
        }
        scope.reserve()?;
        (scope.add_rules(clears, &new))
            .inspect_err(|_| explain(fmt!("there may be {MAX_RULES} rules at most")))?;

        for line in rules::parse(&lines).flatten() {
            match line {
                Line::Clear if scope.set(Mode::PortDown, false) => self.announce_port(),
                Line::Event(event, selectors) => self.raise(scope, event, &selectors),
                _ => {}
            }
        }
        Ok(())
    }

    fn announce_port(&self) {
        let is_active = self.port.attributes().is_ok_and(|port| port.is_active);
        self.port.link.dispatch(match is_active {
            true => DeviceEvent::PortActive,
            false => DeviceEvent::PortError,
        });
    }

    fn raise(&self, scope: &Scope, event: Event, selectors: &Selectors) {
        let selects = |owner: &Owner, qpn: Option<Qpn>| {
            owner.is_in(scope) && selectors.select(owner.pid, qpn.map(Qpn::get))
        };
        self.port.count(Counter::InjectedFaults, 1);
        match event {
            Event::PortErr | Event::PortActive => {
                if scope.set(Mode::PortDown, event == Event::PortErr) && event == Event::PortErr {
                    self.port.count(Counter::LinkDowned, 1);
                }
                self.announce_port();
            }
            Event::GidChange => self.port.link.renew_gids(),
            Event::DeviceFatal => {
                self.port.fail();
                qp::fail_each(&self.qps, event, |qp| selects(&qp.owner, Some(qp.number)));
                self.port.link.dispatch(DeviceEvent::Fatal);
            }
            Event::QpFatal => {
                qp::fail_each(&self.qps, event, |qp| selects(&qp.owner, Some(qp.number)))
            }
            Event::CqErr => self.break_cqs(scope, selects),
        }
    }

    /// Raises the error of each CQ that is selected, itself or by a QP. Its QPs then fail, as they do
    /// when it overflows.
    fn break_cqs(&self, scope: &Scope, selects: impl Fn(&Owner, Option<Qpn>) -> bool) {
        // The kernel's include that of the connection manager, so they are taken only by a QP.
        self.cqs.for_each(|cq, _| {
            if !cq.owner.is_kernel() && selects(&cq.owner, None) {
                cq.fail();
            }
        });
        self.qps.for_each(|qp, _| {
            if selects(&qp.owner, Some(qp.number)) {
                qp.cqs().for_each(CompletionQueue::fail);
            }
        });
        qp::fail_each(&self.qps, Event::CqErr, |qp| {
            qp.owner.is_in(scope) && qp.cqs().any(CompletionQueue::has_failed)
        });
    }
}

impl TextFile for Injector {
    fn read(&self) -> Result<KVec<u8>> {
        self.port.scope.list_rules()
    }

    fn write(&self, text: UserSliceReader) -> Result {
        // Only root can come here, and is owed a line for each mistake.
        let explain = |why: Arguments<'_>| pr_warn!("{}: faults: {why}\n", self.port.link.name());
        self.write(&self.port.scope, text, explain)
    }
}
