// SPDX-License-Identifier: GPL-2.0

//! The device: joins the parts, implements the verbs, and finds the QP of each packet.

use crate::ah::Ah;
use crate::clock::{self, Clock};
use crate::context::{no_request, Context, User};
use crate::cq::{AllCqs, Cq};
use crate::dm::Dm;
use crate::injector::Injector;
use crate::mr::{self, Keys, Mr, Mw};
use crate::multicast::Groups;
use crate::owner::Owner;
use crate::pd::Pd;
use crate::port::{counters, log::report, Port};
use crate::qp::{self, AllQps, Qp, QpTable, Watcher};
use crate::quota::Quota;
use crate::scope::Mode;
use crate::srq::Srq;
use crate::supervisor::Supervisors;
use crate::xrcd::Xrcd;
use crate::{abi, control, limits, refusal};
use ibcore::types::{DriverId, Gid, Lkey, QpState, QpType, Rkey};
use ibcore::umem::{FastReg, Prefetch};
use ibcore::verbs::{AddressVector, AhAttr, Attribute, Capabilities, CqInit, DmaBuf, Driver};
use ibcore::verbs::{DmInit, XrcSrqInit};
use ibcore::verbs::{DriverAttrs, Offer, PortAttr, Protocol, QpAttributes, QpChange, QpInit};
use ibcore::verbs::{ObjectKind, PortCounters, SrqAttributes, SrqInit, Udata, UserBuffer};
use kernel::fmt::Arguments;
use kernel::mm::virt::VmaNew;
use kernel::prelude::*;
use kernel::sync::atomic::Relaxed;
use kernel::sync::{Arc, Mutex};
use kext::compat::param_value;
use kext::debugfs::{Dir, DirWithFile};
use kext::net::{Address, Incoming, NetDev, NetDevInfo};
use kext::sync::{Bh, Sleep, Table};
use roce::{Key, Qpn};
use rules::Verb;
use softrdma::{Interface, Link, LinkDriver};

/// What all the links have in common.
pub(crate) struct Shared {
    qps: AllQps,
    cqs: AllCqs,
    supervisors: Arc<Supervisors>,
    debugfs: Arc<Dir>,
}

impl Shared {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            qps: Arc::pin_init(Table::new(), GFP_KERNEL)?,
            cqs: Arc::pin_init(Table::new(), GFP_KERNEL)?,
            supervisors: Supervisors::new()?,
            debugfs: Arc::new(Dir::new(Device::LINK_TYPE, None), GFP_KERNEL)?,
        })
    }
}

/// A device's place in debugfs. It is given up in `release`, since dropping a folder sleeps.
struct Debugfs {
    parent: Arc<Dir>,
    own: Option<DirWithFile<Injector>>,
}

#[pin_data]
pub(crate) struct Device {
    port: Arc<Port>,
    kernel: Arc<Owner>,
    injector: Arc<Injector>,
    supervisors: Arc<Supervisors>,
    #[pin]
    debugfs: Mutex<Option<Debugfs>>,
    keys: Arc<Keys>,
    qps: Arc<QpTable>,
    clock: Arc<Clock>,
    watcher: Arc<Watcher>,
    #[pin]
    groups: Groups,
    pds: Quota,
    cqs: Quota,
    srqs: Quota,
    mrs: Quota,
    mws: Quota,
    xrcds: Quota,
    dm_pages: Quota,
}

impl LinkDriver for Device {
    type Shared = Shared;

    const LINK_TYPE: &'static CStr = c"roxide";
    const PORT: u16 = roce::wire::UDP_PORT;

