// SPDX-License-Identifier: GPL-2.0

//! The rules by which packets share one buffer for UDP segmentation offload (GSO).
//!
//! The kernel cuts such a buffer at every `gso_size` bytes (`__udp_gso_segment` in
//! `net/ipv4/udp_offload.c`). So its packets must be of one length, except that the last may be
//! shorter.

use crate::wire::PacketRun;
use crate::wqe::Queues;

/// The most that one buffer can hold. A batch takes its first packet however low these are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GsoLimits {
    /// The number of packets.
    pub packets: u32,
    /// Their total length, each from its BTH to its ICRC.
    pub bytes: usize,
}

impl GsoLimits {
    /// The limits with no offload, under which each packet has its own buffer.
    pub const ONE_PACKET: Self = Self {
        packets: 1,
        bytes: 0,
    };
}

/// The packets that will leave in one buffer: runs of consecutive requests, or of one or two replies.
///
/// A batch holds no payload. Of requests it keeps only the first run and a count, and makes the
/// other runs again from their WQEs, so its size does not depend on how many it has.
#[derive(Clone, Copy, Debug, Default)]
pub struct GsoBatch {
    first: Option<PacketRun>,
    /// The second run, if it is a reply. Replies have no WQE to be made from.
    second_reply: Option<PacketRun>,
    runs: u32,
    packets: u32,
    segment: usize,
    bytes: usize,
    /// Whether only part of the last run is in the batch.
    is_cut: bool,
    /// Whether a packet that will lead to an ACK is about to follow the batch.
    is_followed: bool,
}

impl GsoBatch {
    /// Adds as many packets from the front of `run` as the size rules and `limits` allow.
    #[inline(always)]
    pub fn add(&mut self, run: &PacketRun, limits: GsoLimits) {
        if self.packets == 0 || run.count != 1 || run.header.kind.is_response() {
            return self.add_any(run, limits);
        }
        // Small requests come by the dozen, and each is only counted.
        let length = run.wire_len(0);
        let bytes = self.bytes.wrapping_add(length);
        let fits = length <= self.segment && self.packets < limits.packets && bytes <= limits.bytes;
        if fits && !self.is_closed() {
            self.count_run(1, bytes);
        }
    }

    #[inline]
    fn add_any(&mut self, run: &PacketRun, limits: GsoLimits) {
        let mut length = run.wire_len(0);
        let (mut taken, mut bytes) = (0u32, self.bytes);
        if self.first.is_none() {
            (taken, bytes, self.segment) = (1, length, length);
        } else if self.is_closed() {
            return;
        }
        let limit = (run.count).min(limits.packets.saturating_sub(self.packets));
        while taken < limit {
            if taken != 0 {
                length = run.wire_len(taken);
            }
            let room = limits.bytes.saturating_sub(bytes);
            if length > self.segment.min(room) {
                break;
            }
            // All packets between a run's first and last are of one length, so take them at once.
            let mut alike = 1;
            if taken != 0 && length == self.segment {
                let before_last = limit.wrapping_sub(taken).wrapping_sub(1) as usize;
                alike = before_last
                    .min(room.checked_div(length).unwrap_or(0))
                    .max(1);
            }
            taken = taken.wrapping_add(alike as u32);
            bytes = bytes.wrapping_add(length.wrapping_mul(alike));
            if length < self.segment {
                break;
            }
        }
        self.append(run, taken, bytes.wrapping_sub(self.bytes));
    }

    /// The first run, cut to the packets that are in the batch. Only an empty batch has none.
    #[inline]
    pub fn first(&self) -> Option<&PacketRun> {
        self.first.as_ref()
    }

    /// The number of packets.
    #[inline]
    pub fn packets(&self) -> u32 {
        self.packets
    }

    /// The length of every packet but the last, from its BTH to its ICRC. This is the `gso_size`.
    #[inline]
    pub fn segment(&self) -> usize {
        self.segment
    }

    /// The length of all the packets.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Calls `visit` with each run in order, cut to the packets that are in the batch, and stops at
    /// the first error. `host` must be the one that the batch was pushed to.
    #[inline(always)]
    pub fn try_for_each_run<H: Queues, E>(
        &self,
        host: &mut H,
        mut visit: impl FnMut(&mut H, &PacketRun) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(first) = &self.first else {
            return Ok(());
        };
        visit(host, first)?;
        if self.runs == 1 {
            return Ok(());
        }
        if let Some(reply) = &self.second_reply {
            return visit(host, reply);
        }
        let mut run = *first;
        let mut left = self.packets.saturating_sub(run.count);
        while left != 0 {
            let Some(request) = host.request(run.index.wrapping_add(1)) else {
                break;
            };
            run.load_next(&request, left);
            run.name_srq(|index| host.srq_number(index));
            left = left.saturating_sub(run.count);
            run.is_followed = self.is_followed || (left == 0 && self.is_cut);
            visit(host, &run)?;
        }
        Ok(())
    }

    /// Returns a batch of only the first packet, for when a larger buffer cannot be allocated.
    #[cold]
    pub fn first_packet(&self) -> Self {
        let mut batch = Self::default();
        if let Some(first) = &self.first {
            batch.add(first, GsoLimits::ONE_PACKET);
        }
        batch
    }

    /// Returns a batch of only the first run.
    #[cold]
    pub(crate) fn first_run(&self) -> Self {
        let mut batch = Self::default();
        if let Some(first) = &self.first {
            batch.append(first, first.count, first.wire_bytes());
        }
        batch
    }

    #[inline]
    pub(crate) fn runs(&self) -> u32 {
        self.runs
    }

    /// Lets the requests in the batch leave AckReq to a packet that is about to follow.
    ///
    /// Without this, every message in the batch sets AckReq, and not just the last. The host may
    /// send only the front of a batch, and that must lead to an ACK too.
    #[inline]
    pub(crate) fn set_followed(&mut self) {
        self.is_followed = true;
        if let Some(first) = &mut self.first {
            first.is_followed = true;
        }
    }

    #[inline]
    pub(crate) fn is_followed(&self) -> bool {
        self.is_followed
    }

    /// Whether no packet can be added, whatever its length.
    #[inline]
    pub(crate) fn is_closed(&self) -> bool {
        self.is_cut
            || self.second_reply.is_some()
            || self.bytes != self.segment.wrapping_mul(self.packets as usize)
    }

    /// Adds the first `packets` of `run`, which are `bytes` long, with no regard to the size rules.
    #[inline(always)]
    pub(crate) fn append(&mut self, run: &PacketRun, packets: u32, bytes: usize) {
        if packets == 0 {
            return;
        }
        self.is_cut = packets < run.count;
        let part = || PacketRun {
            count: packets,
            // The rest of the run is next to be sent.
            is_followed: run.is_followed || packets < run.count,
            ..*run
        };
        if self.first.is_none() {
            self.first = Some(part());
            if self.segment == 0 {
                self.segment = run.wire_len(0);
            }
        } else if run.header.kind.is_response() {
            self.second_reply = Some(part());
        }
        self.count_run(packets, self.bytes.wrapping_add(bytes));
    }

    /// Counts one more run, of `packets`, which makes the batch `bytes` long.
    #[inline(always)]
    fn count_run(&mut self, packets: u32, bytes: usize) {
        self.runs = self.runs.wrapping_add(1);
        self.packets = self.packets.wrapping_add(packets);
        self.bytes = bytes;
    }
}
