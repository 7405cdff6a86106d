// SPDX-License-Identifier: GPL-2.0

//! Protection domains.

use crate::quota::{Charge, Serial};

/// Names a PD in the objects that belong to it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Domain(Serial);

pub(crate) struct Pd {
    pub(crate) domain: Domain,
    _charge: Charge,
}

impl Pd {
    pub(crate) fn new(charge: Charge) -> Self {
        Self {
            domain: Domain(Serial::next()),
            _charge: charge,
        }
    }
}
