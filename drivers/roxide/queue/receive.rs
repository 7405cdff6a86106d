// SPDX-License-Identifier: GPL-2.0

//! Receive queues, a QP's own or shared.

use super::user::{self, RECEIVE_DATA};
use super::{total_length, KernelQueue, Ring, Role};
use crate::abi::{DataInfo, RECEIVE_DATA_INFO};
use kernel::prelude::*;
use kernel::sync::Arc;
use rdma::verbs::Buffer;

/// The receive that a QP is filling, copied out of its queue.
pub(crate) struct Receive {
    /// Its identifier, or none if the QP holds no receive.
    pub(crate) id: Option<u64>,
    pub(crate) size: u32,
    /// Those that it has come first.
    buffers: KVec<Option<Buffer>>,
}

impl Receive {
    pub(crate) fn with_room(max_sge: u32) -> Result<Self> {
        Ok(Self {
            id: None,
            size: 0,
            buffers: crate::unshared(None, max_sge as usize)?,
        })
    }

    pub(crate) fn buffers(&self) -> impl Iterator<Item = Buffer> + '_ {
        self.buffers.iter().map_while(|buffer| *buffer)
    }

    fn fill(&mut self, mut buffers: impl Iterator<Item = Buffer>) {
        for place in self.buffers.iter_mut() {
            *place = buffers.next();
            if place.is_none() {
                break;
            }
        }
        self.size = total_length(self.buffers());
    }
}

pub(crate) enum ReceiveQueue {
    User { ring: Ring, max_sge: u32 },
    Kernel(Arc<KernelQueue<u64>>),
}

impl ReceiveQueue {
    pub(crate) fn new(max_wr: u32, max_sge: u32, is_user: bool) -> Result<Self> {
        if !is_user {
            return KernelQueue::new(max_wr, max_sge).map(Self::Kernel);
        }
        let entry_size = RECEIVE_DATA.saturating_add(user::sge_bytes(max_sge));
        let ring = Ring::new(Role::Consumer, max_wr, entry_size)?;
        Ok(Self::User { ring, max_sge })
    }

    pub(crate) fn ring(&mut self) -> Option<&mut Ring> {
        match self {
            Self::User { ring, .. } => Some(ring),
            Self::Kernel(_) => None,
        }
    }

    pub(crate) fn poster(&self) -> Option<Arc<KernelQueue<u64>>> {
        match self {
            Self::User { .. } => None,
            Self::Kernel(queue) => Some(queue.clone()),
        }
    }

    pub(crate) fn capacity(&self) -> u32 {
        match self {
            Self::User { ring, .. } => ring.capacity(),
            Self::Kernel(queue) => queue.capacity(),
        }
    }

    pub(crate) fn len(&self) -> u32 {
        match self {
            Self::User { ring, .. } => ring.len(),
            Self::Kernel(queue) => queue.len(),
        }
    }

    /// Moves the oldest receive, if there is one, into `receive`.
    pub(crate) fn take(&mut self, receive: &mut Receive) -> Option<()> {
        receive.id = Some(match self {
            Self::Kernel(queue) => {
                queue.pop(|buffers| receive.fill(buffers.iter().map_while(|buffer| *buffer)))?
            }
            Self::User { ring, .. } if ring.len() == 0 => return None,
            Self::User { ring, max_sge } => {
                let (memory, entry) = (ring.memory(), ring.entry(0));
                let id = memory.read(entry)?;
                let info: DataInfo = memory.read(entry.wrapping_add(RECEIVE_DATA_INFO))?;
                // A count that is too high leaves no buffer, so any data finds the receive too short.
                let count = if info.sge_count <= *max_sge {
                    info.sge_count
                } else {
                    0
                };
                let list = entry.wrapping_add(RECEIVE_DATA);
                receive.fill((0..count).filter_map(|nth| user::buffer(memory, list, nth)));
                ring.advance(1);
                id
            }
        });
        Some(())
    }

    pub(crate) fn clear(&mut self) {
        match self {
            Self::User { ring, .. } => ring.advance(ring.len()),
            Self::Kernel(queue) => queue.clear(),
        }
    }
}
