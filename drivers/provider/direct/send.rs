// SPDX-License-Identifier: GPL-2.0

//! Posting to a send ring.

use crate::abi::{DataInfo, DatagramArguments, SendHead, SEND_DATA_INFO};
use crate::operation::Takes;
use crate::ring::{sge_bytes, Ring, Words, STATE_READY_TO_SEND};
use crate::{Buffer, Error, Memory, Operation, RawRing, Result};
use core::mem::offset_of;

const LENGTH: usize = SEND_DATA_INFO + offset_of!(DataInfo, length);
const SGE_COUNT: usize = SEND_DATA_INFO + offset_of!(DataInfo, sge_count);
const DATA: usize = SEND_DATA_INFO + size_of::<DataInfo>();

/// `IBV_SEND_INLINE`.
const INLINE: u32 = 1 << 3;

/// Where a datagram goes.
#[derive(Clone, Copy)]
pub struct Destination {
    /// The number of an address handle.
    pub ah: u32,
    /// The peer's QP number.
    pub qp: u32,
    /// That QP's Q_Key.
    pub qkey: u32,
}

/// The newest request of a batch.
#[derive(Clone, Copy)]
struct Draft {
    index: u32,
    flags: u32,
    takes: Takes,
}

/// A QP's send ring. Requests are built in a batch, which [`commit`](Self::commit) posts whole or,
/// if any step failed, not at all. A setter is ignored by an operation that has no use for it.
pub struct SendQueue<M> {
    ring: Ring<M>,
    max_sge: u32,
    max_inline: u32,
    drafted: u32,
    /// Holds the batch's first error, if there has been one.
    newest: Result<Option<Draft>>,
}

impl<M: Memory> SendQueue<M> {
    /// The queue in `memory`, whose QP has these capabilities.
    pub fn new(memory: M, max_sge: u32, max_inline: u32) -> Result<Self> {
        // An atomic write puts its eight bytes there whatever the capabilities are.
        let data = sge_bytes(max_sge).max(max_inline as usize).max(8);
        Ok(Self {
            ring: Ring::new(memory, DATA.saturating_add(data))?,
            max_sge,
            max_inline,
            drafted: 0,
            newest: Ok(None),
        })
    }

    /// Its addresses and limits.
    pub fn raw(&self) -> RawRing {
        RawRing {
            max_sge: self.max_sge,
            max_inline: self.max_inline,
            ..self.ring.raw()
        }
    }

    /// Adds a request, with no data yet. `flags` are `IBV_SEND_*`; the setters decide `INLINE`.
    #[inline(always)]
    pub fn push(&mut self, id: u64, flags: u32, operation: Operation) -> &mut Self {
        let index = self.newest.and_then(|_| self.ring.free_index(self.drafted));
        self.newest = index.map(|index| {
            let (slot, flags) = (self.ring.slot(index), flags & !INLINE);
            let length = match operation {
                Operation::Flush { length, .. } => length,
                Operation::AtomicWrite(_, bytes) => {
                    slot.write(DATA, &bytes);
                    bytes.len() as u32
                }
                _ => 0,
            };
            slot.write(0, &operation.head(id, flags));
            slot.write(LENGTH, &length);
            slot.write(SGE_COUNT, &0u32);
            self.drafted += 1;
            Some(Draft {
                index,
                flags,
                takes: operation.takes(),
            })
        });
        self
    }

    #[inline]
    fn amend(&mut self, change: impl FnOnce(Words<'_>, Draft) -> Result) -> &mut Self {
        let result = self.newest.and_then(|draft| {
            let draft = draft.ok_or(Error::Malformed)?;
            match draft.takes {
                Takes::Nothing => Ok(()),
                _ => change(self.ring.slot(draft.index), draft),
            }
        });
        if let Err(error) = result {
            self.fail(error);
        }
        self
    }

    /// Gives the newest request its buffers.
    #[inline]
    pub fn buffers(&mut self, buffers: impl ExactSizeIterator<Item = Buffer>) -> &mut Self {
        let max_sge = self.max_sge;
        self.amend(|slot, draft| {
            if buffers.len() > max_sge as usize {
                return Err(Error::TooMuchData);
            }
            slot.write(offset_of!(SendHead, flags), &draft.flags);
            slot.write(SGE_COUNT, &(buffers.len() as u32));
            slot.write_buffers(DATA, buffers);
            Ok(())
        })
    }

    /// Copies `pieces`, one after another, into the newest request.
    pub fn inline<'a>(&mut self, pieces: impl Iterator<Item = &'a [u8]>) -> &mut Self {
        let max_inline = self.max_inline as usize;
        self.amend(|slot, draft| {
            if draft.takes == Takes::Buffers {
                return Err(Error::Malformed);
            }
            let mut length = 0;
            for piece in pieces {
                if piece.len() > max_inline - length {
                    return Err(Error::TooMuchData);
                }
                slot.write_bytes(DATA + length, piece);
                length += piece.len();
            }
            slot.write(offset_of!(SendHead, flags), &(draft.flags | INLINE));
            slot.write(LENGTH, &(length as u32));
            Ok(())
        })
    }

    /// Addresses the newest request, on a UD QP.
    #[inline]
    pub fn destination(&mut self, Destination { ah, qp, qkey }: Destination) -> &mut Self {
        self.amend(|slot, draft| {
            if draft.takes == Takes::Message {
                let arguments = DatagramArguments {
                    qp,
                    qkey,
                    reserved: 0,
                    ah,
                };
                slot.write(offset_of!(SendHead, arguments), &arguments);
            }
            Ok(())
        })
    }

    /// Makes the batch fail, unless it already has.
    pub fn fail(&mut self, error: Error) {
        self.newest = self.newest.and(Err(error));
    }

    /// Forgets the batch.
    pub fn abort(&mut self) {
        (self.drafted, self.newest) = (0, Ok(None));
    }

    /// Posts the batch, and says how many requests it had. They start by this alone only if the QP
    /// has a memory doorbell.
    #[inline]
    pub fn commit(&mut self) -> Result<u32> {
        let (count, newest) = (self.drafted, self.newest);
        self.abort();
        if let Some(draft) = newest? {
            if self.ring.qp_state() < STATE_READY_TO_SEND {
                return Err(Error::NotReady);
            }
            self.ring.post_through(draft.index);
        }
        Ok(count)
    }
}
