// SPDX-License-Identifier: GPL-2.0

//! Posting to a send ring.

use crate::abi::{DataInfo, DatagramArguments, SendHead, SEND_DATA_INFO};
use crate::error::{Error, Result};
use crate::operation::{Operation, Setters};
use crate::ring::{sge_bytes, Memory, RawRing, Ring, Sge, Words, STATE_READY_TO_SEND};
use core::mem::offset_of;

const LENGTH: usize = SEND_DATA_INFO + offset_of!(DataInfo, length);
const SGE_COUNT: usize = SEND_DATA_INFO + offset_of!(DataInfo, sge_count);
const DATA: usize = SEND_DATA_INFO + size_of::<DataInfo>();

/// `IBV_SEND_INLINE`.
const INLINE: u32 = 1 << 3;

/// The destination of a UD request.
#[derive(Clone, Copy)]
pub struct UdAddress {
    /// The number of an address handle, from `roxidedv_get_ah_number`.
    pub ah: u32,
    /// The peer's QP number.
    pub qp: u32,
    /// That QP's Q_Key.
    pub qkey: u32,
}

/// The newest request of a batch, which the setters change.
#[derive(Clone, Copy)]
struct Wqe {
    index: u32,
    flags: u32,
    setters: Setters,
}

/// A QP's send ring.
///
/// Requests are built in a batch, as with `ibv_wr_*`: [`push`](Self::push) adds one, and the
/// setters give it its data and address. [`commit`](Self::commit) posts the whole batch or, if any
/// step failed, none of it. A setter is ignored by an operation that has no use for it.
///
/// # Examples
///
/// ```
/// use core::iter::once;
/// use roxidedv::{Error, Operation, RemoteAddress, SendQueue, Sge};
///
/// # use core::sync::atomic::AtomicU32;
/// # let mut words = [0; 512];
/// # words[..3].copy_from_slice(&[8, 3, 3]); // The entry size, index mask and QP state.
/// # let memory = words.map(AtomicU32::new);
/// # let mut sq = SendQueue::new(&memory, 1, 16)?;
/// const IBV_SEND_SIGNALED: u32 = 1 << 1;
/// let source = Sge { address: 0x1000, length: 4096, key: 0x11 };
/// let target = RemoteAddress { address: 0x8000, key: 0x22 };
///
/// // Write a page, and then tell the peer.
/// sq.push(1, 0, Operation::Write(target)).sges(once(source));
/// sq.push(2, IBV_SEND_SIGNALED, Operation::Send).inline(once(&b"written"[..]));
/// assert_eq!(sq.commit(), Ok(2));
///
/// // A READ cannot be inline, so nothing is posted.
/// sq.push(3, 0, Operation::Read(target)).inline(once(&[0; 8][..]));
/// assert_eq!(sq.commit(), Err(Error::Malformed));
/// # Ok::<(), Error>(())
/// ```
pub struct SendQueue<M> {
    ring: Ring<M>,
    max_sge: u32,
    max_inline: u32,
    batch_size: u32,
    /// This holds the batch's first error instead, if there has been one.
    newest: Result<Option<Wqe>>,
}

impl<M: Memory> SendQueue<M> {
    /// Opens the ring in `memory`, whose QP has these capabilities.
    pub fn new(memory: M, max_sge: u32, max_inline: u32) -> Result<Self> {
        // An atomic write puts its eight bytes there whatever the capabilities are.
        let data = sge_bytes(max_sge).max(max_inline as usize).max(8);
        Ok(Self {
            ring: Ring::new(memory, DATA.saturating_add(data))?,
            max_sge,
            max_inline,
            batch_size: 0,
            newest: Ok(None),
        })
    }

    /// The most bytes of inline data that a request may have.
    pub fn max_inline(&self) -> u32 {
        self.max_inline
    }

    /// Whether strict mode is keeping the slots of requests that have had no completion after them.
    pub fn keeps_slots(&self) -> bool {
        self.ring.keeps_slots()
    }

    /// The ring's addresses and limits.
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
        let index = self
            .newest
            .and_then(|_| self.ring.free_index(self.batch_size));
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
            self.batch_size += 1;
            Some(Wqe {
                index,
                flags,
                setters: operation.setters(),
            })
        });
        self
    }

    /// Runs `change` on the newest request, and fails the batch if that fails or there is none.
    #[inline]
    fn apply_setter(&mut self, change: impl FnOnce(Words<'_>, Wqe) -> Result) -> &mut Self {
        let result = self.newest.and_then(|wqe| {
            let wqe = wqe.ok_or(Error::Malformed)?;
            match wqe.setters {
                Setters::None => Ok(()),
                _ => change(self.ring.slot(wqe.index), wqe),
            }
        });
        if let Err(error) = result {
            self.fail(error);
        }
        self
    }

    /// Gives the newest request its scatter/gather list.
    #[inline]
    pub fn sges(&mut self, sges: impl ExactSizeIterator<Item = Sge>) -> &mut Self {
        let max_sge = self.max_sge;
        self.apply_setter(|slot, wqe| {
            if sges.len() > max_sge as usize {
                return Err(Error::TooMuchData);
            }
            slot.write(offset_of!(SendHead, flags), &wqe.flags);
            slot.write(SGE_COUNT, &(sges.len() as u32));
            slot.write_sges(DATA, sges);
            Ok(())
        })
    }

    /// Copies `pieces`, one after another, into the newest request.
    pub fn inline<'a>(&mut self, pieces: impl Iterator<Item = &'a [u8]>) -> &mut Self {
        let max_inline = self.max_inline as usize;
        self.apply_setter(|slot, wqe| {
            if wqe.setters == Setters::Sges {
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
            slot.write(offset_of!(SendHead, flags), &(wqe.flags | INLINE));
            slot.write(LENGTH, &(length as u32));
            Ok(())
        })
    }

    /// Addresses the newest request, on a UD QP.
    #[inline]
    pub fn ud_address(&mut self, UdAddress { ah, qp, qkey }: UdAddress) -> &mut Self {
        self.apply_setter(|slot, wqe| {
            if wqe.setters == Setters::DataAndAddress {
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

    /// Names the peer's SRQ that the newest request is for, on an XRC send QP.
    #[inline]
    pub fn xrc_srq(&mut self, number: u32) -> &mut Self {
        match self.newest {
            Ok(Some(wqe)) => {
                (self.ring.slot(wqe.index)).write(offset_of!(SendHead, srq_number), &number)
            }
            _ => self.fail(Error::Malformed),
        }
        self
    }

    /// Makes the batch fail, unless it already has.
    pub fn fail(&mut self, error: Error) {
        self.newest = self.newest.and(Err(error));
    }

    /// Discards the batch.
    pub fn abort(&mut self) {
        (self.batch_size, self.newest) = (0, Ok(None));
    }

    /// Posts the batch, and returns the number of requests in it. Unless the QP has a memory
    /// doorbell, they start only at the next `POST_SEND` command.
    #[inline]
    pub fn commit(&mut self) -> Result<u32> {
        let (count, newest) = (self.batch_size, self.newest);
        self.abort();
        if let Some(wqe) = newest? {
            if self.ring.qp_state() < STATE_READY_TO_SEND {
                return Err(Error::NotReady);
            }
            self.ring.post_through(wqe.index);
        }
        Ok(count)
    }
}
