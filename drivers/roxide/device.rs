// SPDX-License-Identifier: GPL-2.0

//! The device: joins the parts, implements the verbs, and finds the QP of each packet.

use crate::ah::Ah;
use crate::clock::{self, Clock};
use crate::context::{no_request, Context, User};
use crate::cq::Cq;
use crate::mr::{self, Keys, Mr, Mw};
use crate::multicast::Groups;
use crate::pd::Pd;
use crate::port::{counters, log::report, Port};
use crate::qp::{self, AllQps, Qp, QpTable, Watcher};
use crate::quota::Quota;
use crate::srq::Srq;
use crate::{abi, limits};
use ibcore::types::{DriverId, Gid, Lkey, QpState, Rkey};
use ibcore::umem::{FastReg, Prefetch};
use ibcore::verbs::{AddressVector, AhAttr, Attribute, Capabilities, CqInit, DmaBuf, Driver};
use ibcore::verbs::{DriverAttrs, Offer, PortAttr, Protocol, QpAttributes, QpChange, QpInit};
use ibcore::verbs::{SrqAttributes, SrqInit, Udata, UserBuffer};
use kernel::mm::virt::VmaNew;
use kernel::prelude::*;
use kernel::sync::Arc;
use kext::compat::param_value;
use kext::net::{Address, Incoming, NetDev, NetDevInfo};
use kext::sync::{Bh, Sleep};
use roce::{Key, Qpn};
use softrdma::{Link, LinkDriver};

#[pin_data]
pub(crate) struct Device {
    port: Arc<Port>,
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
}

impl LinkDriver for Device {
    type Shared = AllQps;

    const LINK_TYPE: &'static CStr = c"roxide";
    const PORT: u16 = roce::wire::UDP_PORT;

    fn new(all: &AllQps, link: Arc<Link>, netdev: &NetDevInfo) -> Result<Arc<Self>> {
        let (port, keys) = (Port::new(link, netdev)?, Keys::new()?);
        let qps = QpTable::new(all, port.clone(), keys.clone())?;
        let device = try_pin_init!(Self {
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
        });
        Arc::pin_init(device, GFP_KERNEL)
    }

    fn netdev_changed(&self, netdev: &NetDevInfo, has_flipped: bool) {
        self.port.netdev_changed(netdev, has_flipped);
    }

    fn release(&self) {
        self.clock.release();
    }

    fn forget_orphaned_routes(all: &AllQps) {
        qp::forget_orphaned_routes(all);
    }

    fn wrong_vrf(&self, destination: Address) {
        report!(self.port, Misdirected, WrongVrf, "dropped a packet for {destination} that came in by another VRF: check routes, and set arp_ignore");
    }

    fn is_destination(&self, buffer: &Incoming, bh: &Bh) -> bool {
        destination_qp(buffer)
            .is_some_and(|number| number != Qpn::GSI && self.qps.get(number, bh).is_some())
    }

    fn receive(&self, buffer: Incoming, netdev: &NetDev, bh: &Bh) {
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
    ];

    fn query_port(&self) -> Result<PortAttr> {
        self.port.attributes()
    }

