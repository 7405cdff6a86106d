// SPDX-License-Identifier: GPL-2.0

//! Work completions, and the queue in which a kernel consumer's wait to be polled.

use crate::types::{WcFlags, WcOpcode, WcStatus, PORT};
use core::mem::MaybeUninit;
use kernel::alloc::allocator::KVmalloc;
use kernel::prelude::*;
use kernel::sync::Arc;
use kext::bindings;
use kext::compat::SpinLockIrq;
use kext::fifo::Fifo;

/// The part of `struct ib_wc` that a driver decides.
#[derive(Clone, Copy)]
pub struct Completion {
    /// How the request ended.
    pub status: WcStatus,
    /// What the request was.
    pub opcode: WcOpcode,
    /// Which of the fields below are valid.
    pub flags: WcFlags,
    /// The number of bytes that were transferred.
    pub length: u32,
    /// Immediate data or an invalidated key, as it lies in memory.
    pub extra: [u8; 4],
    /// The QP that sent a datagram.
    pub source_qp: u32,
    /// The VLAN that a datagram came by.
    pub vlan: Option<u16>,
    /// Whether a datagram's GRH is an IPv6 header, and not an IPv4 one.
    pub is_ipv6: bool,
}

impl Completion {
    /// A completion with no optional field.
    #[inline]
    pub const fn new(status: WcStatus, opcode: WcOpcode, length: u32) -> Self {
        Self {
            status,
            opcode,
            flags: WcFlags::EMPTY,
            length,
            extra: [0; 4],
            source_qp: 0,
            vlan: None,
            is_ipv6: false,
        }
    }
}

/// The CQ was full, and a completion is lost.
#[derive(Clone, Copy, Debug)]
pub struct Overflow;

/// The address of a `struct ib_qp`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct QpAddress(pub(crate) usize);

pub(super) struct Cqe {
    pub(super) id: u64,
    pub(super) qp: QpAddress,
    pub(super) completion: Completion,
}

impl Cqe {
    #[inline]
    fn to_raw(&self) -> bindings::ib_wc {
        let completion = &self.completion;
        let mut wc = bindings::ib_wc {
            status: completion.status.0,
            opcode: completion.opcode.0,
            byte_len: completion.length,
            qp: self.qp.0 as *mut bindings::ib_qp,
            src_qp: completion.source_qp,
            port_num: PORT,
            ..Default::default()
        };
        wc.__bindgen_anon_1.wr_id = self.id;
        wc.ex.imm_data = u32::from_ne_bytes(completion.extra);
        let mut flags = completion.flags.0;
        if completion.flags.contains(WcFlags::GRH) {
            flags |= bindings::IB_WC_WITH_NETWORK_HDR_TYPE;
            wc.network_hdr_type = match completion.is_ipv6 {
                true => bindings::RDMA_NETWORK_IPV6,
                false => bindings::RDMA_NETWORK_IPV4,
            } as u8;
            if let Some(vlan) = completion.vlan {
                flags |= bindings::IB_WC_WITH_VLAN;
                wc.vlan_id = vlan;
            }
        }
        wc.wc_flags = flags as c_int;
        wc
    }
}

/// The contents of a kernel consumer's CQ. Only completing a request of a
/// [`KernelWq`](super::KernelWq) adds to it. It may be used in any context.
#[derive(Clone)]
pub struct KernelCq(Arc<SpinLockIrq<Fifo<Cqe, KVmalloc>>>);

impl KernelCq {
    pub(crate) fn new(capacity: u32) -> Result<Self> {
        let entries = Fifo::with_capacity(capacity as usize, GFP_KERNEL)?;
        Arc::pin_init(kext::new_spinlock_irq!(entries, "KernelCq"), GFP_KERNEL).map(Self)
    }

    /// How many completions it can hold.
    pub fn capacity(&self) -> u32 {
        self.0.lock().capacity() as u32
    }

    /// Whether the consumer has taken every completion.
    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    pub(super) fn push(&self, entry: Cqe) -> Result<(), Overflow> {
        self.0.lock().push(entry).map_err(|_| Overflow)
    }

    /// Moves the oldest completions into `out`, and returns how many.
    #[inline]
    pub(crate) fn poll(&self, out: &mut [MaybeUninit<bindings::ib_wc>]) -> usize {
        let mut entries = self.0.lock();
        out.iter_mut()
            .map_while(|wc| entries.pop().map(|entry| wc.write(entry.to_raw())))
            .count()
    }

    /// Removes the completions of a QP whose requests are being freed.
    pub(super) fn purge(&self, qp: QpAddress) {
        self.0.lock().retain(|entry| entry.qp != qp);
    }
}

/// Where ib_core may poll a CQ whose consumer has asked for `wanted`. Under `PREEMPT_RT` two tasks
/// can be in `irq_poll_softirq` on one CPU, and corrupt its list, so a workqueue stands in for it.
pub(crate) fn safe_poll_context(wanted: bindings::ib_poll_context) -> bindings::ib_poll_context {
    match wanted {
        bindings::IB_POLL_SOFTIRQ if cfg!(CONFIG_PREEMPT_RT) => bindings::IB_POLL_WORKQUEUE,
        _ => wanted,
    }
}
