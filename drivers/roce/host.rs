// SPDX-License-Identifier: GPL-2.0

//! What a queue pair needs from the world around it.

use crate::wire::{Atomic, Remote, Spaced, Train};
use crate::{Access, Key, Received, Request, Status};

/// The QP's send and receive queues.
pub trait Queues {
    /// The uncompleted request at `index`, counted from the oldest. Once given, a request does
    /// not change.
    fn request(&mut self, index: u32) -> Option<Request>;

    /// Completes the oldest request, which moves each of the others down one index.
    fn complete_request(&mut self, status: Status);

    /// Takes a receive for this QP, unless it already holds one, and gives its size in bytes.
    fn claim_receive(&mut self) -> Option<u32>;

    /// Completes the receive that the QP holds.
    fn complete_receive(&mut self, received: &Received);

    /// Whether the QP holds a receive.
    fn holds_receive(&self) -> bool;

    /// Whether receives come from a shared queue, which this QP must not flush.
    fn shares_receives(&self) -> bool;
}

/// Why memory could not be reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The key, the bounds or the rights forbid it.
    Denied,
    /// A page is not present. The host fetches it, then tries the packet or the QP again.
    Absent,
}

/// What to store.
#[derive(Clone, Copy, Debug)]
pub enum Data<'a> {
    /// These bytes.
    Bytes(&'a [u8]),
    /// The payloads of a run of packets.
    Spaced(Spaced<'a>),
    /// This many from the source of the train that [`crate::Qp::receive_whole`] was given. If they
    /// cannot be read, the store fails as [`Fault::Absent`].
    Lent(u32),
}

impl Data<'_> {
    /// The number of bytes.
    #[inline]
    pub fn length(self) -> u32 {
        match self {
            // A UDP datagram is too short to overflow it.
            Self::Bytes(bytes) => bytes.len() as u32,
            Self::Spaced(spaced) => spaced.length(),
            Self::Lent(length) => length,
        }
    }
}

/// Registered memory. The host checks key, domain, bounds and rights on every call.
pub trait Memory {
    /// Checks that the peer has the `wanted` rights to all of `range`. An empty range checks the
    /// key and rights alone.
    fn check_remote(&mut self, range: Remote, wanted: Access) -> Result<(), Fault>;

    /// Stores part of the peer's RDMA WRITE.
    fn write_remote(&mut self, key: Key, address: u64, data: Data<'_>) -> Result<(), Fault>;

    /// Stores the peer's ATOMIC WRITE, indivisibly.
    fn store_remote(&mut self, key: Key, address: u64, data: [u8; 8]) -> Result<(), Fault>;

    /// Runs the peer's atomic, and returns the value that it found.
    fn atomic_remote(&mut self, key: Key, address: u64, atomic: Atomic) -> Result<u64, Fault>;

    /// Invalidates a key for the peer.
    fn invalidate_remote(&mut self, key: Key) -> Result<(), Fault>;

    /// Stores `data` at `offset` in the receive that the QP holds.
    fn write_receive(&mut self, offset: u32, data: Data<'_>) -> Result<(), Fault>;

    /// Stores a response's `data` at `offset` in the buffer of the oldest request.
    fn write_response(&mut self, offset: u32, data: Data<'_>) -> Result<(), Fault>;

    /// Carries out the [`crate::Operation::Local`] request at `index`. Called once for each.
    fn execute_local(&mut self, index: u32) -> Result<(), Status>;
}

/// Why no packet was sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unsent {
    /// A queue is full or memory is short. The QP tries again soon.
    Busy,
    /// It has to leave from somewhere else. The host runs the QP again there.
    Deferred,
    /// The payload could not be read.
    Fault(Fault),
}

/// The network.
pub trait Wire {
    /// Sends one or more packets from the front of `train`, and returns how many. A packet that
    /// waiting would not help, such as one with no route, counts as sent and lost.
    ///
    /// The train's [followers](Train::followers) may go with it, or else what
    /// [`Train::join`] allows of the `sequel`, which is the next message. Those count too.
    fn transmit(&mut self, train: &Train, sequel: Option<&Train>) -> Result<u32, Unsent>;

    /// How many followers could go with `train`, which is one packet.
    fn room_behind(&self, _train: &Train) -> u32 {
        0
    }
}

/// An asynchronous event of a QP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// The first packet arrived while the QP was only ready to receive.
    Established,
    /// The send queue has drained.
    Drained,
    /// The peer broke the protocol.
    InvalidRequest,
    /// The peer reached for memory that is not open to it.
    AccessViolation,
    /// The QP is in error and will take no more receives from its shared queue.
    LastReceive,
}

/// Something worth counting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Incident {
    DuplicateRequest,
    OutOfSequence,
    RnrNakSent,
    RnrNakReceived,
    SequenceNakReceived,
    AckTimeout,
    /// Packets were sent again before the timeout, on a path that has been losing them.
    EarlyRetry,
    RetryExceeded,
    RnrRetryExceeded,
    InvalidRequest,
    AccessViolation,
    /// A packet for a QP in another state or of another transport.
    Misdirected,
    BadPkey,
    BadQkey,
    /// A UC or UD message was dropped for want of a receive.
    NoReceive,
    /// A UD request longer than the MTU was completed without being sent.
    OversizedDatagram,
}

/// Whoever is told what happens.
pub trait Observer {
    /// Passes an event to the QP's owner.
    fn raise(&mut self, event: Event);

    /// Counts an incident.
    fn note(&mut self, incident: Incident);
}

/// All that a QP needs.
pub trait Host: Queues + Memory + Wire + Observer {}

impl<T: Queues + Memory + Wire + Observer> Host for T {}
