// SPDX-License-Identifier: GPL-2.0

//! A process's opening of the device, and the rings and device memory that it may map.

use crate::abi::{
    ContextRequest, ContextResponse, DmInfo, MapInfo, EXTENSION_MAGIC, EXTENSION_VERSIONS,
};
use crate::owner::Owner;
use crate::port::{counters::Counter, Port};
use crate::scope::Scope;
use crate::supervisor::{Supervision, Supervisors};
use ibcore::verbs::Udata;
use kernel::mm::virt::VmaNew;
use kernel::page::{PAGE_SHIFT, PAGE_SIZE};
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::{Arc, Mutex};
use kext::compat::{EOPNOTSUPP, EPROTO};
use kext::mem::SharedMemory;
use kext::sync::{Bh, Sleep, Table};
use zerocopy::Immutable;

/// The process behind a verb.
pub(crate) type User<'a> = ibcore::verbs::User<'a, Arc<Context>>;

/// Where the offsets of device memory start, far beyond those of rings. Each handle has a page of them.
const DM_OFFSETS: u64 = 1 << 56;

#[pin_data]
pub(crate) struct Context {
    #[pin]
    unmapped: Mutex<KVVec<(u64, Arc<SharedMemory>)>>,
    /// An offset only names a ring, so each takes one page of them whatever its size.
    next_offset: Atomic<u64>,
    /// Its device memory, by handle.
    #[pin]
    dms: Table<(DmInfo, Arc<SharedMemory>)>,
    pub(crate) owner: Arc<Owner>,
    /// The rules and strict mode that the process has set through it.
    pub(crate) scope: Arc<Scope>,
    #[pin]
    supervision: Mutex<Option<Supervision>>,
}

/// The request that the extension adds to a verb. It is empty unless the context has the extension.
pub(crate) fn extended_request<T>(user: Option<&User<'_>>) -> Result<T>
where
    T: FromBytes + IntoBytes + Default,
{
    match user {
        Some(user) if user.context.owner.is_extended => user.data.request(),
        _ => no_request(user).map(|()| T::default()),
    }
}

/// Refuses driver data that is not zeros, for a verb that has no request.
pub(crate) fn no_request(user: Option<&User<'_>>) -> Result {
    user.map_or(Ok(()), |user| user.data.request())
}

/// Writes a response whose start, a `Needed`, the process cannot use its object without.
pub(crate) fn respond<Needed>(user: &User<'_>, response: &(impl IntoBytes + Immutable)) -> Result {
    match user.data.has_room::<Needed>() {
        true => user.data.respond(response),
        false => Err(EINVAL),
    }
}

/// Says whether the provider wants the extension.
fn negotiate(port: &Port, data: &Udata<'_>) -> Result<bool> {
    let ContextRequest { magic, version } = data.request()?;
    match (magic, version) {
        (0, 0) => return Ok(false),
        (EXTENSION_MAGIC, _) => {}
        _ => return Err(EOPNOTSUPP),
    }
    let (oldest, newest) = EXTENSION_VERSIONS.into_inner();
    data.respond(&ContextResponse { oldest, newest })?;
    if !EXTENSION_VERSIONS.contains(&version) {
        port.count(Counter::VersionRefused, 1);
        port.print(fmt!("a provider wants version {version} of the ABI's extension, and this module has {oldest} to {newest}: install the two from one release"));
        // ib_core keeps `EPROTONOSUPPORT` for itself.
        return Err(EPROTO);
    }
    Ok(true)
}

impl Context {
    pub(crate) fn new(
        port: &Arc<Port>,
        supervisors: &Supervisors,
        data: &Udata<'_>,
    ) -> Result<Arc<Self>> {
        let (is_extended, scope) = (negotiate(port, data)?, Scope::new()?);
        let owner = Owner::process(
            port,
            [Some(scope.clone()), supervisors.of_current()],
            is_extended,
        )?;
        owner.admit(rules::Verb::OpenDevice, None)?;
        let context = pin_init!(Self {
            unmapped <- kernel::new_mutex!(KVVec::new(), "Context::unmapped"),
            next_offset: Atomic::new(0),
            dms <- Table::new(),
            owner,
            scope,
            supervision <- kernel::new_mutex!(None, "Context::supervision"),
        });
        Arc::pin_init(context, GFP_KERNEL_ACCOUNT)
    }

    /// Lends its scope to the contexts that the calling process and its descendants open from now on.
    pub(crate) fn supervise(&self, supervisors: &Arc<Supervisors>) -> Result {
        let mut supervision = self.supervision.lock();
        if supervision.is_some() {
            return Err(EBUSY);
        }
        self.scope.reserve()?;
        *supervision = Some(Supervision::new(supervisors, &self.scope)?);
        Ok(())
    }

    pub(crate) fn mmap(&self, offset: u64, vma: &VmaNew) -> Result {
        let memory = match offset.checked_sub(DM_OFFSETS) {
            Some(offset) => self.dm(offset >> PAGE_SHIFT).map(|(_, memory)| memory),
            None => self.withdraw(offset),
        };
        memory.ok_or(EINVAL)?.map(vma)
    }

    pub(crate) fn dm(&self, handle: u64) -> Option<(DmInfo, Arc<SharedMemory>)> {
        let bh = Bh::disable();
        Some((**self.dms.get(handle.try_into().ok()?, &bh)?).clone())
    }

    fn withdraw(&self, offset: u64) -> Option<Arc<SharedMemory>> {
        let mut unmapped = self.unmapped.lock();
        let at = unmapped.iter().rposition(|(other, _)| *other == offset)?;
        unmapped.remove(at).ok().map(|(_, memory)| memory)
    }
}

/// Lets a process map a ring, once. Dropping it sleeps.
pub(crate) struct MmapEntry {
    context: Arc<Context>,
    pub(crate) info: MapInfo,
}

impl MmapEntry {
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

impl Drop for MmapEntry {
    fn drop(&mut self) {
        self.context.withdraw(self.info.offset);
    }
}

/// Lets each process that shares a context find a piece of device memory, and map it.
pub(crate) struct DmEntry {
    context: Arc<Context>,
    handle: u32,
}

impl DmEntry {
    pub(crate) fn new(
        context: &Arc<Context>,
        handle: u32,
        memory: &Arc<SharedMemory>,
        length: u64,
    ) -> Result<Self> {
        let map = MapInfo {
            offset: DM_OFFSETS | (u64::from(handle) << PAGE_SHIFT),
            size: memory.size().try_into()?,
            reserved: 0,
        };
        let entry = Arc::new((DmInfo { map, length }, memory.clone()), GFP_KERNEL_ACCOUNT)?;
        (context.dms).insert(handle..=handle, Sleep::Allowed, |_| Ok(entry))?;
        Ok(Self {
            context: context.clone(),
            handle,
        })
    }
}

impl Drop for DmEntry {
    fn drop(&mut self) {
        self.context.dms.remove(self.handle);
    }
}
