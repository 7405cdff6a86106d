// SPDX-License-Identifier: GPL-2.0

//! What every part of a QP has during one call from the host, and how each sends packets.

use crate::attributes::Attributes;
use crate::congestion::{SendWindow, Throttle, TxBackoff};
use crate::host::{GsoBatch, Host, Pushed, Role, TxError};
use crate::path::Signal;
use crate::units::{Instant, Psn, Qpn};
use crate::wire::{Aeth, Header, Hint, Kind, Packet, PacketRun, Syndrome, Transport};

/// Whether a QP has more to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[must_use]
pub enum Progress {
    /// It has nothing to do until a packet, a doorbell, a page or its deadline comes.
    Idle,
    /// The budget ran out, so run it again.
    More,
}

/// A packet needs a page that is absent. Offer it again, before any later one, once the page is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stalled;

/// The requester or responder has reported an error, and the QP must now enter an error state.
pub(super) struct Fatal;

/// What the requester and responder share.
pub(super) struct Shared {
    pub(super) transport: Transport,
    /// The one role that it has, if it is XRC.
    pub(super) xrc: Option<Role>,
    pub(super) number: Qpn,
    pub(super) attributes: Attributes,
    pub(super) backoff: TxBackoff,
    pub(super) window: SendWindow,
    pub(super) throttle: Throttle,
    /// The earliest time for the next CNP.
    pub(super) next_cnp: Instant,
}

impl Shared {
    #[inline]
    pub(super) fn is_xrc(&self) -> bool {
        self.xrc.is_some()
    }

    /// Whether `packet` is XRC just if the QP is, and then is for the role that the QP has.
    #[inline]
    pub(super) fn suits_xrc(&self, packet: &Packet<'_>) -> bool {
        match self.xrc {
            None => !packet.is_xrc(),
            Some(role) => {
                packet.is_xrc() && packet.header.kind.is_response() == (role == Role::Requester)
            }
        }
    }

    /// Returns a header with the fields that all of the QP's packets have in common.
    #[inline]
    pub(super) fn header(&self, psn: Psn) -> Header {
        Header {
            transport: self.transport,
            destination: self.attributes.peer,
            psn,
            ..Header::default()
        }
    }
}

pub(super) struct Context<'a, H> {
    pub(super) qp: &'a mut Shared,
    pub(super) host: &'a mut H,
    pub(super) now: Instant,
}

impl<H: Host> Context<'_, H> {
    pub(super) fn is_reliable(&self) -> bool {
        self.qp.transport == Transport::Rc
    }

    /// Reports a sign of congestion to the shared window, if there is one.
    pub(super) fn signal(&mut self, signal: Signal) {
        if self.host.shares_window() {
            self.qp.window.on_signal(self.now, signal);
        }
    }

    /// Sends one batch, which starts with `run` and goes on with what `fill` pushes. Returns how
    /// many packets were sent, which is at least one.
    #[inline]
    pub(super) fn transmit(
        &mut self,
        run: &PacketRun,
        fill: impl FnOnce(&mut Self, &mut GsoBatch),
    ) -> Result<u32, TxError> {
        if self.qp.backoff.deadline().is_set() {
            return Err(TxError::Busy);
        }
        let mut batch = GsoBatch::default();
        let sent = match self.host.push(&mut batch, run) {
            Ok(Pushed::Batched) => {
                fill(self, &mut batch);
                self.flush(&mut batch)
            }
            Ok(Pushed::Delivered) => Ok(run.count),
            Err(error) => Err(error),
        };
        match sent {
            Ok(_) => self.qp.backoff.on_sent(),
            Err(TxError::Busy) => return self.qp.backoff.on_busy(self.now),
            Err(_) => {}
        }
        sent
    }

    #[inline]
    fn flush(&mut self, batch: &mut GsoBatch) -> Result<u32, TxError> {
        loop {
            match self.host.flush(batch) {
                // The fault may be a later message's, and must wait until that message is first.
                Err(TxError::Fault(_)) if batch.runs() > 1 => *batch = batch.first_run(),
                sent => return sent.map(|sent| sent.min(batch.packets()).max(1)),
            }
        }
    }

    /// Sends an ACK or a NAK.
    pub(super) fn send_ack(
        &mut self,
        psn: Psn,
        (syndrome, hint): (Syndrome, Hint),
        msn: u32,
    ) -> Result<u32, TxError> {
        let header = Header {
            kind: Kind::Ack,
            aeth: Aeth { syndrome, msn },
            ..self.qp.header(psn)
        };
        let mut run = PacketRun::bare(header, self.qp.is_xrc());
        run.hint = hint;
        self.transmit(&run, |_, _| {})
    }
}
