// SPDX-License-Identifier: GPL-2.0

//! Device memory. It is RAM that the caller's cgroup pays for, and that the provider maps to copy.

use crate::context::{Context, DmEntry};
use crate::limits::MAX_DM_SIZE;
use crate::quota::{Charge, Quota};
use ibcore::verbs::DmInit;
use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use kernel::sync::Arc;
use kext::compat::EOPNOTSUPP;
use kext::mem::SharedMemory;

pub(crate) struct Dm {
    pub(crate) memory: Arc<SharedMemory>,
    _entry: DmEntry,
    _pages: Charge,
}

impl Dm {
    /// `pages` counts those of the device's that are in use.
    pub(crate) fn new(pages: &Quota, context: &Arc<Context>, init: DmInit) -> Result<Self> {
        context.owner.is_extended.then_some(()).ok_or(EOPNOTSUPP)?;
        // Its addresses start from zero, so it has any alignment that the whole could have.
        if !(1..=MAX_DM_SIZE.into()).contains(&init.length)
            || init.log_alignment > MAX_DM_SIZE.ilog2()
        {
            return Err(EINVAL);
        }
        let in_pages = |bytes: u32| bytes.div_ceil(PAGE_SIZE as u32);
        let pages = pages.charge_up_to(in_pages(init.length as u32), in_pages(MAX_DM_SIZE))?;
        let memory = Arc::new(SharedMemory::new(init.length as usize)?, GFP_KERNEL_ACCOUNT)?;
        Ok(Self {
            _entry: DmEntry::new(context, init.handle, &memory, init.length)?,
            memory,
            _pages: pages,
        })
    }
}
