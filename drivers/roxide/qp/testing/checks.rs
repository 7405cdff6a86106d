// SPDX-License-Identifier: GPL-2.0

//! The mistakes that show in a process's request or its buffers. A false alarm is worse than a miss, so
//! each check leaves out what a correct program might do.

use crate::qp::failure::range_of;
use crate::qp::host::QpHost;
use crate::qp::log::Topic;
use crate::qp::test_state::Admitted;
use crate::wq::{Payload, Wqe};
use kernel::fmt::Arguments;
use kernel::prelude::*;
use kext::fifo::Fifo;
use roce::wire::{Reth, Source};
use roce::Operation;

/// How much of each end of a buffer is summed. All of a long one would stall the CPU.
const SUMMED_BYTES: u32 = 4096;

/// A WRITE of a word or less is often of a counter, whose later values would do as well.
const LONGEST_COUNTER: u32 = 8;

/// Whether the device reads the request's buffers.
fn has_source(wqe: &Wqe) -> bool {
    use Operation::*;
    matches!(wqe.payload, Payload::Buffers(_))
        && matches!(
            wqe.request.operation,
            Send(_) | Datagram { .. } | Write { .. }
        )
}

fn overlap(a: Reth, b: Reth) -> bool {
    let end = |range: Reth| range.address.saturating_add(range.length.into());
    a.key == b.key && a.address.max(b.address) < end(a).min(end(b))
}

impl QpHost<'_, '_> {
    /// A checksum of what the request at `index` is to send, if the program must leave that alone.
    pub(super) fn sum(&mut self, index: u32, wqe: &Wqe) -> Option<u32> {
        let length = wqe.request.length;
        let is_counter =
            length <= LONGEST_COUNTER && matches!(wqe.request.operation, Operation::Write { .. });
        (has_source(wqe) && !is_counter).then_some(())?;
        let head = length.min(SUMMED_BYTES);
        let tail = length.saturating_sub(head).min(SUMMED_BYTES);
        let (mut sum, mut room) = (0, [0; 128]);
        for (offset, length) in [(0, head), (length.saturating_sub(tail), tail)] {
            let add = |mut piece: kext::mem::Source<'_>| {
                while !piece.is_empty() {
                    sum = kext::system::crc32(sum, piece.read_into(&mut room));
                }
            };
            (self.gather(Source::Request { index, offset }, 0, length, add)).ok()?;
        }
        Some(sum)
    }

    /// Reports a request whose data is no longer what gave `sum`.
    pub(super) fn check_unchanged(&mut self, index: u32, sum: u32) {
        let Some(wqe) = self.resources.sends.get(index).copied() else {
            return;
        };
        if self.sum(index, &wqe).is_some_and(|now| now != sum) {
            self.report_misuse(Topic::ChangedBuffer, fmt!(
                "the buffer of {wqe} was changed before the device had read it: wait for its completion, or post it with IBV_SEND_INLINE"
            ));
        }
    }

    /// Where the response to the request at `index` goes.
    pub(super) fn sink(&self, index: u32, wqe: &Wqe) -> Option<Reth> {
        let first = self.resources.sends.buffers(index, self.bh).next();
        range_of(first.filter(|_| wqe.request.expects_reply())?)
    }

    /// Reports a request that would send what one of the `earlier` has yet to receive.
    pub(super) fn check_fence(&mut self, earlier: &Fifo<Admitted>, index: u32, wqe: &Wqe) {
        let sends = &self.resources.sends;
        if !has_source(wqe) || wqe.request.fence {
            return;
        }
        let sources = || sends.buffers(index, self.bh).filter_map(range_of);
        let is_sent = |sink| sources().any(|source| overlap(source, sink));
        for nth in (0..index).rev() {
            let Some((admitted, &read)) = earlier.get(nth as usize).zip(sends.get(nth)) else {
                return;
            };
            if admitted.sink.is_some_and(is_sent) {
                return self.report_misuse(Topic::MissingFence, fmt!(
                    "{wqe} sends from the buffer that {read} has yet to fill: set IBV_SEND_FENCE on it, or wait for that completion"
                ));
            }
            if read.request.fence {
                return;
            }
        }
    }

    /// Reports a buffer of the request at `index` that the process has unmapped.
    pub(super) fn check_mapped(&mut self, index: u32, wqe: &Wqe) {
        let (mut access, sends, _) = self.parts();
        let mut ranges = sends.buffers(index, access.bh).filter_map(range_of);
        let unmapped = ranges.find(|range| access.is_unmapped(*range));
        drop(ranges);
        if let Some(range) = unmapped {
            self.report_unmapped(fmt!("{wqe}"), range);
        }
    }

    /// Reports the first `length` bytes of the receive that the QP holds, if the process has unmapped any.
    pub(in crate::qp) fn check_receive_mapped(&mut self, mut length: u32) {
        let (id, bh) = (self.resources.receive.id(), self.bh);
        let (mut access, receive) = self.receive_parts();
        let mut used = receive.buffers(bh).filter_map(range_of).map(|range| {
            let part = range.length.min(length);
            length = length.saturating_sub(part);
            Reth {
                length: part,
                ..range
            }
        });
        let unmapped = used.find(|range| access.is_unmapped(*range));
        drop(used);
        if let Some(range) = unmapped {
            self.report_unmapped(fmt!("wr_id {id:#x} (receive)"), range);
        }
    }

    pub(super) fn report_unmapped(&mut self, user: Arguments<'_>, range: Reth) {
        let Reth {
            address,
            key,
            length,
        } = range;
        self.report_misuse(Topic::Unmapped, fmt!(
            "{user} uses {length} bytes at {address:#x} that were unmapped after key {:#x} was registered, and so gets the old pages: deregister before munmap or free, and register anew",
            key.0
        ));
    }
}
