// SPDX-License-Identifier: GPL-2.0

//! The send queue.
//!
//! A request is copied once, when the transport first asks for it, and that copy decides its PSNs
//! and its completion. Its SGEs stay in the queue and are checked against their keys at each use.

use super::finished::Finished;
use super::user::{self, SEND_DATA};
use super::wqe::{Arguments, Detail, Payload, Posted, Wqe};
use crate::abi::ring::KEEPS_SLOTS;
use crate::limits::MAX_SGE;
use crate::mr::Registration;
use crate::ring::{Ring, Role};
use ibcore::wq::{Buffer, Completion, KernelWq, QpCaps, SendWr, Target};
use kernel::prelude::*;
use kext::fifo::Fifo;
use kext::mem::Source;
use kext::sync::Bh;
use roce::host::WqeState;
use roce::{Key, Operation, Status};

/// The most requests that are under way at once. It is no fewer than the transport's window.
const MAX_BEGUN: usize = 256;

impl From<SendWr> for Posted {
    fn from(wr: SendWr) -> Self {
        Self {
            id: 0,
            opcode: wr.opcode,
            flags: wr.flags,
            extra: wr.extra,
            arguments: arguments(wr.target),
            // Its queue knows where the list ends.
            data: Some((Payload::Buffers(u8::MAX), wr.length)),
        }
    }
}

fn arguments(target: Target) -> Arguments {
    match target {
        Target::None => Arguments::None,
        Target::Rdma { address, key } => Arguments::Rdma {
            address,
            key: Key(key.0),
        },
        Target::Atomic {
            address,
            key,
            compare_add,
            swap,
        } => Arguments::Atomic {
            address,
            key: Key(key.0),
            compare_add,
            swap,
        },
        Target::Datagram { ah, qp, qkey } => Arguments::Datagram { ah, qp, qkey },
        Target::Register {
            key,
            access,
            iova,
            length,
        } => Arguments::Register(Registration {
            key: Key(key.0),
            access,
            iova,
            length,
        }),
    }
}

enum Entries {
    User(Ring),
    Kernel(KernelWq<SendWr>),
}

pub(crate) struct SendQueue {
    entries: Entries,
    /// Copies of the oldest entries, which are the table of outstanding requests. It grows with use, so an idle QP pays nothing for its depth.
    begun: Fifo<Wqe>,
    /// Whether a request had to be left in the queue for want of memory.
    pub(crate) starved: bool,
    /// The producer index at which a ring was last found to hold nothing new.
    empty_at: Option<u32>,
}

impl SendQueue {
    /// A kernel consumer's queue, or else a ring for `caps`, which are raised to what it really offers.
    pub(crate) fn new(caps: &mut QpCaps, kernel: Option<KernelWq<SendWr>>) -> Result<Self> {
        let entries = match kernel {
            Some(queue) => Entries::Kernel(queue),
            None => {
                // SGEs and inline data share one space.
                let data = user::sge_bytes(caps.max_send_sge).max(caps.max_inline as usize);
                caps.max_inline = data as u32;
                let sges = data.checked_div(user::sge_bytes(1)).unwrap_or(0) as u32;
                caps.max_send_sge = sges.min(MAX_SGE);
                let ring = Ring::new(
                    Role::Consumer,
                    caps.max_send_wr,
                    SEND_DATA.saturating_add(data),
                )?;
                caps.max_send_wr = ring.capacity();
                Entries::User(ring)
            }
        };
        Ok(Self {
            entries,
            begun: Fifo::new(),
            starved: false,
            empty_at: None,
        })
    }

    pub(crate) fn ring(&self) -> Option<&Ring> {
        match &self.entries {
            Entries::User(ring) => Some(ring),
            Entries::Kernel(_) => None,
        }
    }

    /// The request `index` places from the oldest, if it has been fetched.
    pub(crate) fn get(&self, index: u32) -> Option<&Wqe> {
        self.begun.get(index as usize)
    }

    /// How many requests have been posted and have not finished.
    pub(crate) fn len(&self) -> u32 {
        match &self.entries {
            Entries::User(ring) => ring.len(),
            Entries::Kernel(queue) => queue.waiting(),
        }
    }

    /// How many of those have been fetched.
    pub(crate) fn fetched(&self) -> u32 {
        self.begun.len() as u32
    }

    /// The producer index of a ring.
    pub(crate) fn producer(&self) -> Option<u32> {
        self.ring().map(|ring| ring.slot(ring.len()))
    }

    /// Makes a request that the transport has not seen into one that fails with `status`.
    pub(crate) fn fail(&mut self, index: u32, status: Status, why: Detail) {
        if let Some(wqe) = self.begun.get_mut(index as usize) {
            (wqe.request.operation, wqe.detail) = (Operation::Invalid(status), why);
        }
    }

