// SPDX-License-Identifier: GPL-2.0

//! A queue pair: its states, and the way from a packet or a doorbell to the part that handles it.

use super::context::{Context, Fatal, Progress, Shared, Stalled};
use super::replies::Reply;
use super::responder::Responder;
use super::send_state::{SendState, SendStatus};
use super::{completer, datagram, notification, requester};
use crate::attributes::{Attributes, State};
use crate::congestion::{SendWindow, Throttle, TxBackoff};
use crate::host::{Diagnosis, Event, Host, Role, Stat};
use crate::recovery::RNR_RETRY_FOR_EVER;
use crate::units::{Instant, Psn, Qpn};
use crate::wire::{Header, Kind, Packet, PacketRun, Transport, CNP_LEN, GRH_LEN};
use crate::wqe::{Received, Status};
use core::ops::DerefMut;

/// A queue pair. `R` is the storage for its replies to READs and atomics.
///
/// # Examples
///
/// ```
/// use roce::wire::Transport;
/// use roce::{Mtu, Psn, Qp, Qpn, Reply, State};
///
/// let mut qp = Qp::new(Transport::Rc, Qpn::new(0x11));
/// qp.set_state(State::Init);
///
/// qp.attributes_mut().peer = Qpn::new(0x12);
/// qp.attributes_mut().mtu = Mtu::B1024;
/// qp.set_receive_psn(Psn::new(100));
/// qp.set_reply_slots(vec![Reply::default(); 4]);
/// qp.set_state(State::ReadyToReceive);
///
/// qp.set_send_psn(Psn::new(200));
/// qp.set_state(State::ReadyToSend);
/// assert!(!qp.is_sending() && qp.deadline().is_none());
/// ```
pub struct Qp<R> {
    shared: Shared,
    state: State,
    /// Whether the event that belongs to this state has been raised.
    has_raised_event: bool,
    send: SendState,
    responder: Responder<R>,
}

impl<R: DerefMut<Target = [Reply]> + Default> Qp<R> {
    /// A QP in the reset state.
    pub fn new(transport: Transport, number: Qpn) -> Self {
        Self {
            shared: Shared {
                transport,
                xrc: None,
                number,
                attributes: Attributes::default(),
                backoff: TxBackoff::default(),
                window: SendWindow::default(),
                throttle: Throttle::default(),
                next_cnp: Instant(0),
            },
            state: State::Reset,
            has_raised_event: false,
            send: SendState::default(),
            responder: Responder::default(),
        }
    }

    /// An XRC QP in the reset state: a send QP if it is the requester, or else a receive QP. XRC is RC
    /// with one direction to each connection, and with [an SRQ](crate::Queues::select_srq) named in
    /// each request.
    pub fn new_xrc(role: Role, number: Qpn) -> Self {
        let mut qp = Self::new(Transport::Rc, number);
        qp.shared.xrc = Some(role);
        qp
    }

    /// The present state.
    pub fn state(&self) -> State {
        self.state
    }

    /// Moves to `state`; which moves are legal is for the caller to check. Run the QP afterwards.
    /// A reset forgets all work without completing it, so the host must empty its queues too.
    pub fn set_state(&mut self, state: State) {
        if state == State::Reset {
            let xrc = self.shared.xrc;
            *self = Self::new(self.shared.transport, self.shared.number);
            self.shared.xrc = xrc;
        } else if state != self.state {
            if matches!(state, State::SendError | State::Error) {
                self.send = SendState::new(self.send.table.next_psn());
                self.responder.close_gap();
            }
            self.state = state;
            self.has_raised_event = false;
        }
    }

    /// The settings.
    pub fn attributes(&self) -> &Attributes {
        &self.shared.attributes
    }

    /// The settings, to change.
    pub fn attributes_mut(&mut self) -> &mut Attributes {
        &mut self.shared.attributes
    }

    /// The PSN of the next new request packet.
    pub fn send_psn(&self) -> Psn {
        self.send.table.next_psn()
    }

