// SPDX-License-Identifier: GPL-2.0

//! The device, its one RoCE v2 port, and protection domains.

use super::slot::Slot;
use super::sysfs::{Attribute, Group};
use super::{callbacks, errno, Ah, Context, Cq, Mr, Mw, PathError, Qp, Srq, User, PORT};
use crate::bindings::{self, ib_device};
use crate::link::Link;
use crate::net::{Namespace, NetDevInfo, Receiver};
use core::marker::PhantomData;
use core::ptr::{self, NonNull};
use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::Arc;

/// The key of a kernel consumer's SGEs that hold DMA addresses. A driver must not hand it out.
pub(super) const LOCAL_DMA_KEY: u32 = 0x5a;

const DEFAULT_PKEY: u16 = 0xffff;

/// How long ib_core may show a counter without reading it again.
const COUNTER_LIFESPAN_MS: c_ulong = 10;

/// What `ibv_query_device` and `ibv_query_port` report.
#[allow(missing_docs)]
pub struct Capabilities {
    /// `IB_DEVICE_*`.
    pub flags: usize,
    /// `IB_ODP_SUPPORT_*`.
    pub odp_rc: u32,
    pub odp_uc: u32,
    pub odp_ud: u32,
    pub vendor_id: u32,
    /// Of each kind of object but address handles.
    pub max_objects: u32,
    pub max_ah: u32,
    pub max_wr: u32,
    pub max_sge: u32,
    pub max_inline: u32,
    pub max_cqe: u32,
    pub max_rd_atomic: u32,
    pub max_message: u32,
    pub max_fast_reg_pages: u32,
    pub max_groups: u32,
    pub max_group_members: u32,
    pub max_moderation_count: u16,
    pub max_moderation_period: u16,
    /// The longest that an ACK may take: 4.096 µs times two to this power.
    pub ack_delay: u8,
}

/// The clock that stamps completions.
#[allow(missing_docs)]
pub struct Ticks {
    pub khz: u64,
    /// The bits of a stamp that count.
    pub mask: u64,
}

/// A software RoCE v2 driver. A value of the type is one device.
///
/// A key with index zero, that is one below 256, is reserved.
///
/// # What a driver is trusted with
///
/// Two things are beyond what types can check:
///
/// - A kernel consumer lends the pages of a fast registration until its key is invalidated, or the QP
///   that it gave the key to has stopped. No verb marks that moment, so the driver must touch them only
///   as the transport requires, as a card must.
/// - As in all of the kernel's Rust, it must keep to the rules of its context: no sleeping under a
///   [`Bh`](crate::sync::Bh), for one.
#[allow(missing_docs)]
pub trait Driver: Receiver + Sized {
    type Context: Context<Self>;
    type Pd: Pd<Self>;
    type Ah: Ah<Self>;
    type Cq: Cq<Self>;
    type Srq: Srq<Self>;
    type Qp: Qp<Self>;
    type Mr: Mr<Self>;
    type Mw: Mw<Self>;

    /// The type for `rdma link add`, and the node description.
    const LINK_TYPE: &'static CStr;
    /// These two pick the provider in user space.
    const DRIVER_ID: u32;
    const ABI_VERSION: u32;
    const CAPABILITIES: Capabilities;
    /// The names of the port's counters.
    const COUNTERS: &'static [&'static CStr];
    /// Its files in sysfs.
    const ATTRIBUTES: &'static [Attribute<Self>];

    /// The size of each port's GID table, which must not change.
    fn gid_table_len() -> u16;

    /// Makes the device of a new link.
    fn new(link: Arc<Link>, netdev: &NetDevInfo) -> Result<Arc<Self>>;

    /// The netdev's state or MTU may have changed; `flipped` if it went up or down.
    fn netdev_changed(&self, netdev: &NetDevInfo, flipped: bool);

    /// The link's consumers are gone, and its netdev is about to go. This is the last call, and may
    /// sleep; the device itself may be dropped in softirq.
    fn release(&self);

    /// Answers the driver's part of a process's device query, and describes the clock if that
    /// process can have stamps.
    fn query(&self, user: User<'_, Self>) -> Result<Option<Ticks>>;

    /// The value of one of [`Self::COUNTERS`].
    fn counter(&self, index: usize) -> u64;

    /// How many packets have had a bad P_Key, and how many a bad Q_Key.
    fn key_violations(&self) -> (u32, u32);

    /// A consumer's address vector is being refused.
    fn path_refused(&self, why: PathError);
}

