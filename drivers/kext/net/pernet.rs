// SPDX-License-Identifier: GPL-2.0

//! Notice that a network namespace is exiting. All of it runs in process context, and may sleep.

use crate::bindings;
use core::ptr;
use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::atomic::{Acquire, Atomic, Full, Release};
use kernel::sync::Arc;
use kernel::types::Opaque;

/// The handler of this module's one [`PernetSubsys`], or null. The kernel passes `exit` nothing
/// that could lead to it.
static HANDLER: Atomic<*const c_void> = Atomic::new(ptr::null());

/// The handler of a [`PernetSubsys`].
pub trait OnNamespaceExit: Send + Sync + 'static {
    /// Releases all that is held in `net`. Its protocols, which were registered earlier, have yet to
    /// be torn down.
    fn namespace_exit(&self, net: *mut bindings::net);
}

/// Tells a handler of each namespace that exits, and of all that remain when this is dropped.
///
/// # Invariants
///
/// `ops` is registered, and [`HANDLER`] points to the handler.
pub struct PernetSubsys<T> {
    ops: Pin<KBox<Opaque<bindings::pernet_operations>>>,
    _handler: Arc<T>,
}

// SAFETY: The operations may be unregistered from any thread, and the handler is `Send` and `Sync`.
unsafe impl<T: OnNamespaceExit> Send for PernetSubsys<T> {}
// SAFETY: `&self` gives access to nothing.
unsafe impl<T: OnNamespaceExit> Sync for PernetSubsys<T> {}

impl<T: OnNamespaceExit> PernetSubsys<T> {
    /// Registers `handler`. Fails with `EBUSY` if this module already has one.
    pub fn register(handler: Arc<T>) -> Result<Self> {
        let ops = Opaque::new(bindings::pernet_operations {
            exit: Some(Self::exit),
            ..Default::default()
        });
        let ops = KBox::pin(ops, GFP_KERNEL)?;
        HANDLER
            .cmpxchg(ptr::null(), Arc::as_ptr(&handler).cast(), Full)
            .map_err(|_| EBUSY)?;
        // SAFETY: `ops` is pinned, and `drop` unregisters it.
        to_result(unsafe { bindings::register_pernet_subsys(ops.get()) })
            .inspect_err(|_| HANDLER.store(ptr::null(), Release))?;
        Ok(Self {
            ops,
            _handler: handler,
        })
    }

    /// # Safety
    ///
    /// Only the namespace core may call this, for the operations of a `PernetSubsys<T>`.
    unsafe extern "C" fn exit(net: *mut bindings::net) {
        // SAFETY: `HANDLER` points to a live `T` until `unregister_pernet_subsys` returns, and that
        // waits for this call.
        unsafe { &*HANDLER.load(Acquire).cast::<T>() }.namespace_exit(net);
    }
}

impl<T> Drop for PernetSubsys<T> {
    fn drop(&mut self) {
        // SAFETY: `ops` is registered.
        unsafe { bindings::unregister_pernet_subsys(self.ops.get()) };
        HANDLER.store(ptr::null(), Release);
    }
}
