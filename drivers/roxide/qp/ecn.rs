// SPDX-License-Identifier: GPL-2.0

//! Answers congestion marks with CNPs, and gives CNPs to the transport.

use super::arrival::{Arrival, Origin};
use super::host::QpHost;
use super::pair::Engine;
use crate::params;
use crate::port::counters::Counter;
use roce::wire::icrc::Icrc;
use roce::wire::{source_port, Header, Transport, CNP_LEN, UDP_PORT};
use roce::Qpn;
use softrdma::{Path, Route};

impl QpHost<'_, '_> {
    /// Whether the QP sends CNPs and heeds them. The connection manager's must not be slowed down.
    fn uses_cnps(&self) -> bool {
        params::CONGESTION_CONTROL.is_on() && self.qp.number != Qpn::GSI
    }

    #[cold]
    pub(super) fn receive_cnp(&mut self, engine: &mut Engine, bytes: &[u8], is_from_peer: bool) {
        let counter =
            match self.uses_cnps() && is_from_peer && engine.receive_cnp(self, self.now, bytes) {
                true => Counter::CnpHandled,
                false => Counter::CnpIgnored,
            };
        self.qp.port().count(counter, 1);
    }

    /// Acts on a packet of `arrival` that has congestion experienced.
    #[cold]
    pub(super) fn answer_mark(&mut self, engine: &mut Engine, arrival: &Arrival, header: &Header) {
        // Every member of a group would answer.
        if !self.uses_cnps() || arrival.buffer.destination().is_multicast() {
            return;
        }
        let Some(cnp) = engine.on_mark(self, self.now, header) else {
            return;
        };
        let (path, to) = match self.qp.transport {
            Transport::Ud => (self.path_back(arrival, header.source), header.source),
            _ => (self.resources.tx.path, engine.attributes().peer),
        };
        if path
            .and_then(|path| self.send_cnp(&path, to, &cnp))
            .is_some()
        {
            self.qp.port().count(Counter::CnpSent, 1);
        }
    }

    fn path_back(&self, arrival: &Arrival, to: Qpn) -> Option<Path> {
        let is_local = || self.qp.table.get(to, self.bh).is_some();
        (arrival.interface.is_some() || is_local()).then_some(())?;
        let mut path = Path::back(arrival.interface, &arrival.buffer);
        path.flow.source_port = source_port(0, self.qp.number, to);
        path.flow.destination_port = UDP_PORT;
        Some(path)
    }

    fn send_cnp(&mut self, path: &Path, to: Qpn, cnp: &[u8; CNP_LEN]) -> Option<()> {
        let (port, bh) = (self.qp.port(), self.bh);
        let mut buffer = port.link.alloc(&path.flow, 0, CNP_LEN + 4, bh)?;
        buffer.put(cnp);
        buffer.put(&Icrc::new(kext::system::crc32).next(buffer.headers(), cnp)?);
        let length = buffer.payload().len();
        self.may_leave(path, &buffer, length).then_some(())?;
        if path.is_loopback && self.qp.table.get(to, bh).is_some() {
            let arrival = Arrival::new(buffer.loop_back(length), Origin::Loopback, None, None);
            self.post_to_backlog(to, arrival).ok()?;
        } else {
            // A UD QP's cached route is for its latest request.
            let mut own = Route::default();
            let route = match self.qp.transport {
                Transport::Ud => &mut own,
                _ => &mut self.resources.tx.route,
            };
            route.send((&port.link, path), bh, buffer, length).ok()?;
        }
        self.count_sent(1, length);
        Some(())
    }
}