    fn query_device(&self, user: User<'_>) -> Result<Offer> {
        no_request(Some(&user))?;
        // Reading a NIC's clock is slow and can fail, so it is done only for a response.
        if user.context.is_extended && user.data.has_room::<u8>() {
            user.data.respond(&self.clock.read()?)?;
        }
        // The stock provider can use neither.
        Ok(Offer {
            ticks: user.context.is_extended.then_some(clock::TICKS),
            has_moderation: user.context.is_extended,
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

    fn alloc_context(&self, data: Udata<'_>) -> Result<Arc<Context>> {
        Context::new(&self.port, &data)
    }

    fn mmap(context: &Arc<Context>, offset: u64, vma: &VmaNew) -> Result {
        context.mmap(offset, vma)
    }

    fn alloc_pd(&self) -> Result<Pd> {
        self.pds.charge().map(Pd::new)
    }

    fn create_ah(
        &self,
        pd: &Pd,
        vector: AddressVector<'_>,
        sleep: Sleep,
        user: Option<User<'_>>,
    ) -> Result<(Ah, u32)> {
        let path = self.port.resolve(&vector)?;
        let ah = Ah::new(&self.qps.destinations, pd, path, sleep, user.as_ref())?;
        let number = ah.destination.number;
        Ok((ah, number))
    }

    fn query_ah(ah: &Ah) -> Result<AhAttr> {
        Ok(ah.destination.path.ah_attr())
    }

    fn create_cq(&self, init: CqInit, user: Option<User<'_>>) -> Result<(Cq, u32)> {
        Cq::new(
            &self.port,
            &self.clock,
            self.cqs.charge()?,
            init,
            user.as_ref(),
        )
    }

    fn req_notify_cq(cq: &Cq, solicited_only: bool) -> bool {
        cq.arm(solicited_only)
    }

    fn resize_cq(cq: &Cq, entries: u32, user: User<'_>) -> Result<u32> {
        cq.resize(entries, &user)
    }

    fn modify_cq(cq: &Cq, count: u16, period_us: u16) -> Result {
        cq.moderate(count, period_us)
    }

    fn has_dim(cq: &Cq) -> bool {
        cq.has_dim()
    }

    fn fill_res_cq(cq: &Cq, attrs: &mut DriverAttrs<'_>) -> Result {
        cq.describe(attrs)
    }

    fn create_srq(&self, pd: &Pd, init: SrqInit, user: Option<User<'_>>) -> Result<Srq> {
        Srq::new(self.srqs.charge()?, pd, init, user.as_ref())
    }

    fn modify_srq(
        srq: &Srq,
        max_wr: Option<u32>,
        limit: Option<u32>,
        user: Option<User<'_>>,
    ) -> Result {
        srq.modify(max_wr, limit, user.as_ref())
    }

    fn query_srq(srq: &Srq) -> Result<SrqAttributes> {
        Ok(srq.attributes())
    }

    fn create_qp(&self, init: &mut QpInit<'_, Self>, user: Option<User<'_>>) -> Result<(Qp, u32)> {
        let qp = Qp::new(&self.qps, &self.watcher, init, user.as_ref())?;
        let number = qp.pair.number.get();
        Ok((qp, number))
    }

    fn modify_qp(&self, qp: &Qp, change: &QpChange<'_>) -> Result {
        qp.pair.modify(change)
    }

    fn query_qp(qp: &Qp) -> Result<QpAttributes> {
        Ok(qp.pair.attributes())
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
        (self.groups).attach(&self.port.link, Address(group.0), &qp.pair)
    }

    fn detach_mcast(&self, qp: &Qp, group: Gid) -> Result {
        (self.groups).detach(&self.port.link, Address(group.0), &qp.pair)
    }

    fn reg_user_mr(&self, pd: &Pd, buffer: &UserBuffer) -> Result<(Mr, Rkey)> {
        Mr::register(&self.keys, self.mrs.charge()?, pd, buffer).map(with_key)
    }

    fn reg_dmabuf_mr(&self, pd: &Pd, dma_buf: &DmaBuf, part: &UserBuffer) -> Result<(Mr, Rkey)> {
        Mr::import(
            &self.keys,
            self.mrs.charge()?,
            pd,
            dma_buf,
            part,
            &self.port,
        )
        .map(with_key)
    }

    fn rereg_user_mr(mr: &Mr, pd: &Pd, buffer: &UserBuffer, moved: bool) -> Result {
        mr.reregister(pd, buffer, moved)
    }

    fn advise_mr(
        &self,
        pd: &Pd,
        key: Lkey,
        address: u64,
        length: u32,
        purpose: Prefetch,
    ) -> Result {
        mr::prefetch(&self.keys, pd, Key(key.0), address, length, purpose)
    }

    fn alloc_mr(&self, pd: &Pd, pages: Arc<FastReg>) -> Result<(Mr, Rkey)> {
        Mr::allocate(&self.keys, self.mrs.charge()?, pd, pages).map(with_key)
    }

    fn dereg_mr(mr: &Mr) -> Result {
        mr.deregister()
    }

    fn alloc_mw(&self, pd: &Pd, is_type_2: bool) -> Result<(Mw, Rkey)> {
        let mw = Mw::new(&self.keys, self.mws.charge()?, pd, is_type_2)?;
        let key = Rkey(mw.key.0);
        Ok((mw, key))
    }
}
