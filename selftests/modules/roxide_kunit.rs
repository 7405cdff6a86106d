// SPDX-License-Identifier: GPL-2.0

//! The KUnit tests of the abstractions, and the examples in their documentation. Loading the
//! module runs them.

use kernel::prelude::*;

#[path = "../../drivers/ibcore/tests.rs"]
mod ibcore_tests;
#[path = "../../drivers/kext/tests.rs"]
mod kext_tests;

// An example may define what it does not call.
#[allow(dead_code)]
mod examples {
    use kernel::prelude::*;

    include!(env!("ROXIDE_DOCTESTS"));
}

module! {
    type: Tests,
    name: "roxide_kunit",
    description: "KUnit tests of roxide's abstractions",
    license: "GPL v2",
}

struct Tests;

impl kernel::Module for Tests {
    fn init(_: &'static ThisModule) -> Result<Self> {
        Ok(Self)
    }
}
