// SPDX-License-Identifier: GPL-2.0

//! The simulator's [`Wire`]. A run goes to the NIC in a batch, or else straight to the peer, as
//! between two QPs of one device.

use crate::machine::Machine;
use crate::nic::Packets;
use roce::host::{GsoBatch, Pushed, Role, SharedWindow, Waiters, Wire};
use roce::wire::{Header, Packet, PacketRun, Source};
use roce::{Access, Fault, Qpn, TxError};
use std::ops::Range;

impl Machine {
    fn gather(&mut self, source: Source, length: u32) -> Result<Vec<u8>, Fault> {
        let bytes = match source {
            Source::Request { index, offset } => {
                self.touch(self.requests[index as usize].denied)?;
                &self.requests[index as usize].buffer[offset as usize..]
            }
            // No key is checked for an empty response.
            Source::Remote(range) if range.length != 0 => {
                let range = self.access(range, Access::REMOTE_READ)?;
                &self.memory[range]
            }
            _ => &[],
        };
        Ok(bytes[..length as usize].to_vec())
    }

    /// Adds the packets of `run` to `packets`.
    fn load(&mut self, run: &PacketRun, packets: &mut Packets) -> Result<(), Fault> {
        let mut length = 0;
        for index in 0..run.count() {
            let packet = run.packet(index).unwrap();
            let middles = run.middles().unwrap_or_default();
            if let Some((bth, payload)) = middles.get(index) {
                let headers = [&bth[..], middles.xrceth().map_or(&[], |it| it)].concat();
                assert_eq!((&headers[..], payload), (packet.headers(), packet.payload));
            }
            length += packet.payload;
            packets.headers.push(packet);
        }
        assert_eq!(length, run.payload());
        packets.payload.extend(self.gather(run.source(), length)?);
        Ok(())
    }

    /// Offers the peer a run by loopback, and returns whether it took it.
    fn loopback(&mut self, run: &PacketRun) -> Result<bool, Fault> {
        let would_overtake = || self.nic.queue.iter().any(|frame| !frame.has_arrived);
        if self.peer.is_none() || would_overtake() || self.rng.f32() >= self.nic.loopback {
            return Ok(false);
        }
        let mut packets = Packets::default();
        self.load(run, &mut packets)?;
        let peer = self.peer.as_mut().unwrap();
        let is_taken = peer.receive_loopback(self.nic.now, run, packets.payload.clone());
        if is_taken {
            self.nic.record_loopback(run, &packets);
        }
        Ok(is_taken)
    }
}

impl Wire for Machine {
    fn push(&mut self, batch: &mut GsoBatch, run: &PacketRun) -> Result<Pushed, TxError> {
        self.calls += 1;
        if self.rng.f32() < self.nic.deferral {
            self.pager.wanted = true;
            return Err(TxError::Deferred);
        }
        if batch.packets() == 0 && self.loopback(run).map_err(TxError::Fault)? {
            return Ok(Pushed::Delivered);
        }
        batch.add(run, self.nic.limits);
        Ok(Pushed::Batched)
    }

    fn flush(&mut self, batch: &GsoBatch) -> Result<u32, TxError> {
        let is_full = self.nic.batches_left == Some(0) || self.nic.now < self.nic.stopped_until;
        self.nic.batches_left = self.nic.batches_left.and_then(|left| left.checked_sub(1));
        if is_full || self.rng.f32() < self.nic.busy {
            return Err(TxError::Busy);
        }
        let batch = match self.rng.f32() < self.nic.low_memory {
            true => batch.first_packet(),
            false => *batch,
        };
        let mut packets = Packets::default();
        (batch.try_for_each_run(self, |host, run| host.load(run, &mut packets)))
            .map_err(TxError::Fault)?;
        self.nic.send(&batch, &packets);
        Ok(batch.packets())
    }

    fn shares_window(&self) -> bool {
        self.shared.is_some()
    }

    fn with_shared_window<T>(
        &mut self,
        work: impl FnOnce(&mut SharedWindow, &mut dyn Waiters) -> T,
    ) -> Option<T> {
        let shared = &mut *self.shared.as_ref()?.borrow_mut();
        Some(work(&mut shared.window, &mut shared.waiters))
    }

    fn wake(&mut self, qp: Qpn) {
        self.shared.as_ref().unwrap().borrow_mut().woken.push(qp);
    }

    fn keep(&mut self, role: Role, packet: &Packet<'_>) -> bool {
        let has_room = self.kept_packets() < self.kept_limit;
        let (kept, psn) = (&mut self.kept[role as usize], packet.header.psn);
        let place = kept.partition_point(|(other, _)| other.header.psn.is_before(psn));
        let is_kept = has_room
            && kept
                .get(place)
                .is_none_or(|(other, _)| other.header.psn != psn);
        if is_kept {
            kept.insert(place, (packet.without_payload(), packet.payload.to_vec()));
        }
        is_kept
    }

    fn kept(&self, role: Role, index: u32) -> Option<&Header> {
        Some(&self.kept[role as usize].get(index as usize)?.0.header)
    }

    fn forget_kept(&mut self, role: Role, indices: Range<u32>) {
        let kept = &mut self.kept[role as usize];
        let [start, end] = [indices.start, indices.end].map(|index| kept.len().min(index as usize));
        kept.drain(start..end);
    }
}
