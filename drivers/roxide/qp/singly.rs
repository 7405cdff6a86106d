// SPDX-License-Identifier: GPL-2.0

//! Sends each packet of a batch in a buffer of its own, for a route that cannot segment. To split a
//! large buffer, the stack would allocate, clear and fill as many.

use super::host::QpHost;
use kext::mem::Source;
use roce::host::GsoBatch;
use roce::wire::icrc::Icrc;
use roce::wire::{Outgoing, PacketRun};
use roce::TxError;
use softrdma::Path;

/// What goes on from one packet to the next.
struct Series<F> {
    icrc: Icrc<F>,
    /// The IP and UDP headers of the first packet, which `icrc` needs for all.
    first: [u8; 48],
    sent: u32,
}

#[inline(never)]
fn any_packet(run: &PacketRun, index: u32) -> Option<Outgoing> {
    run.packet(index)
}

impl QpHost<'_, '_> {
    /// Returns how many packets were sent before one could not be.
    #[inline(never)]
    pub(super) fn send_singly(&mut self, path: &Path, batch: &GsoBatch) -> Result<u32, TxError> {
        let mut series = Series {
            icrc: Icrc::new(kext::system::crc32),
            first: [0; 48],
            sent: 0,
        };
        let outcome =
            batch.try_for_each_run(self, |host, run| host.send_run(path, run, &mut series));
        match series.sent {
            0 => outcome.map(|()| 0),
            sent => Ok(sent),
        }
    }

    fn send_run(
        &mut self,
        path: &Path,
        run: &PacketRun,
        series: &mut Series<impl Fn(u32, &[u8]) -> u32>,
    ) -> Result<(), TxError> {
        let middles = run.middles().filter(|middles| middles.xrceth().is_none());
        let (middles, mut offset) = (middles.unwrap_or_default(), 0u32);
        for index in 0..run.count() {
            let (middle, other) = (middles.get(index), &mut None);
            let (headers, payload, pad) = match &middle {
                Some((bth, payload)) => (&bth[..], *payload, &[][..]),
                None => {
                    let packet = other.insert(any_packet(run, index).ok_or(TxError::Busy)?);
                    (packet.headers(), packet.payload, packet.pad())
                }
            };
            let length = [headers.len(), payload as usize, pad.len()]
                .into_iter()
                .fold(4, usize::wrapping_add);
            let (link, id) = (&self.qp.port().link, self.resources.tx.next_id);
            let mut buffer = (link.alloc(&path.flow, id, length, self.bh)).ok_or(TxError::Busy)?;
            let first = (series.first.get_mut(..buffer.headers().len())).unwrap_or_default();
            if series.sent == 0 {
                (first.iter_mut().zip(buffer.headers())).for_each(|(to, from)| *to = *from);
            }
            let covered = length.wrapping_sub(4);
            let mut crc = series
                .icrc
                .begin(first, headers, covered)
                .unwrap_or_default();
            match <&[u8; 12]>::try_from(headers) {
                Ok(bth) => buffer.put(bth),
                Err(_) => buffer.put(headers),
            }
            let put = |piece: Source<'_>| crc = buffer.put_span_with_crc(piece, crc);
            (self.gather(run.source(), offset, payload, put)).map_err(TxError::Fault)?;
            if !pad.is_empty() {
                buffer.put(pad);
            }
            buffer.put(&series.icrc.end(crc, pad));
            self.send_by_route(path, buffer, length, 1)?;
            (series.sent, offset) = (series.sent.wrapping_add(1), offset.wrapping_add(payload));
        }
        Ok(())
    }
}
