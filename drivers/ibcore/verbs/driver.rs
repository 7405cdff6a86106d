// SPDX-License-Identifier: GPL-2.0

//! The trait that a driver implements.

use super::address::{AddressVector, AhAttr};
use super::cq::CqInit;
use super::device::{Attribute, Capabilities, Offer, PortAttr, PortCounters, Protocol};
use super::dm::DmInit;
use super::mr::{DmaBuf, UserBuffer};
use super::qp_attributes::{QpAttributes, QpChange};
use super::resource::DriverAttrs;
use super::srq::{SrqAttributes, SrqInit};
use super::udata::{Udata, User};
use crate::notifier::Notifier;
use crate::types::{DriverId, Gid, Lkey, QpState, QpType, Rkey};
use crate::umem::{FastReg, Prefetch};
use crate::wq::{KernelQueues, QpCaps};
use kernel::fmt::Arguments;
use kernel::mm::virt::VmaNew;
use kernel::prelude::*;
use kernel::sync::Arc;
use kext::compat::EOPNOTSUPP;
use kext::net::NetDev;
use kext::sync::Sleep;

/// What a new QP is to be.
pub struct QpInit<'a, D: Driver> {
    /// Its transport service.
    pub kind: QpType,
    /// Its protection domain, unless it is an XRC receive QP.
    pub pd: Option<&'a D::Pd>,
    /// Its XRC domain, if it is one. ib_core does not say which process is making such a QP.
    pub xrcd: Option<&'a D::Xrcd>,
    /// The CQ of its send queue, which an XRC receive QP lacks.
    pub send_cq: Option<&'a D::Cq>,
    /// The CQ of its receives, which both kinds of XRC QP lack.
    pub recv_cq: Option<&'a D::Cq>,
    /// The SRQ that it takes receives from, if it has no queue of its own.
    pub srq: Option<&'a D::Srq>,
    /// The least that its queues must hold. The driver raises these to what they really do.
    pub caps: QpCaps,
    /// Whether every send has a completion.
    pub signal_all: bool,
    /// The queues of a kernel consumer's QP. The driver makes those of a process.
    pub kernel: Option<KernelQueues>,
    /// Calls the consumer's event handler.
    pub notifier: Arc<Notifier>,
}

/// What an XRC SRQ has beyond an ordinary one.
pub struct XrcSrqInit<'a, D: Driver> {
    /// The domain of the QPs that may use it.
    pub xrcd: &'a D::Xrcd,
    /// The CQ of its receives.
    pub cq: &'a D::Cq,
}

/// The kinds of object of which ib_core says who is destroying them.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum ObjectKind {
    Pd,
    Mr,
    Cq,
    Srq,
    Qp,
}

