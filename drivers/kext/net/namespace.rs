// SPDX-License-Identifier: GPL-2.0

//! References to network namespaces. They may be taken and dropped in any context.

use crate::bindings;
use core::ptr::NonNull;

/// A counted reference to a network namespace, which cannot start to exit while this lives.
///
/// # Invariants
///
/// This owns one count of the namespace.
pub struct Namespace(NonNull<bindings::net>);

// SAFETY: `put_net` may be called from any thread.
unsafe impl Send for Namespace {}
// SAFETY: `&self` gives out only the pointer.
unsafe impl Sync for Namespace {}

impl Namespace {
    /// The initial namespace.
    pub fn init() -> Self {
        let net = &raw mut bindings::init_net;
        // SAFETY: `init_net` is a static. Its count never falls to zero, so this takes one.
        unsafe { bindings::shim_maybe_get_net(net) };
        // SAFETY: The address of a static is not null.
        Self(unsafe { NonNull::new_unchecked(net) })
    }

    /// Takes a reference to `net`, unless it has started to exit.
    ///
    /// # Safety
    ///
    /// `net` must not have been freed.
    pub(super) unsafe fn try_get(net: *mut bindings::net) -> Option<Self> {
        // SAFETY: The caller keeps `net` allocated.
        NonNull::new(unsafe { bindings::shim_maybe_get_net(net) }).map(Self)
    }

    /// The `struct net`, which is valid while this lives.
    #[inline]
    pub fn as_raw(&self) -> *mut bindings::net {
        self.0.as_ptr()
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        // SAFETY: This owns a count.
        unsafe { bindings::shim_put_net(self.as_raw()) };
    }
}

/// Waits for an RCU grace period, so that each packet that is being handled is done with. Sleeps.
pub fn synchronize_net() {
    // SAFETY: It takes no arguments, and only waits.
    unsafe { bindings::synchronize_net() };
}
