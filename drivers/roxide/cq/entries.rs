// SPDX-License-Identifier: GPL-2.0

//! Where completions wait to be polled.

use crate::abi::{Cqe, Stamps, CQE_LAST_WORD, CQE_OWNER, CQE_STAMPS, CQE_WITH_INVALIDATE};
use crate::ring::{Ring, Role};
use ibcore::types::{WcFlags, PORT};
use ibcore::wq::{Completion, KernelCq, Overflow};
use kernel::prelude::*;
use kernel::sync::atomic::{Relaxed, Release};
use kext::mem::SharedMemory;
use roce::Qpn;

pub(super) enum Entries {
    User(Ring),
    Kernel(KernelCq),
}

/// The provider passes flags on as they are, and libibverbs numbers one of them differently.
fn user_flags(flags: WcFlags) -> u32 {
    match flags.contains(WcFlags::WITH_INVALIDATE) {
        false => flags.0,
        true => (flags.0 & !WcFlags::WITH_INVALIDATE.0) | CQE_WITH_INVALIDATE,
    }
}

/// RoCE has no service level, and cards use that field of a UD receive to say what carried it: UDP,
/// over IPv6 or IPv4. UCX goes by this, and without it drops every IPv4 datagram.
fn packet_type(completion: &Completion) -> u8 {
    match (completion.flags.contains(WcFlags::GRH), completion.is_ipv6) {
        (false, _) => 0,
        (_, true) => 0b1001,
        (_, false) => 0b1010,
    }
}

/// Writes the ring's next entry. Its owner bit flips only once all the rest is there.
fn write(
    ring: &Ring,
    id: u64,
    qp: Qpn,
    completion: &Completion,
    stamps: Option<(Stamps, u8)>,
) -> Option<()> {
    let (memory, entry) = (ring.memory(), ring.entry(0));
    let mut marks = if ring.is_on_even_lap() { CQE_OWNER } else { 0 };
    if let Some((stamps, their_marks)) = stamps {
        memory.write(entry.wrapping_add(CQE_STAMPS), stamps)?;
        marks |= their_marks;
    }
    let cqe = Cqe {
        id,
        status: completion.status.0,
        opcode: completion.opcode.0,
        length: completion.length,
        extra: u32::from_ne_bytes(completion.extra),
        qp: qp.get(),
        source_qp: completion.source_qp,
        flags: user_flags(completion.flags),
        service_level: packet_type(completion),
        port: PORT as u8,
        marks: marks ^ CQE_OWNER,
        ..Cqe::default()
    };
    memory.write(entry, cqe)?;
    let last = u32::from_ne_bytes([cqe.service_level, cqe.path_bits, cqe.port, marks]);
    (memory.word(entry.wrapping_add(CQE_LAST_WORD))?).store(last, Release);
    Some(())
}

/// Sets the owner bit of an entry that has been moved to a new ring.
pub(super) fn put_on_first_lap(memory: &SharedMemory, entry: usize) {
    if let Some(last) = memory.word(entry.wrapping_add(CQE_LAST_WORD)) {
        let owner = u32::from_ne_bytes([0, 0, 0, CQE_OWNER]);
        last.store(last.load(Relaxed) | owner, Release);
    }
}

/// A ring for `count` of a process's completions.
pub(super) fn new_ring(count: u32) -> Result<Ring> {
    Ring::new(Role::Producer, count, size_of::<(Cqe, Stamps)>())
}

impl Entries {
    pub(super) fn ring(&mut self) -> Option<&mut Ring> {
        match self {
            Self::User(ring) => Some(ring),
            Self::Kernel(_) => None,
        }
    }

    pub(super) fn capacity(&self) -> u32 {
        match self {
            Self::User(ring) => ring.capacity(),
            Self::Kernel(completions) => completions.capacity(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        match self {
            Self::User(ring) => ring.len() == 0,
            Self::Kernel(completions) => completions.is_empty(),
        }
    }

    /// Adds a completion to a process's ring.
    pub(super) fn push(
        &mut self,
        id: u64,
        qp: Qpn,
        completion: &Completion,
        stamp: impl FnOnce() -> Option<(Stamps, u8)>,
    ) -> Result<(), Overflow> {
        let ring = self
            .ring()
            .filter(|ring| ring.len() != ring.capacity())
            .ok_or(Overflow)?;
        write(ring, id, qp, completion, stamp());
        ring.advance(1);
        Ok(())
    }
}
