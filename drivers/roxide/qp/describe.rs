// SPDX-License-Identifier: GPL-2.0

//! What `rdma -dd resource show qp` prints.

use super::pair::{Inner, QueuePair, Receives};
use crate::owner::Line;
use ibcore::verbs::DriverAttrs;
use kernel::prelude::*;
use kext::sync::Bh;
use roce::State;

impl Inner {
    fn waits_for(&self) -> &'static CStr {
        let (status, resources) = (self.engine.send_status(), &self.resources);
        let is_unanswered = status.unacked_psn != self.engine.send_psn();
        match resources.sends.get(0) {
            _ if resources.paging.wanted.is_some() => c"page",
            _ if status.is_in_rnr_wait => c"peer_receive",
            _ if status.is_backing_off => c"transmit_queue",
            _ if status.is_congested => c"congestion_window",
            Some(oldest) if is_unanswered && oldest.request.expects_reply() => c"response",
            _ if is_unanswered => c"ack",
            _ if resources.sends.len() == 0 => c"nothing",
            _ if self.engine.state() != State::ReadyToSend => c"rts",
            _ if resources.testing.is_some() => c"strict_delay",
            _ if resources.sends.starved => c"memory",
            _ => c"doorbell",
        }
    }
}

impl QueuePair {
    pub(crate) fn describe(&self, attrs: &mut DriverAttrs<'_>) -> Result {
        let bh = Bh::disable();
        let inner = self.inner.lock(&bh);
        let (engine, resources) = (&inner.engine, &inner.resources);
        let status = engine.send_status();
        let receives = match &resources.receives {
            Receives::Own(queue) => queue.len(),
            Receives::Shared(shared) => shared.len(&bh),
            Receives::Xrc(_) | Receives::None => 0,
        };
        for (name, value) in [
            (c"next_psn", engine.send_psn().get()),
            (c"unacked_psn", status.unacked_psn.get()),
            (c"expected_psn", engine.receive_psn().get()),
            (c"sq_posted", resources.sends.len()),
            (c"sq_size", self.caps.max_send_wr),
            (c"rq_posted", receives),
            (c"rq_size", self.caps.max_recv_wr),
            (c"retries_left", status.retries_left.into()),
            (c"rnr_retries_left", status.rnr_retries_left.into()),
        ] {
            attrs.put(name, value.into())?;
        }
        if let Some(window) = &resources.window {
            let figures = window.with(&bh, |shared, _| {
                [
                    (c"cwnd", shared.packets().into()),
                    (c"in_flight", shared.in_flight().into()),
                    (c"rtt_us", shared.rtt_ns() / 1000),
                ]
            });
            for (name, value) in figures {
                attrs.put(name, value)?;
            }
        }
        if !matches!(engine.state(), State::SendError | State::Error) {
            return attrs.put_str(c"waits_for", inner.waits_for());
        }
        let failure = resources.log.as_ref().and_then(|log| log.failure.as_ref());
        attrs.put_str(c"error", failure.map_or(c"modify_qp", Line::as_c_str))
    }
}
