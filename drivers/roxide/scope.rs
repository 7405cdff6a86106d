// SPDX-License-Identifier: GPL-2.0

//! The fault rules and strict mode that hold for a device, for one context, or for a process and its
//! descendants. What does not say that it sleeps may be used in any context.

use ibcore::verbs::ObjectKind;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;
use kext::compat::SpinLockIrq;
use kext::text::Text;
use rules::{Action, Rule, Target};

/// The most rules that one scope holds.
pub(crate) const MAX_RULES: usize = 64;

/// The size of each journal. Lines that come when it is full are left out.
const JOURNAL_BYTES: usize = 8192;

const DEFAULT_SEED: u64 = 1;

/// How many scopes have any [`Mode`]. While none has, the data path reads nothing else.
static IN_USE: Atomic<u32> = Atomic::new(0);

/// What takes a QP off the fast path.
#[derive(Clone, Copy)]
pub(crate) enum Mode {
    Strict = 1,
    Rules = 2,
    /// An event has taken the device's port down.
    PortDown = 4,
}

/// A set of [`Mode`]s, which is counted in [`IN_USE`] unless it is empty.
struct Modes(Atomic<u32>);

impl Modes {
    fn replace(&self, new: u32) {
        match (self.0.xchg(new, Relaxed), new) {
            (0, 1..) => IN_USE.fetch_add(1, Relaxed),
            (1.., 0) => IN_USE.fetch_sub(1, Relaxed),
            _ => return,
        };
    }
}

impl Drop for Modes {
    fn drop(&mut self) {
        self.replace(0);
    }
}

/// A copy of log lines, which the scope's process can read with no privilege.
#[derive(Clone, Copy)]
pub(crate) enum Journal {
    /// Those of strict mode.
    Reports,
    /// Those that say why a verb or a request has failed.
    Causes,
}

#[derive(Default)]
struct State {
    rules: KVec<Rule>,
    journals: [KVec<u8>; 2],
}

#[pin_data]
pub(crate) struct Scope {
    /// Changes of `modes` are made under its lock too.
    #[pin]
    state: SpinLockIrq<State>,
    modes: Modes,
    pub(crate) seed: Atomic<u64>,
    pub(crate) reports: Atomic<u64>,
    /// The objects of each [`ObjectKind`] that were still there when their context was closed.
    pub(crate) abandoned: [Atomic<u32>; ObjectKind::Qp as usize + 1],
}

/// Whether any scope has rules or is strict.
#[inline]
pub(crate) fn is_any_in_use() -> bool {
    IN_USE.load(Relaxed) != 0
}

impl Scope {
    /// Makes one with nothing set. Sleeps.
    pub(crate) fn new() -> Result<Arc<Self>> {
        let scope = pin_init!(Self {
            state <- kext::new_spinlock_irq!(State::default(), "Scope::state"),
            modes: Modes(Atomic::new(0)),
            seed: Atomic::new(DEFAULT_SEED),
            reports: Atomic::new(0),
            abandoned: core::array::from_fn(|_| Atomic::new(0)),
        });
        Arc::pin_init(scope, GFP_KERNEL_ACCOUNT)
    }

    /// Makes room for rules and journals, which most scopes never need. Sleeps.
    pub(crate) fn reserve(&self) -> Result {
        if self.state.lock().rules.capacity() == 0 {
            let journal = || KVec::with_capacity(JOURNAL_BYTES, GFP_KERNEL_ACCOUNT);
            let room = State {
                rules: KVec::with_capacity(MAX_RULES, GFP_KERNEL_ACCOUNT)?,
                journals: [journal()?, journal()?],
            };
            let mut state = self.state.lock();
            if state.rules.capacity() == 0 {
                *state = room;
            }
        }
        Ok(())
    }

    pub(crate) fn is_in_use(&self) -> bool {
        self.modes.0.load(Relaxed) != 0
    }

    pub(crate) fn is(&self, mode: Mode) -> bool {
        self.modes.0.load(Relaxed) & mode as u32 != 0
    }

    /// Turns a mode on or off, and says whether that is a change.
    pub(crate) fn set(&self, mode: Mode, is_on: bool) -> bool {
        self.set_locked(&self.state.lock(), mode, is_on)
    }

    fn set_locked(&self, _: &State, mode: Mode, is_on: bool) -> bool {
        let was_on = self.is(mode);
        let others = self.modes.0.load(Relaxed) & !(mode as u32);
        (self.modes).replace(others | if is_on { mode as u32 } else { 0 });
        was_on != is_on
    }

    /// Adds all of `new`, in place of the present rules if `clears`. Fails with `ENOSPC`, and changes
    /// nothing, if that would be too many.
    pub(crate) fn add_rules(&self, clears: bool, new: &[Rule]) -> Result {
        let mut state = self.state.lock();
        let kept = if clears { 0 } else { state.rules.len() };
        if kept.saturating_add(new.len()) > MAX_RULES.min(state.rules.capacity()) {
            return Err(ENOSPC);
        }
        state.rules.truncate(kept);
        for rule in new {
            let _ = state.rules.push_within_capacity(*rule);
        }
        self.set_locked(&state, Mode::Rules, !state.rules.is_empty());
        Ok(())
    }

    /// Offers `target` to each rule, and calls `fired` with the action of each that fires. That call
    /// has interrupts off.
    pub(crate) fn apply(&self, target: &Target, fired: &mut dyn FnMut(Action)) {
        if self.is(Mode::Rules) {
            for rule in self.state.lock().rules.iter_mut() {
                if rule.fires_on(target) {
                    fired(rule.action);
                }
            }
        }
    }

    /// A line for each rule, with its counts. Sleeps.
    pub(crate) fn list_rules(&self) -> Result<KVec<u8>> {
        let mut text = KVec::new();
        for rule in (0..MAX_RULES).map_while(|nth| self.state.lock().rules.get(nth).copied()) {
            let line = Text::<384>::new(format_args!("{rule}\n"));
            text.extend_from_slice(line.as_bytes(), GFP_KERNEL_ACCOUNT)?;
        }
        Ok(text)
    }

    /// Adds a line to a journal, if there is room for all of it.
    pub(crate) fn record(&self, journal: Journal, line: &[u8]) {
        let mut state = self.state.lock();
        let journal = state.journals.get_mut(journal as usize);
        if let Some(text) =
            journal.filter(|text| line.len() < text.capacity().saturating_sub(text.len()))
        {
            for byte in Iterator::chain(line.iter(), b"\n") {
                let _ = text.push_within_capacity(*byte);
            }
        }
    }

    /// The lines of a journal. Sleeps.
    pub(crate) fn read(&self, journal: Journal) -> Result<KVec<u8>> {
        let mut copy = KVec::with_capacity(JOURNAL_BYTES, GFP_KERNEL_ACCOUNT)?;
        if let Some(text) = self.state.lock().journals.get(journal as usize) {
            for byte in text {
                let _ = copy.push_within_capacity(*byte);
            }
        }
        Ok(copy)
    }
}