    /// Sets the first PSN to send.
    pub fn set_send_psn(&mut self, psn: Psn) {
        self.send = SendState::new(psn);
    }

    /// The PSN that the responder expects.
    pub fn receive_psn(&self) -> Psn {
        self.responder.expected()
    }

    /// Sets the first PSN to expect.
    pub fn set_receive_psn(&mut self, psn: Psn) {
        self.responder.expect(psn);
    }

    /// Gives the responder one slot for each READ or atomic that the peer may have outstanding.
    pub fn set_reply_slots(&mut self, slots: R) {
        self.responder.set_reply_slots(slots);
    }

    /// Whether the send queue is draining and has not finished.
    pub fn is_draining(&self) -> bool {
        self.state == State::SendDrain && !self.send.table.is_empty()
    }

    /// How far its requests have got.
    pub fn send_status(&self) -> SendStatus {
        let (attributes, (retries, naks)) = (self.attributes(), self.send.recovery.retries());
        SendStatus {
            oldest_psn: self.send.table.oldest_psn(),
            unacked_psn: self.send.table.unacked(),
            retries_left: attributes.retry_count.saturating_sub(retries),
            rnr_retries_left: match attributes.rnr_retry {
                RNR_RETRY_FOR_EVER => RNR_RETRY_FOR_EVER,
                limit => limit.saturating_sub(naks),
            },
            is_in_rnr_wait: self.send.recovery.is_in_rnr_wait(),
            is_backing_off: self.shared.backoff.deadline().is_set(),
            is_congested: self.shared.window.is_waiting(),
        }
    }

    /// When to run the QP again if nothing else happens first.
    #[inline]
    pub fn deadline(&self) -> Option<Instant> {
        let (send, shared) = (&self.send, &self.shared);
        let mut earliest = (send
            .recovery
            .retry_deadline()
            .min(shared.backoff.deadline()))
        .min(shared.window.deadline())
        .min(shared.throttle.deadline());
        if !send.gap.is_waiting() {
            earliest = earliest.min(send.recovery.probe_deadline());
        }
        if send.gap.is_open() || self.responder.has_gap() {
            earliest = (earliest.min(send.gap.deadline())).min(self.responder.deadline());
        }
        earliest.get()
    }

    /// The same for only those waits that can follow each other for ever with nothing delivered.
    pub fn retry_deadline(&self) -> Option<Instant> {
        (self
            .send
            .recovery
            .retry_deadline()
            .min(self.shared.backoff.deadline()))
        .get()
    }

    /// Gives back its part of the host's [`SharedWindow`](crate::host::SharedWindow).
    pub fn leave_shared_window(&mut self, host: &mut impl Host) {
        self.shared.window.leave(host, self.shared.number);
    }

    /// Takes note that a packet with this header has come with congestion experienced. Returns the CNP
    /// to send to its source, if one is due.
    pub fn on_mark<H: Host>(
        &mut self,
        host: &mut H,
        now: Instant,
        header: &Header,
    ) -> Option<[u8; CNP_LEN]> {
        let is_own = header.transport == self.shared.transport && !header.foreign_pkey;
        (is_own && self.is_up()).then_some(())?;
        let qp = &mut self.shared;
        notification::on_mark(&mut Context { qp, host, now }, header)
    }

    /// Handles a [CNP](crate::wire::is_cnp) whose ICRC and addresses have been checked, and returns
    /// whether the QP had any traffic that it can be about.
    pub fn receive_cnp<H: Host>(&mut self, host: &mut H, now: Instant, bytes: &[u8]) -> bool {
        let (is_up, qp) = (self.is_up(), &mut self.shared);
        is_up
            && notification::on_cnp(
                &mut Context { qp, host, now },
                &mut self.responder.replies,
                bytes,
            )
    }

    #[inline]
    fn is_up(&self) -> bool {
        !matches!(self.state, State::Reset | State::Init | State::Error)
    }

