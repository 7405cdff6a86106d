// SPDX-License-Identifier: GPL-2.0

//! Receive queues, a QP's own or shared.

use super::finished::{total_length, Finished};
use super::user::{self, RECEIVE_DATA};
use crate::abi::{DataInfo, RECEIVE_DATA_INFO};
use crate::ring::{Ring, Role};
use crate::system::unshared;
use ibcore::wq::{Buffer, Completion, CurrentReceive, KernelRq};
use kernel::prelude::*;
use kext::sync::Bh;

enum Holder {
    /// A copy of the ring's entry. The buffers that it has come first.
    User {
        id: u64,
        buffers: KVec<Option<Buffer<'static>>>,
    },
    Kernel(CurrentReceive),
}

/// The receive that a QP is filling, taken out of its queue.
pub(crate) struct Receive {
    /// Its length, or none if the QP holds no receive.
    size: Option<u32>,
    holder: Holder,
}

impl Receive {
    /// Room for a kernel consumer's receive, or else for a process's of `max_sge` buffers.
    pub(crate) fn new(max_sge: u32, kernel: Option<CurrentReceive>) -> Result<Self> {
        let holder = match kernel {
            Some(current) => Holder::Kernel(current),
            None => Holder::User {
                id: 0,
                buffers: unshared(None, max_sge as usize)?,
            },
        };
        Ok(Self { size: None, holder })
    }

    pub(crate) fn size(&self) -> Option<u32> {
        self.size
    }

    /// Its identifier. That of a kernel consumer's is a pointer, and is given as zero.
    pub(crate) fn id(&self) -> u64 {
        match self.holder {
            Holder::User { id, .. } => id,
            Holder::Kernel(_) => 0,
        }
    }

    pub(crate) fn buffers<'a>(&'a self, bh: &'a Bh) -> impl Iterator<Item = Buffer<'a>> {
        (0..u32::MAX).map_while(|nth| match &self.holder {
            Holder::User { buffers, .. } => *buffers.get(nth as usize)?,
            Holder::Kernel(current) => current.buffer(nth, bh),
        })
    }

    pub(crate) fn finish(&mut self, completion: &Completion) -> Option<Finished> {
        self.size.take()?;
        Some(match &mut self.holder {
            Holder::User { id, .. } => Finished::ForProcess(*id),
            Holder::Kernel(current) => Finished::ForKernel(current.complete(completion)),
        })
    }

    /// Lets go of it with no completion.
    pub(crate) fn clear(&mut self) {
        self.size = None;
        if let Holder::Kernel(current) = &mut self.holder {
            current.clear();
        }
    }
}

pub(crate) enum ReceiveQueue {
    User { ring: Ring, max_sge: u32 },
    Kernel(KernelRq),
}

impl ReceiveQueue {
    /// A kernel consumer's queue, or else a ring of this size.
    pub(crate) fn new(max_wr: u32, max_sge: u32, kernel: Option<KernelRq>) -> Result<Self> {
        if let Some(receives) = kernel {
            return Ok(Self::Kernel(receives));
        }
        let ring = Self::new_ring(max_wr, max_sge)?;
        Ok(Self::User { ring, max_sge })
    }

    pub(crate) fn new_ring(max_wr: u32, max_sge: u32) -> Result<Ring> {
        let entry_size = RECEIVE_DATA.saturating_add(user::sge_bytes(max_sge));
        Ring::new(Role::Consumer, max_wr, entry_size)
    }

    pub(crate) fn ring(&mut self) -> Option<&mut Ring> {
        match self {
            Self::User { ring, .. } => Some(ring),
            Self::Kernel(_) => None,
        }
    }

    pub(crate) fn capacity(&self) -> u32 {
        match self {
            Self::User { ring, .. } => ring.capacity(),
            Self::Kernel(receives) => receives.capacity(),
        }
    }

    pub(crate) fn len(&self) -> u32 {
        match self {
            Self::User { ring, .. } => ring.len(),
            Self::Kernel(receives) => receives.waiting(),
        }
    }

    /// Moves the oldest receive, if there is one, into `receive`.
    pub(crate) fn take(&mut self, receive: &mut Receive) -> Option<()> {
        let size = match (self, &mut receive.holder) {
            (_, Holder::Kernel(current)) => current.claim()?,
            (Self::User { ring, max_sge }, Holder::User { id, buffers }) if ring.len() != 0 => {
                let (memory, entry) = (ring.memory(), ring.entry(0));
                *id = memory.read(entry)?;
                let info: DataInfo = memory.read(entry.wrapping_add(RECEIVE_DATA_INFO))?;
                // A count that is too high leaves no buffer, so any data finds the receive too short.
                let count = Some(info.sge_count)
                    .filter(|count| count <= max_sge)
                    .unwrap_or(0);
                let list = entry.wrapping_add(RECEIVE_DATA);
                for (nth, place) in (0..=count).zip(buffers.iter_mut()) {
                    *place = (nth < count)
                        .then(|| user::buffer(memory, list, nth))
                        .flatten();
                }
                ring.advance(1);
                total_length(buffers.iter().map_while(|buffer| *buffer))
            }
            _ => return None,
        };
        receive.size = Some(size);
        Some(())
    }
}
