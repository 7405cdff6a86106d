// SPDX-License-Identifier: GPL-2.0

//! What the device offers, and how much.

use ibcore::types::{DeviceFlags, OdpFlags};
use ibcore::verbs::Capabilities;

/// Of each kind of object but address handles, on one device.
pub(crate) const MAX_OBJECTS: u32 = 1 << 20;
pub(crate) const MAX_AHS: u32 = 1 << 15;
/// More, for the kernel alone, so that no process can stop connections being made.
pub(crate) const KERNEL_AHS: u32 = 1 << 10;
pub(crate) const MAX_WR: u32 = 1 << 20;
pub(crate) const MAX_SGE: u32 = 32;
const MAX_INLINE: u32 = 1024;
pub(crate) const MAX_CQE: u32 = (1 << 22) - 1;
pub(crate) const MAX_RD_ATOMIC: u8 = 128;
/// SMC-R registers each buffer whole, and its largest is 512 MiB.
const MAX_FAST_REG_PAGES: u32 = 1 << 17;
/// The bytes of device memory that a device has. They are handed out in whole pages.
pub(crate) const MAX_DM_SIZE: u32 = 16 << 20;
pub(crate) const GID_TABLE_LENS: core::ops::RangeInclusive<u16> = 4..=1024;
pub(crate) const MAX_GROUPS: u32 = 8192;
pub(crate) const MAX_GROUP_MEMBERS: u32 = 256;
/// QPs with a memory doorbell, on one device and in one context.
pub(crate) const MAX_WATCHED: usize = 256;
pub(crate) const MAX_WATCHED_IN_CONTEXT: usize = 16;
pub(crate) const MAX_MODERATION_COUNT: u16 = 4096;

const ODP_UD: OdpFlags = OdpFlags::SEND
    .union(OdpFlags::RECV)
    .union(OdpFlags::SRQ_RECV);
const ODP_UC: OdpFlags = ODP_UD.union(OdpFlags::WRITE);
const ODP_RC: OdpFlags = ODP_UC
    .union(OdpFlags::READ)
    .union(OdpFlags::ATOMIC)
    .union(OdpFlags::FLUSH)
    .union(OdpFlags::ATOMIC_WRITE);
/// An XRC QP has no receive queue.
pub(crate) const ODP_XRC: OdpFlags = OdpFlags(ODP_RC.0 & !OdpFlags::RECV.0);

pub(crate) const CAPABILITIES: Capabilities = Capabilities {
    flags: DeviceFlags::BAD_PKEY_CNTR
        .union(DeviceFlags::BAD_QKEY_CNTR)
        .union(DeviceFlags::PORT_ACTIVE_EVENT)
        .union(DeviceFlags::SYS_IMAGE_GUID)
        .union(DeviceFlags::RC_RNR_NAK_GEN)
        .union(DeviceFlags::SRQ_RESIZE)
        .union(DeviceFlags::MEM_MGT_EXTENSIONS)
        .union(DeviceFlags::MEM_WINDOW)
        .union(DeviceFlags::MEM_WINDOW_TYPE_2B)
        .union(DeviceFlags::FLUSH_GLOBAL)
        .union(DeviceFlags::ATOMIC_WRITE),
    odp_rc: ODP_RC,
    odp_uc: ODP_UC,
    odp_ud: ODP_UD,
    has_implicit_odp: true,
    has_atomics: true,
    // The specification's value for a maker with no IEEE identifier.
    vendor_id: 0xff_ffff,
    max_objects: MAX_OBJECTS,
    max_ah: MAX_AHS,
    max_wr: MAX_WR,
    max_sge: MAX_SGE,
    max_inline: MAX_INLINE,
    max_cqe: MAX_CQE,
    max_rd_atomic: MAX_RD_ATOMIC as u32,
    max_message: roce::MAX_MESSAGE,
    max_fast_reg_pages: MAX_FAST_REG_PAGES,
    max_groups: MAX_GROUPS,
    max_group_members: MAX_GROUP_MEMBERS,
    max_moderation_count: MAX_MODERATION_COUNT,
    max_moderation_period: u16::MAX,
    // 134 ms: a softirq can wait behind a busy CPU.
    ack_delay: 15,
};
