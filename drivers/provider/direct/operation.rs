// SPDX-License-Identifier: GPL-2.0

//! What a send request can do, and how the head of its entry says so.

use crate::abi::{AtomicArguments, BindArguments, FlushArguments, RdmaArguments, SendHead};
use zerocopy::{Immutable, IntoBytes};

/// A place in the peer's memory.
#[derive(Clone, Copy)]
pub struct Remote {
    /// Its address.
    pub address: u64,
    /// The `rkey` that opens it.
    pub key: u32,
}

/// The binding of a memory window.
#[derive(Clone, Copy)]
pub struct Bind {
    /// The window's present `rkey`.
    pub window_key: u32,
    /// The `rkey` that it is to have.
    pub new_key: u32,
    /// The `lkey` of the region under it.
    pub region_key: u32,
    /// Where it starts.
    pub address: u64,
    /// Its size in bytes.
    pub length: u64,
    /// The `IBV_ACCESS_*` rights that it gives.
    pub access: u32,
}

/// One for each `IBV_WR_*` opcode. Immediate data is given as its bytes on the wire.
#[allow(missing_docs)]
#[derive(Clone, Copy)]
pub enum Operation {
    Write(Remote),
    WriteWithImmediate(Remote, [u8; 4]),
    Send,
    SendWithImmediate([u8; 4]),
    Read(Remote),
    CompareSwap {
        remote: Remote,
        compare: u64,
        swap: u64,
    },
    FetchAdd(Remote, u64),
    Invalidate(u32),
    Bind(Bind),
    SendWithInvalidate(u32),
    Flush {
        remote: Remote,
        length: u32,
        placement: u8,
        level: u8,
    },
    AtomicWrite(Remote, [u8; 8]),
}

/// What a request takes besides its operation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Takes {
    Nothing,
    /// Buffers for the answer.
    Buffers,
    /// Buffers or inline data.
    Payload,
    /// A payload and, on a UD QP, a destination.
    Message,
}

#[inline]
fn pack(arguments: impl IntoBytes + Immutable) -> [u64; 4] {
    let mut packed = [0; 4];
    // Each kind of arguments fits.
    let _ = arguments.write_to_prefix(packed.as_mut_bytes());
    packed
}

impl Operation {
    #[inline]
    pub(crate) fn takes(&self) -> Takes {
        match self {
            Self::Send | Self::SendWithImmediate(_) | Self::SendWithInvalidate(_) => Takes::Message,
            Self::Write(_) | Self::WriteWithImmediate(..) => Takes::Payload,
            Self::Read(_) | Self::CompareSwap { .. } | Self::FetchAdd(..) => Takes::Buffers,
            Self::Invalidate(_) | Self::Bind(_) | Self::Flush { .. } | Self::AtomicWrite(..) => {
                Takes::Nothing
            }
        }
    }

    #[inline]
    pub(crate) fn head(&self, id: u64, flags: u32) -> SendHead {
        let rdma = |Remote { address, key }| {
            pack(RdmaArguments {
                address,
                key,
                reserved: 0,
            })
        };
        let atomic = |Remote { address, key }, compare_add, swap| {
            pack(AtomicArguments {
                address,
                compare_add,
                swap,
                key,
                reserved: 0,
            })
        };
        let (opcode, extra, arguments) = match *self {
            Self::Write(remote) => (0, 0, rdma(remote)),
            Self::WriteWithImmediate(remote, data) => (1, u32::from_ne_bytes(data), rdma(remote)),
            Self::Send => (2, 0, [0; 4]),
            Self::SendWithImmediate(data) => (3, u32::from_ne_bytes(data), [0; 4]),
            Self::Read(remote) => (4, 0, rdma(remote)),
            Self::CompareSwap {
                remote,
                compare,
                swap,
            } => (5, 0, atomic(remote, compare, swap)),
            Self::FetchAdd(remote, addend) => (6, 0, atomic(remote, addend, 0)),
            Self::Invalidate(key) => (7, key, [0; 4]),
            Self::Bind(bind) => {
                let arguments = BindArguments {
                    address: bind.address,
                    length: bind.length,
                    region_key: bind.region_key,
                    window_key: bind.window_key,
                    new_key: bind.new_key,
                    access: bind.access,
                };
                (8, 0, pack(arguments))
            }
            Self::SendWithInvalidate(key) => (9, key, [0; 4]),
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
                (14, 0, pack(arguments))
            }
            Self::AtomicWrite(remote, _) => (15, 0, rdma(remote)),
        };
        SendHead {
            id,
            reserved: 0,
            opcode,
            flags,
            extra,
            arguments,
        }
    }
}
