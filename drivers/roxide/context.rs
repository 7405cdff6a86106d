// SPDX-License-Identifier: GPL-2.0

//! A process's opening of the device, and the rings that it has yet to map.

use crate::abi::{ContextRequest, ContextResponse, MapInfo, EXTENSION_MAGIC, EXTENSION_VERSIONS};
use crate::device::Device;
use crate::log::complain;
use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::{Arc, Mutex};
use rdma::mem::SharedMemory;
use rdma::verbs::{self, DriverData, Mapping, User};

#[pin_data]
pub(crate) struct Context {
    #[pin]
    unmapped: Mutex<KVVec<(u64, Arc<SharedMemory>)>>,
    /// An offset only names a ring, so each takes one page of them whatever its size.
    next_offset: Atomic<u64>,
    /// Whether its provider has asked for the extension of the ABI.
    pub(crate) is_extended: bool,
    pub(crate) serial: u64,
}

/// The request that the extension adds to a verb, or an empty one.
pub(crate) fn extended_request<T>(user: Option<&User<'_, Device>>) -> Result<T>
where
    T: FromBytes + IntoBytes + Default,
{
    let request = (user.filter(|user| user.context.is_extended)).map(|user| user.data.request());
    Ok(request.transpose()?.flatten().unwrap_or_default())
}

/// Says whether the provider wants the extension.
fn negotiate(device: &Device, data: &DriverData<'_>) -> Result<bool> {
    let version = match data.request() {
        Ok(Some(ContextRequest {
            magic: EXTENSION_MAGIC,
            version,
        })) => version,
        Err(EFAULT) => return Err(EFAULT),
        // Whatever else a provider for rxe may come to send is not meant for this driver.
        _ => return Ok(false),
    };
    let (oldest, newest) = EXTENSION_VERSIONS.into_inner();
    data.respond(&ContextResponse { oldest, newest })?;
    if !EXTENSION_VERSIONS.contains(&version) {
        complain!(device, Version, "a provider wants version {version} of the ABI's extension, and this module has {oldest} to {newest}: install the two from one release");
        // ib_core keeps `EPROTONOSUPPORT` for itself.
        return Err(EPROTO);
    }
    Ok(true)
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
    fn new(device: &Arc<Device>, data: DriverData<'_>) -> Result<Self> {
        let is_extended = negotiate(device, &data)?;
        let context = pin_init!(Context {
            unmapped <- kernel::new_mutex!(KVVec::new(), "Context::unmapped"),
            next_offset: Atomic::new(0),
            is_extended,
            serial: device.serial(),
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
