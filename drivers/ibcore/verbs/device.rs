// SPDX-License-Identifier: GPL-2.0

//! What a driver says of its device and its port.

use crate::types::{DeviceFlags, OdpFlags};
use kernel::prelude::*;
use kext::bindings;

/// What a port speaks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    /// RoCE v2. ib_core makes the GIDs from the netdev's addresses, and runs the CM over a GSI QP.
    RoceV2,
    /// InfiniBand with no management QPs. The one GID is made from the node's GUID.
    InfiniBand,
}

impl Protocol {
    pub(crate) fn ah_type(self) -> bindings::rdma_ah_attr_type {
        match self {
            Self::RoceV2 => bindings::RDMA_AH_ATTR_TYPE_ROCE,
            Self::InfiniBand => bindings::RDMA_AH_ATTR_TYPE_IB,
        }
    }
}

/// What `ibv_query_device` reports. This crate refuses a queue that is beyond these limits.
#[allow(missing_docs)]
pub struct Capabilities {
    pub flags: DeviceFlags,
    pub odp_rc: OdpFlags,
    pub odp_uc: OdpFlags,
    pub odp_ud: OdpFlags,
    pub has_implicit_odp: bool,
    pub has_atomics: bool,
    pub vendor_id: u32,
    /// The most objects of each kind that the driver has verbs for, other than address handles.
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

impl Capabilities {
    /// Offers nothing. A driver names what it has, and takes the rest from here.
    pub const NONE: Self = Self {
        flags: DeviceFlags::EMPTY,
        odp_rc: OdpFlags::EMPTY,
        odp_uc: OdpFlags::EMPTY,
        odp_ud: OdpFlags::EMPTY,
        has_implicit_odp: false,
        has_atomics: false,
        vendor_id: 0,
        max_objects: 0,
        max_ah: 0,
        max_wr: 0,
        max_sge: 0,
        max_inline: 0,
        max_cqe: 0,
        max_rd_atomic: 0,
        max_message: 0,
        max_fast_reg_pages: 0,
        max_groups: 0,
        max_group_members: 0,
        max_moderation_count: 0,
        max_moderation_period: 0,
        ack_delay: 0,
    };
}

/// The state of a port.
#[derive(Default)]
pub struct PortAttr {
    /// Whether it can send.
    pub is_active: bool,
    /// The largest path MTU that it can use now, in bytes.
    pub active_mtu: u32,
    /// The MTU of the link beneath it, in bytes.
    pub phys_mtu: u32,
    /// How many packets have had a bad P_Key.
    pub bad_pkeys: u32,
    /// How many packets have had a bad Q_Key.
    pub bad_qkeys: u32,
}

/// The totals behind the standard counters of a port.
#[derive(Default)]
#[allow(missing_docs)]
pub struct PortCounters {
    pub sent_packets: u64,
    pub sent_bytes: u64,
    pub received_packets: u64,
    pub received_bytes: u64,
    /// Packets that were malformed or damaged.
    pub receive_errors: u64,
    pub send_discards: u64,
    pub bad_pkeys: u64,
    pub link_downs: u64,
}

/// The largest path MTU, in bytes, whose RoCE packets fit a netdev's MTU. It is zero if none does.
///
/// # Examples
///
/// ```
/// use ibcore::verbs::roce_mtu;
///
/// assert_eq!([300, 1500, 9000].map(roce_mtu), [0, 1024, 4096]);
/// ```
pub fn roce_mtu(netdev_mtu: u32) -> u32 {
    // SAFETY: It only computes, for any argument.
    match unsafe { bindings::shim_iboe_get_mtu(netdev_mtu as c_int) } {
        0 => 0,
        code => 128u32.wrapping_shl(code),
    }
}

/// The `enum ib_mtu` for a number of bytes, or zero if there is none that small.
pub(crate) fn mtu_code(bytes: u32) -> bindings::ib_mtu {
    let code = bytes.checked_ilog2().unwrap_or(0).saturating_sub(7);
    code.min(bindings::IB_MTU_4096)
}

/// What one process can use, of the features that depend on its provider.
pub struct Offer {
    /// The clock, if it can have timestamps.
    pub ticks: Option<Ticks>,
    /// Whether it can moderate its CQs.
    pub has_moderation: bool,
}

/// The clock that stamps completions.
pub struct Ticks {
    /// Its frequency.
    pub khz: u64,
    /// The bits of a stamp that count.
    pub mask: u64,
}

/// A file of one word in `/sys/class/infiniband/DEVICE`.
pub struct Attribute<D> {
    /// Its name.
    pub name: &'static CStr,
    /// Writes the word.
    pub show: fn(&D, &mut dyn kernel::fmt::Write) -> kernel::fmt::Result,
    /// Takes a new one from root, with no blanks around it. It may sleep.
    pub store: Option<fn(&D, &str) -> Result>,
}
