// SPDX-License-Identifier: GPL-2.0

//! Posting to a receive ring.

use crate::abi::{DataInfo, RECEIVE_DATA_INFO};
use crate::ring::{sge_bytes, Ring, STATE_ERROR, STATE_RESET};
use crate::{Buffer, Error, Memory, RawRing, Result};
use core::mem::offset_of;
use core::sync::atomic::{fence, Ordering::SeqCst};

const SGE_COUNT: usize = RECEIVE_DATA_INFO + offset_of!(DataInfo, sge_count);
const DATA: usize = RECEIVE_DATA_INFO + size_of::<DataInfo>();

/// The receive ring of a QP or of an SRQ.
pub struct ReceiveQueue<M> {
    ring: Ring<M>,
    max_sge: u32,
    has_state: bool,
}

impl<M: Memory> ReceiveQueue<M> {
    /// A QP's own queue.
    pub fn new(memory: M, max_sge: u32) -> Result<Self> {
        Ok(Self {
            ring: Ring::new(memory, DATA.saturating_add(sge_bytes(max_sge)))?,
            max_sge,
            has_state: true,
        })
    }

    /// An SRQ.
    pub fn shared(memory: M, max_sge: u32) -> Result<Self> {
        Ok(Self {
            has_state: false,
            ..Self::new(memory, max_sge)?
        })
    }

    /// Its addresses and limits.
    pub fn raw(&self) -> RawRing {
        RawRing {
            max_sge: self.max_sge,
            ..self.ring.raw()
        }
    }

    /// Posts one receive.
    #[inline]
    pub fn post(&mut self, id: u64, buffers: impl ExactSizeIterator<Item = Buffer>) -> Result {
        if self.has_state && self.ring.qp_state() == STATE_RESET {
            return Err(Error::NotReady);
        }
        if buffers.len() > self.max_sge as usize {
            return Err(Error::TooMuchData);
        }
        let index = self.ring.free_index(0)?;
        let slot = self.ring.slot(index);
        slot.write(0, &id);
        slot.write(SGE_COUNT, &(buffers.len() as u32));
        slot.write_buffers(DATA, buffers);
        self.ring.post_through(index);
        Ok(())
    }

    /// Whether what has been posted may need the QP's doorbell, to be flushed.
    pub fn needs_flush(&self) -> bool {
        // Either this sees the error state, or the flush that follows entering it sees the receives.
        fence(SeqCst);
        self.ring.qp_state() == STATE_ERROR
    }
}
