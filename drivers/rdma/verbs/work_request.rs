// SPDX-License-Identifier: GPL-2.0

//! The work requests of kernel consumers. A process posts through rings that its driver defines.

use super::address::AhSlot;
use super::device::LOCAL_DMA_KEY;
use super::Driver;
use crate::bindings::{self, ib_recv_wr, ib_send_wr, ib_sge};
use crate::mem::DmaBuffer;
use kernel::prelude::*;

/// What one scatter-gather entry names.
#[derive(Clone, Copy)]
pub enum Buffer {
    /// A range of a memory region.
    #[allow(missing_docs)]
    Keyed { address: u64, length: u32, key: u32 },
    /// Kernel memory. Only a kernel consumer's request can yield one.
    Dma(DmaBuffer),
}

impl Buffer {
    /// The number of bytes.
    #[inline]
    pub fn size(&self) -> u32 {
        match self {
            Self::Keyed { length, .. } => *length,
            Self::Dma(buffer) => buffer.size(),
        }
    }
}

/// A request's scatter-gather list.
///
/// # Invariants
///
/// The entries are a kernel consumer's. If `inline`, each is a buffer of kernel memory.
#[derive(Clone, Copy)]
pub struct Sges<'a> {
    entries: &'a [ib_sge],
    inline: bool,
    writable: bool,
}

impl<'a> Sges<'a> {
    /// # Safety
    ///
    /// The arguments must come from a kernel consumer's request that is valid for `'a`.
    unsafe fn new(list: *const ib_sge, count: c_int, inline: bool, writable: bool) -> Result<Self> {
        let entries = match usize::try_from(count).map_err(|_| EINVAL)? {
            0 => &[],
            // SAFETY: By the requirement above.
            count => unsafe { core::slice::from_raw_parts(list, count) },
        };
        Ok(Self {
            entries,
            inline,
            writable,
        })
    }

    /// The buffers. Those of an inline request are lent only until the post returns.
    pub fn iter(self) -> impl ExactSizeIterator<Item = Buffer> + 'a {
        self.entries.iter().map(move |sge| {
            if self.inline || sge.lkey == LOCAL_DMA_KEY {
                // SAFETY: By the invariant, and since the device's DMA addresses are virtual.
                return Buffer::Dma(unsafe { DmaBuffer::new(sge, self.writable) });
            }
            Buffer::Keyed {
                address: sge.addr,
                length: sge.length,
                key: sge.lkey,
            }
        })
    }
}

/// The part of a send request that depends on its opcode.
#[allow(missing_docs)]
pub enum Target<'a, D: Driver> {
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
        ah: &'a D::Ah,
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
#[allow(missing_docs)]
pub struct SendWr<'a, D: Driver> {
    pub id: u64,
    pub opcode: u32,
    pub flags: u32,
    /// Immediate data or a key to invalidate, as it lies in memory.
    pub extra: [u8; 4],
    pub target: Target<'a, D>,
    pub sges: Sges<'a>,
}

impl<D: Driver> SendWr<'_, D> {
    /// # Safety
    ///
    /// `wr` must be a kernel consumer's request for a QP of `D`, valid while the result lives.
    pub(super) unsafe fn new(wr: *const ib_send_wr, is_datagram: bool) -> Result<Self> {
        use bindings::*;
        // SAFETY: The opcode and the QP's type say which structure `wr` starts, and which objects
        // it points to. The unions hold plain integers.
        unsafe {
            let target = match (*wr).opcode {
                IB_WR_SEND | IB_WR_SEND_WITH_IMM if is_datagram => {
                    let wr = &*wr.cast::<ib_ud_wr>();
                    Target::Datagram {
                        ah: (!wr.ah.is_null())
                            .then(|| AhSlot::<D>::get(wr.ah))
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
            let flags = wr.send_flags as u32;
            // Consumers leave the list of these two unset.
            let count = if matches!(wr.opcode, IB_WR_REG_MR | IB_WR_LOCAL_INV) {
                0
            } else {
                wr.num_sge
            };
            let inline = flags & super::abi::IB_SEND_INLINE != 0;
            let fetches = wr.opcode == IB_WR_RDMA_READ || matches!(target, Target::Atomic { .. });
            Ok(Self {
                id: wr.__bindgen_anon_1.wr_id,
                opcode: wr.opcode,
                flags,
                extra: wr.ex.imm_data.to_ne_bytes(),
                target,
                sges: Sges::new(wr.sg_list, count, inline, fetches && !inline)?,
            })
        }
    }
}

/// A request for a receive queue.
#[allow(missing_docs)]
pub struct RecvWr<'a> {
    pub id: u64,
    pub sges: Sges<'a>,
}

/// Passes each request of a list to `post` until one fails, and points `bad` at that one.
///
/// # Safety
///
/// The arguments must be those of a kernel consumer's call to post receives.
pub(super) unsafe fn post_receives(
    mut wr: *const ib_recv_wr,
    bad: *mut *const ib_recv_wr,
    post: impl Fn(RecvWr<'_>) -> Result,
) -> Result {
    // SAFETY: By the requirement above. The union holds a plain integer.
    unsafe {
        while let Some(request) = wr.as_ref() {
            let id = request.__bindgen_anon_1.wr_id;
            Sges::new(request.sg_list, request.num_sge, false, true)
                .and_then(|sges| post(RecvWr { id, sges }))
                .inspect_err(|_| bad.write(wr))?;
            wr = request.next;
        }
    }
    Ok(())
}
