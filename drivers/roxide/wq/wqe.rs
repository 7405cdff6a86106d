// SPDX-License-Identifier: GPL-2.0

//! A send request in the driver's own form, whoever posted it.

use crate::mr::{Bind, Registration};
use ibcore::types::{SendFlags, WcOpcode, WcStatus, WrOpcode};
use kernel::fmt;
use roce::host::WqeState;
use roce::wire::{Atomic, Flush, ImmOrInv};
use roce::{Key, Operation, Qpn, Request, Status};

/// What a request says beyond its opcode and buffers.
pub(super) enum Arguments {
    None,
    Rdma {
        address: u64,
        key: Key,
    },
    Atomic {
        address: u64,
        key: Key,
        compare_add: u64,
        swap: u64,
    },
    Flush {
        address: u64,
        key: Key,
        flush: Flush,
    },
    Datagram {
        ah: u32,
        qp: u32,
        qkey: u32,
    },
    Register(Registration),
    Bind(Bind),
}

/// The part of a request that is the driver's business and not the transport's.
#[derive(Clone, Copy)]
pub(crate) enum Detail {
    None,
    Ah(u32),
    Invalidate(Key),
    Register(Registration),
    Bind(Bind),
    /// A fault rule fails it with this status.
    Injected(WcStatus),
    /// Strict mode fails it as too long for a datagram.
    Oversized,
}

/// Where a request's data is.
#[derive(Clone, Copy)]
pub(crate) enum Payload {
    /// In this many buffers at most.
    Buffers(u8),
    /// In the queue entry.
    Inline,
}

/// A request as it was posted.
pub(super) struct Posted {
    pub(super) id: u64,
    pub(super) opcode: WrOpcode,
    pub(super) flags: SendFlags,
    pub(super) extra: [u8; 4],
    pub(super) arguments: Arguments,
    /// Where the data is and how long, or none if there is more than the queue allows.
    pub(super) data: Option<(Payload, u32)>,
}

#[derive(Clone, Copy)]
pub(crate) struct Wqe {
    /// A kernel consumer's identifiers stay in its queue.
    pub(crate) id: u64,
    pub(crate) request: Request,
    pub(crate) detail: Detail,
    pub(crate) payload: Payload,
    pub(super) state: WqeState,
    /// The opcode of its completion.
    pub(crate) completes_as: WcOpcode,
    pub(crate) signaled: bool,
    /// Its `IB_WR_*` opcode, or the largest number if that does not fit.
    pub(crate) opcode: u8,
}

impl fmt::Display for Wqe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = rules::request_name(self.opcode.into());
        write!(
            f,
            "wr_id {:#x} ({name} of {} bytes)",
            self.id, self.request.length
        )
    }
}

impl From<Posted> for Wqe {
    #[inline(always)]
    fn from(posted: Posted) -> Self {
        let (mut operation, detail, completes_as) = posted.interpret();
        let (payload, length) = posted.data.unwrap_or((Payload::Buffers(0), 0));
        let needs_buffer = matches!(operation, Operation::Read { .. } | Operation::Atomic { .. });
        if posted.data.is_none() {
            operation = Operation::Invalid(Status::LocalLength);
        } else if needs_buffer && matches!(payload, Payload::Inline) {
            operation = Operation::Invalid(Status::LocalOperation);
        }
        Self {
            id: posted.id,
            request: Request {
                operation,
                length,
                fence: posted.flags.contains(SendFlags::FENCE),
                solicited: posted.flags.contains(SendFlags::SOLICITED),
            },
            detail,
            payload,
            state: WqeState::default(),
            completes_as,
            signaled: posted.flags.contains(SendFlags::SIGNALED),
            opcode: posted.opcode.0.try_into().unwrap_or(u8::MAX),
        }
    }
}

impl Posted {
    #[inline(always)]
    fn interpret(&self) -> (Operation, Detail, WcOpcode) {
        let named_key = Key(u32::from_ne_bytes(self.extra));
        let trailer = match self.opcode {
            WrOpcode::SEND_WITH_IMM | WrOpcode::RDMA_WRITE_WITH_IMM => {
                ImmOrInv::Immediate(self.extra)
            }
            WrOpcode::SEND_WITH_INV => ImmOrInv::Invalidate(named_key),
            _ => ImmOrInv::None,
        };
        let local = |detail, completes_as| (Operation::Local, detail, completes_as);

        let (operation, completes_as) = match (self.opcode, &self.arguments) {
            (
                WrOpcode::SEND | WrOpcode::SEND_WITH_IMM | WrOpcode::SEND_WITH_INV,
                Arguments::None,
            ) => (Operation::Send(trailer), WcOpcode::SEND),
            (WrOpcode::SEND | WrOpcode::SEND_WITH_IMM, &Arguments::Datagram { ah, qp, qkey }) => {
                let destination = Qpn::new(qp);
                return (
                    Operation::Datagram {
                        destination,
                        qkey,
                        trailer,
                    },
                    Detail::Ah(ah),
                    WcOpcode::SEND,
                );
            }
            (
                WrOpcode::RDMA_WRITE | WrOpcode::RDMA_WRITE_WITH_IMM,
                &Arguments::Rdma { address, key },
            ) => (
                Operation::Write {
                    address,
                    key,
                    trailer,
                },
                WcOpcode::RDMA_WRITE,
            ),
            (WrOpcode::RDMA_READ, &Arguments::Rdma { address, key }) => {
                (Operation::Read { address, key }, WcOpcode::RDMA_READ)
            }
            (WrOpcode::ATOMIC_WRITE, &Arguments::Rdma { address, key }) => (
                Operation::AtomicWrite { address, key },
                WcOpcode::ATOMIC_WRITE,
            ),
            (
                opcode,
                &Arguments::Atomic {
                    address,
                    key,
                    compare_add,
                    swap,
                },
            ) => {
                let (atomic, completes_as) = match opcode {
                    WrOpcode::ATOMIC_FETCH_AND_ADD => {
                        (Atomic::FetchAdd(compare_add), WcOpcode::FETCH_ADD)
                    }
                    _ => (
                        Atomic::CompareSwap {
                            compare: compare_add,
                            swap,
                        },
                        WcOpcode::COMP_SWAP,
                    ),
                };
                (
                    Operation::Atomic {
                        address,
                        key,
                        atomic,
                    },
                    completes_as,
                )
            }
            (
                _,
                &Arguments::Flush {
                    address,
                    key,
                    flush,
                },
            ) => (
                Operation::Flush {
                    address,
                    key,
                    flush,
                },
                WcOpcode::FLUSH,
            ),
            (WrOpcode::LOCAL_INV, _) => {
                return local(Detail::Invalidate(named_key), WcOpcode::LOCAL_INV)
            }
            (_, &Arguments::Register(registration)) => {
                return local(Detail::Register(registration), WcOpcode::REG_MR)
            }
            (_, &Arguments::Bind(bind)) => return local(Detail::Bind(bind), WcOpcode::BIND_MW),
            _ => (Operation::Invalid(Status::LocalOperation), WcOpcode::SEND),
        };
        (operation, Detail::None, completes_as)
    }
}
