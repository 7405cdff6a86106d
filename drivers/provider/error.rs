// SPDX-License-Identifier: GPL-2.0

//! Errors, and the ways in which verbs report them.

use crate::sys;
use core::cell::Cell;
use core::ffi::c_int;

/// A positive error number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Errno(c_int);

pub(crate) type Result<T = ()> = core::result::Result<T, Errno>;

macro_rules! errnos {
    ($($name:ident)*) => {$(
        pub(crate) const $name: Errno = Errno(sys::$name as c_int);
    )*};
}

errnos!(EACCES EBUSY EFAULT EINVAL ENOENT ENOMEM EOPNOTSUPP EPROTO EPROTONOSUPPORT);

fn with_errno<R>(access: impl FnOnce(&Cell<c_int>) -> R) -> R {
    // SAFETY: `__errno_location` has no preconditions.
    let location = unsafe { sys::__errno_location() };
    // SAFETY: `errno` belongs to this thread and lives as long as it, and a `Cell` has the layout
    // of its content.
    access(unsafe { &*location.cast() })
}

impl Errno {
    /// The current value of `errno`.
    pub(crate) fn last() -> Self {
        Self(with_errno(Cell::get))
    }

    pub(crate) fn number(self) -> c_int {
        self.0
    }

    /// Sets `errno`, and returns the same number.
    fn report(self) -> c_int {
        with_errno(|errno| errno.set(self.0));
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

/// Converts the return value of a function that returns zero or an error number.
pub(crate) fn check(status: c_int) -> Result {
    match status {
        0 => Ok(()),
        number => Err(Errno(number)),
    }
}

/// Fails with `error` unless `condition` holds.
pub(crate) fn require(condition: bool, error: Errno) -> Result {
    condition.then_some(()).ok_or(error)
}

/// Runs a verb that returns zero or an error number.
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