    /// Says for which role the first [kept](crate::host::Wire::keep) packet is now the next in order.
    /// Take that out and [receive](Self::receive) it, and ask again, before the QP is run.
    #[inline]
    pub fn next_kept(&self, host: &mut impl Host) -> Option<Role> {
        let mut is_due = |role, expected: Psn| loop {
            match host.kept(role, 0).map(|header| header.psn) {
                // It has been sent again, and has come in order.
                Some(psn) if psn.is_before(expected) => host.forget_kept(role, 0..1),
                first => return first == Some(expected),
            }
        };
        if self.send.gap.is_open() && is_due(Role::Requester, self.send.table.unacked()) {
            return Some(Role::Requester);
        }
        (self.responder.has_gap() && is_due(Role::Responder, self.responder.expected()))
            .then_some(Role::Responder)
    }

    /// Handles a packet whose ICRC and addresses have been checked; `grh` is what a UD receive
    /// gets in front of the payload. Nothing is sent until the QP is run, so one ACK can answer
    /// a whole batch.
    pub fn receive<H: Host>(
        &mut self,
        host: &mut H,
        now: Instant,
        packet: &Packet<'_>,
        grh: impl FnOnce() -> [u8; GRH_LEN],
    ) -> Result<(), Stalled> {
        let header = &packet.header;
        let listening = match self.state {
            State::Reset | State::Init | State::Error => false,
            State::ReadyToReceive | State::SendError => !header.kind.is_response(),
            State::ReadyToSend | State::SendDrain => true,
        };
        if header.foreign_pkey {
            host.diagnose(Diagnosis::WrongPkey);
            host.note(Stat::BadPkey);
            return Ok(());
        }
        let suits_xrc = self.shared.suits_xrc(packet);
        if !listening || header.transport != self.shared.transport || !suits_xrc {
            host.diagnose(match header.transport == self.shared.transport {
                _ if !suits_xrc => Diagnosis::XrcMismatch,
                true => Diagnosis::WrongState(self.state),
                false => Diagnosis::WrongTransport(header.transport),
            });
            host.note(Stat::Misdirected);
            return Ok(());
        }
        if self.state == State::ReadyToReceive && header.transport != Transport::Ud {
            self.raise_once(host, Event::Established);
        }

        let qp = &mut self.shared;
        let context = &mut Context { qp, host, now };
        let outcome = if header.transport == Transport::Ud {
            datagram::receive(context, packet, grh)
        } else if header.kind.is_response() {
            completer::receive(&mut self.send, context, packet)
        } else {
            self.responder.receive(context, packet)
        };
        if outcome?.is_err() {
            self.set_state(State::Error);
        }
        Ok(())
    }

    /// Whether `packet` is the part of a message that the QP is waiting for.
    #[inline]
    pub fn is_next(&self, packet: &Packet<'_>) -> bool {
        match packet.header.kind {
            Kind::Send | Kind::Write => packet.header.psn == self.responder.expected(),
            Kind::ReadResponse => packet.header.psn == self.send.table.unacked(),
            _ => false,
        }
    }

    /// The offset in the oldest request's buffer for the data of `packet`, if that is the next MIDDLE
    /// response to a READ. A host may store it there before it knows the ICRC to be right: the READ
    /// cannot succeed, nor its last byte change, until those bytes have come in a packet that is.
    #[inline]
    pub fn response_offset(&self, host: &mut impl Host, packet: &Packet<'_>) -> Option<u32> {
        let is_own = packet.header.transport == self.shared.transport
            && self.shared.suits_xrc(packet)
            && !packet.header.foreign_pkey;
        (is_own && matches!(self.state, State::ReadyToSend | State::SendDrain)).then_some(())?;
        completer::inner_offset(&self.send, host, self.shared.attributes.mtu, packet)
    }

    /// Whether the QP need not be run for a MIDDLE packet that was [next](Self::is_next), and that it
    /// has just received. The rest of the message is on its way.
    #[inline]
    pub fn owes_nothing(&self) -> bool {
        self.state != State::Error && !self.responder.owes_ack()
    }

