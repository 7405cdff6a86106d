// SPDX-License-Identifier: GPL-2.0

//! The notifier chains for IP addresses. Registering sleeps, and events may arrive in softirq.

use crate::bindings::{self, notifier_block};
use core::ptr;
use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::Arc;
use kernel::types::Opaque;

/// The handler of an [`AddressNotifier`].
pub trait OnNewAddress: Send + Sync + 'static {
    /// Takes note that some device, in any namespace, has a new address. It must not sleep.
    fn address_added(&self);
}

#[repr(C)]
struct Block<T> {
    raw: Opaque<notifier_block>,
    handler: Arc<T>,
}

/// Tells a handler of each address of one IP version that is added.
///
/// # Invariants
///
/// The block is on the chain that `unregister` takes it from.
pub struct AddressNotifier<T> {
    block: Pin<KBox<Block<T>>>,
    unregister: ChainFn,
}

type ChainFn = unsafe extern "C" fn(*mut notifier_block) -> c_int;

// SAFETY: The block may be unregistered from any thread, and the handler is `Send` and `Sync`.
unsafe impl<T: OnNewAddress> Send for AddressNotifier<T> {}
// SAFETY: `&self` gives access to nothing.
unsafe impl<T: OnNewAddress> Sync for AddressNotifier<T> {}

impl<T: OnNewAddress> AddressNotifier<T> {
    /// Listens for IPv4 addresses.
    pub fn ipv4(handler: Arc<T>) -> Result<Self> {
        Self::register(
            handler,
            bindings::register_inetaddr_notifier,
            bindings::unregister_inetaddr_notifier,
        )
    }

    /// Listens for IPv6 addresses.
    pub fn ipv6(handler: Arc<T>) -> Result<Self> {
        Self::register(
            handler,
            bindings::register_inet6addr_notifier,
            bindings::unregister_inet6addr_notifier,
        )
    }

    fn register(handler: Arc<T>, register: ChainFn, unregister: ChainFn) -> Result<Self> {
        let raw = Opaque::new(notifier_block {
            notifier_call: Some(Self::notifier_call),
            ..Default::default()
        });
        let block = KBox::pin(Block { raw, handler }, GFP_KERNEL)?;
        // SAFETY: The block is pinned and starts with `raw`, and `drop` takes it off the chain.
        to_result(unsafe { register(ptr::from_ref::<Block<T>>(&block).cast_mut().cast()) })?;
        Ok(Self { block, unregister })
    }

    /// # Safety
    ///
    /// Only a chain may call this, for a `Block<T>` that is on it.
    unsafe extern "C" fn notifier_call(
        raw: *mut notifier_block,
        command: c_ulong,
        _: *mut c_void,
    ) -> c_int {
        if command as bindings::netdev_cmd == bindings::NETDEV_UP {
            // SAFETY: `raw` starts a block, and taking that off the chain waits for this call.
            unsafe { &*raw.cast::<Block<T>>() }.handler.address_added();
        }
        bindings::NOTIFY_DONE as c_int
    }
}

impl<T> Drop for AddressNotifier<T> {
    fn drop(&mut self) {
        // SAFETY: By the type invariant, the block is on that function's chain.
        unsafe { (self.unregister)(ptr::from_ref::<Block<T>>(&self.block).cast_mut().cast()) };
    }
}
