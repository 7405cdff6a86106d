// SPDX-License-Identifier: GPL-2.0

//! A QP's state and attributes, which its owner sets with the modify verb.

use crate::units::{Access, Mtu, Qpn};

/// The state of a QP, numbered as the kernel's `enum ib_qp_state` is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum State {
    #[default]
    Reset = 0,
    Init = 1,
    ReadyToReceive = 2,
    ReadyToSend = 3,
    /// Requests that have begun are finished, and no other begins.
    SendDrain = 4,
    /// A request on a UC or UD QP failed: sends are flushed, and receiving goes on.
    SendError = 5,
    Error = 6,
}

impl State {
    /// What follows `IBV_QPS_` in its name.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Reset => "RESET",
            Self::Init => "INIT",
            Self::ReadyToReceive => "RTR",
            Self::ReadyToSend => "RTS",
            Self::SendDrain => "SQD",
            Self::SendError => "SQE",
            Self::Error => "ERR",
        }
    }
}

/// The settings of a QP, encoded as in the specification.
#[derive(Clone, Copy, Debug, Default)]
pub struct Attributes {
    /// The path MTU; for UD, the port's.
    pub mtu: Mtu,
    /// The QP at the other end of a connection.
    pub peer: Qpn,
    /// The Q_Key of a UD QP.
    pub qkey: u32,
    /// What the peer may do.
    pub access: Access,
    /// The wait for an ACK is 4.096 µs times two to this power; zero waits for ever.
    pub timeout: u8,
    /// Retransmissions without progress before a request fails.
    pub retry_count: u8,
    /// RNR NAKs to accept before a request fails; seven is no limit.
    pub rnr_retry: u8,
    /// The wait to ask for in an RNR NAK.
    pub min_rnr_timer: u8,
    /// How many READs and atomics may be outstanding; zero counts as one.
    pub max_rd_atomic: u8,
    /// Whether a drained send queue raises an event.
    pub notify_drained: bool,
}