    fn new(shared: &Shared, link: Arc<Link>, netdev: &NetDevInfo) -> Result<Arc<Self>> {
        let (port, keys) = (Port::new(link, netdev)?, Keys::new()?);
        let qps = QpTable::new(&shared.qps, port.clone(), keys.clone())?;
        let injector = Injector {
            port: port.clone(),
            qps: shared.qps.clone(),
            cqs: shared.cqs.clone(),
        };
        let debugfs = Debugfs {
            parent: shared.debugfs.clone(),
            own: None,
        };
        let kernel_owner = Owner::kernel(&port)?;
        let device = try_pin_init!(Self {
            debugfs <- kernel::new_mutex!(Some(debugfs), "Device::debugfs"),
            kernel: kernel_owner,
            injector: Arc::new(injector, GFP_KERNEL)?,
            supervisors: shared.supervisors.clone(),
            port,
            keys,
            qps,
            clock: Arc::pin_init(Clock::new(), GFP_KERNEL)?,
            watcher: Arc::pin_init(Watcher::new(), GFP_KERNEL)?,
            groups <- Groups::new(),
            pds: Quota::new()?,
            cqs: Quota::new()?,
            srqs: Quota::new()?,
            mrs: Quota::new()?,
            mws: Quota::new()?,
            xrcds: Quota::new()?,
            dm_pages: Quota::new()?,
        });
        Arc::pin_init(device, GFP_KERNEL)
    }

    fn netdev_changed(&self, netdev: &NetDevInfo, has_flipped: bool) {
        self.port.netdev_changed(netdev, has_flipped);
    }

    fn renamed(&self, name: Option<&CStr>) {
        if let Some(Debugfs { parent, own }) = &mut *self.debugfs.lock() {
            *own = None;
            let dir = name.map(|name| Dir::new(name, Some(parent.clone())));
            *own = dir.map(|dir| dir.with_file(c"faults", self.injector.clone()));
        }
    }

    fn release(&self) {
        *self.debugfs.lock() = None;
        self.clock.release();
    }

    fn forget_orphaned_routes(shared: &Shared) {
        qp::forget_orphaned_routes(&shared.qps);
    }

    fn wrong_vrf(&self, destination: Address) {
        report!(self.port, Misdirected, WrongVrf, "dropped a packet for {destination} that came in by another VRF: check routes, and set arp_ignore");
    }

    fn is_destination(&self, buffer: &Incoming, bh: &Bh) -> bool {
        destination_qp(buffer)
            .is_some_and(|number| number != Qpn::GSI && self.qps.get(number, bh).is_some())
    }

    fn receive(&self, buffer: Incoming, netdev: (&NetDev, Interface), bh: &Bh) {
        let Some(number) = destination_qp(&buffer) else {
            return report!(
                self.port,
                Malformed,
                Malformed,
                "dropped a packet that is truncated or has IP options"
            );
        };
        if buffer.destination().is_multicast() {
            self.groups.for_each_member(buffer.destination(), bh, |qp| {
                qp.receive_from(buffer.share(), netdev, bh);
            });
        } else if let Some(qp) = self.qps.get(number, bh) {
            qp.receive_from(buffer, netdev, bh);
        } else {
            report!(
                self.port,
                Misdirected,
                Misdirected,
                "dropped a packet from {} for QP {}, which does not exist",
                buffer.source(),
                number.get()
            );
        }
    }
}

/// The QP in the first BTH, unless there is none or IP options come before it.
#[inline]
fn destination_qp(buffer: &Incoming) -> Option<Qpn> {
    let field = buffer.payload().get(4..)?.first_chunk()?;
    (!buffer.headers().is_empty()).then_some(Qpn::new(u32::from_be_bytes(*field)))
}

impl Device {
    fn owner<'a>(&'a self, context: Option<&'a Arc<Context>>) -> &'a Arc<Owner> {
        context.map_or(&self.kernel, |context| &context.owner)
    }
}

/// Runs a verb that registers `buffer`.
fn register<T>(
    pd: &Pd,
    verb: Verb,
    buffer: &UserBuffer,
    body: impl FnOnce() -> Result<T>,
) -> Result<T> {
    refusal::run_on(
        &pd.owner,
        verb,
        fmt!(" of {} bytes at {:#x}", buffer.size(), buffer.address()),
        body,
    )
}

fn with_key(mr: Mr) -> (Mr, Rkey) {
    let key = Rkey(mr.key.0);
    (mr, key)
}

#[vtable]
impl Driver for Device {
    type Context = Arc<Context>;
    type Pd = Pd;
    type Ah = Ah;
    type Cq = Cq;
    type Srq = Srq;
    type Qp = Qp;
    type Mr = Mr;
    type Mw = Mw;
    type Xrcd = Xrcd;
    type Dm = Dm;

