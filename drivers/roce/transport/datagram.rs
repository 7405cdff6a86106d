// SPDX-License-Identifier: GPL-2.0

//! The receive side of a UD QP. Nothing that a sender does can put it in error.

use super::context::{Context, Fatal, Stalled};
use crate::host::{Diagnosis, Fault, Host, Stat};
use crate::wire::{Data, Packet, GRH_LEN};
use crate::wqe::{Received, Status};

pub(super) fn receive<H: Host>(
    context: &mut Context<'_, H>,
    packet: &Packet<'_>,
    grh: impl FnOnce() -> [u8; GRH_LEN],
) -> Result<Result<(), Fatal>, Stalled> {
    let host = &mut *context.host;
    let header = &packet.header;
    let needed = packet.length().saturating_add(GRH_LEN as u32);

    let (found, own) = (header.qkey, context.qp.attributes.qkey);
    let refusal = if found != own {
        Some((Stat::BadQkey, Diagnosis::WrongQkey { found, own }))
    } else {
        match host.claim_receive() {
            None => Some((Stat::NoReceive, Diagnosis::NoReceive)),
            Some(size) if size < needed => Some((
                Stat::InvalidRequest,
                Diagnosis::ReceiveTooShort { size, needed },
            )),
            Some(_) => None,
        }
    };
    if let Some((stat, diagnosis)) = refusal {
        host.diagnose(diagnosis);
        host.note(stat);
        return Ok(Ok(()));
    }

    let stored = host
        .write_receive(0, Data::Bytes(&grh()))
        .and_then(|()| host.write_receive(GRH_LEN as u32, packet.data()));
    match stored {
        Ok(()) => {
            host.complete_receive(&Received {
                status: Status::Success,
                length: needed,
                by_write: false,
                solicited: header.solicited,
                trailer: header.trailer,
                source: header.source,
            });
            Ok(Ok(()))
        }
        Err(Fault::Denied) => {
            host.complete_receive(&Received::failed(Status::LocalProtection));
            Ok(Err(Fatal))
        }
        Err(Fault::Absent) => Err(Stalled),
    }
}
