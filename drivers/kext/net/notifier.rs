// SPDX-License-Identifier: GPL-2.0

//! The netdevice notifier chain. Registering sleeps, and events arrive under the RTNL.

use super::netdev::NetDev;
use crate::bindings;
use core::ptr;
use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::Arc;
use kernel::types::Opaque;

/// What has happened to a network device.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NetDevEvent {
    /// It has been brought up.
    Up,
    /// It has been taken down.
    Down,
    /// Its carrier or its flags have changed.
    Change,
    /// Its MTU has changed.
    ChangeMtu,
    /// It has been put under another device, or taken from there.
    ChangeUpper,
    /// It is being removed, or is leaving its namespace. This may come more than once.
    Unregister,
}

/// The handler of a [`NetDevNotifier`].
pub trait OnNetDevEvent: Send + Sync + 'static {
    /// Handles an event of a device in any namespace. The RTNL is held.
    fn netdev_event(&self, netdev: &NetDev, event: NetDevEvent);
}

#[repr(C)]
struct Block<T> {
    raw: Opaque<bindings::notifier_block>,
    handler: Arc<T>,
}

/// Passes the events of every network device to a handler. The kernel reports each device that is
/// up when this is registered, and reports every device as unregistered when this is dropped.
///
/// # Invariants
///
/// The block is on the chain.
///
/// # Examples
///
/// ```
/// use kernel::sync::Arc;
/// use kext::net::{NetDev, NetDevEvent, NetDevNotifier, OnNetDevEvent};
///
/// struct Logger;
///
/// impl OnNetDevEvent for Logger {
///     fn netdev_event(&self, netdev: &NetDev, event: NetDevEvent) {
///         if event == NetDevEvent::Up {
///             pr_info!("{} is up\n", netdev.info().name);
///         }
///     }
/// }
///
/// let _notifier = NetDevNotifier::register(Arc::new(Logger, GFP_KERNEL)?)?;
/// # Ok::<(), Error>(())
/// ```
pub struct NetDevNotifier<T>(Pin<KBox<Block<T>>>);

// SAFETY: The block may be unregistered from any thread, and the handler is `Send` and `Sync`.
unsafe impl<T: OnNetDevEvent> Send for NetDevNotifier<T> {}
// SAFETY: `&self` gives access to nothing.
unsafe impl<T: OnNetDevEvent> Sync for NetDevNotifier<T> {}

impl<T: OnNetDevEvent> NetDevNotifier<T> {
    /// Starts to pass events to `handler`. Takes the RTNL, as dropping the result does.
    pub fn register(handler: Arc<T>) -> Result<Self> {
        let raw = Opaque::new(bindings::notifier_block {
            notifier_call: Some(Self::notifier_call),
            ..Default::default()
        });
        let block = KBox::pin(Block { raw, handler }, GFP_KERNEL)?;
        let raw = ptr::from_ref::<Block<T>>(&block).cast_mut().cast();
        // SAFETY: `raw` is the first field of a pinned block, which `drop` takes off the chain.
        to_result(unsafe { bindings::register_netdevice_notifier(raw) })?;
        Ok(Self(block))
    }

    /// # Safety
    ///
    /// Only the netdevice chain may call this, for a `Block<T>` that is on it.
    unsafe extern "C" fn notifier_call(
        raw: *mut bindings::notifier_block,
        command: c_ulong,
        info: *mut c_void,
    ) -> c_int {
        let event = match command as bindings::netdev_cmd {
            bindings::NETDEV_UP => NetDevEvent::Up,
            bindings::NETDEV_DOWN => NetDevEvent::Down,
            bindings::NETDEV_CHANGE => NetDevEvent::Change,
            bindings::NETDEV_CHANGEMTU => NetDevEvent::ChangeMtu,
            bindings::NETDEV_CHANGEUPPER => NetDevEvent::ChangeUpper,
            bindings::NETDEV_UNREGISTER => NetDevEvent::Unregister,
            _ => return bindings::NOTIFY_DONE as c_int,
        };
        // SAFETY: `raw` starts a block. Taking that off the chain needs the RTNL, which is held.
        let block = unsafe { &*raw.cast::<Block<T>>() };
        // SAFETY: The data of every event on this chain starts with a `netdev_notifier_info`.
        let netdev = unsafe { (*info.cast::<bindings::netdev_notifier_info>()).dev };
        // SAFETY: The sender of an event keeps its device valid until the chain returns.
        let netdev = unsafe { NetDev::hold(netdev) };
        block.handler.netdev_event(&netdev, event);
        bindings::NOTIFY_DONE as c_int
    }
}

impl<T> Drop for NetDevNotifier<T> {
    fn drop(&mut self) {
        let raw = ptr::from_ref::<Block<T>>(&self.0).cast_mut().cast();
        // SAFETY: `raw` is the first field of the block, which is on the chain.
        unsafe { bindings::unregister_netdevice_notifier(raw) };
    }
}
