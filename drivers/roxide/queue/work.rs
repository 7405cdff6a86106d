// SPDX-License-Identifier: GPL-2.0

//! A send request in the driver's own form, whoever posted it.

use rdma::verbs::abi::*;
use roce::wire::{Atomic, Flush, Trailer};
use roce::{Access, Key, Operation, Qpn, Request, Status};

/// A fast registration.
#[derive(Clone, Copy)]
pub(crate) struct Registration {
    pub(crate) key: Key,
    pub(crate) access: Access,
    pub(crate) iova: u64,
    pub(crate) length: u64,
}

/// A binding of a window.
#[derive(Clone, Copy)]
pub(crate) struct Bind {
    pub(crate) window: Key,
    pub(crate) new_tag: u8,
    pub(crate) region: Key,
    pub(crate) access: Access,
    pub(crate) address: u64,
    pub(crate) length: u64,
}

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
    pub(super) opcode: u32,
    pub(super) flags: u32,
    pub(super) extra: [u8; 4],
    pub(super) arguments: Arguments,
    /// Where the data is and how long, or none if there is more than the queue allows.
    pub(super) data: Option<(Payload, u32)>,
}

#[derive(Clone, Copy)]
pub(crate) struct Work {
    /// A kernel consumer's identifiers stay in its queue.
    pub(super) id: u64,
    pub(crate) request: Request,
    pub(crate) detail: Detail,
    pub(crate) payload: Payload,
    /// The `IB_WC_*` opcode of its completion.
    pub(crate) completes_as: u8,
    pub(crate) signaled: bool,
}

impl From<Posted> for Work {
    #[inline]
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
                fence: posted.flags & IB_SEND_FENCE != 0,
                solicited: posted.flags & IB_SEND_SOLICITED != 0,
            },
            detail,
            payload,
            completes_as: completes_as as u8,
            signaled: posted.flags & IB_SEND_SIGNALED != 0,
        }
    }
}

impl Posted {
    #[inline]
    fn interpret(&self) -> (Operation, Detail, u32) {
        let named_key = Key(u32::from_ne_bytes(self.extra));
        let trailer = match self.opcode {
            IB_WR_SEND_WITH_IMM | IB_WR_RDMA_WRITE_WITH_IMM => Trailer::Immediate(self.extra),
            IB_WR_SEND_WITH_INV => Trailer::Invalidate(named_key),
            _ => Trailer::None,
        };
        let local = |detail, completes_as| (Operation::Local, detail, completes_as);

        let (operation, completes_as) = match (self.opcode, &self.arguments) {
            (IB_WR_SEND | IB_WR_SEND_WITH_IMM | IB_WR_SEND_WITH_INV, Arguments::None) => {
                (Operation::Send(trailer), IB_WC_SEND)
            }
            (IB_WR_SEND | IB_WR_SEND_WITH_IMM, &Arguments::Datagram { ah, qp, qkey }) => {
                let destination = Qpn::new(qp);
                return (
                    Operation::Datagram {
                        destination,
                        qkey,
                        trailer,
                    },
                    Detail::Ah(ah),
                    IB_WC_SEND,
                );
            }
            (IB_WR_RDMA_WRITE | IB_WR_RDMA_WRITE_WITH_IMM, &Arguments::Rdma { address, key }) => (
                Operation::Write {
                    address,
                    key,
                    trailer,
                },
                IB_WC_RDMA_WRITE,
            ),
            (IB_WR_RDMA_READ, &Arguments::Rdma { address, key }) => {
                (Operation::Read { address, key }, IB_WC_RDMA_READ)
            }
            (IB_WR_ATOMIC_WRITE, &Arguments::Rdma { address, key }) => {
                (Operation::AtomicWrite { address, key }, IB_WC_ATOMIC_WRITE)
            }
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
                    IB_WR_ATOMIC_FETCH_AND_ADD => (Atomic::FetchAdd(compare_add), IB_WC_FETCH_ADD),
                    _ => (
                        Atomic::CompareSwap {
                            compare: compare_add,
                            swap,
                        },
                        IB_WC_COMP_SWAP,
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
                IB_WC_FLUSH,
            ),
            (IB_WR_LOCAL_INV, _) => return local(Detail::Invalidate(named_key), IB_WC_LOCAL_INV),
            (_, &Arguments::Register(registration)) => {
                return local(Detail::Register(registration), IB_WC_REG_MR)
            }
            (_, &Arguments::Bind(bind)) => return local(Detail::Bind(bind), IB_WC_BIND_MW),
            _ => (Operation::Invalid(Status::LocalOperation), IB_WC_SEND),
        };
        (operation, Detail::None, completes_as)
    }
}