/// A protection domain.
pub trait Pd<D: Driver>: Sized + Send + Sync {
    /// Makes one.
    fn new(device: &Arc<D>) -> Result<Self>;
}

pub(super) type PdSlot<D> = Slot<bindings::ib_pd, <D as Driver>::Pd>;

/// What follows the `ib_device`.
pub(super) struct Data<D> {
    pub(super) driver: Arc<D>,
    pub(super) link: Arc<Link>,
    counters: KVec<bindings::rdma_stat_desc>,
    _attributes: Group,
}

pub(super) type DeviceSlot<D> = Slot<ib_device, Data<D>>;

/// A counted reference to an `ib_device`, which owns the [`Data`] behind it.
///
/// # Invariants
///
/// The device is unregistered or abandoned before this is dropped.
pub(crate) struct Device<D>(NonNull<ib_device>, PhantomData<Data<D>>);

// SAFETY: The reference may be dropped from any thread, and the descriptors point to static names.
unsafe impl<D: Driver> Send for Device<D> {}
// SAFETY: ib_core serialises registering and unregistering.
unsafe impl<D: Driver> Sync for Device<D> {}

impl<D: Driver> Device<D> {
    /// A device that is not yet registered. `dealloc` is called once it is unregistered or abandoned.
    ///
    /// # Safety
    ///
    /// `link_ops` must be valid while the device is registered.
    pub(crate) unsafe fn new(
        module: &ThisModule,
        namespace: &Namespace,
        link: &Arc<Link>,
        driver: &Arc<D>,
        link_ops: *const bindings::rdma_link_ops,
        dealloc: unsafe extern "C" fn(*mut ib_device),
    ) -> Result<Self> {
        let mut counters = KVec::with_capacity(D::COUNTERS.len(), GFP_KERNEL)?;
        for name in D::COUNTERS {
            let name = name.as_char_ptr();
            counters.push(
                bindings::rdma_stat_desc {
                    name,
                    ..Default::default()
                },
                GFP_KERNEL,
            )?;
        }
        let mut ops = KBox::new(bindings::ib_device_ops::default(), GFP_KERNEL)?;
        ops.owner = module.as_ptr().cast();
        ops.dealloc_driver = Some(dealloc);
        let attributes = Group::new::<D>()?;
        ops.device_group = attributes.as_raw();
        install::<D>(&mut ops);
        let guid = match link.netdev_info().ok_or(ENODEV)?.0.eui64 {
            // Locally administered, and not a group.
            0 => ((crate::system::random() >> 8) | (2 << 56)).to_be(),
            eui64 => eui64,
        };
        let data = Data {
            driver: driver.clone(),
            link: link.clone(),
            counters,
            _attributes: attributes,
        };

        // SAFETY: The namespace is valid.
        let raw = unsafe { bindings::_ib_alloc_device(DeviceSlot::<D>::SIZE, namespace.as_raw()) };
        let this = NonNull::new(raw).ok_or(ENOMEM)?;
        // SAFETY: The device has room for its slot, and nothing else knows of it yet.
        unsafe {
            DeviceSlot::put(raw, data);
            bindings::ib_set_device_ops(raw, &*ops);
            bindings::shim_get_ib_device(raw);
            let device = &mut *raw;
            device.node_type = bindings::RDMA_NODE_IB_CA as u8;
            device.node_guid = guid;
            device.link_ops = link_ops;
            device.phys_port_cnt = 1;
            device.num_comp_vectors = kernel::cpu::nr_cpu_ids() as c_int;
            device.local_dma_lkey = LOCAL_DMA_KEY;
            device.uverbs_cmd_mask |= (1 << bindings::IB_USER_VERBS_CMD_POST_SEND)
                | (1 << bindings::IB_USER_VERBS_CMD_REQ_NOTIFY_CQ);
            for (to, from) in device.node_desc.iter_mut().zip(D::LINK_TYPE.to_bytes()) {
                *to = *from;
            }
        }
        Ok(Self(this, PhantomData))
    }

