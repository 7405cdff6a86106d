// SPDX-License-Identifier: GPL-2.0

//! A process's opening of the device, and the rings that it has yet to map.

use crate::abi::MapInfo;
use crate::device::Device;
use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::{Arc, Mutex};
use rdma::mem::SharedMemory;
use rdma::verbs::{self, Mapping};

#[pin_data]
pub(crate) struct Context {
    #[pin]
    unmapped: Mutex<KVVec<(u64, Arc<SharedMemory>)>>,
    /// An offset only names a ring, so each takes one page of them whatever its size.
    next_offset: Atomic<u64>,
}

impl Context {
    fn withdraw(&self, offset: u64) -> Option<Arc<SharedMemory>> {
        let mut unmapped = self.unmapped.lock();
        let at = unmapped
            .iter()
            .rposition(|(offered, _)| *offered == offset)?;
        unmapped.remove(at).ok().map(|(_, memory)| memory)
    }
}

impl verbs::Context<Device> for Arc<Context> {
    fn new(_: &Arc<Device>) -> Result<Self> {
        let context = pin_init!(Context {
            unmapped <- kernel::new_mutex!(KVVec::new(), "Context::unmapped"),
            next_offset: Atomic::new(0),
        });
        Arc::pin_init(context, GFP_KERNEL_ACCOUNT)
    }

    fn mmap(&self, mapping: Mapping<'_>) -> Result {
        let memory = self.withdraw(mapping.offset()).ok_or(EINVAL)?;
        mapping.fill(&memory)
    }
}

/// Lets a process map a ring, once. Dropping it sleeps.
pub(crate) struct Offer {
    context: Arc<Context>,
    pub(crate) info: MapInfo,
}

impl Offer {
    pub(crate) fn new(context: &Arc<Context>, memory: &Arc<SharedMemory>) -> Result<Self> {
        let info = MapInfo {
            offset: context.next_offset.fetch_add(PAGE_SIZE as u64, Relaxed),
            size: memory.size().try_into()?,
            reserved: 0,
        };
        (context.unmapped.lock()).push((info.offset, memory.clone()), GFP_KERNEL_ACCOUNT)?;
        Ok(Self {
            context: context.clone(),
            info,
        })
    }
}

impl Drop for Offer {
    fn drop(&mut self) {
        self.context.withdraw(self.info.offset);
    }
}
