// SPDX-License-Identifier: GPL-2.0

//! What a send request can do, and how the head of its entry says so.

use crate::abi::{AtomicArguments, BindArguments, FlushArguments, RdmaArguments, SendHead};
use zerocopy::{Immutable, IntoBytes};

/// An address in the peer's memory, and the R_Key for it.
#[derive(Clone, Copy)]
pub struct RemoteAddress {
    /// The virtual address.
    pub address: u64,
    /// The `rkey` of the MR or MW.
    pub key: u32,
}

/// The binding of a memory window.
#[derive(Clone, Copy)]
pub struct Bind {
    /// The window's present `rkey`.
    pub window_key: u32,
    /// The `rkey` that the window is to have.
    pub new_key: u32,
    /// The `lkey` of the MR that the window is bound to.
    pub region_key: u32,
    /// The address of the window's first byte.
    pub address: u64,
    /// The window's length in bytes.
    pub length: u64,
    /// The `IBV_ACCESS_*` rights that the window gives.
    pub access: u32,
}

/// The opcode of a send request, with its arguments. Immediate data is in network byte order.
#[derive(Clone, Copy)]
pub enum Operation {
    /// `IBV_WR_RDMA_WRITE`.
    Write(RemoteAddress),
    /// `IBV_WR_RDMA_WRITE_WITH_IMM`.
    WriteWithImmediate(RemoteAddress, [u8; 4]),
    /// `IBV_WR_SEND`.
    Send,
    /// `IBV_WR_SEND_WITH_IMM`.
    SendWithImmediate([u8; 4]),
    /// `IBV_WR_RDMA_READ`.
    Read(RemoteAddress),
    /// `IBV_WR_ATOMIC_CMP_AND_SWP`.
    CompareSwap {
        /// The eight bytes to compare.
        remote: RemoteAddress,
        /// The value that they must have to be replaced.
        compare: u64,
        /// The value that replaces them.
        swap: u64,
    },
    /// `IBV_WR_ATOMIC_FETCH_AND_ADD`, with the value to add.
    FetchAdd(RemoteAddress, u64),
    /// `IBV_WR_LOCAL_INV`, with the key to invalidate.
    Invalidate(u32),
    /// `IBV_WR_BIND_MW`.
    Bind(Bind),
    /// `IBV_WR_SEND_WITH_INV`, with the key that the peer is to invalidate.
    SendWithInvalidate(u32),
    /// `IBV_WR_FLUSH`.
    Flush {
        /// The start of the range.
        remote: RemoteAddress,
        /// The length of the range in bytes.
        length: u32,
        /// The bits of `enum ibv_placement_type`.
        placement: u8,
        /// A value of `enum ibv_selectivity_level`.
        level: u8,
    },
    /// `IBV_WR_ATOMIC_WRITE`, with the bytes to write.
    AtomicWrite(RemoteAddress, [u8; 8]),
}

/// The setters that apply to an operation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Setters {
    /// The operation is complete as it stands.
    None,
    /// It has SGEs, which receive the response.
    Sges,
    /// It has SGEs or inline data.
    Data,
    /// It has SGEs or inline data and, on a UD QP, an address.
    DataAndAddress,
}

/// The values of `enum ibv_wr_opcode`.
mod opcode {
    pub(super) const RDMA_WRITE: u32 = 0;
    pub(super) const RDMA_WRITE_WITH_IMM: u32 = 1;
    pub(super) const SEND: u32 = 2;
    pub(super) const SEND_WITH_IMM: u32 = 3;
    pub(super) const RDMA_READ: u32 = 4;
    pub(super) const ATOMIC_CMP_AND_SWP: u32 = 5;
    pub(super) const ATOMIC_FETCH_AND_ADD: u32 = 6;
    pub(super) const LOCAL_INV: u32 = 7;
    pub(super) const BIND_MW: u32 = 8;
    pub(super) const SEND_WITH_INV: u32 = 9;
    pub(super) const FLUSH: u32 = 14;
    pub(super) const ATOMIC_WRITE: u32 = 15;
}

/// Pads an opcode's arguments to the size of their union in the entry.
#[inline]
fn pack(arguments: impl IntoBytes + Immutable) -> [u64; 4] {
    let mut packed = [0; 4];
    // This cannot fail, because no opcode has more than 32 bytes of arguments.
    let _ = arguments.write_to_prefix(packed.as_mut_bytes());
    packed
}

impl Operation {
    #[inline]
    pub(crate) fn setters(&self) -> Setters {
        match self {
            Self::Send | Self::SendWithImmediate(_) | Self::SendWithInvalidate(_) => {
                Setters::DataAndAddress
            }
            Self::Write(_) | Self::WriteWithImmediate(..) => Setters::Data,
            Self::Read(_) | Self::CompareSwap { .. } | Self::FetchAdd(..) => Setters::Sges,
            Self::Invalidate(_) | Self::Bind(_) | Self::Flush { .. } | Self::AtomicWrite(..) => {
                Setters::None
            }
        }
    }

    /// The start of the send entry: its `wr_id`, opcode, flags and arguments.
    #[inline]
    pub(crate) fn head(&self, id: u64, flags: u32) -> SendHead {
        use opcode::*;

        let rdma = |RemoteAddress { address, key }| {
            pack(RdmaArguments {
                address,
                key,
                reserved: 0,
            })
        };
        let atomic = |RemoteAddress { address, key }, compare_add, swap| {
            pack(AtomicArguments {
                address,
                compare_add,
                swap,
                key,
                reserved: 0,
            })
        };
        let (opcode, extra, arguments) = match *self {
            Self::Write(remote) => (RDMA_WRITE, 0, rdma(remote)),
            Self::WriteWithImmediate(remote, data) => {
                (RDMA_WRITE_WITH_IMM, u32::from_ne_bytes(data), rdma(remote))
            }
            Self::Send => (SEND, 0, [0; 4]),
            Self::SendWithImmediate(data) => (SEND_WITH_IMM, u32::from_ne_bytes(data), [0; 4]),
            Self::Read(remote) => (RDMA_READ, 0, rdma(remote)),
            Self::CompareSwap {
                remote,
                compare,
                swap,
            } => (ATOMIC_CMP_AND_SWP, 0, atomic(remote, compare, swap)),
            Self::FetchAdd(remote, addend) => (ATOMIC_FETCH_AND_ADD, 0, atomic(remote, addend, 0)),
            Self::Invalidate(key) => (LOCAL_INV, key, [0; 4]),
            Self::Bind(bind) => {
                let arguments = BindArguments {
                    address: bind.address,
                    length: bind.length,
                    region_key: bind.region_key,
                    window_key: bind.window_key,
                    new_key: bind.new_key,
                    access: bind.access,
                };
                (BIND_MW, 0, pack(arguments))
            }
            Self::SendWithInvalidate(key) => (SEND_WITH_INV, key, [0; 4]),
            Self::Flush {
                remote,
                placement,
                level,
                ..
            } => {
                let arguments = FlushArguments {
                    address: remote.address,
                    key: remote.key,
                    placement,
                    level,
                    ..Default::default()
                };
                (FLUSH, 0, pack(arguments))
            }
            Self::AtomicWrite(remote, _) => (ATOMIC_WRITE, 0, rdma(remote)),
        };
        SendHead {
            id,
            srq_number: 0,
            opcode,
            flags,
            extra,
            arguments,
        }
    }
}
