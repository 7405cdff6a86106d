// SPDX-License-Identifier: GPL-2.0

//! The opcodes of work requests and of packets, which a rule can name one by one or by family.

use crate::names::Names;

/// What a rule's `opcode=` stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Opcodes {
    /// One `IBV_WR_*` number, or one whole BTH opcode.
    Number(u8),
    /// A bit for each `IBV_WR_*` number, or for the low five bits of each BTH opcode.
    Named(u64),
}

const fn of(mut numbers: &[u8]) -> u64 {
    let mut set = 0;
    while let [number, rest @ ..] = numbers {
        (set, numbers) = (set | 1u64.wrapping_shl(*number as u32), rest);
    }
    set
}

/// The kernel's `IB_WR_REG_MR`.
const REG_MR: u8 = 0x20;

pub(crate) const REQUESTS: Names<u64> = Names {
    prefix: "ibv_wr_",
    entries: &[
        ("rdma_write_with_imm", of(&[1])),
        ("rdma_write", of(&[0, 1])),
        ("write", of(&[0, 1])),
        ("send_with_imm", of(&[3])),
        ("send_with_inv", of(&[9])),
        ("send", of(&[2, 3, 9])),
        ("rdma_read", of(&[4])),
        ("read", of(&[4])),
        ("atomic_cmp_and_swp", of(&[5])),
        ("atomic_fetch_and_add", of(&[6])),
        ("atomic", of(&[5, 6])),
        ("local_inv", of(&[7])),
        ("bind_mw", of(&[8])),
        ("flush", of(&[14])),
        ("atomic_write", of(&[15])),
        ("reg_mr", of(&[REG_MR])),
    ],
};

const SEND_STARTS: u64 = of(&[0x00, 0x04, 0x05, 0x17]);
const WRITES: u64 = of(&[0x06, 0x07, 0x08, 0x09, 0x0a, 0x0b]);

pub(crate) const PACKETS: Names<u64> = Names {
    prefix: "ibv_wr_",
    entries: &[
        ("send_first", of(&[0x00])),
        ("send_middle", of(&[0x01])),
        ("send_last", of(&[0x02, 0x03, 0x16])),
        ("send_only", of(&[0x04, 0x05, 0x17])),
        ("send_with_imm", of(&[0x03, 0x05])),
        ("send_with_inv", of(&[0x16, 0x17])),
        ("send", SEND_STARTS | of(&[0x01, 0x02, 0x03, 0x16])),
        ("rdma_write_first", of(&[0x06])),
        ("rdma_write_middle", of(&[0x07])),
        ("rdma_write_last", of(&[0x08, 0x09])),
        ("rdma_write_only", of(&[0x0a, 0x0b])),
        ("rdma_write_with_imm", of(&[0x09, 0x0b])),
        ("rdma_write", WRITES),
        ("write", WRITES),
        ("rdma_read", of(&[0x0c])),
        ("read", of(&[0x0c])),
        ("read_response_first", of(&[0x0d])),
        ("read_response_middle", of(&[0x0e])),
        ("read_response_last", of(&[0x0f])),
        ("read_response_only", of(&[0x10])),
        ("read_response", of(&[0x0d, 0x0e, 0x0f, 0x10])),
        ("ack", of(&[0x11])),
        ("atomic_ack", of(&[0x12])),
        ("atomic_cmp_and_swp", of(&[0x13])),
        ("atomic_fetch_and_add", of(&[0x14])),
        ("atomic", of(&[0x13, 0x14])),
        ("flush", of(&[0x1c])),
        ("atomic_write", of(&[0x1d])),
    ],
};

fn request_bit(opcode: u32) -> u64 {
    1u64.checked_shl(opcode).unwrap_or(0)
}

/// The top three bits are the transport.
fn packet_bit(opcode: u8) -> u64 {
    of(&[opcode & 0x1f])
}

/// The tables list the narrower names first.
fn narrowest(names: &Names<u64>, bit: u64) -> &'static str {
    (names.entries.iter())
        .find(|(_, set)| set & bit != 0)
        .map_or("unknown", |(name, _)| name)
}

/// The name of an `IBV_WR_*` opcode.
pub fn request_name(opcode: u32) -> &'static str {
    narrowest(&REQUESTS, request_bit(opcode))
}

/// The name of a BTH opcode.
pub fn packet_name(opcode: u8) -> &'static str {
    narrowest(&PACKETS, packet_bit(opcode))
}

pub(crate) fn starts_send(opcode: u8) -> bool {
    SEND_STARTS & packet_bit(opcode) != 0
}

impl Opcodes {
    pub(crate) fn has_request(self, opcode: u32) -> bool {
        match self {
            Self::Number(number) => u32::from(number) == opcode,
            Self::Named(set) => set & request_bit(opcode) != 0,
        }
    }

    pub(crate) fn has_packet(self, opcode: u8) -> bool {
        match self {
            Self::Number(number) => number == opcode,
            Self::Named(set) => set & packet_bit(opcode) != 0,
        }
    }
}
