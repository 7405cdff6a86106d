// SPDX-License-Identifier: GPL-2.0

//! Whose an object is: a process's, through one context, or the kernel's. That decides which scopes
//! hold for it, and who is named in the log. What is not a constructor may be used in any context.

use crate::port::counters::Counter;
use crate::port::log::Burst;
use crate::port::Port;
use crate::quota::Serial;
use crate::scope::{self, Journal, Mode, Scope};
use ibcore::verbs::{AddressVector, ObjectKind};
use kernel::fmt::Arguments;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;
use kext::compat::EADDRNOTAVAIL;
use kext::task::Process;
use kext::text::Text;
use roce::Qpn;
use rules::{Action, Subject, Target, Verb};
use softrdma::{trace, Path, PathError};

/// How many refused verbs of one owner are logged in five seconds.
const VERB_LINES: u32 = 10;

/// A line of the log.
pub(crate) type Line = Text<384>;

pub(crate) struct Owner {
    pub(crate) port: Arc<Port>,
    /// The scope of its context, and that of its supervisor.
    scopes: [Option<Arc<Scope>>; 2],
    /// It is zero for the kernel.
    pub(crate) pid: u32,
    name: Text<32>,
    /// Whether its provider has asked for the extension of the ABI.
    pub(crate) is_extended: bool,
    pub(crate) serial: Serial,
    qps_made: Atomic<u32>,
    verb_lines: Burst,
}

impl Owner {
    /// The owner of all that kernel consumers make on one device.
    pub(crate) fn kernel(port: &Arc<Port>) -> Result<Arc<Self>> {
        Ok(Arc::new(Self::new(port), GFP_KERNEL)?)
    }

    /// The calling process, for a new context.
    pub(crate) fn process(
        port: &Arc<Port>,
        scopes: [Option<Arc<Scope>>; 2],
        is_extended: bool,
    ) -> Result<Arc<Self>> {
        let process = Process::current();
        let owner = Self {
            scopes,
            pid: process.id(),
            name: Text::new(fmt!("{}[{}]", process.name(), process.id())),
            is_extended,
            ..Self::new(port)
        };
        Ok(Arc::new(owner, GFP_KERNEL_ACCOUNT)?)
    }

    fn new(port: &Arc<Port>) -> Self {
        Self {
            port: port.clone(),
            scopes: [None, None],
            pid: 0,
            name: Text::new(fmt!("kernel")),
            is_extended: false,
            serial: Serial::next(),
            qps_made: Atomic::new(0),
            verb_lines: Burst::new(),
        }
    }

    pub(crate) fn is_kernel(&self) -> bool {
        self.pid == 0
    }

    pub(crate) fn name(&self) -> &CStr {
        self.name.as_c_str()
    }

    /// Those that hold for it, the narrowest first.
    fn scopes(&self) -> impl Iterator<Item = &Scope> {
        Iterator::chain(self.scopes.iter().flatten(), [&self.port.scope]).map(|scope| &**scope)
    }

    pub(crate) fn is_in(&self, scope: &Scope) -> bool {
        self.scopes().any(|each| core::ptr::eq(each, scope))
    }

    /// Whether any rule or strict mode holds for it.
    #[inline]
    pub(crate) fn is_tested(&self) -> bool {
        scope::is_any_in_use() && self.has_scope_in_use()
    }

    #[cold]
    fn has_scope_in_use(&self) -> bool {
        self.scopes().any(Scope::is_in_use)
    }

    /// The seed, if it is in strict mode.
    pub(crate) fn strict_seed(&self) -> Option<u64> {
        (self.scopes().find(|scope| scope.is(Mode::Strict))).map(|scope| scope.seed.load(Relaxed))
    }

    /// Numbers its QPs from zero. Unlike a QP's own number, that is the same in each run of a program.
    pub(crate) fn next_qp(&self) -> u32 {
        self.qps_made.fetch_add(1, Relaxed)
    }

    /// Offers a subject to the rules, and calls `fired` with the action of each that fires.
    pub(crate) fn apply_rules(
        &self,
        subject: Subject,
        qpn: Option<Qpn>,
        psn: Option<u32>,
        mut fired: impl FnMut(Action),
    ) {
        let target = Target {
            subject,
            pid: self.pid,
            qpn: qpn.map(Qpn::get),
            psn,
        };
        for scope in self.scopes() {
            scope.apply(&target, &mut |action| {
                self.port.count(Counter::InjectedFaults, 1);
                if let Some(event) = trace::fault() {
                    let qpn = target.qpn.unwrap_or(0);
                    event.record(
                        &self.port.link,
                        qpn,
                        format_args!("{action} on {}", subject.name()),
                    );
                }
                fired(action);
            });
        }
    }

    /// Lets a control verb begin, unless a rule fails it or the device has failed under its context.
    pub(crate) fn admit(&self, verb: Verb, qpn: Option<Qpn>) -> Result {
        let mut outcome = Ok(());
        if !self.is_kernel() && self.port.has_failed_since(self.serial) {
            self.explain(fmt!(
                "{}: the device has had a fatal event: open it again",
                verb.name()
            ));
            return Err(EIO);
        }
        self.apply_rules(Subject::Verb(verb), qpn, None, |action| {
            if let (Action::FailVerb(_, errno), Ok(())) = (action, outcome) {
                outcome = Err(Error::from_errno(c_int::from(errno).wrapping_neg()));
            }
        });
        outcome.inspect_err(|error| {
            self.explain(fmt!(
                "{}: a fault rule has failed it with {error:?}",
                verb.name()
            ))
        })
    }

    /// Logs why a verb is refused, unless many have been lately.
    #[cold]
    pub(crate) fn explain(&self, why: Arguments<'_>) {
        if self.verb_lines.allows(VERB_LINES) {
            self.log(Journal::Causes, &Line::new(fmt!("{}: {why}", self.name)));
        }
    }

    /// Counts a refusal, and logs why.
    #[cold]
    pub(crate) fn refuse(&self, counter: Counter, why: Arguments<'_>) {
        self.port.count(counter, 1);
        self.explain(why);
    }

    /// Resolves an address vector, or logs why it cannot be used.
    pub(crate) fn resolve(&self, vector: &AddressVector<'_>) -> Result<Path> {
        let refuse = |why: Arguments<'_>| self.refuse(Counter::GidRefused, why);
        Path::resolve(&self.port.link, vector).map_err(|why| match why {
            PathError::LinkGone => ENODEV,
            PathError::SourceGone(source) => {
                refuse(fmt!("GID {source} is no longer an address of this link: pick another GID index"));
                EADDRNOTAVAIL
            }
            PathError::MixedFamilies { source, destination } => {
                refuse(fmt!("GID {source} cannot reach {destination}: pick a GID index of the same IP version"));
                EINVAL
            }
        })
    }

    /// Logs a line that its caller has let through a rate limit.
    pub(crate) fn log(&self, journal: Journal, line: &Line) {
        for scope in self.scopes.iter().flatten() {
            scope.record(journal, line.as_bytes());
        }
        self.port.print(fmt!("{line}"));
    }

    /// Counts a report of strict mode.
    pub(crate) fn count_report(&self) {
        self.port.count(Counter::MisuseReports, 1);
        for scope in self.scopes.iter().flatten() {
            scope.reports.fetch_add(1, Relaxed);
        }
    }

    pub(crate) fn count_abandoned(&self, kind: ObjectKind) {
        let scopes = self.scopes.iter().flatten();
        for count in scopes.filter_map(|scope| scope.abandoned.get(kind as usize)) {
            count.fetch_add(1, Relaxed);
        }
    }
}