    /// Receives a whole run from a QP of the same device, without making packets of it, and returns
    /// whether it did. Only a run that is next in order is accepted, so send a refused one as
    /// packets. The host is asked to store its payload as [`Data::Lent`](crate::Data::Lent).
    pub fn receive_loopback<H: Host>(
        &mut self,
        host: &mut H,
        now: Instant,
        run: &PacketRun,
    ) -> bool {
        let packet = run.as_packet();
        let is_next = matches!(packet.header.kind, Kind::Read | Kind::Ack) || self.is_next(&packet);
        let is_same_mtu = packet.length() == 0 || run.mtu == self.shared.attributes.mtu;
        is_next
            && is_same_mtu
            && packet.header.transport != Transport::Ud
            && (self.receive(host, now, &packet, || [0; GRH_LEN])).is_ok()
    }

    /// Whether it has requests under way.
    pub fn is_sending(&self) -> bool {
        !self.send.table.is_empty()
    }

    /// Whether a request that it sends now could overtake an earlier one in the network.
    #[inline]
    pub fn may_overtake(&self) -> bool {
        self.is_sending() && !(self.shared.window.is_waiting() && self.send.table.in_flight() == 0)
    }

    /// Sends what is due: responses, then requests, up to `budget` packets of each. In an error
    /// state it flushes the queues instead.
    pub fn run<H: Host>(&mut self, host: &mut H, now: Instant, budget: u32) -> Progress {
        self.shared.backoff.expire(now);
        self.shared.throttle.expire();
        let mut progress = Progress::Idle;

        if self.is_up() {
            let qp = &mut self.shared;
            match self.responder.run(&mut Context { qp, host, now }, budget) {
                Ok(responder) => progress = responder,
                Err(Fatal) => self.set_state(State::Error),
            }
        }
        if matches!(self.state, State::ReadyToSend | State::SendDrain) {
            let draining = self.state == State::SendDrain;
            let qp = &mut self.shared;
            let context = &mut Context { qp, host, now };
            match requester::run(&mut self.send, context, draining, budget) {
                Ok(requester) => progress = progress.max(requester),
                Err(Fatal) if context.is_reliable() => self.set_state(State::Error),
                Err(Fatal) => self.set_state(State::SendError),
            }
        }
        let (table, is_stalled) = (&self.send.table, self.send.recovery.is_stalled());
        (self.shared.window).settle((host, self.shared.number), now, table, is_stalled);

        match self.state {
            State::SendDrain if self.send.table.is_empty() => {
                if self.shared.attributes.notify_drained {
                    self.raise_once(host, Event::Drained);
                }
                progress
            }
            State::SendError => progress.max(flush_requests(host, budget)),
            State::Error => {
                host.forget_kept(Role::Requester, 0..u32::MAX);
                host.forget_kept(Role::Responder, 0..u32::MAX);
                flush_requests(host, budget).max(self.flush_receives(host, budget))
            }
            _ => progress,
        }
    }

    fn raise_once(&mut self, host: &mut impl Host, event: Event) {
        if !core::mem::replace(&mut self.has_raised_event, true) {
            host.raise(event);
        }
    }

    fn flush_receives(&mut self, host: &mut impl Host, budget: u32) -> Progress {
        let flushed = Received::failed(Status::Flushed);
        if host.shares_receives() {
            if host.holds_receive() {
                if self.shared.is_xrc() {
                    host.select_srq(self.responder.srq());
                }
                host.complete_receive(&flushed);
            }
            self.raise_once(host, Event::LastReceive);
            return Progress::Idle;
        }
        for _ in 0..budget {
            if host.claim_receive().is_none() {
                return Progress::Idle;
            }
            host.complete_receive(&flushed);
        }
        Progress::More
    }
}

fn flush_requests(host: &mut impl Host, budget: u32) -> Progress {
    for _ in 0..budget {
        if host.request(0).is_none() {
            return Progress::Idle;
        }
        host.complete_request(Status::Flushed);
    }
    Progress::More
}
