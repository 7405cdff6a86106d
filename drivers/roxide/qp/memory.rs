// SPDX-License-Identifier: GPL-2.0

//! The transport's view of memory: where arriving data goes, and work on keys.

use super::host::{Lender, QpHost};
use super::log::Topic;
use super::pair::{Receives, Resources};
use crate::mr::MrAccess;
use crate::wq::{Detail, Payload, Receive, SendQueue};
use kernel::prelude::*;
use kernel::sync::atomic::{self, Full, Release};
use kext::compat::{smp_rmb, smp_wmb};
use kext::mem::{Sink, Source};
use roce::wire::{self, Atomic, Reth, Transport};
use roce::{Access, Data, Fault, Key, Memory, Status};

/// Spreads data over the pieces of memory that it is shown.
struct Scatter<'d, 'l> {
    data: Data<'d>,
    /// What is left of the strided payload that is being stored.
    left: &'d [u8],
    lender: Option<&'d mut Lender<'l>>,
    /// How much lent data has been stored, or none once some could not be read.
    stored: Option<u32>,
}

impl Scatter<'_, '_> {
    #[inline]
    fn fill(&mut self, mut piece: Sink<'_>) {
        match &mut self.data {
            Data::Bytes(bytes) => *bytes = piece.fill(bytes),
            Data::Spaced(payloads) => {
                while !piece.is_empty() {
                    if self.left.is_empty() {
                        let Some(next) = payloads.next() else { return };
                        self.left = next;
                    }
                    self.left = piece.take(self.left.len()).fill(self.left);
                }
            }
            Data::Lent(_) => {
                if let (Some(offset), Some(lender)) = (self.stored.take(), &mut self.lender) {
                    let end = offset.wrapping_add(piece.len() as u32);
                    self.stored = lender(offset, piece).map(|()| end);
                }
            }
        }
    }
}

impl<'a> QpHost<'a, '_> {
    /// The QP's memory, with the queues that say where in it to go.
    pub(super) fn parts(&mut self) -> (MrAccess<'a, '_>, &SendQueue, &Receive) {
        let Resources {
            sends,
            receive,
            paging,
            ..
        } = self.resources;
        let access = MrAccess {
            keys: &self.qp.table.keys,
            bh: self.bh,
            domain: self.domain,
            qp: self.qp.serial,
            paging,
            recent: &mut self.recent,
        };
        (access, sends, receive)
    }

    /// The receive that the QP holds, and the memory that its keys are for. An SRQ may be in another PD.
    #[inline]
    pub(super) fn receive_parts(&mut self) -> (MrAccess<'a, '_>, &Receive) {
        let domain = match &self.resources.receives {
            Receives::Shared(shared) => shared.domain,
            _ => self.domain,
        };
        let (access, _, receive) = self.parts();
        (MrAccess { domain, ..access }, receive)
    }

    pub(super) fn access(&mut self) -> MrAccess<'a, '_> {
        self.parts().0
    }

    /// Calls `visit` with each piece of the `len` bytes at `skip` in what a run carries.
    #[inline]
    pub(super) fn gather(
        &mut self,
        source: wire::Source,
        skip: u32,
        len: u32,
        mut visit: impl FnMut(Source<'_>),
    ) -> Result<(), Fault> {
        let (mut access, sends, _) = self.parts();
        match source {
            _ if len == 0 => Ok(()),
            wire::Source::Request { index, offset } => {
                let offset = offset.wrapping_add(skip);
                match sends.get(index).ok_or(Fault::Denied)?.payload {
                    Payload::Inline => {
                        (sends.inline(index, offset, len).map(&mut visit)).ok_or(Fault::Denied)
                    }
                    Payload::Buffers(_) => {
                        access.local(sends.buffers(index, access.bh), offset, len, visit)
                    }
                }
            }
            wire::Source::Remote(range) => {
                let range = Reth {
                    length: len,
                    ..range.skip(skip)
                };
                // A READ of a flag, and then one of the data that it stands for.
                smp_rmb();
                (access.remote(range, Access::REMOTE_READ, visit))
                    .inspect_err(|fault| self.explain_remote(*fault, range, Access::REMOTE_READ))
            }
            wire::Source::Nothing => Err(Fault::Denied),
        }
    }

    /// Stores `data` in the pieces that `walk` shows to its second argument.
    #[inline]
    fn scatter(
        &mut self,
        data: Data<'_>,
        walk: impl FnOnce(&mut Self, &mut Scatter<'_, '_>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        // A program that polls for these bytes takes those of earlier messages to be there.
        smp_wmb();
        let mut lender = self.lender.take();
        let mut scatter = Scatter {
            data,
            left: &[],
            lender: lender.as_deref_mut(),
            stored: Some(0),
        };
        let stored = walk(self, &mut scatter).and(scatter.stored.map(drop).ok_or(Fault::Absent));
        self.lender = lender;
        stored
    }

    /// Applies `operate` to the aligned word at a remote address.
    fn on_word<T>(
        &mut self,
        key: Key,
        address: u64,
        wanted: Access,
        operate: impl Fn(&atomic::Atomic<u64>) -> T,
    ) -> Result<T, Fault> {
        let mut result = None;
        let range = Reth {
            address,
            key,
            length: 8,
        };
        let reached = (self.access()).remote(range, wanted, |piece: Sink<'_>| {
            result = piece.as_atomic().map(&operate)
        });
        // A zero-based key can put an aligned address on an unaligned word.
        (reached.and(result.ok_or(Fault::Denied)))
            .inspect_err(|fault| self.explain_remote(*fault, range, wanted))
    }
}

