// SPDX-License-Identifier: GPL-2.0

//! A network namespace that links send in, and the claims that hold up its exit.
//!
//! A link's GIDs may be in any namespace, and its QPs outlive those. A counted reference would keep a
//! container's namespace alive for as long as some QP had a route there, so a route has a [`Claim`],
//! which it can be asked to give up.

use core::ptr;
use kernel::sync::atomic::{Acquire, Atomic, Relaxed, Release};
use kernel::sync::Arc;
use kernel::time::{delay::fsleep, Delta};
use kext::bindings;
use kext::sync::{Bh, Table};

/// Each namespace that has a link or a GID, by a number that is not soon used again.
pub(crate) type Namespaces = Table<Netns>;

/// # Invariants
///
/// `net` is null, or stays alive after it becomes null until a grace period has passed and no claim
/// is left.
pub(crate) struct Netns {
    net: Atomic<*mut bindings::net>,
    claims: Atomic<usize>,
}

// SAFETY: A namespace may be used from any thread.
unsafe impl Send for Netns {}
// SAFETY: `net` is followed only under a claim.
unsafe impl Sync for Netns {}

impl Netns {
    /// # Safety
    ///
    /// If a claim is ever made, [`Self::close`] must be called while `net` is alive.
    pub(crate) unsafe fn new(net: *mut bindings::net) -> Self {
        Self {
            net: Atomic::new(net),
            claims: Atomic::new(0),
        }
    }

    pub(crate) fn is(&self, net: *mut bindings::net) -> bool {
        self.net.load(Relaxed) == net
    }

    /// Ends all sending, and calls `revoke` until no claim is left. Sleeps.
    pub(crate) fn close(&self, revoke: impl Fn()) {
        self.net.store(ptr::null_mut(), Release);
        kext::net::synchronize_net();
        // A claim that is made from here on finds no namespace.
        while self.claims.load(Acquire) != 0 {
            revoke();
            fsleep(Delta::from_millis(1));
        }
    }
}

/// Holds up a namespace's exit, so that what was found there can still be released.
pub(crate) struct Claim(Arc<Netns>);

impl Claim {
    pub(crate) fn new(netns: &Arc<Netns>) -> Self {
        netns.claims.fetch_add(1, Relaxed);
        Self(netns.clone())
    }

    /// The namespace, unless its exit has begun.
    #[inline]
    pub(crate) fn namespace(&self, _: &Bh) -> Option<*mut bindings::net> {
        Some(self.0.net.load(Acquire)).filter(|net| !net.is_null())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.claims.fetch_sub(1, Release);
    }
}
