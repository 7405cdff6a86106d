// SPDX-License-Identifier: GPL-2.0

//! Changing and reporting a QP's state and attributes.

use super::host::QpHost;
use super::pair::{Inner, QueuePair};
use super::peer::Peers;
use super::tx_path::TxPath;
use crate::limits::MAX_RD_ATOMIC;
use crate::mr::Paging;
use crate::params;
use crate::port::counters::Counter;
use crate::system::{now, unshared};
use crate::wq::ReceiveQueue;
use ibcore::types::{self, QpState};
use ibcore::verbs::{QpAttributes, QpChange};
use kernel::fmt::Arguments;
use kernel::prelude::*;
use kext::net::Address;
use kext::sync::Bh;
use roce::wire::Transport;
use roce::{Access, Mtu, Psn, Qpn, Reply, State};
use softrdma::Path;

/// The transport numbers its states as the verbs API does.
fn decode_state(QpState(number): QpState) -> Result<State> {
    use State::*;
    let states = [
        Reset,
        Init,
        ReadyToReceive,
        ReadyToSend,
        SendDrain,
        SendError,
        Error,
    ];
    states
        .into_iter()
        .find(|state| *state as u32 == number)
        .ok_or(EINVAL)
}

/// Room for the replies to `limit` READs and atomics. Cards and rxe round their requester's limit up
/// to a power of two.
fn reply_slots(limit: u8) -> Result<KVec<Reply>> {
    let count = match limit {
        0 => 0,
        _ => usize::from(limit).next_power_of_two(),
    };
    unshared(Reply::default(), count)
}

impl QueuePair {
    /// Logs why a verb on it is refused.
    #[cold]
    pub(crate) fn explain(&self, why: Arguments<'_>) {
        self.owner.explain(fmt!("QP {}: {why}", self.number.get()));
    }

    fn refuse_change(&self, why: Arguments<'_>) -> Error {
        self.explain(fmt!("modify_qp: {why}"));
        EINVAL
    }

    fn check(&self, new: &QpAttributes, path: Option<&Path>) -> Result {
        let rd_atomic = MAX_RD_ATOMIC.into();
        for (name, value, limit) in [
            ("timeout", new.timeout.map(u32::from), 31),
            ("min_rnr_timer", new.min_rnr_timer.map(u32::from), 31),
            ("retry_cnt", new.retry_count.map(u32::from), 7),
            ("rnr_retry", new.rnr_retry.map(u32::from), 7),
            ("max_rd_atomic", new.max_rd_atomic.map(u32::from), rd_atomic),
            (
                "max_dest_rd_atomic",
                new.max_dest_rd_atomic.map(u32::from),
                rd_atomic,
            ),
            ("dest_qp_num", new.peer, Qpn::MULTICAST.get()),
        ] {
            if let Some(value) = value.filter(|value| *value > limit) {
                return Err(
                    self.refuse_change(fmt!("{name} is {value}, and may be {limit} at most"))
                );
            }
        }
        if let Some(group) = path
            .map(|path| path.flow.destination)
            .filter(Address::is_multicast)
        {
            return Err(self.refuse_change(fmt!("a connection cannot lead to the group {group}")));
        }
        let port_mtu = self.port().mtu().bytes();
        if let Some(mtu) = new.path_mtu.filter(|mtu| *mtu > port_mtu) {
            self.port().count(Counter::PathMtuRefused, 1);
            return Err(self.refuse_change(fmt!("path MTU {mtu} is above the port's {port_mtu}: lower it, or raise the netdev's MTU")));
        }
        Ok(())
    }

    pub(crate) fn modify(&self, change: &QpChange<'_>) -> Result {
        let new = &change.attributes;
        // `ib_drain_qp` takes a failure for a bug in the driver.
        if !self.owner.is_kernel() || new.state != Some(QpState::ERR) {
            self.owner.admit(rules::Verb::ModifyQp, Some(self.number))?;
        }
        let resolve = |vector| self.owner.resolve(vector);
        let path = change.address_vector.as_ref().map(resolve).transpose()?;
        self.check(new, path.as_ref())?;
        let slots = new.max_dest_rd_atomic.map(reply_slots).transpose()?;
        let has_window = |path: &&Path| {
            self.transport == Transport::Rc
                && !path.is_loopback
                && params::CONGESTION_CONTROL.is_on()
        };
        let join = |path| Peers::join(&self.table.peers, path);
        let window = path.as_ref().filter(has_window).map(join).transpose()?;

        let bh = Bh::disable();
        let mut inner = self.inner.lock(&bh);
        let transition = change.transition(QpState(inner.engine.state() as u32));
        if !transition.is_legal() {
            return Err(self.refuse_change(fmt!("{transition}")));
        }
        let state = new.state.map(decode_state).transpose()?;
        // Until the queue has drained, PSNs that were counted with the old attributes are in flight.
        let staying = state.is_none_or(|state| state == State::SendDrain);
        if staying && inner.engine.is_draining() {
            return Err(self.refuse_change(fmt!("the send queue has not drained yet")));
        }
        if state == Some(State::Error) && self.state() < QpState::SQE {
            inner
                .resources
                .log
                .iter_mut()
                .for_each(|log| log.failure = None);
        }
        if let Some(slots) = slots {
            inner.engine.set_reply_slots(slots);
        }
        Self::apply(&mut inner, new);
        if let Some(path) = path {
            let peer = inner.engine.attributes().peer;
            inner.resources.tx.set_path(path, self.number, Some(peer));
            self.leave_window(&mut inner, &bh);
            inner.resources.window = window;
        }
        match state {
            Some(State::Reset) => self.reset(&mut inner, &bh),
            Some(state) => inner.engine.set_state(state),
            None => {}
        }
        drop(inner);
        self.drive(&bh, None);
        Ok(())
    }

