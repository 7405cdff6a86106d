// SPDX-License-Identifier: GPL-2.0

//! The trace events for a QP's requests, packets and completions.

use super::pair::QueuePair;
use crate::wq::{Finished, Wqe};
use ibcore::wq::Completion;
use softrdma::trace::{self, PacketIn, PacketOut};

/// Calls `record` with the destination QP, opcode, PSN and length of each packet in a buffer.
fn for_each_packet(payload: &[u8], segment: usize, record: impl Fn(u32, u8, u32, u32)) {
    let mut rest = payload;
    while let Some(&[opcode, _, _, _, _, a, b, c, _, x, y, z]) = rest.first_chunk() {
        let length = segment.max(1).min(rest.len());
        let [destination, psn] = [[0, a, b, c], [0, x, y, z]].map(u32::from_be_bytes);
        record(destination, opcode, psn, length as u32);
        rest = rest.get(length..).unwrap_or_default();
    }
}

impl QueuePair {
    #[cold]
    pub(super) fn trace_post(&self, event: trace::Post, wqe: Option<&Wqe>) {
        let Some(wqe) = wqe else { return };
        let (link, number, opcode) = (&self.port().link, self.number.get(), wqe.opcode.into());
        let name = rules::request_name(opcode);
        event.record(link, number, wqe.id, opcode, name, wqe.request.length);
    }

    #[cold]
    pub(super) fn trace_completion(
        &self,
        event: trace::Completion,
        finished: &Finished,
        completion: &Completion,
    ) {
        let id = match *finished {
            Finished::ForProcess(id) => id,
            Finished::ForKernel(_) => 0,
        };
        let (link, number) = (&self.port().link, self.number.get());
        let (opcode, status) = (completion.opcode.0, completion.status.0);
        let name = rules::status_name(status);
        event.record(link, number, id, opcode, status, name, completion.length);
    }

    #[cold]
    pub(super) fn trace_out(&self, event: PacketOut, payload: &[u8], segment: usize) {
        for_each_packet(payload, segment, |to, opcode, psn, length| {
            let name = rules::packet_name(opcode);
            event.record(
                &self.port().link,
                self.number.get(),
                to,
                opcode,
                name,
                psn,
                length,
            );
        });
    }

    #[cold]
    pub(super) fn trace_in(&self, event: PacketIn, payload: &[u8], segment: usize) {
        for_each_packet(payload, segment, |to, opcode, psn, length| {
            let name = rules::packet_name(opcode);
            event.record(
                &self.port().link,
                self.number.get(),
                to,
                opcode,
                name,
                psn,
                length,
            );
        });
    }
}