impl Memory for QpHost<'_, '_> {
    fn check_remote(&mut self, range: Reth, wanted: Access) -> Result<(), Fault> {
        (self.access().check_remote(range, wanted))
            .inspect_err(|fault| self.explain_remote(*fault, range, wanted))
    }

    fn write_remote(&mut self, key: Key, address: u64, data: Data<'_>) -> Result<(), Fault> {
        if self.resources.testing.is_some() {
            return self.write_tested(key, address, data);
        }
        self.resources.coalescer.interrupt();
        let (length, wanted) = (data.length(), Access::REMOTE_WRITE);
        let range = Reth {
            address,
            key,
            length,
        };
        self.scatter(data, |this, to| {
            (this.access()).remote(range, wanted, |piece| to.fill(piece))
        })
        .inspect_err(|fault| self.explain_remote(*fault, range, wanted))
    }

    fn store_remote(&mut self, key: Key, address: u64, data: [u8; 8]) -> Result<(), Fault> {
        let value = u64::from_ne_bytes(data);
        self.on_word(key, address, Access::REMOTE_WRITE, |word| {
            word.store(value, Release)
        })
    }

    fn atomic_remote(&mut self, key: Key, address: u64, atomic: Atomic) -> Result<u64, Fault> {
        self.on_word(key, address, Access::REMOTE_ATOMIC, |word| match atomic {
            Atomic::FetchAdd(add) => word.fetch_add(add, Full),
            Atomic::CompareSwap { compare, swap } => match word.cmpxchg(compare, swap, Full) {
                Ok(found) | Err(found) => found,
            },
        })
    }

    fn invalidate_remote(&mut self, key: Key) -> Result<(), Fault> {
        self.access().invalidate(key, true).ok_or_else(|| {
            self.log(Topic::AccessViolation, fmt!("refused to invalidate {:#x}, which is not a valid key of a type 2 window of this QP, or of a kernel's region", key.0));
            Fault::Denied
        })
    }

    fn write_receive(&mut self, offset: u32, data: Data<'_>) -> Result<(), Fault> {
        self.scatter(data, |this, to| {
            let (mut access, receive) = this.receive_parts();
            let buffers = receive.buffers(access.bh);
            access.local(buffers, offset, data.length(), |piece| to.fill(piece))
        })
    }

    fn write_response(&mut self, offset: u32, data: Data<'_>) -> Result<(), Fault> {
        if self.is_stored {
            return Ok(());
        }
        self.scatter(data, |this, to| {
            let (mut access, sends, _) = this.parts();
            access.local(
                sends.buffers(0, access.bh),
                offset,
                data.length(),
                |piece| to.fill(piece),
            )
        })
    }

    fn execute_local(&mut self, index: u32) -> Result<(), Status> {
        let is_connected = self.qp.transport != Transport::Ud;
        let (access, sends, _) = self.parts();
        match sends.get(index).map(|wqe| &wqe.detail) {
            Some(Detail::Register(registration)) => {
                access.register(registration).ok_or(Status::LocalOperation)
            }
            Some(Detail::Invalidate(key)) => {
                access.invalidate(*key, false).ok_or(Status::LocalOperation)
            }
            Some(Detail::Bind(bind)) if is_connected => access.bind(bind).ok_or(Status::WindowBind),
            _ => Err(Status::LocalOperation),
        }
    }
}
