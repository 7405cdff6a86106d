// SPDX-License-Identifier: GPL-2.0

//! The work requests of kernel consumers. A process posts through rings that its driver defines.

use super::address::AhSlot;
use super::device::LOCAL_DMA_KEY;
use super::{Ah, Driver};
use crate::bindings::{self, ib_recv_wr, ib_send_wr, ib_sge};
use crate::mem::DmaBuffer;
use kernel::prelude::*;

/// What one scatter-gather entry names.
#[derive(Clone, Copy)]
pub enum Buffer<'a> {
    /// A range of a memory region.
    #[allow(missing_docs)]
    Keyed { address: u64, length: u32, key: u32 },
    /// Kernel memory. Only a kernel consumer's request can yield one.
    Dma(DmaBuffer<'a>),
}

impl Buffer<'_> {
    /// The number of bytes.
    #[inline]
    pub fn size(&self) -> u32 {
        match self {
            Self::Keyed { length, .. } => *length,
            Self::Dma(buffer) => buffer.size(),
        }
    }
}

/// A kernel consumer's scatter-gather entry.
#[derive(Clone, Copy)]
pub(super) struct Sge {
    pub(super) raw: ib_sge,
    /// Whether its request stores to it.
    pub(super) writable: bool,
}

impl Sge {
    /// # Safety
    ///
    /// Its request must be neither completed nor discarded during `'a`.
    #[inline]
    pub(super) unsafe fn lend<'a>(self) -> Buffer<'a> {
        let ib_sge {
            addr: address,
            length,
            lkey: key,
        } = self.raw;
        match key {
            // SAFETY: The consumer lends it until then, and the device's DMA addresses are virtual.
            LOCAL_DMA_KEY => Buffer::Dma(unsafe { DmaBuffer::new(address, length, self.writable) }),
            _ => Buffer::Keyed {
                address,
                length,
                key,
            },
        }
    }
}

/// # Safety
///
/// The arguments must come from a request that is valid for `'a`.
unsafe fn sges<'a>(list: *const ib_sge, count: c_int) -> Result<&'a [ib_sge]> {
    Ok(match usize::try_from(count).map_err(|_| EINVAL)? {
        0 => &[],
        // SAFETY: By the requirement above.
        count => unsafe { core::slice::from_raw_parts(list, count) },
    })
}

/// The length of a list. Any sum too long for a message stays too long.
pub(super) fn total_length(list: &[ib_sge]) -> u32 {
    list.iter()
        .fold(0, |sum, sge| sum.saturating_add(sge.length))
}

/// The part of a send request that depends on its opcode.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Target {
    None,
    Rdma {
        address: u64,
        key: u32,
    },
    Atomic {
        address: u64,
        key: u32,
        compare_add: u64,
        swap: u64,
    },
    Datagram {
        /// Its [`Ah::number`].
        ah: u32,
        qp: u32,
        qkey: u32,
    },
    /// The region is the one that `key` has the index of.
    Register {
        key: u32,
        access: u32,
        iova: u64,
        length: u64,
    },
}

/// A request for a send queue, in the verbs API's numbers.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct SendWr {
    pub opcode: u32,
    pub flags: u32,
    /// Immediate data or a key to invalidate, as it lies in memory.
    pub extra: [u8; 4],
    pub target: Target,
    /// The length of all its buffers.
    pub length: u32,
}

impl SendWr {
    /// Whether it stores to its buffers.
    pub(super) fn fetches(&self) -> bool {
        self.opcode == bindings::IB_WR_RDMA_READ || matches!(self.target, Target::Atomic { .. })
    }

    /// The request, its identifier and its scatter-gather list.
    ///
    /// # Safety
    ///
    /// `wr` must be a kernel consumer's request for a QP of `D`, valid for `'a`.
    pub(super) unsafe fn new<'a, D: Driver>(
        wr: *const ib_send_wr,
        is_datagram: bool,
    ) -> Result<(Self, u64, &'a [ib_sge])> {
        use bindings::*;
        // SAFETY: The opcode and the QP's type say which structure `wr` starts, and which objects
        // it points to. The unions hold plain integers.
        unsafe {
            let target = match (*wr).opcode {
                IB_WR_SEND | IB_WR_SEND_WITH_IMM if is_datagram => {
                    let wr = &*wr.cast::<ib_ud_wr>();
                    Target::Datagram {
                        ah: (!wr.ah.is_null())
                            .then(|| AhSlot::<D>::get(wr.ah).number())
                            .ok_or(EINVAL)?,
                        qp: wr.remote_qpn,
                        qkey: wr.remote_qkey,
                    }
                }
                IB_WR_SEND | IB_WR_SEND_WITH_IMM | IB_WR_SEND_WITH_INV | IB_WR_LOCAL_INV => {
                    Target::None
                }
                IB_WR_RDMA_WRITE | IB_WR_RDMA_WRITE_WITH_IMM | IB_WR_RDMA_READ => {
                    let wr = &*wr.cast::<ib_rdma_wr>();
                    Target::Rdma {
                        address: wr.remote_addr,
                        key: wr.rkey,
                    }
                }
                IB_WR_ATOMIC_CMP_AND_SWP | IB_WR_ATOMIC_FETCH_AND_ADD => {
                    let wr = &*wr.cast::<ib_atomic_wr>();
                    Target::Atomic {
                        address: wr.remote_addr,
                        key: wr.rkey,
                        compare_add: wr.compare_add,
                        swap: wr.swap,
                    }
                }
                IB_WR_REG_MR => {
                    let wr = &*wr.cast::<ib_reg_wr>();
                    Target::Register {
                        key: wr.key,
                        access: wr.access as u32,
                        iova: (*wr.mr).iova,
                        length: (*wr.mr).length,
                    }
                }
                _ => return Err(EOPNOTSUPP),
            };
            let wr = &*wr;
            // Consumers leave the list of these two unset.
            let count = if matches!(wr.opcode, IB_WR_REG_MR | IB_WR_LOCAL_INV) {
                0
            } else {
                wr.num_sge
            };
            let list = sges(wr.sg_list, count)?;
            let request = Self {
                opcode: wr.opcode,
                flags: wr.send_flags as u32,
                extra: wr.ex.imm_data.to_ne_bytes(),
                target,
                length: total_length(list),
            };
            Ok((request, wr.__bindgen_anon_1.wr_id, list))
        }
    }
}

/// Passes the identifier and buffers of each request to `post` until one fails, and points `bad` at
/// that one.
///
/// # Safety
///
/// The arguments must be those of a kernel consumer's call to post receives.
pub(super) unsafe fn post_receives(
    mut wr: *const ib_recv_wr,
    bad: *mut *const ib_recv_wr,
    post: impl Fn(u64, &[ib_sge]) -> Result,
) -> Result {
    // SAFETY: By the requirement above. The union holds a plain integer.
    unsafe {
        while !wr.is_null() {
            // Once it is queued it may complete, and be freed, at any moment.
            let (id, next) = ((*wr).__bindgen_anon_1.wr_id, (*wr).next);
            sges((*wr).sg_list, (*wr).num_sge)
                .and_then(|list| post(id, list))
                .inspect_err(|_| bad.write(wr))?;
            wr = next;
        }
    }
    Ok(())
}
