// SPDX-License-Identifier: GPL-2.0

//! The send queue.
//!
//! A request is copied once, when the transport first asks for it, and that copy decides its PSNs
//! and its completion. Its SGEs stay in the queue and are checked against their keys at each use.

use super::user::{self, SEND_DATA};
use super::work::{Arguments, Payload, Posted, Registration, Work};
use super::{total_length, KernelQueue, Ring, Role};
use crate::device::Device;
use crate::fifo::Fifo;
use kernel::prelude::*;
use kernel::sync::Arc;
use rdma::mem::{SharedMemory, Source};
use rdma::verbs::abi::IB_SEND_INLINE;
use rdma::verbs::{Buffer, QpCaps, SendWr, Target};
use roce::{Access, Key};

/// The most requests that are under way at once. It is no fewer than the transport's window.
const MAX_BEGUN: usize = 256;

/// A kernel consumer's end of a send queue.
#[derive(Clone)]
pub(crate) struct Poster {
    queue: Arc<KernelQueue<Work>>,
    /// `max_inline` bytes for each slot of the queue.
    inline: Option<Arc<SharedMemory>>,
    max_inline: u32,
}

impl Poster {
    fn inline_offset(&self, slot: usize) -> usize {
        slot.wrapping_mul(self.max_inline as usize)
    }

    pub(crate) fn post(&self, wr: SendWr<'_, Device>) -> Result {
        let length = total_length(wr.sges.iter());
        let is_inline = wr.flags & IB_SEND_INLINE != 0;
        if is_inline && length > self.max_inline {
            return Err(EINVAL);
        }
        let count = if is_inline { 0 } else { wr.sges.iter().len() };
        let payload = if is_inline {
            Payload::Inline
        } else {
            Payload::Buffers(count as u8)
        };
        let work = Work::from(Posted {
            id: wr.id,
            opcode: wr.opcode,
            flags: wr.flags,
            extra: wr.extra,
            arguments: arguments(wr.target),
            data: Some((payload, length)),
        });
        self.queue.push(wr.sges.iter().take(count), |slot| {
            if is_inline {
                self.copy_inline(slot, wr.sges.iter());
            }
            work
        })
    }

    fn copy_inline(&self, slot: usize, buffers: impl Iterator<Item = Buffer>) -> Option<()> {
        let memory = self.inline.as_ref()?;
        let mut room = memory.span::<true>(self.inline_offset(slot), self.max_inline as usize)?;
        for buffer in buffers {
            if let Buffer::Dma(buffer) = buffer {
                let from = buffer.span::<false>(0, buffer.size())?;
                room.take(from.len()).copy_from(&from);
            }
        }
        Some(())
    }
}

fn arguments(target: Target<'_, Device>) -> Arguments {
    match target {
        Target::None => Arguments::None,
        Target::Rdma { address, key } => Arguments::Rdma {
            address,
            key: Key(key),
        },
        Target::Atomic {
            address,
            key,
            compare_add,
            swap,
        } => Arguments::Atomic {
            address,
            key: Key(key),
            compare_add,
            swap,
        },
        Target::Datagram { ah, qp, qkey } => Arguments::Datagram {
            ah: ah.destination.number,
            qp,
            qkey,
        },
        Target::Register {
            key,
            access,
            iova,
            length,
        } => Arguments::Register(Registration {
            key: Key(key),
            access: Access(access),
            iova,
            length,
        }),
    }
}

enum Entries {
    User(Ring),
    Kernel(Poster),
}

pub(crate) struct SendQueue {
    entries: Entries,
    /// Copies of the oldest entries. It grows with use, so an idle QP pays nothing for its depth.
    begun: Fifo<Work>,
    /// Whether a request had to be left in the queue for want of memory.
    pub(crate) starved: bool,
    /// The producer index at which a ring was last found to hold nothing new.
    dry_at: Option<u32>,
}

