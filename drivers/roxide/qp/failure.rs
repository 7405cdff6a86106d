// SPDX-License-Identifier: GPL-2.0

//! Finds and logs why work has failed. It runs while the request is still in its queue.

use super::host::QpHost;
use super::log::Topic;
use crate::mr::{Denial, MrAccess};
use crate::port::counters::Counter;
use crate::wq::{Detail, Wqe};
use ibcore::types::WcStatus;
use ibcore::wq::Buffer;
use kernel::fmt::Arguments;
use kernel::prelude::*;
use roce::wire::Reth;
use roce::{Access, Fault, Key, Operation, Status, MAX_MESSAGE};

/// The range of a buffer that has a key.
pub(super) fn range_of(buffer: Buffer<'_>) -> Option<Reth> {
    match buffer {
        Buffer::Region {
            address,
            length,
            key,
        } => Some(Reth {
            address,
            key: Key(key.0),
            length,
        }),
        Buffer::Dma(_) => None,
    }
}

/// The first of `buffers` that the device may not use, with its place in the list.
fn find_denied<'a>(
    access: &mut MrAccess<'_, '_>,
    buffers: impl Iterator<Item = Buffer<'a>>,
    wanted: Access,
) -> Option<(usize, Reth, Denial)> {
    buffers.enumerate().find_map(|(nth, buffer)| {
        let range = range_of(buffer).filter(|range| range.length != 0)?;
        Some((nth, range, access.diagnose(range, wanted, false).err()?))
    })
}

