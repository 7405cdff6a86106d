// SPDX-License-Identifier: GPL-2.0

//! A kernel consumer's work requests and their buffers, as a driver sees them.

use crate::types::{Access, Lkey, Rkey, SendFlags, WrOpcode};
use crate::umem::DmaBuffer;
use kext::bindings::ib_sge;

/// What one scatter/gather element names.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Buffer<'a> {
    /// A range of a memory region, which the driver must check against the key.
    Region {
        address: u64,
        length: u32,
        key: Lkey,
    },
    /// Kernel memory. Only a kernel consumer's request can yield this.
    Dma(DmaBuffer<'a>),
}

impl Buffer<'_> {
    /// The number of bytes.
    #[inline]
    pub fn size(&self) -> u32 {
        match self {
            Self::Region { length, .. } => *length,
            Self::Dma(buffer) => buffer.size(),
        }
    }
}

/// A kernel consumer's scatter/gather element.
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
    pub(super) unsafe fn buffer<'a>(self) -> Buffer<'a> {
        let (address, length) = (self.raw.addr, self.raw.length);
        match Lkey(self.raw.lkey) {
            Lkey::LOCAL_DMA => {
                // SAFETY: The consumer keeps a buffer valid until its request ends, which the caller
                // rules out. The device has no DMA engine, so the address is a kernel address.
                Buffer::Dma(unsafe { DmaBuffer::new(address, length, self.writable) })
            }
            key => Buffer::Region {
                address,
                length,
                key,
            },
        }
    }
}

/// The length of a list. The sum saturates, so a list that is too long for a message stays so.
#[inline]
pub(super) fn total_length(list: &[ib_sge]) -> u32 {
    list.iter()
        .fold(0, |sum, sge| sum.saturating_add(sge.length))
}

/// The part of a send request that depends on its opcode.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Target {
    /// A SEND on a connected QP, or a local invalidation.
    None,
    /// From `struct ib_rdma_wr`.
    Rdma { address: u64, key: Rkey },
    /// From `struct ib_atomic_wr`.
    Atomic {
        address: u64,
        key: Rkey,
        compare_add: u64,
        swap: u64,
    },
    /// From `struct ib_ud_wr`. `ah` is the number that the driver gave the address handle.
    Datagram { ah: u32, qp: u32, qkey: u32 },
    /// From `struct ib_reg_wr`. The region is the one that `key` has the index of.
    Register {
        key: Rkey,
        access: Access,
        iova: u64,
        length: u64,
    },
}

/// A request for a send queue.
#[derive(Clone, Copy)]
pub struct SendWr {
    /// The operation.
    pub opcode: WrOpcode,
    /// Its flags. The data of an inline request has become a buffer like any other.
    pub flags: SendFlags,
    /// Immediate data or a key to invalidate, as it lies in memory.
    pub extra: [u8; 4],
    /// The arguments of the operation.
    pub target: Target,
    /// The length of all its buffers.
    pub length: u32,
}

impl SendWr {
    /// Whether it stores to its buffers.
    #[inline]
    pub(super) fn stores(&self) -> bool {
        self.opcode == WrOpcode::RDMA_READ || matches!(self.target, Target::Atomic { .. })
    }
}
