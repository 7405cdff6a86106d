// SPDX-License-Identifier: GPL-2.0

//! Work completions, and the queue in which a kernel consumer's wait to be polled.

use super::PORT;
use crate::bindings;
use crate::fifo::Fifo;
use kernel::alloc::allocator::KVmalloc;
use kernel::prelude::*;
use kernel::sync::{Arc, SpinLockIrq};

/// How a request ended, in the verbs API's numbers.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Completion {
    pub status: u32,
    pub opcode: u32,
    pub flags: u32,
    pub length: u32,
    /// Immediate data or an invalidated key, as it lies in memory.
    pub extra: [u8; 4],
    pub source_qp: u32,
    /// Where a datagram came in.
    pub vlan: Option<u16>,
    pub is_ipv6: bool,
}

/// The CQ was full, and a completion is lost.
#[derive(Clone, Copy)]
pub struct Overflow;

/// The address of an `ib_qp`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct QpAddress(pub(super) usize);

pub(super) struct Entry {
    pub(super) id: u64,
    pub(super) qp: QpAddress,
    pub(super) completion: Completion,
}

impl Entry {
    #[inline]
    fn to_raw(&self) -> bindings::ib_wc {
        let completion = &self.completion;
        let mut wc = bindings::ib_wc {
            status: completion.status,
            opcode: completion.opcode,
            byte_len: completion.length,
            qp: self.qp.0 as *mut bindings::ib_qp,
            src_qp: completion.source_qp,
            port_num: PORT,
            ..Default::default()
        };
        wc.__bindgen_anon_1.wr_id = self.id;
        wc.ex.imm_data = u32::from_ne_bytes(completion.extra);
        let mut flags = completion.flags;
        if flags & bindings::IB_WC_GRH != 0 {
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

/// The contents of a kernel consumer's CQ. The consumer follows each identifier and QP in it as a
/// pointer, so only [`super::Loans`] can add to it.
#[derive(Clone)]
pub struct Completions(Arc<SpinLockIrq<Fifo<Entry, KVmalloc>>>);

impl Completions {
    pub(super) fn new(capacity: u32) -> Result<Self> {
        let entries = Fifo::with_capacity(capacity as usize, GFP_KERNEL)?;
        Arc::pin_init(
            kernel::new_spinlock_irq!(entries, "Completions"),
            GFP_KERNEL,
        )
        .map(Self)
    }

    /// How many it can hold.
    pub fn capacity(&self) -> u32 {
        self.0.lock().capacity() as u32
    }

    /// Whether the consumer has taken them all.
    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    pub(super) fn push(&self, entry: Entry) -> Result<(), Overflow> {
        self.0.lock().push(entry).map_err(|_| Overflow)
    }

    /// Moves the oldest into `out`, and says how many.
    #[inline]
    pub(super) fn poll(&self, out: &mut [core::mem::MaybeUninit<bindings::ib_wc>]) -> usize {
        let mut entries = self.0.lock();
        (out.iter_mut()
            .map_while(|wc| entries.pop().map(|entry| wc.write(entry.to_raw()))))
        .count()
    }

    /// Removes those of a QP whose requests are being freed.
    pub(super) fn forget(&self, qp: QpAddress) {
        self.0.lock().retain(|entry| entry.qp != qp);
    }
}