    const DESCRIPTION: &'static CStr = Self::LINK_TYPE;
    const PROTOCOL: Protocol = Protocol::RoceV2;
    const CAPABILITIES: Capabilities = limits::CAPABILITIES;
    // The provider that every distribution ships for rxe then opens this device too.
    const DRIVER_ID: DriverId = DriverId::RXE;
    const ABI_VERSION: u32 = abi::VERSION;
    const ROBUST_UDATA: bool = true;
    const COUNTERS: &'static [&'static CStr] = counters::NAMES;
    const ATTRIBUTES: &'static [Attribute<Self>] = &[
        Attribute {
            name: c"hca_type",
            show: |_, out| out.write_str(abi::HCA_TYPE),
            store: None,
        },
        Attribute {
            name: c"parent",
            show: |device, out| match device.port.link.netdev_info() {
                Some(netdev) => out.write_fmt(fmt!("{}", netdev.name)),
                None => Ok(()),
            },
            store: None,
        },
        Attribute {
            name: c"timestamp_source",
            show: |device, out| out.write_str(device.clock.source()),
            store: Some(|device, word| device.clock.set_source(&device.port.link, word)),
        },
        Attribute {
            name: c"strict",
            show: |device, out| write!(out, "{}", u8::from(device.port.scope.is(Mode::Strict))),
            store: Some(|device, word| {
                let is_on = kernel::str::kstrtobool_bytes(word.as_bytes())?;
                device.port.scope.set(Mode::Strict, is_on);
                Ok(())
            }),
        },
        Attribute {
            name: c"strict_seed",
            show: |device, out| write!(out, "{}", device.port.scope.seed.load(Relaxed)),
            store: Some(|device, word| {
                let seed = rules::number(word.as_bytes(), u64::MAX).ok_or(EINVAL)?;
                device.port.scope.seed.store(seed, Relaxed);
                Ok(())
            }),
        },
    ];

    fn query_port(&self) -> Result<PortAttr> {
        self.port.attributes()
    }

    fn query_device(&self, user: User<'_>) -> Result<Offer> {
        let owner = &user.context.owner;
        owner.admit(Verb::QueryDevice, None)?;
        no_request(Some(&user))?;
        // Reading a NIC's clock is slow and can fail, so it is done only for a response.
        if owner.is_extended && user.data.has_room::<u8>() {
            user.data.respond(&self.clock.read()?)?;
        }
        // The stock provider can use neither.
        Ok(Offer {
            ticks: owner.is_extended.then_some(clock::TICKS),
            has_moderation: owner.is_extended,
        })
    }

    fn gid_table_len(&self) -> u16 {
        param_value(&crate::module_parameters::gids)
    }

    fn netdev(&self) -> Option<NetDev> {
        self.port.link.netdev()
    }

    fn counter(&self, index: usize) -> u64 {
        self.port.total(index)
    }

    fn port_counters(&self) -> PortCounters {
        self.port.standard_counters()
    }

    fn explain(&self, context: Option<&Arc<Context>>, why: Arguments<'_>) {
        self.owner(context).explain(why);
    }

    fn explain_qp(qp: &Qp, why: Arguments<'_>) {
        qp.pair.explain(why);
    }

    fn abandoned(context: &Arc<Context>, kind: ObjectKind) {
        context.owner.count_abandoned(kind);
    }

    fn control(&self, user: User<'_>) -> Result {
        control::serve(&user, &self.injector, &self.qps, &self.supervisors)
    }

    fn alloc_context(&self, data: Udata<'_>) -> Result<Arc<Context>> {
        Context::new(&self.port, &self.supervisors, &data)
    }

    fn import_context(context: &Arc<Context>) -> Result {
        context.owner.admit(Verb::ImportDevice, None)
    }

    fn mmap(context: &Arc<Context>, offset: u64, vma: &VmaNew) -> Result {
        context.mmap(offset, vma)
    }

    fn alloc_pd(&self, context: Option<&Arc<Context>>) -> Result<Pd> {
        let owner = self.owner(context);
        refusal::run(owner, Verb::AllocPd, || {
            Ok(Pd::new(self.pds.charge()?, owner))
        })
    }

    fn alloc_xrcd(&self, context: &Arc<Context>) -> Result<Xrcd> {
        refusal::run(&context.owner, Verb::OpenXrcd, || {
            Xrcd::new(self.xrcds.charge()?, &context.owner)
        })
    }

    fn create_ah(
        &self,
        pd: &Pd,
        vector: AddressVector<'_>,
        sleep: Sleep,
        user: Option<User<'_>>,
    ) -> Result<(Ah, u32)> {
        let ah = refusal::run(&pd.owner, Verb::CreateAh, || {
            let path = pd.owner.resolve(&vector)?;
            Ah::new(&self.qps.destinations, pd, path, sleep, user.as_ref())
        })?;
        let number = ah.destination.number;
        Ok((ah, number))
    }

    fn query_ah(ah: &Ah) -> Result<AhAttr> {
        Ok(ah.destination.path.ah_attr())
    }

    fn create_cq(&self, init: CqInit, user: Option<User<'_>>) -> Result<(Cq, u32)> {
        let owner = self.owner(user.as_ref().map(|user| user.context));
        refusal::run(owner, Verb::CreateCq, || {
            Cq::new(
                &self.injector.cqs,
                owner,
                &self.clock,
                self.cqs.charge()?,
                init,
                user.as_ref(),
            )
        })
    }

    fn req_notify_cq(cq: &Cq, solicited_only: bool) -> bool {
        cq.arm(solicited_only)
    }

    fn resize_cq(cq: &Cq, entries: u32, user: User<'_>) -> Result<u32> {
        refusal::run_on(
            &cq.queue.owner,
            Verb::ResizeCq,
            fmt!(" to {entries}"),
            || cq.resize(entries, &user),
        )
    }

    fn modify_cq(cq: &Cq, count: u16, period_us: u16) -> Result {
        refusal::run(&cq.queue.owner, Verb::ModifyCq, || {
            cq.moderate(count, period_us)
        })
    }

    fn has_dim(cq: &Cq) -> bool {
        cq.has_dim()
    }

    fn fill_res_cq(cq: &Cq, attrs: &mut DriverAttrs<'_>) -> Result {
        cq.describe(attrs)
    }

    fn create_srq(
        &self,
        pd: &Pd,
        init: SrqInit,
        xrc: Option<XrcSrqInit<'_, Self>>,
        user: Option<User<'_>>,
    ) -> Result<(Srq, u32)> {
        let xrc = xrc.map(|xrc| (&self.qps.srqs, xrc.xrcd, xrc.cq));
        let srq = refusal::run(&pd.owner, Verb::CreateSrq, || {
            Srq::new(self.srqs.charge()?, pd, init, xrc, user.as_ref())
        })?;
        let number = srq.number();
        Ok((srq, number))
    }

    fn modify_srq(
        srq: &Srq,
        max_wr: Option<u32>,
        limit: Option<u32>,
        user: Option<User<'_>>,
    ) -> Result {
        refusal::run(&srq.owner, Verb::ModifySrq, || {
            srq.modify(max_wr, limit, user.as_ref())
        })
    }

    fn query_srq(srq: &Srq) -> Result<SrqAttributes> {
        Ok(srq.attributes())
    }

    fn create_qp(&self, init: &mut QpInit<'_, Self>, user: Option<User<'_>>) -> Result<(Qp, u32)> {
        let owner = (init.pd.map(|pd| &pd.owner)).or(init.xrcd.map(|xrcd| &xrcd.owner));
        let (owner, is_gsi) = (owner.ok_or(EINVAL)?, init.kind == QpType::GSI);
        owner.admit(Verb::CreateQp, is_gsi.then_some(Qpn::GSI))?;
        let qp = Qp::new(&self.qps, &self.watcher, owner, init, user.as_ref())
            .inspect_err(|error| refusal::explain(owner, Verb::CreateQp, fmt!(""), *error))?;
        let number = qp.pair.number.get();
        Ok((qp, number))
    }

    fn modify_qp(&self, qp: &Qp, change: &QpChange<'_>) -> Result {
        qp.pair.modify(change)
    }

    fn query_qp(qp: &Qp) -> Result<QpAttributes> {
        qp.pair.owner.admit(Verb::QueryQp, Some(qp.pair.number))?;
        Ok(qp.pair.attributes())
    }

    fn fill_res_qp(qp: &Qp, attrs: &mut DriverAttrs<'_>) -> Result {
        qp.pair.describe(attrs)
    }

    fn qp_state(qp: &Qp) -> QpState {
        qp.pair.state()
    }

    fn doorbell(qp: &Qp) -> Result {
        qp.pair.doorbell()
    }

    fn receives_posted(qp: &Qp) {
        qp.pair.receives_posted();
    }

    /// The process would wait for ever on work that is destroyed, so that is flushed first.
    fn disassociate_qp(qp: &Qp) {
        qp.pair.abort();
    }

    fn attach_mcast(&self, qp: &Qp, group: Gid) -> Result {
        let owner = &qp.pair.owner;
        owner.admit(Verb::AttachMcast, Some(qp.pair.number))?;
        (self
            .groups
            .attach(&self.port.link, Address(group.0), &qp.pair))
        .inspect_err(|error| refusal::explain(owner, Verb::AttachMcast, fmt!(""), *error))
    }

    fn detach_mcast(&self, qp: &Qp, group: Gid) -> Result {
        (self
            .groups
            .detach(&self.port.link, Address(group.0), &qp.pair))
        .inspect_err(|_| {
            qp.pair.explain(fmt!(
                "detach_mcast: it is not in the group {}",
                Address(group.0)
            ))
        })
    }

    fn reg_user_mr(&self, pd: &Pd, buffer: &UserBuffer) -> Result<(Mr, Rkey)> {
        register(pd, Verb::RegMr, buffer, || {
            Mr::register(&self.keys, self.mrs.charge()?, pd, buffer)
        })
        .map(with_key)
    }

    fn reg_dmabuf_mr(&self, pd: &Pd, dma_buf: &DmaBuf, part: &UserBuffer) -> Result<(Mr, Rkey)> {
        register(pd, Verb::RegDmabufMr, part, || {
            Mr::import(&self.keys, self.mrs.charge()?, pd, dma_buf, part)
        })
        .map(with_key)
    }

    fn alloc_dm(&self, context: &Arc<Context>, init: DmInit) -> Result<Dm> {
        refusal::run_on(
            &context.owner,
            Verb::AllocDm,
            fmt!(" of {} bytes", init.length),
            || Dm::new(&self.dm_pages, context, init),
        )
    }

    fn reg_dm_mr(&self, pd: &Pd, dm: &Dm, part: &UserBuffer) -> Result<(Mr, Rkey)> {
        register(pd, Verb::RegDmMr, part, || {
            Mr::of_dm(&self.keys, self.mrs.charge()?, pd, dm, part)
        })
        .map(with_key)
    }

    fn rereg_user_mr(mr: &Mr, pd: &Pd, buffer: &UserBuffer, moved: bool) -> Result {
        register(pd, Verb::ReregMr, buffer, || {
            mr.reregister(pd, buffer, moved)
        })
    }

    fn advise_mr(
        &self,
        pd: &Pd,
        key: Lkey,
        address: u64,
        length: u32,
        purpose: Prefetch,
    ) -> Result {
        let prefetch = || mr::prefetch(&self.keys, pd, Key(key.0), address, length, purpose);
        refusal::run_on(
            &pd.owner,
            Verb::AdviseMr,
            fmt!(" of {length} bytes at {address:#x}"),
            prefetch,
        )
    }

    fn alloc_mr(&self, pd: &Pd, pages: Arc<FastReg>) -> Result<(Mr, Rkey)> {
        refusal::run(&pd.owner, Verb::AllocMr, || {
            Mr::allocate(&self.keys, self.mrs.charge()?, pd, pages)
        })
        .map(with_key)
    }

    fn dereg_mr(mr: &Mr) -> Result {
        mr.deregister()
    }

    fn alloc_mw(&self, pd: &Pd, is_type_2: bool) -> Result<(Mw, Rkey)> {
        let mw = refusal::run(&pd.owner, Verb::AllocMw, || {
            Mw::new(&self.keys, self.mws.charge()?, pd, is_type_2)
        })?;
        let key = Rkey(mw.key.0);
        Ok((mw, key))
    }
}
