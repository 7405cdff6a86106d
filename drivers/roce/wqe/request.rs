// SPDX-License-Identifier: GPL-2.0

//! Work requests and their outcomes, as the transport sees them. Identifiers, signalling and
//! scatter lists stay with the host.

use crate::units::{Key, Mtu, Qpn};
use crate::wire::{Atomic, Flush, ImmOrInv};

/// What a request on the send queue asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Operation {
    Send(ImmOrInv),
    /// A SEND on a UD QP.
    Datagram {
        destination: Qpn,
        qkey: u32,
        trailer: ImmOrInv,
    },
    Write {
        address: u64,
        key: Key,
        trailer: ImmOrInv,
    },
    Read {
        address: u64,
        key: Key,
    },
    Atomic {
        address: u64,
        key: Key,
        atomic: Atomic,
    },
    AtomicWrite {
        address: u64,
        key: Key,
    },
    Flush {
        address: u64,
        key: Key,
        flush: Flush,
    },
    /// Work that sends nothing, such as binding a window: see
    /// [`Memory::execute_local`](crate::host::Memory::execute_local).
    Local,
    /// An entry that the host could not accept. It fails after those before it have completed.
    Invalid(Status),
}

/// One entry of the send queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    /// What to do.
    pub operation: Operation,
    /// The length of the message, or of the range to flush.
    pub length: u32,
    /// Whether it waits for earlier READs and atomics. A fenced local request waits for all earlier
    /// requests. These are the fences of IBA 10.8.3.3 and 10.6.5.1.
    pub fence: bool,
    /// Whether the receiver gets a solicited event.
    pub solicited: bool,
}

impl Request {
    /// Whether it completes on a response of its own, which an ACK cannot stand in for.
    #[inline]
    pub fn expects_reply(&self) -> bool {
        use Operation::*;
        matches!(
            self.operation,
            Read { .. } | Atomic { .. } | AtomicWrite { .. } | Flush { .. }
        )
    }

    /// Whether it is a SEND or WRITE with no fence, so that only the window can delay it.
    #[inline]
    pub(crate) fn is_unfenced_data(&self) -> bool {
        !self.fence && matches!(self.operation, Operation::Send(_) | Operation::Write { .. })
    }

    /// Whether it uses one of the responder's receives.
    #[inline]
    pub(crate) fn uses_receive(&self) -> bool {
        match self.operation {
            Operation::Send(_) | Operation::Datagram { .. } => true,
            Operation::Write { trailer, .. } => trailer != ImmOrInv::None,
            _ => false,
        }
    }

    /// Whether its last packet asks for an event. Only a message that uses a receive can.
    #[inline]
    pub(crate) fn is_solicited(&self) -> bool {
        self.solicited && self.uses_receive()
    }

    /// How many PSNs it takes.
    #[inline]
    pub fn psns(&self, mtu: Mtu) -> u32 {
        use Operation::*;
        match self.operation {
            Send(_) | Write { .. } | Read { .. } => mtu.packets_for(self.length),
            Datagram { .. } | Atomic { .. } | AtomicWrite { .. } | Flush { .. } => 1,
            Local | Invalid(_) => 0,
        }
    }
}

/// How a piece of work ended, numbered as the kernel's `enum ib_wc_status` is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Status {
    #[default]
    Success = 0,
    LocalLength = 1,
    LocalOperation = 2,
    LocalProtection = 4,
    Flushed = 5,
    WindowBind = 6,
    BadResponse = 7,
    RemoteInvalidRequest = 9,
    RemoteAccess = 10,
    RemoteOperation = 11,
    RetryExceeded = 12,
    RnrRetryExceeded = 13,
}

/// The outcome of a receive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Received {
    /// How it ended. The other fields but `by_write` mean something only on success.
    pub status: Status,
    /// The bytes that arrived; on a UD QP that includes the 40 of the GRH.
    pub length: u32,
    /// Whether an RDMA WRITE with immediate data used the receive, leaving its buffer alone. With
    /// [`Status::LocalProtection`] it is the WRITE's key that was wrong, which verbs call a local
    /// access error.
    pub by_write: bool,
    /// Whether the sender asked for an event.
    pub solicited: bool,
    /// The immediate data, or the key that was invalidated.
    pub trailer: ImmOrInv,
    /// The QP that sent it.
    pub source: Qpn,
}

impl Received {
    pub(crate) fn failed(status: Status) -> Self {
        Self {
            status,
            ..Self::default()
        }
    }
}
