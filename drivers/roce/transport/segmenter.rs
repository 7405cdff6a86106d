// SPDX-License-Identifier: GPL-2.0

//! Decides which packets a request becomes.

use super::Shared;
use crate::wire::{Atomic, Header, Kind, Remote, Source, Train, Transport};
use crate::{Operation, Request, Status, MAX_MESSAGE};

/// A Q_Key with this bit set stands for the QP's own.
const OWN_QKEY: u32 = 1 << 31;

/// The packets of the request at `index` that follow its first `skipped` PSNs, `limit` at most.
/// `header` has the connection's fields and the PSN to start from.
#[inline]
pub(super) fn train(
    qp: &Shared,
    mut header: Header,
    request: &Request,
    index: u32,
    skipped: u32,
    limit: u32,
) -> Result<Train, Status> {
    let mtu = qp.attributes.mtu;
    let offset = mtu.bytes_in(skipped);
    let length = request.length;
    let range = |address, key| Remote {
        address,
        key,
        length,
    };

    let (kind, has_payload) = match request.operation {
        Operation::Send(trailer) => {
            header.trailer = trailer;
            (Kind::Send, true)
        }
        Operation::Datagram {
            destination,
            qkey,
            trailer,
        } => {
            let own = qkey & OWN_QKEY != 0;
            header.qkey = if own { qp.attributes.qkey } else { qkey };
            header.destination = destination;
            header.source = qp.number;
            header.trailer = trailer;
            (Kind::Send, true)
        }
        Operation::Write {
            address,
            key,
            trailer,
        } => {
            header.remote = range(address, key);
            header.trailer = trailer;
            (Kind::Write, true)
        }
        Operation::Read { address, key } => {
            // A retry asks only for what has not arrived.
            header.remote = range(address, key).skip(offset);
            (Kind::Read, false)
        }
        Operation::Atomic { .. } if length < 8 => return Err(Status::LocalLength),
        Operation::Atomic {
            address,
            key,
            atomic,
        } => {
            header.remote = range(address, key);
            let kind;
            (kind, header.operand, header.compare) = match atomic {
                Atomic::CompareSwap { compare, swap } => (Kind::CompareSwap, swap, compare),
                Atomic::FetchAdd(add) => (Kind::FetchAdd, add, 0),
            };
            (kind, false)
        }
        Operation::AtomicWrite { .. } if length != 8 => return Err(Status::LocalLength),
        Operation::AtomicWrite { address, key } => {
            header.remote = range(address, key);
            (Kind::AtomicWrite, true)
        }
        Operation::Flush {
            address,
            key,
            flush,
        } => {
            header.remote = range(address, key);
            header.flush = flush;
            (Kind::Flush, false)
        }
        Operation::Local => return Err(Status::LocalOperation),
        Operation::Invalid(status) => return Err(status),
    };
    header.kind = kind;
    header.solicited = request.is_solicited();

    let mut train = Train::bare(header);
    (train.index, train.mtu) = (index, mtu);
    if has_payload {
        train.skipped = skipped;
        train.remaining = length.saturating_sub(offset);
        train.count = mtu.packets_for(train.remaining).min(limit);
        train.source = Source::Request { index, offset };
    }

    let is_datagram = matches!(request.operation, Operation::Datagram { .. });
    if length > MAX_MESSAGE {
        Err(Status::LocalLength)
    } else if !train.is_defined() || is_datagram != (qp.transport == Transport::Ud) {
        Err(Status::LocalOperation)
    } else {
        Ok(train)
    }
}