    fn apply(inner: &mut Inner, new: &QpAttributes) {
        fn set<T>(field: &mut T, value: Option<T>) {
            if let Some(value) = value {
                *field = value;
            }
        }

        let attributes = inner.engine.attributes_mut();
        set(&mut attributes.mtu, new.path_mtu.and_then(Mtu::from_bytes));
        set(&mut attributes.peer, new.peer.map(Qpn::new));
        set(&mut attributes.qkey, new.qkey);
        set(
            &mut attributes.access,
            new.access.map(|access| Access(access.0)),
        );
        set(&mut attributes.timeout, new.timeout);
        set(&mut attributes.retry_count, new.retry_count);
        set(&mut attributes.rnr_retry, new.rnr_retry);
        set(&mut attributes.min_rnr_timer, new.min_rnr_timer);
        set(&mut attributes.max_rd_atomic, new.max_rd_atomic);
        if new.state == Some(QpState::SQD) {
            attributes.notify_drained = new.notify_drained.is_some_and(|notify| notify != 0);
        }
        set(&mut inner.max_dest_rd_atomic, new.max_dest_rd_atomic);
        if let Some(psn) = new.send_psn {
            inner.engine.set_send_psn(Psn::new(psn));
        }
        if let Some(psn) = new.receive_psn {
            inner.engine.set_receive_psn(Psn::new(psn));
        }
    }

    fn leave_window(&self, inner: &mut Inner, bh: &Bh) {
        let mut host = QpHost::new(self, bh, now(), &mut inner.resources);
        inner.engine.leave_shared_window(&mut host);
        host.peer.inspect(|next| next.work.queue());
        inner.resources.window = None;
    }

    /// Forgets all work, all packets and the route.
    pub(super) fn reset(&self, inner: &mut Inner, bh: &Bh) {
        if inner.resources.testing.is_some() {
            QpHost::new(self, bh, now(), &mut inner.resources).close_gate(&inner.engine);
        }
        self.leave_window(inner, bh);
        inner.engine.set_state(State::Reset);
        self.publish(&mut inner.resources, State::Reset);
        inner.stalled = None;
        inner.max_dest_rd_atomic = 0;
        self.backlog.clear(bh);

        let resources = &mut inner.resources;
        resources.sends.clear();
        if let Some(ring) = resources.own_receives().and_then(ReceiveQueue::ring) {
            ring.discard();
        }
        resources.receive.clear();
        self.release_helper(resources);
        resources.tx = TxPath::default();
        resources.paging = Paging::default();
        (resources.kept, resources.overflowed) = (None, false);
        (resources.testing, resources.log) = (None, None);
    }

    pub(crate) fn attributes(&self) -> QpAttributes {
        let bh = Bh::disable();
        let inner = self.inner.lock(&bh);
        let attributes = inner.engine.attributes();
        let is_connected = self.transport != Transport::Ud;
        QpAttributes {
            state: Some(QpState(inner.engine.state() as u32)),
            notify_drained: Some(attributes.notify_drained.into()),
            access: Some(types::Access(attributes.access.0)),
            qkey: Some(attributes.qkey),
            peer: Some(attributes.peer.get()),
            receive_psn: Some(inner.engine.receive_psn().get()),
            send_psn: Some(inner.engine.send_psn().get()),
            timeout: Some(attributes.timeout),
            retry_count: Some(attributes.retry_count),
            rnr_retry: Some(attributes.rnr_retry),
            min_rnr_timer: Some(attributes.min_rnr_timer),
            max_rd_atomic: Some(attributes.max_rd_atomic),
            max_dest_rd_atomic: Some(inner.max_dest_rd_atomic),
            path_mtu: Some(
                if is_connected {
                    attributes.mtu
                } else {
                    self.port().mtu()
                }
                .bytes(),
            ),
            path: inner
                .resources
                .tx
                .path
                .filter(|_| is_connected)
                .map(|path| path.ah_attr()),
            draining: inner.engine.is_draining(),
        }
    }
}
