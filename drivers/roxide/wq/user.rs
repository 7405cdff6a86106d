// SPDX-License-Identifier: GPL-2.0

//! Reads the entries that a process has written to its rings. Each field is copied, then checked.

use super::finished::total_length;
use super::wqe::{Arguments, Payload, Posted};
use crate::abi::{self, DataInfo, SendHead, Sge, RECEIVE_DATA_INFO, SEND_DATA_INFO};
use crate::mr::Bind;
use ibcore::types::{Lkey, SendFlags, WrOpcode};
use ibcore::wq::{Buffer, QpCaps};
use kernel::prelude::*;
use kext::mem::SharedMemory;
use roce::wire::Flush;
use roce::{Access, Key};

/// Where an entry's SGEs or inline data start.
pub(super) const SEND_DATA: usize = SEND_DATA_INFO + size_of::<DataInfo>();
pub(super) const RECEIVE_DATA: usize = RECEIVE_DATA_INFO + size_of::<DataInfo>();

/// The bytes that `count` SGEs take.
pub(super) fn sge_bytes(count: u32) -> usize {
    size_of::<Sge>().wrapping_mul(count as usize)
}

/// SGE `nth` of the list at `list`.
pub(super) fn buffer(memory: &SharedMemory, list: usize, nth: u32) -> Option<Buffer<'static>> {
    let Sge {
        address,
        length,
        key,
    } = memory.read(list.wrapping_add(sge_bytes(nth)))?;
    Some(Buffer::Region {
        address,
        length,
        key: Lkey(key),
    })
}

/// The SRQ that the send entry at `entry` names, on an XRC QP.
pub(super) fn srq_number(memory: &SharedMemory, entry: usize) -> Option<u32> {
    memory.read(entry.wrapping_add(core::mem::offset_of!(SendHead, srq_number)))
}

/// The send entry at `entry`.
#[inline]
pub(super) fn posted(
    memory: &SharedMemory,
    entry: usize,
    caps: &QpCaps,
    is_datagram: bool,
) -> Option<Posted> {
    let head: SendHead = memory.read(entry)?;
    let info: DataInfo = memory.read(entry.wrapping_add(SEND_DATA_INFO))?;

    let data = match WrOpcode(head.opcode) {
        WrOpcode::BIND_MW | WrOpcode::LOCAL_INV => Some((Payload::Buffers(0), 0)),
        WrOpcode::FLUSH => Some((Payload::Buffers(0), info.length)),
        // Every entry has room for its eight bytes.
        WrOpcode::ATOMIC_WRITE => (info.length == 8).then_some((Payload::Inline, 8)),
        _ if SendFlags(head.flags).contains(SendFlags::INLINE) => {
            (info.length <= caps.max_inline).then_some((Payload::Inline, info.length))
        }
        // The provider's own total is wrong after `ibv_wr_set_sge_list`, so it is not used.
        _ => (info.sge_count <= caps.max_send_sge).then(|| {
            let list = entry.wrapping_add(SEND_DATA);
            let buffers = (0..info.sge_count).filter_map(|nth| buffer(memory, list, nth));
            (
                Payload::Buffers(info.sge_count as u8),
                total_length(buffers),
            )
        }),
    };
    Some(Posted {
        id: head.id,
        opcode: WrOpcode(head.opcode),
        flags: SendFlags(head.flags),
        extra: head.extra.to_ne_bytes(),
        arguments: arguments(&head, is_datagram)?,
        data,
    })
}

/// There is no arm for `IB_WR_REG_MR`, which only the kernel may post.
#[inline]
fn arguments(head: &SendHead, is_datagram: bool) -> Option<Arguments> {
    fn view<T: FromBytes>(head: &SendHead) -> Option<T> {
        T::read_from_prefix(head.arguments.as_bytes())
            .ok()
            .map(|(value, _)| value)
    }

    Some(match WrOpcode(head.opcode) {
        _ if is_datagram => {
            let abi::DatagramArguments { ah, qp, qkey, .. } = view(head)?;
            Arguments::Datagram { ah, qp, qkey }
        }
        WrOpcode::RDMA_WRITE
        | WrOpcode::RDMA_WRITE_WITH_IMM
        | WrOpcode::RDMA_READ
        | WrOpcode::ATOMIC_WRITE => {
            let abi::RdmaArguments { address, key, .. } = view(head)?;
            Arguments::Rdma {
                address,
                key: Key(key),
            }
        }
        WrOpcode::ATOMIC_CMP_AND_SWP | WrOpcode::ATOMIC_FETCH_AND_ADD => {
            let raw: abi::AtomicArguments = view(head)?;
            Arguments::Atomic {
                address: raw.address,
                key: Key(raw.key),
                compare_add: raw.compare_add,
                swap: raw.swap,
            }
        }
        WrOpcode::FLUSH => {
            let raw: abi::FlushArguments = view(head)?;
            Arguments::Flush {
                address: raw.address,
                key: Key(raw.key),
                flush: Flush::new(raw.placement, raw.level),
            }
        }
        WrOpcode::BIND_MW => {
            let raw: abi::BindArguments = view(head)?;
            Arguments::Bind(Bind {
                window: Key(raw.window_key),
                new_tag: Key(raw.new_key).tag(),
                region: Key(raw.region_key),
                access: Access(raw.access),
                address: raw.address,
                length: raw.length,
            })
        }
        _ => Arguments::None,
    })
}
