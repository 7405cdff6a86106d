// SPDX-License-Identifier: GPL-2.0

//! Takes the packets from the middle of a message, which differ only in their PSNs, as one.

use super::header::{Packet, ACK_REQUEST};
use super::{Position, BTH_LEN};
use crate::{Data, Psn};

/// Pieces of one length, at even steps through a buffer.
#[derive(Clone, Copy, Debug)]
pub struct Spaced<'a> {
    /// From the start of the first piece.
    bytes: &'a [u8],
    piece: u32,
    step: u32,
    count: u32,
}

impl Spaced<'_> {
    #[inline]
    pub(crate) fn length(&self) -> u32 {
        self.piece.wrapping_mul(self.count)
    }
}

impl<'a> Iterator for Spaced<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        self.count = self.count.checked_sub(1)?;
        let piece = self.bytes.get(..self.piece as usize);
        self.bytes = self.bytes.get(self.step as usize..).unwrap_or_default();
        piece
    }
}

impl<'a> Packet<'a> {
    /// Makes it stand for the packets after it too, up to `limit` in all, for as long as they only
    /// carry its message on. `buffer` starts with it and has a packet every `segment` bytes. Use this
    /// only if [`crate::Qp::is_next`].
    #[inline]
    pub fn extend(&mut self, buffer: &'a [u8], segment: usize, limit: u32) -> Option<()> {
        (self.header.position == Position::Middle).then_some(())?;
        let common = buffer.first_chunk::<8>()?;
        let (mut count, mut rest) = (1, buffer.get(segment..)?);
        while let Some((next, after)) = rest.split_at_checked(segment).filter(|_| count < limit) {
            let (start, sequence) = next.split_first_chunk()?;
            let sequence = u32::from_be_bytes(*sequence.first_chunk()?);
            if start != common || Psn::new(sequence) != self.header.psn.plus(count) {
                break;
            }
            self.header.ack_request |= sequence & ACK_REQUEST != 0;
            (count, rest) = (count.wrapping_add(1), after);
        }
        let spaced = Spaced {
            bytes: buffer.get(BTH_LEN..)?,
            piece: self.payload.len() as u32,
            step: segment as u32,
            count,
        };
        self.several = Some((count, Data::Spaced(spaced)));
        Some(())
    }
}
