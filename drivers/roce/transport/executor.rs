// SPDX-License-Identifier: GPL-2.0

//! Carries out a request packet that the responder has found to be next in order.
//!
//! A packet that is refused as not ready or stalled leaves no trace that a second try would see.

use super::context::Context;
use super::replies::Content;
use crate::host::{Diagnosis, Fault, Host};
use crate::units::{Access, MAX_MESSAGE};
use crate::wire::{Atomic, ImmOrInv, Kind, Packet, Position, Reth};
use crate::wqe::{Received, Status};

/// The message that is being received, if one has begun and not ended.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Message {
    #[default]
    None,
    Send {
        stored: u32,
    },
    Write {
        range: Reth,
        stored: u32,
    },
}

pub(super) enum Outcome {
    /// A SEND or WRITE packet, which an ACK answers.
    Stored,
    Reply(Content),
}

pub(super) enum Refusal {
    /// A page is absent.
    Stalled,
    /// No receive is posted.
    NotReady,
    /// The opcode, length or alignment is wrong, or the QP does not offer the operation.
    Invalid,
    /// The key, range or rights are wrong.
    Access,
    /// The same, for a WRITE with immediate data that has taken a receive.
    AccessWithReceive,
    /// The message is longer than the receive.
    TooLong,
    /// The receive names memory that cannot be written.
    BadBuffer,
}

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Denied => Self::Access,
            Fault::Absent => Self::Stalled,
        }
    }
}

#[cold]
pub(super) fn invalid(host: &mut impl Host, why: Diagnosis) -> Refusal {
    host.diagnose(why);
    Refusal::Invalid
}

#[inline(always)]
fn require(
    host: &mut impl Host,
    condition: bool,
    otherwise: impl FnOnce() -> Diagnosis,
) -> Result<(), Refusal> {
    (condition.then_some(())).ok_or_else(|| invalid(host, otherwise()))
}

/// Checks that the QP lets its peer use the `wanted` rights.
#[inline(always)]
fn require_access<H: Host>(context: &mut Context<'_, H>, wanted: Access) -> Result<(), Refusal> {
    let is_allowed = wanted != Access::default() && context.qp.attributes.access.allows(wanted);
    require(context.host, is_allowed, || Diagnosis::QpAccess(wanted))
}

impl Message {
    pub(super) fn execute<H: Host>(
        &mut self,
        context: &mut Context<'_, H>,
        packet: &Packet<'_>,
    ) -> Result<Outcome, Refusal> {
        let header = &packet.header;
        let mtu = context.qp.attributes.mtu;
        let full = mtu.bytes_in(packet.psns());
        let fits = match header.position {
            Position::First | Position::Middle => packet.length() == full,
            Position::Last => (1..=full).contains(&packet.length()),
            Position::Only => packet.length() <= full,
        };
        require(context.host, fits, || Diagnosis::PacketLength {
            position: header.position,
            length: packet.length().checked_div(packet.psns()).unwrap_or(0),
            mtu: mtu.bytes(),
        })?;

        let next = match (*self, header.kind, header.position.starts()) {
            (Self::None, Kind::Send, true) => send(context, packet, 0),
            (Self::Send { stored }, Kind::Send, false) => send(context, packet, stored),
            (Self::None, Kind::Write, true) => write(context, packet, header.remote, 0),
            (Self::Write { range, stored }, Kind::Write, false) => {
                write(context, packet, range, stored)
            }
            (Self::None, _, true) => return reply(context, packet).map(Outcome::Reply),
            (_, kind, _) => Err(invalid(
                context.host,
                Diagnosis::OpcodeOrder(kind, header.position),
            )),
        }?;
        *self = if header.position.ends() {
            Self::None
        } else {
            next
        };
        Ok(Outcome::Stored)
    }
}

fn send<H: Host>(
    context: &mut Context<'_, H>,
    packet: &Packet<'_>,
    offset: u32,
) -> Result<Message, Refusal> {
    let size = context.host.claim_receive().ok_or(Refusal::NotReady)?;
    let stored = offset.saturating_add(packet.length());
    if stored > size.min(MAX_MESSAGE) {
        (context.host).diagnose(Diagnosis::ReceiveTooShort {
            size,
            needed: stored,
        });
        return Err(Refusal::TooLong);
    }
    match context.host.write_receive(offset, packet.data()) {
        Err(Fault::Denied) => return Err(Refusal::BadBuffer),
        other => other?,
    }
    if let ImmOrInv::Invalidate(key) = packet.header.trailer {
        context.host.invalidate_remote(key)?;
    }
    if packet.header.position.ends() {
        complete(context, packet, stored);
    }
    Ok(Message::Send { stored })
}

