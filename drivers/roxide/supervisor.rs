// SPDX-License-Identifier: GPL-2.0

//! Processes that have lent their scope to their descendants, as `roxide-run` does. All of it sleeps.

use crate::scope::{Mode, Scope};
use kernel::prelude::*;
use kernel::sync::{Arc, Mutex};
use kext::task::Process;

/// The supervisors of the whole machine, since a program may open any device.
#[pin_data]
pub(crate) struct Supervisors {
    #[pin]
    list: Mutex<KVVec<(Process, Arc<Scope>)>>,
}

impl Supervisors {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let supervisors = pin_init!(Self {
            list <- kernel::new_mutex!(KVVec::new(), "Supervisors::list"),
        });
        Arc::pin_init(supervisors, GFP_KERNEL)
    }

    /// The scope of the calling process's nearest supervisor. A program that has become another user,
    /// as by `sudo`, is beyond any but root's.
    pub(crate) fn of_current(&self) -> Option<Arc<Scope>> {
        let list = self.list.lock();
        let allowed =
            (list.iter().rev()).filter(|(process, _)| process.has_authority_over_current());
        allowed
            .filter_map(|(process, scope)| Some((process.generations_to_current()?, scope)))
            .min_by_key(|(generations, _)| *generations)
            .map(|(_, scope)| scope.clone())
    }
}

/// Keeps the calling process a supervisor. Dropping it ends the scope's effect on those that have it.
pub(crate) struct Supervision {
    all: Arc<Supervisors>,
    scope: Arc<Scope>,
}

impl Supervision {
    pub(crate) fn new(all: &Arc<Supervisors>, scope: &Arc<Scope>) -> Result<Self> {
        (all.list.lock()).push((Process::current(), scope.clone()), GFP_KERNEL_ACCOUNT)?;
        Ok(Self {
            all: all.clone(),
            scope: scope.clone(),
        })
    }
}

impl Drop for Supervision {
    fn drop(&mut self) {
        (self.all.list.lock()).retain(|(_, scope)| !Arc::ptr_eq(scope, &self.scope));
        self.scope.set(Mode::Strict, false);
        let _ = self.scope.add_rules(true, &[]);
    }
}