    pub(crate) fn as_raw(&self) -> *mut ib_device {
        self.0.as_ptr()
    }

    pub(crate) fn register(&self, name: &CStr) -> Result {
        // SAFETY: The device is set up. With no DMA device, DMA addresses are kernel addresses.
        to_result(unsafe {
            bindings::ib_register_device(self.as_raw(), name.as_char_ptr(), ptr::null_mut())
        })
    }

    /// Unregisters the device if it is registered, or waits for whoever is doing that.
    pub(crate) fn unregister(&self) {
        // SAFETY: This holds a reference, and the call does nothing if the device is not registered.
        unsafe { bindings::ib_unregister_device(self.as_raw()) };
    }

    /// # Safety
    ///
    /// The device must not have been registered with success, or abandoned.
    pub(crate) unsafe fn abandon(&self) {
        // SAFETY: By the requirement above, ib_core's own reference is still there to drop.
        unsafe { bindings::ib_dealloc_device(self.as_raw()) };
    }
}

impl<D> Drop for Device<D> {
    fn drop(&mut self) {
        // SAFETY: By the invariant no callback is left to use the data. This owns a reference.
        unsafe {
            drop(DeviceSlot::<D>::take(self.0.as_ptr()));
            bindings::shim_put_ib_device(self.0.as_ptr());
        }
    }
}

fn install<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.driver_id = D::DRIVER_ID;
    ops.uverbs_abi_ver = D::ABI_VERSION;
    ops.query_device = Some(query_device::<D>);
    ops.modify_device = Some(modify_device::<D>);
    ops.query_port = Some(query_port::<D>);
    ops.get_port_immutable = Some(get_port_immutable::<D>);
    ops.get_link_layer = Some(get_link_layer::<D>);
    ops.get_netdev = Some(get_netdev::<D>);
    ops.query_pkey = Some(query_pkey::<D>);
    ops.add_gid = Some(accept_gid::<D>);
    ops.del_gid = Some(accept_gid::<D>);
    ops.alloc_hw_port_stats = Some(alloc_hw_port_stats::<D>);
    ops.get_hw_stats = Some(get_hw_stats::<D>);
    ops.alloc_pd = Some(alloc_pd::<D>);
    ops.dealloc_pd = Some(dealloc_pd::<D>);
    ops.size_ib_pd = PdSlot::<D>::SIZE;
    super::address::install::<D>(ops);
    super::cq::install::<D>(ops);
    super::memory::install::<D>(ops);
    super::qp::install::<D>(ops);
    super::srq::install::<D>(ops);
    super::user::install::<D>(ops);
}

