// SPDX-License-Identifier: GPL-2.0

//! The error codes that the prelude of 7.2 lacks.

use kernel::error::Error;

macro_rules! declare {
    ($($name:ident),*) => {$(
        #[doc = concat!("`", stringify!($name), "`.")]
        // SAFETY: An `Error` is the same size as its one field, which is a negated errno. No
        // constructor that is public is `const`.
        pub const $name: Error = unsafe { core::mem::transmute(-(kernel::bindings::$name as i32)) };
    )*};
}

declare!(
    EADDRNOTAVAIL,
    ENETUNREACH,
    ENOBUFS,
    ENODATA,
    EOPNOTSUPP,
    EPROTO,
    EPROTONOSUPPORT
);