    /// Tells a process whether slots may be kept from now on, and gives it those that have been.
    pub(crate) fn set_keeps_slots(&mut self, keeps: bool) {
        if let Entries::User(ring) = &mut self.entries {
            ring.publish(KEEPS_SLOTS, keeps.into());
            ring.advance(0);
        }
    }

    /// The transport's record of a request that has been fetched.
    #[inline]
    pub(crate) fn state(&mut self, index: u32) -> Option<&mut WqeState> {
        self.begun.get_mut(index as usize).map(|wqe| &mut wqe.state)
    }

    /// The request `index` places from the oldest, which is fetched, and shown to `on_new`, if it
    /// is the next one.
    #[inline(always)]
    pub(crate) fn fetch(
        &mut self,
        index: u32,
        caps: &QpCaps,
        is_datagram: bool,
        on_new: impl FnOnce(&Self, u32),
    ) -> Option<&Wqe> {
        if index as usize == self.begun.len() {
            match &self.entries {
                Entries::User(ring) if index >= ring.len() => {
                    self.empty_at = Some(ring.slot(index))
                }
                _ => drop(self.copy_next(index, caps, is_datagram, on_new)),
            }
        }
        self.get(index)
    }

    /// The producer index up to which the pass that is ending has answered the ring. If it did not
    /// reach the end it is waiting for something, and that will bring another pass.
    pub(crate) fn answered(&mut self) -> Option<u32> {
        (self.empty_at.take()).or_else(|| self.producer())
    }

    #[inline(never)]
    fn copy_next(
        &mut self,
        index: u32,
        caps: &QpCaps,
        is_datagram: bool,
        on_new: impl FnOnce(&Self, u32),
    ) -> Option<()> {
        // Each arm converts by itself, so that the compiler decodes an opcode only once.
        match &self.entries {
            Entries::User(ring) => {
                let posted = user::posted(ring.memory(), ring.entry(index), caps, is_datagram)?;
                self.begin(posted)
            }
            Entries::Kernel(queue) => self.begin(queue.request(index)?.into()),
        }?;
        on_new(self, index);
        Some(())
    }

    #[inline(always)]
    fn begin(&mut self, posted: Posted) -> Option<()> {
        let wqe = Wqe::from(posted);
        // While any request is under way, its completion will make room.
        self.starved = !self.begun.make_room(MAX_BEGUN) && self.begun.is_empty();
        self.begun.push(wqe).ok()
    }

    /// The buffers of the request at `index`. An inline one has none.
    #[inline]
    pub(crate) fn buffers<'a>(
        &'a self,
        index: u32,
        bh: &'a Bh,
    ) -> impl Iterator<Item = Buffer<'a>> {
        let count = match self.get(index).map(|wqe| wqe.payload) {
            Some(Payload::Buffers(count)) => count,
            _ => 0,
        };
        (0..count.into()).map_while(move |nth| self.buffer(index, nth, bh))
    }

    /// Buffer `nth` of the request at `index`.
    fn buffer<'a>(&'a self, index: u32, nth: u32, bh: &'a Bh) -> Option<Buffer<'a>> {
        match &self.entries {
            Entries::User(ring) => user::buffer(
                ring.memory(),
                ring.entry(index).wrapping_add(SEND_DATA),
                nth,
            ),
            Entries::Kernel(queue) => queue.buffer(index, nth, bh),
        }
    }

    /// The SRQ that the request at `index` names. Only a process has XRC QPs.
    pub(crate) fn srq_number(&self, index: u32) -> Option<u32> {
        let ring = self.ring()?;
        user::srq_number(ring.memory(), ring.entry(index))
    }

    /// Part of the inline data of the request at `index`.
    pub(crate) fn inline(&self, index: u32, offset: u32, len: u32) -> Option<Source<'_>> {
        let ring = self.ring()?;
        let start = ring.entry(index).wrapping_add(SEND_DATA);
        ring.memory()
            .span(start.wrapping_add(offset as usize), len as usize)
    }

    /// Removes the oldest request. A process gets its slot back, with those before it, if it `frees`.
    #[inline]
    pub(crate) fn finish(&mut self, completion: &Completion, frees: bool) -> Option<Finished> {
        let id = self.begun.pop()?.id;
        Some(match &mut self.entries {
            Entries::User(ring) => {
                match frees {
                    true => ring.advance(1),
                    false => ring.skip(),
                }
                Finished::ForProcess(id)
            }
            Entries::Kernel(queue) => Finished::ForKernel(queue.complete(completion)),
        })
    }

    pub(crate) fn clear(&mut self) {
        self.begun = Fifo::new();
        self.starved = false;
        match &mut self.entries {
            Entries::User(ring) => ring.discard(),
            Entries::Kernel(queue) => queue.clear(),
        }
        self.set_keeps_slots(false);
    }
}