impl SendQueue {
    /// Makes a queue for `caps`, and raises those to what the queue really offers.
    pub(crate) fn new(caps: &mut QpCaps, is_user: bool) -> Result<Self> {
        let entries = if is_user {
            // SGEs and inline data share one space.
            let data = user::sge_bytes(caps.max_send_sge).max(caps.max_inline as usize);
            caps.max_inline = data as u32;
            caps.max_send_sge = data.checked_div(user::sge_bytes(1)).unwrap_or(0) as u32;
            let ring = Ring::new(
                Role::Consumer,
                caps.max_send_wr,
                SEND_DATA.saturating_add(data),
            )?;
            caps.max_send_wr = ring.capacity();
            Entries::User(ring)
        } else {
            let queue = KernelQueue::new(caps.max_send_wr, caps.max_send_sge)?;
            caps.max_send_wr = queue.capacity();
            let inline = match (caps.max_inline as usize).saturating_mul(queue.capacity() as usize)
            {
                0 => None,
                size => Some(Arc::new(SharedMemory::new(size)?, GFP_KERNEL)?),
            };
            let max_inline = caps.max_inline;
            Entries::Kernel(Poster {
                queue,
                inline,
                max_inline,
            })
        };
        Ok(Self {
            entries,
            begun: Fifo::new(),
            starved: false,
            dry_at: None,
        })
    }

    pub(crate) fn ring(&self) -> Option<&Ring> {
        match &self.entries {
            Entries::User(ring) => Some(ring),
            Entries::Kernel(_) => None,
        }
    }

    pub(crate) fn poster(&self) -> Option<Poster> {
        match &self.entries {
            Entries::User(_) => None,
            Entries::Kernel(poster) => Some(poster.clone()),
        }
    }

    /// The request `index` places from the oldest, if it has been fetched.
    pub(crate) fn get(&self, index: u32) -> Option<&Work> {
        self.begun.get(index as usize)
    }

    /// That request, which is fetched if it is the next one.
    #[inline]
    pub(crate) fn fetch(&mut self, index: u32, caps: &QpCaps, is_datagram: bool) -> Option<&Work> {
        if index as usize == self.begun.len() {
            match &self.entries {
                Entries::User(ring) if index >= ring.len() => self.dry_at = Some(ring.slot(index)),
                _ => drop(self.copy_next(index, caps, is_datagram)),
            }
        }
        self.get(index)
    }

    /// The producer index up to which the turn that is ending has answered the ring. If it did not
    /// run dry it is waiting for something, and that will bring another turn.
    pub(crate) fn answered(&mut self) -> Option<u32> {
        (self.dry_at.take()).or_else(|| self.ring().map(|ring| ring.slot(ring.len())))
    }

    #[inline(never)]
    fn copy_next(&mut self, index: u32, caps: &QpCaps, is_datagram: bool) -> Option<()> {
        let work = match &self.entries {
            Entries::User(ring) => {
                user::posted(ring.memory(), ring.entry(index), caps, is_datagram)?.into()
            }
            Entries::Kernel(poster) => poster.queue.get(index)?,
        };
        // While any request is under way, its completion will make room.
        self.starved = !self.begun.make_room(MAX_BEGUN) && self.begun.is_empty();
        self.begun.push(work).ok()
    }

    /// Buffer `nth` of that request.
    pub(crate) fn buffer(&self, index: u32, nth: u32) -> Option<Buffer> {
        match &self.entries {
            Entries::User(ring) => user::buffer(
                ring.memory(),
                ring.entry(index).wrapping_add(SEND_DATA),
                nth,
            ),
            Entries::Kernel(poster) => poster.queue.buffer(index, nth),
        }
    }

    /// Part of that request's inline data.
    pub(crate) fn inline(&self, index: u32, offset: u32, len: u32) -> Option<Source<'_>> {
        let (memory, start) = match &self.entries {
            Entries::User(ring) => (ring.memory(), ring.entry(index).wrapping_add(SEND_DATA)),
            Entries::Kernel(poster) => (
                poster.inline.as_ref()?,
                poster.inline_offset(poster.queue.slot(index)),
            ),
        };
        memory.span(start.wrapping_add(offset as usize), len as usize)
    }

    /// Removes the oldest request and frees its entry.
    pub(crate) fn pop(&mut self) -> Option<Work> {
        let work = self.begun.pop()?;
        match &mut self.entries {
            Entries::User(ring) => ring.advance(1),
            Entries::Kernel(poster) => drop(poster.queue.pop(|_| ())),
        }
        Some(work)
    }

    pub(crate) fn clear(&mut self) {
        self.begun = Fifo::new();
        self.starved = false;
        match &mut self.entries {
            Entries::User(ring) => ring.advance(ring.len()),
            Entries::Kernel(poster) => poster.queue.clear(),
        }
    }
}