fn describe(caps: &Capabilities, attr: &mut bindings::ib_device_attr) {
    attr.vendor_id = caps.vendor_id;
    attr.device_cap_flags = caps.flags as u64;
    attr.kernel_cap_flags = (bindings::IBK_LOCAL_DMA_LKEY | bindings::IBK_ALLOW_USER_UNREG).into();
    attr.max_mr_size = u64::MAX;
    attr.page_size_cap = (kernel::page::PAGE_MASK as u32).into();
    for limit in [
        &mut attr.max_pd,
        &mut attr.max_cq,
        &mut attr.max_srq,
        &mut attr.max_qp,
        &mut attr.max_mr,
        &mut attr.max_mw,
    ] {
        *limit = caps.max_objects;
    }
    (attr.max_qp_wr, attr.max_srq_wr) = (caps.max_wr, caps.max_wr);
    (attr.max_send_sge, attr.max_recv_sge) = (caps.max_sge, caps.max_sge);
    (attr.max_sge_rd, attr.max_srq_sge) = (caps.max_sge, caps.max_sge);
    attr.max_ah = caps.max_ah;
    attr.max_cqe = caps.max_cqe;
    attr.max_qp_rd_atom = caps.max_rd_atomic;
    attr.max_qp_init_rd_atom = caps.max_rd_atomic;
    attr.max_res_rd_atom = caps.max_rd_atomic.saturating_mul(caps.max_objects);
    attr.atomic_cap = bindings::IB_ATOMIC_HCA;
    attr.max_fast_reg_page_list_len = caps.max_fast_reg_pages;
    attr.max_mcast_grp = caps.max_groups;
    attr.max_mcast_qp_attach = caps.max_group_members;
    attr.max_total_mcast_qp_attach = caps.max_groups.saturating_mul(caps.max_group_members);
    attr.max_pkeys = 1;
    attr.local_ca_ack_delay = caps.ack_delay;
    attr.cq_caps.max_cq_moderation_count = caps.max_moderation_count;
    attr.cq_caps.max_cq_moderation_period = caps.max_moderation_period;
    attr.kernel_cap_flags |= u64::from(bindings::IBK_ON_DEMAND_PAGING);
    attr.odp_caps.general_caps = bindings::IB_ODP_SUPPORT.into();
    attr.odp_caps.per_transport_caps.rc_odp_caps = caps.odp_rc;
    attr.odp_caps.per_transport_caps.uc_odp_caps = caps.odp_uc;
    attr.odp_caps.per_transport_caps.ud_odp_caps = caps.odp_ud;
}

