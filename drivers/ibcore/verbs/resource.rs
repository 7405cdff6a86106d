// SPDX-License-Identifier: GPL-2.0

//! What a driver adds to `rdma resource show`.

use core::marker::PhantomData;
use kernel::error::to_result;
use kernel::prelude::*;
use kext::bindings::{self, sk_buff};

/// The driver's part of what `rdma resource show -dd` prints for an object.
///
/// # Invariants
///
/// For `'a`, only this value writes to the netlink message.
pub struct DriverAttrs<'a>(*mut sk_buff, PhantomData<&'a mut ()>);

impl DriverAttrs<'_> {
    /// Adds a table of what `fill` puts to `message`, or leaves that as it was.
    ///
    /// # Safety
    ///
    /// `message` must be a netlink message that the caller is building.
    pub(crate) unsafe fn nest(
        message: *mut sk_buff,
        fill: impl FnOnce(&mut DriverAttrs<'_>) -> Result,
    ) -> Result {
        let kind = bindings::RDMA_NLDEV_ATTR_DRIVER as c_int;
        // SAFETY: The caller is building the message.
        let table = unsafe { bindings::shim_nla_nest_start(message, kind) };
        if table.is_null() {
            return Err(EMSGSIZE);
        }
        let filled = fill(&mut DriverAttrs(message, PhantomData));
        match filled {
            // SAFETY: `table` is the innermost open attribute of the message.
            Ok(()) => drop(unsafe { bindings::shim_nla_nest_end(message, table) }),
            // SAFETY: `table` is an attribute of the message, which is trimmed to before it.
            Err(_) => unsafe { bindings::shim_nla_nest_cancel(message, table) },
        }
        filled
    }

    /// Adds a named number. Fails with `EMSGSIZE` if the message is full.
    pub fn put(&mut self, name: &CStr, value: u64) -> Result {
        // SAFETY: By the type invariant this may write to the message. The name is copied.
        to_result(unsafe { bindings::rdma_nl_put_driver_u64(self.0, name.as_char_ptr(), value) })
    }

    /// Adds a named string. Fails with `EMSGSIZE` if the message is full.
    pub fn put_str(&mut self, name: &CStr, value: &CStr) -> Result {
        let (name, value) = (name.as_char_ptr(), value.as_char_ptr());
        // SAFETY: By the type invariant this may write to the message. Both strings are copied.
        to_result(unsafe { bindings::rdma_nl_put_driver_string(self.0, name, value) })
    }
}
