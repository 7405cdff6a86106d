// SPDX-License-Identifier: GPL-2.0

//! The buffers of the kernel's commands, and calls to the `ibv_cmd_*` functions that take them.

use core::mem::offset_of;

/// A command or a response: ib_core's part, followed with no padding by the driver data.
#[repr(C)]
pub(crate) struct Message<Core, Driver = ()> {
    pub(crate) core: Core,
    pub(crate) driver: Driver,
}

impl<Core: Default, Driver: Default> Message<Core, Driver> {
    pub(crate) fn new(driver: Driver) -> Self {
        const {
            assert!(offset_of!(Self, driver) == size_of::<Core>());
            assert!(size_of::<Self>() == size_of::<Core>() + size_of::<Driver>());
        }
        Self {
            core: Core::default(),
            driver,
        }
    }

    pub(crate) fn zeroed() -> Self {
        Self::new(Driver::default())
    }

    /// The address and size of the whole message, with the pointer type that libibverbs takes.
    pub(crate) fn raw_parts(&mut self) -> (*mut Core, usize) {
        (core::ptr::from_mut(self).cast(), size_of::<Self>())
    }
}

/// A command or a response with no driver data.
pub(crate) fn core_only<Core: Default>() -> Message<Core> {
    Message::zeroed()
}

/// Calls an `ibv_cmd_*` function, and converts its status to a `Result`.
///
/// `execute!(function(a, b), command, response; c)` passes `a` and `b`, then the address and size
/// of each [`Message`], then `c`. The buffers are therefore always valid for their sizes. The call
/// needs an `unsafe` block, whose comment covers the other arguments.
macro_rules! execute {
    ($function:ident($($argument:expr),*) $(, $message:ident)+ $(; $last:expr)?) => {{
        $(let $message = $message.raw_parts();)+
        $crate::error::check($function($($argument,)* $($message.0, $message.1,)+ $($last)?))
    }};
}

pub(crate) use execute;
