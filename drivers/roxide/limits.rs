// SPDX-License-Identifier: GPL-2.0

//! What the device offers, and how much.

use rdma::verbs::abi::*;
use rdma::verbs::Capabilities;

/// Of each kind of object but address handles, on one device.
pub(crate) const MAX_OBJECTS: u32 = 1 << 20;
pub(crate) const MAX_AHS: u32 = 1 << 15;
/// More, for the kernel alone, so that no process can stop connections being made.
pub(crate) const KERNEL_AHS: u32 = 1 << 10;
pub(crate) const MAX_WR: u32 = 1 << 20;
const MAX_SGE: u32 = 32;
const MAX_INLINE: u32 = 512;
pub(crate) const MAX_CQE: u32 = (1 << 16) - 1;
pub(crate) const MAX_RD_ATOMIC: u8 = 128;
pub(crate) const MAX_FAST_REG_PAGES: u32 = 512;
pub(crate) const GID_TABLE_LENS: core::ops::RangeInclusive<u16> = 4..=1024;
pub(crate) const MAX_GROUPS: u32 = 8192;
pub(crate) const MAX_GROUP_MEMBERS: u32 = 64;
/// QPs with a memory doorbell, on one device and in one context.
pub(crate) const MAX_WATCHED: usize = 256;
pub(crate) const MAX_WATCHED_IN_CONTEXT: usize = 16;
pub(crate) const MAX_MODERATION_COUNT: u16 = 4096;

const ODP_UD: u32 = IB_ODP_SUPPORT_SEND | IB_ODP_SUPPORT_RECV | IB_ODP_SUPPORT_SRQ_RECV;
const ODP_UC: u32 = ODP_UD | IB_ODP_SUPPORT_WRITE;

pub(crate) const CAPABILITIES: Capabilities = Capabilities {
    flags: IB_DEVICE_BAD_PKEY_CNTR
        | IB_DEVICE_BAD_QKEY_CNTR
        | IB_DEVICE_PORT_ACTIVE_EVENT
        | IB_DEVICE_SYS_IMAGE_GUID
        | IB_DEVICE_RC_RNR_NAK_GEN
        | IB_DEVICE_SRQ_RESIZE
        | IB_DEVICE_MEM_MGT_EXTENSIONS
        | IB_DEVICE_MEM_WINDOW
        | IB_DEVICE_MEM_WINDOW_TYPE_2B
        | IB_DEVICE_FLUSH_GLOBAL
        | IB_DEVICE_ATOMIC_WRITE,
    odp_rc: ODP_UC
        | IB_ODP_SUPPORT_READ
        | IB_ODP_SUPPORT_ATOMIC
        | IB_ODP_SUPPORT_FLUSH
        | IB_ODP_SUPPORT_ATOMIC_WRITE,
    odp_uc: ODP_UC,
    odp_ud: ODP_UD,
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