callbacks! {
    fn query_device(device: *mut ib_device, attr: *mut bindings::ib_device_attr, udata: *mut bindings::ib_udata) -> c_int {
        // SAFETY: By ib_core's contract.
        let (data, attr, guid, user) = unsafe {
            (DeviceSlot::<D>::get(device), &mut *attr, (*device).node_guid, User::new(udata))
        };
        describe(&D::CAPABILITIES, attr);
        attr.sys_image_guid = guid;
        errno(|| {
            if let Some(ticks) = user.map(|user| data.driver.query(user)).transpose()?.flatten() {
                (attr.hca_core_clock, attr.timestamp_mask) = (ticks.khz, ticks.mask);
            }
            Ok(())
        })
    }

    fn modify_device(device: *mut ib_device, mask: c_int, change: *mut bindings::ib_device_modify) -> c_int {
        if mask != bindings::IB_DEVICE_MODIFY_NODE_DESC as c_int {
            return EOPNOTSUPP.to_errno();
        }
        // SAFETY: By ib_core's contract. Its readers expect the description to change under them.
        unsafe { (&raw mut (*device).node_desc).write_volatile((*change).node_desc) };
        0
    }

    fn query_port(device: *mut ib_device, port: u32, attr: *mut bindings::ib_port_attr) -> c_int {
        // SAFETY: By ib_core's contract.
        let (data, attr) = unsafe { (DeviceSlot::<D>::get(device), &mut *attr) };
        let Some(netdev) = data.link.netdev_info() else {
            return ENODEV.to_errno();
        };
        (attr.state, attr.phys_state) = match netdev.is_active() {
            true => (bindings::IB_PORT_ACTIVE, bindings::IB_PORT_PHYS_STATE_LINK_UP as u8),
            false => (bindings::IB_PORT_DOWN, bindings::IB_PORT_PHYS_STATE_DISABLED as u8),
        };
        attr.max_mtu = bindings::IB_MTU_4096;
        attr.active_mtu = netdev.0.ib_mtu.max(bindings::IB_MTU_256);
        attr.phys_mtu = netdev.0.mtu;
        attr.gid_tbl_len = D::gid_table_len().into();
        attr.set_ip_gids(1);
        attr.port_cap_flags = bindings::IB_PORT_CM_SUP;
        attr.max_msg_sz = D::CAPABILITIES.max_message;
        (attr.bad_pkey_cntr, attr.qkey_viol_cntr) = data.driver.key_violations();
        attr.pkey_tbl_len = 1;
        attr.max_vl_num = 1;
        // These stand if the netdev cannot be asked.
        attr.active_speed = bindings::IB_SPEED_SDR as u16;
        attr.active_width = bindings::IB_WIDTH_1X as u8;
        // Asking one that has no speed logs a line each time.
        if data.link.netdev().is_some_and(|netdev| netdev.real().has_speed()) {
            // SAFETY: The device is valid.
            unsafe { bindings::ib_get_eth_speed(device, port, &mut attr.active_speed, &mut attr.active_width) };
        }
        0
    }

    fn get_port_immutable(_: *mut ib_device, _: u32, out: *mut bindings::ib_port_immutable) -> c_int {
        // SAFETY: By ib_core's contract.
        unsafe {
            out.write(bindings::ib_port_immutable {
                pkey_tbl_len: 1,
                gid_tbl_len: D::gid_table_len().into(),
                core_cap_flags: bindings::SHIM_PORT_ROCE_V2,
                max_mad_size: bindings::IB_MGMT_MAD_SIZE,
            })
        };
        0
    }

    fn get_link_layer(_: *mut ib_device, _: u32) -> bindings::rdma_link_layer {
        bindings::IB_LINK_LAYER_ETHERNET
    }

    fn get_netdev(device: *mut ib_device, _: u32) -> *mut bindings::net_device {
        // SAFETY: By ib_core's contract.
        let netdev = unsafe { DeviceSlot::<D>::get(device) }.link.netdev();
        // ib_core makes GIDs from a VLAN's addresses only for a port on the device beneath it.
        netdev.map_or(ptr::null_mut(), |netdev| netdev.real().into_raw())
    }

    fn query_pkey(_: *mut ib_device, _: u32, index: u16, pkey: *mut u16) -> c_int {
        if index != 0 {
            return EINVAL.to_errno();
        }
        // SAFETY: By ib_core's contract.
        unsafe { pkey.write(DEFAULT_PKEY) };
        0
    }

    // ib_core's table is the only one, but it calls these without checking for them.
    fn accept_gid(_: *const bindings::ib_gid_attr, _: *mut *mut c_void) -> c_int {
        0
    }

    fn alloc_hw_port_stats(device: *mut ib_device, _: u32) -> *mut bindings::rdma_hw_stats {
        // SAFETY: By ib_core's contract. The names are read only while the device is registered.
        unsafe {
            let names = &DeviceSlot::<D>::get(device).counters;
            bindings::rdma_alloc_hw_stats_struct(names.as_ptr(), names.len() as c_int, COUNTER_LIFESPAN_MS)
        }
    }

    fn get_hw_stats(device: *mut ib_device, stats: *mut bindings::rdma_hw_stats, port: u32, _: c_int) -> c_int {
        if port != PORT {
            return EINVAL.to_errno();
        }
        // SAFETY: By ib_core's contract. It has locked `stats`, which has a value for each name.
        let (data, values) = unsafe {
            let values = (&raw mut (*stats).value).cast::<u64>();
            (DeviceSlot::<D>::get(device), core::slice::from_raw_parts_mut(values, D::COUNTERS.len()))
        };
        for (index, value) in values.iter_mut().enumerate() {
            *value = data.driver.counter(index);
        }
        values.len() as c_int
    }

    fn alloc_pd(pd: *mut bindings::ib_pd, _: *mut bindings::ib_udata) -> c_int {
        errno(|| {
            // SAFETY: By ib_core's contract.
            unsafe { PdSlot::<D>::put(pd, Pd::new(&DeviceSlot::get((*pd).device).driver)?) };
            Ok(())
        })
    }

    fn dealloc_pd(pd: *mut bindings::ib_pd, _: *mut bindings::ib_udata) -> c_int {
        // SAFETY: By ib_core's contract.
        drop(unsafe { PdSlot::<D>::take(pd) });
        0
    }
}
