// SPDX-License-Identifier: GPL-2.0

//! Which UD QPs are in which multicast groups. The IP stack loops a group's packets back, so
//! members on the sending device are served like any others.

use crate::limits::{MAX_GROUPS, MAX_GROUP_MEMBERS};
use crate::qp::QueuePair;
use core::cmp::Ordering;
use kernel::prelude::*;
use kernel::sync::{Arc, Mutex};
use kext::net::Address;
use kext::sync::{Bh, RwLock};
use softrdma::Link;

type Members = KVVec<([u8; 16], Arc<QueuePair>)>;

#[pin_data]
pub(crate) struct Groups {
    /// The number of groups. Held across a change, which sleeps.
    #[pin]
    changing: Mutex<u32>,
    /// Sorted by group.
    #[pin]
    members: RwLock<Members>,
}

/// Where the members of `group` are, or would go.
fn range(members: &Members, group: Address) -> core::ops::Range<usize> {
    // The library's binary search is compiled with a panic in it.
    let count = |is_before: fn(Ordering) -> bool| {
        (0..=members.len().checked_ilog2().unwrap_or(0))
            .rev()
            .fold(0, |count: usize, bit| {
                let more = count | 1usize.wrapping_shl(bit);
                let last = members.get(more.wrapping_sub(1));
                match last.is_some_and(|(other, _)| is_before(other.cmp(&group.0))) {
                    true => more,
                    false => count,
                }
            })
    };
    count(Ordering::is_lt)..count(Ordering::is_le)
}

impl Groups {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            changing <- kernel::new_mutex!(0, "Groups::changing"),
            members <- kext::new_rwlock!(KVVec::new(), c"Groups::members"),
        })
    }

    pub(crate) fn for_each_member(
        &self,
        group: Address,
        bh: &Bh,
        mut visit: impl FnMut(&QueuePair),
    ) {
        // The lock is not held across a visit, which may end up changing a key or a queue.
        for nth in 0..MAX_GROUP_MEMBERS as usize {
            let members = self.members.read(bh);
            let member = range(&members, group)
                .nth(nth)
                .and_then(|at| members.get(at));
            let Some(qp) = member.map(|(_, qp)| qp.clone()) else {
                return;
            };
            drop(members);
            visit(&qp);
        }
    }

    /// How many members `group` has, and where `qp` is if it is one.
    fn find(&self, group: Address, qp: &Arc<QueuePair>) -> (usize, Option<usize>) {
        let bh = Bh::disable();
        let members = self.members.read(&bh);
        let mut range = range(&members, group);
        (
            range.len(),
            range.find(|at| {
                members
                    .get(*at)
                    .is_some_and(|(_, other)| Arc::ptr_eq(other, qp))
            }),
        )
    }

    /// Makes sure that one more member fits, which cannot be done under the spinning lock.
    fn reserve(&self) -> Result {
        let (len, capacity) = {
            let bh = Bh::disable();
            let members = self.members.read(&bh);
            (members.len(), members.capacity())
        };
        if len == capacity {
            let mut other = Members::with_capacity(len.saturating_mul(2).max(8), GFP_KERNEL)?;
            self.members.write(|members| {
                for member in members.drain_all() {
                    let _ = other.push_within_capacity(member);
                }
                core::mem::swap(members, &mut other);
            });
        }
        Ok(())
    }

    pub(crate) fn attach(&self, link: &Link, group: Address, qp: &Arc<QueuePair>) -> Result {
        let mut groups = self.changing.lock();
        // ib_core counts each success, and would wait for a second detach that cannot succeed.
        let (size, None) = self.find(group, qp) else {
            return Err(EEXIST);
        };
        if size >= MAX_GROUP_MEMBERS as usize || (size == 0 && *groups >= MAX_GROUPS) {
            return Err(ENOMEM);
        }
        self.reserve()?;
        if size == 0 {
            link.join(group)?;
            *groups = groups.saturating_add(1);
        }
        self.members.write(|members| {
            let at = range(members, group).end;
            (members.insert_within_capacity(at, (group.0, qp.clone()))).map_err(|_| ENOMEM)
        })
    }

    pub(crate) fn detach(&self, link: &Link, group: Address, qp: &Arc<QueuePair>) -> Result {
        let mut groups = self.changing.lock();
        let (size, at) = self.find(group, qp);
        let at = at.ok_or(EINVAL)?;
        let _ = self.members.write(|members| members.remove(at));
        if size == 1 {
            link.leave(group);
            *groups = groups.saturating_sub(1);
        }
        Ok(())
    }
}