/// An RDMA driver, as in `struct ib_device_ops`. A value of the type is one device with one port.
///
/// A driver needs PDs, CQs and QPs. It leaves out the other verbs that it does not offer, sets
/// their object types to `()`, and consumers then get `EOPNOTSUPP`.
///
/// ib_core frees an object as soon as it is destroyed, and the driver's value is dropped then. So
/// whatever the data path can still reach belongs behind an [`Arc`]. A verb or a drop may sleep
/// unless it says otherwise.
///
/// # What a driver is trusted with
///
/// A kernel consumer lends the pages of a [`FastReg`] until it invalidates the key, or stops the
/// QP that it gave the key to. No verb marks that moment, so a driver must touch those pages only
/// as the transport requires, as a card must.
///
/// # Examples
///
/// `drivers/loop/rdma_loop.rs` is a whole driver.
#[vtable]
pub trait Driver: Send + Sync + Sized + 'static {
    /// One opening of the device by a process. If the device is removed first, ib_core destroys
    /// the context and all its objects.
    type Context: Send + Sync;
    /// A protection domain.
    type Pd: Send + Sync;
    /// An address handle. A kernel consumer may drop it in any context.
    type Ah: Send + Sync;
    /// A completion queue.
    type Cq: Send + Sync;
    /// A shared receive queue.
    type Srq: Send + Sync;
    /// A queue pair.
    type Qp: Send + Sync;
    /// A memory region.
    type Mr: Send + Sync;
    /// A memory window.
    type Mw: Send + Sync;
    /// An XRC domain. It may outlive the context that it was made in.
    type Xrcd: Send + Sync;
    /// A piece of device memory.
    type Dm: Send + Sync;

    /// The node description.
    const DESCRIPTION: &'static CStr;
    /// What the port speaks.
    const PROTOCOL: Protocol;
    /// What the device offers.
    const CAPABILITIES: Capabilities;
    /// What user space picks the provider by.
    const DRIVER_ID: DriverId = DriverId::UNKNOWN;
    /// The version of the ABI between the driver and its provider.
    const ABI_VERSION: u32 = 0;
    /// Whether each verb that is given a [`Udata`] calls [`Udata::request`]. A provider can then
    /// count on being refused what the driver does not know.
    const ROBUST_UDATA: bool = false;
    /// The names of the port's counters.
    const COUNTERS: &'static [&'static CStr] = &[];
    /// The device's own files in sysfs.
    const ATTRIBUTES: &'static [Attribute<Self>] = &[];

    /// Describes the port.
    fn query_port(&self) -> Result<PortAttr>;

    /// Answers a process's device query.
    fn query_device(&self, _user: User<'_, Self::Context>) -> Result<Offer> {
        Ok(Offer {
            ticks: None,
            has_moderation: Self::HAS_MODIFY_CQ,
        })
    }

    /// The size of the port's GID table. It is asked once.
    fn gid_table_len(&self) -> u16 {
        1
    }

    /// The netdev of a RoCE port, unless it has gone. Any context.
    fn netdev(&self) -> Option<NetDev> {
        None
    }

    /// The value of one of [`Self::COUNTERS`].
    fn counter(&self, _index: usize) -> u64 {
        0
    }

    /// The totals for `ports/1/counters` in sysfs.
    fn port_counters(&self) -> PortCounters {
        PortCounters::default()
    }

    /// Learns why this crate is refusing a verb of a process, or else of a kernel consumer.
    fn explain(&self, _context: Option<&Self::Context>, _why: Arguments<'_>) {}

    /// Learns why this crate is refusing a verb on a QP. Any context.
    fn explain_qp(_qp: &Self::Qp, _why: Arguments<'_>) {}

    /// Learns that an object is being destroyed with its context, and not by a verb.
    fn abandoned(_context: &Self::Context, _kind: ObjectKind) {}

    /// Serves the driver's own ioctl method.
    fn control(&self, _user: User<'_, Self::Context>) -> Result {
        Err(EOPNOTSUPP)
    }

    /// Opens the device for a process.
    fn alloc_context(&self, _data: Udata<'_>) -> Result<Self::Context> {
        Err(EOPNOTSUPP)
    }

    /// Lets a process use a context that has been opened already, perhaps by another.
    fn import_context(_context: &Self::Context) -> Result {
        Err(EOPNOTSUPP)
    }

    /// Serves `mmap` on the device file, at `offset` in bytes.
    fn mmap(_context: &Self::Context, _offset: u64, _vma: &VmaNew) -> Result {
        Err(EOPNOTSUPP)
    }

    /// Makes a protection domain for a process, or else for a kernel consumer.
    fn alloc_pd(&self, context: Option<&Self::Context>) -> Result<Self::Pd>;

    /// Makes an XRC domain. Only a process can have one.
    fn alloc_xrcd(&self, _context: &Self::Context) -> Result<Self::Xrcd> {
        Err(EOPNOTSUPP)
    }

    /// Makes an address handle, and gives the number that stands for it in a work request.
    fn create_ah(
        &self,
        _pd: &Self::Pd,
        _vector: AddressVector<'_>,
        _sleep: Sleep,
        _user: Option<User<'_, Self::Context>>,
    ) -> Result<(Self::Ah, u32)> {
        Err(EOPNOTSUPP)
    }

    /// Describes an address handle. Any context.
    fn query_ah(_ah: &Self::Ah) -> Result<AhAttr> {
        Err(EOPNOTSUPP)
    }

    /// Makes a CQ, and says how many completions it holds.
    fn create_cq(
        &self,
        init: CqInit,
        user: Option<User<'_, Self::Context>>,
    ) -> Result<(Self::Cq, u32)>;

    /// Asks for one completion event, and says whether completions are waiting. Any context.
    fn req_notify_cq(cq: &Self::Cq, solicited_only: bool) -> bool;

    /// Resizes a process's CQ, and says how many completions it now holds.
    fn resize_cq(_cq: &Self::Cq, _entries: u32, _user: User<'_, Self::Context>) -> Result<u32> {
        Err(EOPNOTSUPP)
    }

    /// Sets for how many completions, and for how long, an event may be held back.
    fn modify_cq(_cq: &Self::Cq, _count: u16, _period_us: u16) -> Result {
        Err(EOPNOTSUPP)
    }

    /// Whether the driver runs DIM on a process's CQ. It is asked after each verb that can change that.
    fn has_dim(_cq: &Self::Cq) -> bool {
        false
    }

    /// Describes a CQ to `rdma resource show`.
    fn fill_res_cq(_cq: &Self::Cq, _attrs: &mut DriverAttrs<'_>) -> Result {
        Ok(())
    }

    /// Makes an SRQ, and gives the number of one that is for XRC.
    fn create_srq(
        &self,
        _pd: &Self::Pd,
        _init: SrqInit,
        _xrc: Option<XrcSrqInit<'_, Self>>,
        _user: Option<User<'_, Self::Context>>,
    ) -> Result<(Self::Srq, u32)> {
        Err(EOPNOTSUPP)
    }

    /// Resizes an SRQ, sets its limit, or both.
    fn modify_srq(
        _srq: &Self::Srq,
        _max_wr: Option<u32>,
        _limit: Option<u32>,
        _user: Option<User<'_, Self::Context>>,
    ) -> Result {
        Err(EOPNOTSUPP)
    }

    /// Describes an SRQ.
    fn query_srq(_srq: &Self::Srq) -> Result<SrqAttributes> {
        Err(EOPNOTSUPP)
    }

    /// Makes a QP, and gives its number.
    fn create_qp(
        &self,
        init: &mut QpInit<'_, Self>,
        user: Option<User<'_, Self::Context>>,
    ) -> Result<(Self::Qp, u32)>;

    /// Changes a QP's state and attributes, all or not at all.
    fn modify_qp(&self, qp: &Self::Qp, change: &QpChange<'_>) -> Result;

    /// Describes a QP.
    fn query_qp(_qp: &Self::Qp) -> Result<QpAttributes> {
        Err(EOPNOTSUPP)
    }

    /// Describes a QP to `rdma resource show`.
    fn fill_res_qp(_qp: &Self::Qp, _attrs: &mut DriverAttrs<'_>) -> Result {
        Ok(())
    }

    /// The state of a QP, which decides what a kernel consumer may post. Any context.
    fn qp_state(qp: &Self::Qp) -> QpState;

    /// Starts on what a consumer has added to the send queue. Any context, unless the QP is a process's.
    fn doorbell(qp: &Self::Qp) -> Result;

    /// Takes note that a kernel consumer has posted receives to a QP. Any context.
    fn receives_posted(qp: &Self::Qp);

    /// Prepares a QP to be destroyed under a process that may still be polling, as happens when
    /// the device is removed.
    fn disassociate_qp(_qp: &Self::Qp) {}

    /// Puts a QP in a multicast group.
    fn attach_mcast(&self, _qp: &Self::Qp, _group: Gid) -> Result {
        Err(EOPNOTSUPP)
    }

    /// Takes a QP out of a multicast group.
    fn detach_mcast(&self, _qp: &Self::Qp, _group: Gid) -> Result {
        Err(EOPNOTSUPP)
    }

    /// Registers a process's buffer. The key is also the L_Key, and must not be below 256.
    fn reg_user_mr(&self, _pd: &Self::Pd, _buffer: &UserBuffer) -> Result<(Self::Mr, Rkey)> {
        Err(EOPNOTSUPP)
    }

    /// Registers part of a dma-buf, with a key as for [`Self::reg_user_mr`].
    fn reg_dmabuf_mr(
        &self,
        _pd: &Self::Pd,
        _dma_buf: &DmaBuf,
        _part: &UserBuffer,
    ) -> Result<(Self::Mr, Rkey)> {
        Err(EOPNOTSUPP)
    }

    /// Allocates device memory for a process.
    fn alloc_dm(&self, _context: &Self::Context, _init: DmInit) -> Result<Self::Dm> {
        Err(EOPNOTSUPP)
    }

    /// Registers part of that, with a key as for [`Self::reg_user_mr`].
    fn reg_dm_mr(
        &self,
        _pd: &Self::Pd,
        _dm: &Self::Dm,
        _part: &UserBuffer,
    ) -> Result<(Self::Mr, Rkey)> {
        Err(EOPNOTSUPP)
    }

    /// Makes a region into what [`Self::reg_user_mr`] would make, under the same key, or fails and
    /// leaves it alone. Unless `moved`, the buffer is the one that it has.
    fn rereg_user_mr(_mr: &Self::Mr, _pd: &Self::Pd, _buffer: &UserBuffer, _moved: bool) -> Result {
        Err(EOPNOTSUPP)
    }

    /// Pages in a range of the on-demand region that `key` names.
    fn advise_mr(
        &self,
        _pd: &Self::Pd,
        _key: Lkey,
        _address: u64,
        _length: u32,
        _purpose: Prefetch,
    ) -> Result {
        Err(EOPNOTSUPP)
    }

    /// Gives a kernel consumer's empty region a key, as for [`Self::reg_user_mr`].
    fn alloc_mr(&self, _pd: &Self::Pd, _pages: Arc<FastReg>) -> Result<(Self::Mr, Rkey)> {
        Err(EOPNOTSUPP)
    }

    /// Ends all access through a region's key, or refuses to. The region is then dropped.
    fn dereg_mr(_mr: &Self::Mr) -> Result {
        Ok(())
    }

    /// Makes a memory window of type 1 or type 2, and gives its first key.
    fn alloc_mw(&self, _pd: &Self::Pd, _is_type_2: bool) -> Result<(Self::Mw, Rkey)> {
        Err(EOPNOTSUPP)
    }
}
