// SPDX-License-Identifier: GPL-2.0

//! Errors, and the ways in which verbs report them.

use crate::sys;
use core::ffi::c_int;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Errno(c_int);

pub(crate) type Result<T = ()> = core::result::Result<T, Errno>;

macro_rules! errnos {
    ($($name:ident)*) => {$(
        pub(crate) const $name: Errno = Errno(sys::$name as c_int);
    )*};
}

errnos!(EACCES EBUSY EINVAL ENOENT ENOMEM EOPNOTSUPP EPROTO EPROTONOSUPPORT);

impl Errno {
    pub(crate) fn last() -> Self {
        // SAFETY: Each thread has an `errno`.
        Self(unsafe { *sys::__errno_location() })
    }

    pub(crate) fn number(self) -> c_int {
        self.0
    }

    fn report(self) -> c_int {
        // SAFETY: Each thread has an `errno`.
        unsafe { *sys::__errno_location() = self.0 };
        self.0
    }
}

impl From<roxidedv::Error> for Errno {
    fn from(error: roxidedv::Error) -> Self {
        use roxidedv::Error::*;
        match error {
            Full => ENOMEM,
            NotReady | TooMuchData | Malformed => EINVAL,
            NotARing => EPROTO,
            Library(number) => Self(number),
        }
    }
}

/// The result of a function that returns zero or an `errno`.
pub(crate) fn check(status: c_int) -> Result {
    match status {
        0 => Ok(()),
        number => Err(Errno(number)),
    }
}

pub(crate) fn require(condition: bool, error: Errno) -> Result {
    condition.then_some(()).ok_or(error)
}

/// Runs a verb that returns zero or an `errno`.
#[inline]
pub(crate) fn status(verb: impl FnOnce() -> Result) -> c_int {
    verb().map_or_else(Errno::report, |()| 0)
}

/// Runs a verb that returns an object, or null with `errno` set.
pub(crate) fn pointer<T>(verb: impl FnOnce() -> Result<*mut T>) -> *mut T {
    verb().unwrap_or_else(|error| {
        error.report();
        core::ptr::null_mut()
    })
}
