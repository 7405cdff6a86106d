// SPDX-License-Identifier: GPL-2.0

//! The transport's view of memory: where arriving data goes, and work on keys.

use super::session::Session;
use super::{Receives, Resources};
use crate::memory::Reach;
use crate::queue::{Detail, Payload, Receive, SendQueue};
use kernel::sync::atomic::{self, Full, Release};
use rdma::mem::{Sink, Source};
use roce::wire::{Atomic, Remote, Transport};
use roce::{Access, Fault, Key, Memory, Status};

/// A visitor that spreads `data` over the pieces that it is shown.
fn scatter(mut data: &[u8]) -> impl FnMut(Sink<'_>) + '_ {
    move |piece| data = piece.fill(data)
}

impl Session<'_, '_> {
    /// The QP's memory, with the queues that say where in it to go.
    fn parts(&mut self) -> (Reach<'_>, &SendQueue, &Receive) {
        let Resources {
            sends,
            receive,
            paging,
            ..
        } = self.resources;
        let reach = Reach {
            device: &self.qp.device,
            bh: self.bh,
            domain: self.qp.domain,
            qp: self.qp.serial,
            paging,
        };
        (reach, sends, receive)
    }

    pub(super) fn reach(&mut self) -> Reach<'_> {
        self.parts().0
    }

    /// Calls `visit` with each piece of the `len` bytes at `offset` in the request at `index`.
    pub(super) fn gather(
        &mut self,
        index: u32,
        offset: u32,
        len: u32,
        mut visit: impl FnMut(Source<'_>),
    ) -> Result<(), Fault> {
        let (mut reach, sends, _) = self.parts();
        match sends.get(index).ok_or(Fault::Denied)?.payload {
            Payload::Inline => sends
                .inline(index, offset, len)
                .map(&mut visit)
                .ok_or(Fault::Denied),
            Payload::Buffers(count) => {
                reach.local(buffers(sends, index, count), offset, len, visit)
            }
        }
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
        let range = Remote {
            address,
            key,
            length: 8,
        };
        (self.reach()).remote(range, wanted, |piece: Sink<'_>| {
            result = piece.as_atomic().map(&operate)
        })?;
        // A zero-based key can put an aligned address on an unaligned word.
        result.ok_or(Fault::Denied)
    }
}

fn buffers(
    sends: &SendQueue,
    index: u32,
    count: u8,
) -> impl Iterator<Item = rdma::verbs::Buffer> + '_ {
    (0..count.into()).map_while(move |nth| sends.buffer(index, nth))
}

impl Memory for Session<'_, '_> {
    fn check_remote(&mut self, range: Remote, wanted: Access) -> Result<(), Fault> {
        self.reach().check_remote(range, wanted)
    }

    fn write_remote(&mut self, key: Key, address: u64, data: &[u8]) -> Result<(), Fault> {
        let length = data.len() as u32;
        (self.reach()).remote(
            Remote {
                address,
                key,
                length,
            },
            Access::REMOTE_WRITE,
            scatter(data),
        )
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
        self.reach().invalidate(key, true).ok_or(Fault::Denied)
    }

    fn write_receive(&mut self, offset: u32, data: &[u8]) -> Result<(), Fault> {
        let domain = match &self.resources.receives {
            Receives::Own(_) => self.qp.domain,
            Receives::Shared(shared) => shared.domain,
        };
        let (reach, _, receive) = self.parts();
        Reach { domain, ..reach }.local(
            receive.buffers.iter().copied(),
            offset,
            data.len() as u32,
            scatter(data),
        )
    }

    fn write_response(&mut self, offset: u32, data: &[u8]) -> Result<(), Fault> {
        let (mut reach, sends, _) = self.parts();
        let Some(Payload::Buffers(count)) = sends.get(0).map(|work| work.payload) else {
            return Err(Fault::Denied);
        };
        reach.local(
            buffers(sends, 0, count),
            offset,
            data.len() as u32,
            scatter(data),
        )
    }

    fn execute_local(&mut self, index: u32) -> Result<(), Status> {
        let is_connected = self.qp.transport != Transport::Ud;
        let (reach, sends, _) = self.parts();
        match sends.get(index).map(|work| &work.detail) {
            Some(Detail::Register(registration)) => {
                reach.register(registration).ok_or(Status::LocalOperation)
            }
            Some(Detail::Invalidate(key)) => {
                reach.invalidate(*key, false).ok_or(Status::LocalOperation)
            }
            Some(Detail::Bind(bind)) if is_connected => reach.bind(bind).ok_or(Status::WindowBind),
            _ => Err(Status::LocalOperation),
        }
    }
}
