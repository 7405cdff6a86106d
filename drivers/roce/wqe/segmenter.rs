// SPDX-License-Identifier: GPL-2.0

//! Decides which packets a request becomes.

use super::request::{Operation, Request, Status};
use crate::units::MAX_MESSAGE;
use crate::wire::{Atomic, ImmOrInv, Kind, PacketRun, Reth, Source, Transport};

/// A Q_Key with this bit set stands for the QP's own.
const OWN_QKEY: u32 = 1 << 31;

impl PacketRun {
    /// Makes this the run of up to `limit` packets of `request` that follow its first `skipped` PSNs.
    /// The run must already have the QP's header fields, its MTU, its first PSN and its WQE index.
    #[inline(always)]
    pub(crate) fn load(&mut self, request: &Request, skipped: u32, limit: u32) {
        let header = &mut self.header;
        let (offset, length) = (self.mtu.bytes_in(skipped), request.length);
        let range = |address, key| Reth {
            address,
            key,
            length,
        };

        header.solicited = request.is_solicited();
        (header.kind, header.trailer) = match request.operation {
            Operation::Send(imm_or_inv) => (Kind::Send, imm_or_inv),
            Operation::Datagram {
                destination,
                qkey,
                trailer,
            } => {
                if qkey & OWN_QKEY == 0 {
                    header.qkey = qkey;
                }
                header.destination = destination;
                (Kind::Send, trailer)
            }
            Operation::Write {
                address,
                key,
                trailer,
            } => {
                header.remote = range(address, key);
                (Kind::Write, trailer)
            }
            Operation::Read { address, key } => {
                // A retry asks only for what has not arrived.
                header.remote = range(address, key).skip(offset);
                (Kind::Read, ImmOrInv::None)
            }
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
                (kind, ImmOrInv::None)
            }
            Operation::AtomicWrite { address, key } => {
                header.remote = range(address, key);
                (Kind::AtomicWrite, ImmOrInv::None)
            }
            Operation::Flush {
                address,
                key,
                flush,
            } => {
                (header.remote, header.flush) = (range(address, key), flush);
                (Kind::Flush, ImmOrInv::None)
            }
            // These have no packets, and `check` refuses them.
            Operation::Local | Operation::Invalid(_) => return,
        };

        if header.kind.has_payload() {
            let index = self.index;
            (self.skipped, self.source) = (skipped, Source::Request { index, offset });
            self.remaining = length.saturating_sub(offset);
            self.count = self.mtu.packets_for(self.remaining).min(limit);
        } else {
            (self.skipped, self.source) = (0, Source::Nothing);
            (self.remaining, self.count) = (0, 1);
        }
    }

    /// Makes a READ request that has been loaded ask for only `psns` packets, which are not its last.
    #[inline]
    pub(crate) fn cut_read(&mut self, psns: u32) {
        self.header.remote.length = self.mtu.bytes_in(psns);
    }

    /// Makes this the first run of `request`, which is the WQE after the one that the run ends.
    #[inline(always)]
    pub(crate) fn load_next(&mut self, request: &Request, limit: u32) {
        self.header.psn = self.end_psn();
        self.index = self.index.wrapping_add(1);
        self.load(request, 0, limit);
    }

    /// Checks that the `request` that has been loaded can be sent on the run's transport.
    #[inline(always)]
    pub(crate) fn check(&self, request: &Request) -> Result<(), Status> {
        let is_datagram = match request.operation {
            Operation::Local => return Err(Status::LocalOperation),
            Operation::Invalid(status) => return Err(status),
            Operation::Atomic { .. } if request.length < 8 => return Err(Status::LocalLength),
            Operation::AtomicWrite { .. } if request.length != 8 => {
                return Err(Status::LocalLength)
            }
            operation => matches!(operation, Operation::Datagram { .. }),
        };
        if request.length > MAX_MESSAGE {
            Err(Status::LocalLength)
        } else if !self.is_defined() || is_datagram != (self.header.transport == Transport::Ud) {
            Err(Status::LocalOperation)
        } else {
            Ok(())
        }
    }
}
