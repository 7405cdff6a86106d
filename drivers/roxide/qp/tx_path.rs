// SPDX-License-Identifier: GPL-2.0

//! The state of a QP's way out.

use super::tx_cpu::TxCpu;
use kext::net::Address;
use roce::wire::{source_port, Header, Kind, UDP_PORT};
use roce::{Psn, Qpn};
use softrdma::{Path, Route};

/// Where a QP's packets go. A UD QP keeps the path of its latest request.
#[derive(Default)]
pub(super) struct TxPath {
    pub(super) path: Option<Path>,
    pub(super) route: Route,
    pub(super) cpu: TxCpu,
    /// The IPv4 identification of the next packet.
    pub(super) next_id: u16,
    last_flush: Option<Psn>,
    flushes_as_rxe: bool,
}

impl TxPath {
    /// Whether a packet is to have rxe's ICRC for a FLUSH. rxe drops the specification's and nothing
    /// says who the peer is, so each retry of a FLUSH tries the other, and the last one used is kept.
    pub(super) fn needs_rxe_icrc(&mut self, header: &Header) -> bool {
        if header.kind != Kind::Flush {
            return false;
        }
        let last = self.last_flush.replace(header.psn);
        self.flushes_as_rxe ^= last.is_some_and(|last| !last.is_before(header.psn));
        self.flushes_as_rxe
    }

    /// Whether its path leads from `source` to `destination`.
    pub(super) fn joins(&self, source: Address, destination: Address) -> bool {
        (self.path.as_ref())
            .is_some_and(|path| path.flow.source == source && path.flow.destination == destination)
    }

    /// `peer` is the QP at the other end of a connection.
    pub(super) fn set_path(&mut self, mut path: Path, qp: Qpn, peer: Option<Qpn>) {
        path.flow.source_port = source_port(path.flow.flow_label, qp, peer.unwrap_or(qp));
        path.flow.destination_port = UDP_PORT;
        if self.path != Some(path) {
            self.path = Some(path);
            self.route.forget();
        }
    }
}
