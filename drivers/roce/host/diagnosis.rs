// SPDX-License-Identifier: GPL-2.0

//! The checks of the transport that can fail, each with the values that it compared.

use crate::attributes::State;
use crate::units::{Access, Psn, MAX_MESSAGE};
use crate::wire::{Kind, Position, Transport};
use core::fmt;

/// Why a packet was dropped or refused, or why a request cannot go on. It displays as one clause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Diagnosis {
    /// A packet came to a QP in a state that has no use for it.
    WrongState(State),
    /// A packet of another transport came.
    WrongTransport(Transport),
    WrongPkey,
    WrongQkey {
        found: u32,
        own: u32,
    },
    /// A request was not the next. If it `is_first`, the QP has yet to accept any.
    OutOfSequence {
        found: Psn,
        expected: Psn,
        is_first: bool,
    },
    /// A UC or UD message found no receive, or an RC message has been finding none for a long time.
    NoReceive,
    ReceiveTooShort {
        size: u32,
        needed: u32,
    },
    /// A packet's payload does not suit its position and the path MTU.
    PacketLength {
        position: Position,
        length: u32,
        mtu: u32,
    },
    /// A packet does not continue the message that has begun, or continues none.
    OpcodeOrder(Kind, Position),
    /// The QP's access flags lack these rights.
    QpAccess(Access),
    /// The length in a RETH is beyond the limit, or is not that of the payload.
    RethLength {
        declared: u32,
        carried: u32,
    },
    Unaligned(u64),
    /// All of this many responder resources are in use.
    NoReplySlot(u32),
    /// A UD request is longer than the MTU.
    OversizedDatagram {
        length: u32,
        mtu: u32,
    },
    /// The requester goes back to this PSN.
    Retransmission(Psn, Trigger),
    /// This PSN was sent that many times.
    NoAnswer(Psn, u32),
    /// The peer has answered with RNR NAKs for a long time, and `rnr_retry` sets no limit.
    PeerNotReady,
    /// It has done so more often than this `rnr_retry`.
    RnrRetryExceeded(u8),
    /// A response of this kind and length does not answer the oldest request.
    BadResponse(Kind, u32),
    /// Only one of a packet and its QP is XRC, or the packet is for the other kind of XRC QP.
    XrcMismatch,
    /// An XRC request names this SRQ, which the QP's domain does not have.
    NoSrq(u32),
    /// A packet names another SRQ than the one that its message began with.
    SrqChanged {
        first: u32,
        found: u32,
    },
}

/// What made a requester go back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Trigger {
    AckTimeout,
    TailLossProbe,
    /// A NAK, or a response that came after a lost one.
    Gap,
    RnrNak,
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::WrongState(state) => write!(
                f,
                "dropped a packet that came in state {}: bring the QP up before its peer sends",
                state.name()
            ),
            Self::WrongTransport(found) => {
                write!(f, "dropped a packet for another type of QP ({found:?})")
            }
            Self::WrongPkey => write!(f, "dropped a packet whose P_Key is not 0xffff"),
            Self::WrongQkey { found, own } => {
                write!(f, "dropped a packet with Q_Key {found:#x}, not {own:#x}")
            }
            Self::OutOfSequence {
                found, expected, ..
            } => write!(
                f,
                "a request has PSN {:#x}, but rq_psn is {:#x}: unless packets were lost, make the \
                 peer's sq_psn the same",
                found.get(),
                expected.get()
            ),
            Self::NoReceive => write!(f, "no receive is posted for a message that has come"),
            Self::ReceiveTooShort { size, needed } => write!(
                f,
                "a receive of {size} bytes is too short for a message that needs {needed} or more"
            ),
            Self::PacketLength {
                position,
                length,
                mtu,
            } => write!(
                f,
                "refused a {position:?} packet of {length} bytes at a path MTU of {mtu}: give both \
                 QPs the same path MTU"
            ),
            Self::OpcodeOrder(kind, position) => write!(
                f,
                "refused a {kind:?} {position:?} packet, which cannot follow the one before"
            ),
            Self::QpAccess(wanted) => write!(
                f,
                "refused a request, since qp_access_flags lacks {}",
                wanted.name()
            ),
            Self::RethLength { declared, .. } if declared > MAX_MESSAGE => {
                write!(f, "refused a request for {declared} bytes, which is over 2 GiB")
            }
            Self::RethLength { declared, carried } => write!(
                f,
                "refused a request that declares {declared} bytes and carries {carried}"
            ),
            Self::Unaligned(address) => write!(
                f,
                "refused an atomic at {address:#x}, which is not a multiple of 8"
            ),
            Self::NoReplySlot(slots) => write!(
                f,
                "refused a READ or an atomic, since max_dest_rd_atomic allows {slots} at once: raise \
                 it to the peer's max_rd_atomic"
            ),
            Self::OversizedDatagram { length, mtu } => write!(
                f,
                "a UD message of {length} bytes was not sent, since the port's MTU is {mtu}"
            ),
            Self::Retransmission(psn, trigger) => {
                write!(f, "sends again from PSN {:#x} ({trigger:?})", psn.get())
            }
            Self::NoAnswer(psn, tries) => write!(
                f,
                "no answer to PSN {:#x} in {tries} tries: the peer's log says why, or else try \
                 roxide-run --check",
                psn.get()
            ),
            Self::PeerNotReady => write!(
                f,
                "the peer has posted no receive, and with rnr_retry 7 this waits until it does"
            ),
            Self::RnrRetryExceeded(limit) => write!(
                f,
                "the peer posted no receive within rnr_retry {limit}: post sooner, or raise that"
            ),
            Self::XrcMismatch => write!(f, "dropped a packet for another type of QP: connect an XRC send QP to an XRC receive QP"),
            Self::NoSrq(number) => write!(f, "refused a request for SRQ {number}, which is not in this QP's XRC domain: set remote_srqn to what ibv_get_srq_num gives here"),
            Self::SrqChanged { first, found } => write!(f, "refused a packet for SRQ {found} in a message for SRQ {first}"),
            Self::BadResponse(kind, length) => write!(
                f,
                "a {kind:?} of {length} bytes does not answer it: give both QPs the same path MTU"
            ),
        }
    }
}
