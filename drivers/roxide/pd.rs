// SPDX-License-Identifier: GPL-2.0

//! Protection domains.

use crate::owner::Owner;
use crate::quota::{Charge, Serial};
use kernel::sync::Arc;

/// Names a PD in the objects that belong to it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Domain(Serial);

impl Domain {
    /// That of no PD, so that no key is valid in it.
    pub(crate) const NONE: Self = Self(Serial(u64::MAX));
}

pub(crate) struct Pd {
    pub(crate) domain: Domain,
    pub(crate) owner: Arc<Owner>,
    _charge: Charge,
}

impl Pd {
    pub(crate) fn new(charge: Charge, owner: &Arc<Owner>) -> Self {
        Self {
            domain: Domain(Serial::next()),
            owner: owner.clone(),
            _charge: charge,
        }
    }
}
