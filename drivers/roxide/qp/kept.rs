// SPDX-License-Identifier: GPL-2.0

//! Packets that have come out of order, and wait for those before them.
//!
//! Each is a copy. Its buffer may be a small part of a large page, or belong to a NIC's ring.

use super::backlog::{BacklogQuota, Charge};
use core::ops::Range;
use kernel::prelude::*;
use kext::fifo::Fifo;
use roce::host::Role;
use roce::wire::{Header, Packet};

/// The most that a QP keeps for each role.
const MAX_PACKETS: usize = 4096;

/// The most that a device keeps, beyond the first of each QP. No cgroup is charged for them.
pub(super) const MAX_DEVICE_PACKETS: usize = 8192;

pub(super) struct KeptPacket {
    headers: Packet<'static>,
    payload: KVec<u8>,
    /// Whether the transport has had it in order, and stalled.
    pub(super) is_repeat: bool,
    _charge: Charge,
}

impl KeptPacket {
    pub(super) fn packet(&self) -> Packet<'_> {
        let mut packet = self.headers;
        packet.payload = &self.payload;
        packet
    }
}

/// Why a packet is not kept.
pub(super) enum NotKept {
    Duplicate,
    NoRoom,
}

/// The packets for each role, in order of PSN.
#[derive(Default)]
pub(super) struct Kept {
    requester: Fifo<KBox<KeptPacket>>,
    responder: Fifo<KBox<KeptPacket>>,
}

impl Kept {
    pub(super) fn is_empty(&self) -> bool {
        self.requester.is_empty() && self.responder.is_empty()
    }

    fn queue(&mut self, role: Role) -> &mut Fifo<KBox<KeptPacket>> {
        match role {
            Role::Requester => &mut self.requester,
            Role::Responder => &mut self.responder,
        }
    }

    pub(super) fn header(&self, role: Role, index: usize) -> Option<&Header> {
        let queue = match role {
            Role::Requester => &self.requester,
            Role::Responder => &self.responder,
        };
        Some(&queue.get(index)?.headers.header)
    }

    /// How many of the packets come before `header`'s.
    fn place(&mut self, role: Role, header: &Header) -> usize {
        let (mut low, mut high) = (0, self.queue(role).len());
        while low < high {
            let middle = low.wrapping_add(high) / 2;
            match self.header(role, middle) {
                Some(other) if other.psn.is_before(header.psn) => low = middle.wrapping_add(1),
                _ => high = middle,
            }
        }
        low
    }

    pub(super) fn add(
        &mut self,
        role: Role,
        packet: &Packet<'_>,
        quota: &BacklogQuota,
    ) -> Result<(), NotKept> {
        let place = self.place(role, &packet.header);
        if (self.header(role, place)).is_some_and(|other| other.psn == packet.header.psn) {
            return Err(NotKept::Duplicate);
        }
        let queue = self.queue(role);
        let mut copy = || {
            let charge = quota.charge(queue.is_empty())?;
            queue.make_room(MAX_PACKETS).then_some(())?;
            let payload = kext::mem::duplicate(packet.payload, GFP_ATOMIC | __GFP_NOWARN).ok()?;
            let kept = KeptPacket {
                headers: packet.without_payload(),
                payload,
                is_repeat: false,
                _charge: charge,
            };
            (queue.insert(place, KBox::new(kept, GFP_ATOMIC | __GFP_NOWARN).ok()?)).ok()
        };
        copy().ok_or(NotKept::NoRoom)
    }

    pub(super) fn take_first(&mut self, role: Role) -> Option<KBox<KeptPacket>> {
        self.queue(role).pop()
    }

    pub(super) fn forget(&mut self, role: Role, indices: Range<u32>) {
        let queue = self.queue(role);
        if indices.start == 0 {
            return indices.map_while(|_| queue.pop()).for_each(drop);
        }
        let mut index = 0..u32::MAX;
        queue.retain(|_| index.next().is_some_and(|index| !indices.contains(&index)));
    }

    /// Undoes [`Self::take_first`], which has left room for that.
    pub(super) fn put_back(&mut self, role: Role, packet: KBox<KeptPacket>) {
        let _ = self.queue(role).insert(0, packet);
    }
}
