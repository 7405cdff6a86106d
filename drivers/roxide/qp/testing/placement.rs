// SPDX-License-Identifier: GPL-2.0

//! A region with `IBV_ACCESS_RELAXED_ORDERING` lets a card store the bytes of one message in any order.
//! So in strict mode the start of a WRITE to one is stored some time after its end, which catches a
//! program that polls for the last byte. The QP stalls meanwhile, so nothing later overtakes it.

use crate::qp::host::QpHost;
use crate::qp::test_state::{Placement, Testing, LATE_BYTES};
use roce::wire::Reth;
use roce::{Data, Fault, Key, Memory};
use rules::draw;

/// The start comes one to two of these after the end.
const DELAY_UNIT_NS: u64 = 500_000;

impl QpHost<'_, '_> {
    /// Takes note that a WRITE of `range` is the next request.
    pub(super) fn begin_write(&mut self, testing: &mut Testing, range: Reth) {
        let is_late = testing.is_strict()
            && range.length as usize > LATE_BYTES
            && self.access().is_relaxed(range);
        testing.placement = is_late.then_some(Placement {
            range,
            first: [0; LATE_BYTES],
            due: None,
        });
    }

    /// Stores part of a WRITE, by [`Memory::write_remote`], which sees no `testing` meanwhile.
    #[cold]
    pub(in crate::qp) fn write_tested(
        &mut self,
        key: Key,
        address: u64,
        data: Data<'_>,
    ) -> Result<(), Fault> {
        let write = |host: &mut Self, testing: &mut Testing| {
            let Some(placement) = &mut testing.placement else {
                return host.write_remote(key, address, data);
            };
            let range = placement.range;
            if let Some(due) = placement.due {
                (due <= host.now).then_some(()).ok_or(Fault::Absent)?;
                host.write_remote(key, range.address, Data::Bytes(&placement.first))?;
                testing.placement = None;
                return Ok(());
            }

            let end = address.wrapping_add(data.length().into());
            let start = match data {
                Data::Bytes(bytes) if address == range.address => bytes.split_first_chunk(),
                _ => None,
            };
            match start {
                Some((first, rest)) => {
                    placement.first = *first;
                    host.write_remote(
                        key,
                        range.skip(LATE_BYTES as u32).address,
                        Data::Bytes(rest),
                    )?;
                }
                None => host.write_remote(key, address, data)?,
            }
            if end != range.skip(range.length).address {
                return Ok(());
            }
            testing.writes = testing.writes.wrapping_add(1);
            let bits = draw(!testing.seed.unwrap_or(0), testing.writes);
            placement.due = Some(
                host.now
                    .plus((bits % DELAY_UNIT_NS).wrapping_add(DELAY_UNIT_NS)),
            );
            Err(Fault::Absent)
        };
        self.with_testing(write).unwrap_or(Err(Fault::Denied))
    }
}
