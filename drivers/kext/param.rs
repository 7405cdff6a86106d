// SPDX-License-Identifier: GPL-2.0

//! Module parameters that can change while the module is loaded, which those of `module!` cannot.
//! They can be read in any context.

use crate::compat::THIS_MODULE;
use kernel::bindings;
use kernel::module_param::KernelParam;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};

/// A boolean in `/sys/module/*/parameters`. Declare one with [`switch!`](crate::switch).
pub struct Switch(Atomic<bool>);

impl Switch {
    #[doc(hidden)]
    pub const fn new(default: bool) -> Self {
        Self(Atomic::new(default))
    }

    /// The present value.
    #[inline]
    pub fn is_on(&self) -> bool {
        self.0.load(Relaxed)
    }

    #[doc(hidden)]
    pub const fn describe(&'static self, name: &'static CStr) -> KernelParam {
        KernelParam::new(bindings::kernel_param {
            name: kernel::str::as_char_ptr_in_const_context(name),
            mod_: THIS_MODULE.as_ptr(),
            ops: &raw const bindings::param_ops_bool,
            perm: 0o644,
            level: -1,
            flags: 0,
            __bindgen_anon_1: bindings::kernel_param__bindgen_ty_1 {
                arg: self.0.as_ptr().cast(),
            },
        })
    }
}

#[doc(hidden)]
pub const fn modinfo<const N: usize>(text: &str) -> [u8; N] {
    let mut bytes = [0; N];
    let mut at = 0;
    while at < N {
        bytes[at] = text.as_bytes()[at];
        at += 1;
    }
    bytes
}

/// Declares a [`Switch`] of the module.
///
/// # Examples
///
/// ```
/// kext::switch! {
///     static VERBOSE = ("verbose", true, "Log each event (default on)");
/// }
///
/// assert!(VERBOSE.is_on());
/// # Ok::<(), Error>(())
/// ```
#[macro_export]
macro_rules! switch {
    ($vis:vis static $item:ident = ($name:literal, $default:expr, $description:literal);) => {
        #[doc = $description]
        $vis static $item: $crate::param::Switch = $crate::param::Switch::new($default);

        const _: () = {
            #[link_section = "__param"]
            #[used(compiler)]
            static PARAM: ::kernel::module_param::KernelParam =
                $item.describe(::kernel::c_str!(concat!($name)));

            const TEXT: &str =
                concat!("parm=", $name, ":", $description, "\0parmtype=", $name, ":bool\0");
            #[link_section = ".modinfo"]
            #[used(compiler)]
            static INFO: [u8; TEXT.len()] = $crate::param::modinfo(TEXT);
        };
    };
}
