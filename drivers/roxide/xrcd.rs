// SPDX-License-Identifier: GPL-2.0

//! XRC domains.

use crate::owner::Owner;
use crate::quota::{Charge, Serial};
use kernel::prelude::*;
use kernel::sync::Arc;
use kext::compat::EOPNOTSUPP;

pub(crate) struct Xrcd {
    /// Names it in its SRQs and receive QPs.
    pub(crate) serial: Serial,
    /// The process that opened it first, to which its receive QPs belong.
    pub(crate) owner: Arc<Owner>,
    _charge: Charge,
}

impl Xrcd {
    pub(crate) fn new(charge: Charge, owner: &Arc<Owner>) -> Result<Self> {
        owner.is_extended.then_some(()).ok_or(EOPNOTSUPP)?;
        Ok(Self {
            serial: Serial::next(),
            owner: owner.clone(),
            _charge: charge,
        })
    }
}
