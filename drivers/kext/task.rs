// SPDX-License-Identifier: GPL-2.0

//! Which process is calling, and which processes it descends from. It is for process context.

use crate::net::Name;
use kernel::bindings::task_struct;
use kernel::prelude::*;
use kernel::sync::aref::ARef;
use kernel::sync::rcu;
use kernel::task::{Kuid, Task};

/// A process, with the effective user that it had when this was made.
pub struct Process {
    leader: ARef<Task>,
    user: Kuid,
}

impl Process {
    /// The calling process.
    pub fn current() -> Self {
        Self {
            leader: current!().group_leader().into(),
            user: Kuid::current_euid(),
        }
    }

    /// Its id in the initial PID namespace.
    pub fn id(&self) -> u32 {
        self.leader.pid() as u32
    }

    /// A copy of its command's name.
    pub fn name(&self) -> Name<16> {
        // SAFETY: This holds a reference to the task.
        let name = unsafe { &raw const (*self.leader.as_ptr()).comm };
        // SAFETY: The field is valid, and a concurrent rename can only garble the copy.
        let mut name = Name(unsafe { name.read_volatile() });
        // The process chooses its name, which must not be able to break a line of the log.
        for byte in name.0.iter_mut().filter(|byte| **byte != 0) {
            if !byte.is_ascii_graphic() {
                *byte = b'_';
            }
        }
        name
    }

    /// Whether its user is root, or is the calling process's.
    pub fn has_authority_over_current(&self) -> bool {
        self.user.into_raw().val == 0 || self.user == Kuid::current_euid()
    }

    /// How many generations the calling process is below it, if it descends from it at all.
    pub fn generations_to_current(&self) -> Option<u32> {
        let _rcu = rcu::read_lock();
        // SAFETY: This holds a reference to the task, and the field never changes.
        let own = unsafe { (*self.leader.as_ptr()).signal };
        let mut task: *mut task_struct = Task::current_raw();
        for generations in 0..u32::MAX {
            // SAFETY: The task is the current one, or was a parent in this critical section.
            if unsafe { (*task).signal } == own {
                return Some(generations);
            }
            // SAFETY: As above, the task is valid.
            let field = unsafe { &raw const (*task).real_parent };
            // SAFETY: This is `rcu_dereference`. A task is freed a grace period after its children
            // have been given to another, and the first task is its own parent.
            let parent = unsafe { field.read_volatile() };
            if core::mem::replace(&mut task, parent) == parent {
                break;
            }
        }
        None
    }
}
