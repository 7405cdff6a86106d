// SPDX-License-Identifier: GPL-2.0

//! Posting to a receive ring.

use crate::abi::{DataInfo, RECEIVE_DATA_INFO};
use crate::error::{Error, Result};
use crate::ring::{sge_bytes, Memory, RawRing, Ring, Sge, STATE_ERROR, STATE_RESET};
use core::mem::offset_of;
use core::sync::atomic::{fence, Ordering::SeqCst};

const SGE_COUNT: usize = RECEIVE_DATA_INFO + offset_of!(DataInfo, sge_count);
const DATA: usize = RECEIVE_DATA_INFO + size_of::<DataInfo>();

/// The receive ring of a QP or of an SRQ.
///
/// # Examples
///
/// ```
/// use core::iter::once;
/// use roxidedv::{Error, ReceiveQueue, Sge};
///
/// # use core::sync::atomic::AtomicU32;
/// # let mut words = [0; 512];
/// # words[..3].copy_from_slice(&[6, 3, 1]); // The entry size, index mask and QP state.
/// # let memory = words.map(AtomicU32::new);
/// # let mut rq = ReceiveQueue::new(&memory, 1)?;
/// let page = |nth: u64| Sge { address: 0x1000 * nth, length: 0x1000, key: 0x11 };
///
/// // One slot always stays empty.
/// let room = u64::from(rq.raw().slots) - 1;
/// for id in 0..room {
///     rq.post(id, once(page(id)))?;
/// }
/// assert_eq!(rq.post(room, once(page(room))), Err(Error::Full));
/// # Ok::<(), Error>(())
/// ```
pub struct ReceiveQueue<M> {
    ring: Ring<M>,
    max_sge: u32,
    /// Whether the header holds a QP's state, which that of an SRQ does not.
    has_state: bool,
}

impl<M: Memory> ReceiveQueue<M> {
    /// Opens the receive ring of a QP.
    pub fn new(memory: M, max_sge: u32) -> Result<Self> {
        Ok(Self {
            ring: Ring::new(memory, DATA.saturating_add(sge_bytes(max_sge)))?,
            max_sge,
            has_state: true,
        })
    }

    /// Opens the ring of an SRQ.
    pub fn shared(memory: M, max_sge: u32) -> Result<Self> {
        Ok(Self {
            has_state: false,
            ..Self::new(memory, max_sge)?
        })
    }

    /// The ring's addresses and limits.
    pub fn raw(&self) -> RawRing {
        RawRing {
            max_sge: self.max_sge,
            ..self.ring.raw()
        }
    }

    /// Posts one receive.
    #[inline]
    pub fn post(&mut self, id: u64, sges: impl ExactSizeIterator<Item = Sge>) -> Result {
        if self.has_state && self.ring.qp_state() == STATE_RESET {
            return Err(Error::NotReady);
        }
        if sges.len() > self.max_sge as usize {
            return Err(Error::TooMuchData);
        }
        let index = self.ring.free_index(0)?;
        let slot = self.ring.slot(index);
        slot.write(0, &id);
        slot.write(SGE_COUNT, &(sges.len() as u32));
        slot.write_sges(DATA, sges);
        self.ring.post_through(index);
        Ok(())
    }

    /// Whether the QP is in the error state, in which posted receives are flushed only at its next
    /// doorbell.
    pub fn needs_flush(&self) -> bool {
        // Either this sees the error state, or the flush that follows entering it sees the
        // receives.
        fence(SeqCst);
        self.ring.qp_state() == STATE_ERROR
    }
}