fn write<H: Host>(
    context: &mut Context<'_, H>,
    packet: &Packet<'_>,
    range: Reth,
    offset: u32,
) -> Result<Message, Refusal> {
    let header = &packet.header;
    let stored = offset.saturating_add(packet.length());
    let has_immediate = header.trailer != ImmOrInv::None;

    require_access(context, Access::REMOTE_WRITE)?;
    let is_consistent = range.length <= MAX_MESSAGE
        && stored <= range.length
        && header.position.ends() == (stored == range.length);
    require(context.host, is_consistent, || Diagnosis::RethLength {
        declared: range.length,
        carried: stored,
    })?;
    if header.position == Position::First {
        // No byte is written unless all of them may be.
        context.host.check_remote(range, Access::REMOTE_WRITE)?;
    }
    if has_immediate {
        context.host.claim_receive().ok_or(Refusal::NotReady)?;
    }
    // An empty WRITE needs no valid key or address (IBA C9-88).
    if range.length != 0 {
        let address = range.skip(offset).address;
        match (context.host).write_remote(range.key, address, packet.data()) {
            Err(Fault::Denied) if has_immediate => return Err(Refusal::AccessWithReceive),
            other => other?,
        }
    }
    if has_immediate {
        complete(context, packet, stored);
    }
    Ok(Message::Write { range, stored })
}

fn complete<H: Host>(context: &mut Context<'_, H>, packet: &Packet<'_>, length: u32) {
    context.host.complete_receive(&Received {
        status: Status::Success,
        length,
        by_write: packet.header.kind == Kind::Write,
        solicited: packet.header.solicited,
        trailer: packet.header.trailer,
        source: context.qp.attributes.peer,
    });
}

/// Carries out a request that has a reply of its own.
fn reply<H: Host>(context: &mut Context<'_, H>, packet: &Packet<'_>) -> Result<Content, Refusal> {
    let header = &packet.header;
    let Reth {
        address,
        key,
        length,
    } = header.remote;
    let require_aligned =
        |host: &mut H| require(host, address % 8 == 0, || Diagnosis::Unaligned(address));
    let wrong_length = || Diagnosis::RethLength {
        declared: length,
        carried: packet.length(),
    };

    match header.kind {
        Kind::Read => {
            require_access(context, Access::REMOTE_READ)?;
            require(context.host, length <= MAX_MESSAGE, wrong_length)?;
            if length != 0 {
                context
                    .host
                    .check_remote(header.remote, Access::REMOTE_READ)?;
            }
            Ok(Content::Data(header.remote))
        }
        Kind::CompareSwap | Kind::FetchAdd => {
            require_access(context, Access::REMOTE_ATOMIC)?;
            require_aligned(context.host)?;
            let atomic = match header.kind {
                Kind::FetchAdd => Atomic::FetchAdd(header.operand),
                _ => Atomic::CompareSwap {
                    compare: header.compare,
                    swap: header.operand,
                },
            };
            Ok(Content::Original(
                context.host.atomic_remote(key, address, atomic)?,
            ))
        }
        Kind::AtomicWrite => {
            require_access(context, Access::REMOTE_WRITE)?;
            require_aligned(context.host)?;
            let data = packet.payload.try_into().ok().filter(|_| length == 8);
            let data = data.ok_or_else(|| invalid(context.host, wrong_length()))?;
            context.host.store_remote(key, address, data)?;
            Ok(Content::default())
        }
        Kind::Flush => {
            let rights = header.flush.rights();
            require_access(context, rights)?;
            // Earlier writes are already in coherent memory, so only the checks remain.
            let length = if header.flush.is_whole_region() {
                0
            } else {
                length
            };
            context.host.check_remote(
                Reth {
                    length,
                    ..header.remote
                },
                rights,
            )?;
            Ok(Content::default())
        }
        kind => Err(invalid(
            context.host,
            Diagnosis::OpcodeOrder(kind, header.position),
        )),
    }
}