fn describe_denied(denied: Option<(usize, Reth, Denial)>, say: impl FnOnce(Arguments<'_>)) {
    match denied {
        Some((
            nth,
            Reth {
                address,
                key,
                length,
            },
            why,
        )) => say(fmt!(
            "SGE {nth} is {length} bytes at {address:#x}, but its L_Key {:#x} {why}",
            key.0
        )),
        None => say(fmt!(
            "a page of its on-demand region is not mapped, or not with those rights"
        )),
    }
}

/// The range at the peer that a request names.
fn remote_range(wqe: &Wqe) -> Option<(u64, Key)> {
    use Operation::*;
    match wqe.request.operation {
        Write { address, key, .. }
        | Read { address, key }
        | Atomic { address, key, .. }
        | AtomicWrite { address, key }
        | Flush { address, key, .. } => Some((address, key)),
        _ => None,
    }
}

impl QpHost<'_, '_> {
    /// Logs a line about the oldest request.
    pub(super) fn log_request(&mut self, topic: Topic, what: Arguments<'_>) {
        if let Some(wqe) = self.resources.sends.get(0).copied() {
            self.log(topic, fmt!("{wqe}: {what}"));
        }
    }

    /// Logs why the oldest request has failed, and returns the status to complete it with.
    #[cold]
    pub(super) fn explain_request(&mut self, status: Status) -> WcStatus {
        // The transport numbers its statuses as the verbs API does.
        let plain = WcStatus(status as u32);
        let has_bad_ah = status == Status::LocalProtection && core::mem::take(&mut self.has_bad_ah);
        let Some(wqe) = self.resources.sends.get(0).copied() else {
            return plain;
        };
        let mut say = |what: Arguments<'_>| self.log_request(Topic::FailedRequest, what);
        match (status, wqe.detail) {
            (Status::LocalOperation, Detail::Injected(status)) => {
                say(fmt!(
                    "a fault rule has failed it with {}",
                    rules::status_name(status.0)
                ));
                return status;
            }
            (Status::RemoteAccess | Status::RemoteInvalidRequest | Status::RemoteOperation, _) => {
                let name = rules::status_name(plain.0);
                match remote_range(&wqe) {
                    Some((address, Key(key))) => say(fmt!("the peer refused it at {address:#x} with R_Key {key:#x} ({name}), and its log says why")),
                    None => say(fmt!("the peer refused it ({name}), and its log says why")),
                }
                return plain;
            }
            // The transport has said why.
            (Status::BadResponse, _) => {}
            (Status::LocalProtection, _) if has_bad_ah => say(fmt!(
                "its address handle has been destroyed, or belongs to another PD"
            )),
            (
                Status::LocalLength
                | Status::LocalOperation
                | Status::LocalProtection
                | Status::WindowBind,
                _,
            ) => self.explain_local_error(&wqe, status),
            _ => return plain,
        }
        self.qp.port().count(Counter::LocalError, 1);
        if has_bad_ah {
            WcStatus::LOC_QP_OP_ERR
        } else {
            plain
        }
    }

    fn explain_local_error(&mut self, wqe: &Wqe, status: Status) {
        let (caps, mtu) = (self.qp.caps, self.qp.port().mtu().bytes());
        let (mut access, sends, _) = self.parts();
        let wanted = match wqe.request.expects_reply() {
            true => Access::LOCAL_WRITE,
            false => Access::LOCAL_READ,
        };
        let buffers = sends.buffers(0, access.bh);
        let denied = find_denied(&mut access, buffers, wanted);

        let mut say = |what: Arguments<'_>| self.log_request(Topic::FailedRequest, what);
        match (status, wqe.detail, wqe.request.operation) {
            (Status::LocalProtection, ..) => describe_denied(denied, say),
            (Status::LocalLength, Detail::Oversized, _) => say(fmt!("it is longer than the port's MTU of {mtu}")),
            (Status::LocalLength, _, Operation::Invalid(_)) => say(fmt!(
                "it has more than the QP's {} SGEs or {} inline bytes", caps.max_send_sge, caps.max_inline
            )),
            (Status::LocalLength, ..) if wqe.request.length > MAX_MESSAGE => say(fmt!("it is over 2 GiB")),
            (Status::LocalLength, ..) => say(fmt!("an atomic needs 8 bytes")),
            (_, Detail::Invalidate(Key(key)), _) => say(fmt!("the key {key:#x} is not one that this QP can invalidate")),
            (_, Detail::Register(new), _) => say(fmt!(
                "the region of key {:#x} is valid already, in another PD, or mapped for less than {} bytes",
                new.key.0, new.length
            )),
            (Status::WindowBind, Detail::Bind(bind), _) => {
                let range = Reth {
                    address: bind.address,
                    key: bind.region,
                    length: bind.length.try_into().unwrap_or(u32::MAX),
                };
                let write = bind.access.writes().then_some(Access::LOCAL_WRITE);
                let rights = [Some(Access::BIND_WINDOW), write].into_iter().flatten();
                let mut denials = rights.filter_map(|wanted| self.access().diagnose(range, wanted, false).err());
                let why = denials.next().filter(|_| bind.length != 0);
                let (key, window) = (bind.region.0, bind.window.0);
                match why {
                    Some(why) => self.log_request(Topic::FailedRequest, fmt!("the region's key {key:#x} {why}")),
                    None => self.log_request(Topic::FailedRequest, fmt!(
                        "the window {window:#x} is bound already or in another PD, or its type rules out that length or those flags"
                    )),
                }
            }
            _ => say(fmt!("this type of QP has no such operation, or it cannot be inline")),
        }
    }

    /// Logs why the receive that the QP holds has failed, and returns the status to complete it with.
    #[cold]
    pub(super) fn explain_receive(&mut self, status: Status) -> WcStatus {
        if matches!(status, Status::LocalLength | Status::LocalProtection) {
            self.qp.port().count(Counter::LocalError, 1);
        }
        // The transport has said which length.
        if status == Status::LocalProtection {
            let (id, bh) = (self.resources.receive.id(), self.bh);
            let (mut access, receive) = self.receive_parts();
            let denied = find_denied(&mut access, receive.buffers(bh), Access::LOCAL_WRITE);
            describe_denied(denied, |what| {
                self.log(
                    Topic::FailedReceive,
                    fmt!("wr_id {id:#x} (receive): {what}"),
                )
            });
        }
        WcStatus(status as u32)
    }

    /// Logs why the peer may not use a range, if that is what `fault` means.
    #[cold]
    pub(super) fn explain_remote(&mut self, fault: Fault, range: Reth, wanted: Access) {
        let Reth {
            address,
            key: Key(key),
            length,
        } = range;
        if fault != Fault::Denied {
            return;
        }
        let why = self.access().diagnose(range, wanted, true);
        let mut say = |why: Arguments<'_>| {
            self.log(
                Topic::AccessViolation,
                fmt!("refused access to {length} bytes at {address:#x}: R_Key {key:#x} {why}"),
            )
        };
        match why {
            Err(why) => say(fmt!("{why}")),
            Ok(()) => say(fmt!(
                "leads to a page that is not mapped, or to a word that is not aligned"
            )),
        }
    }
}
