// SPDX-License-Identifier: GPL-2.0

//! A queue pair: its states, and the way from a packet or a doorbell to the part that handles it.

mod completer;
mod datagram;
mod executor;
mod pacer;
mod prober;
mod replies;
mod requester;
mod responder;
mod segmenter;

use crate::wire::{Aeth, Header, Kind, Packet, Syndrome, Train, Transport};
use crate::{Access, Event, Host, Incident, Instant, Mtu, Psn, Qpn, Received, Status, Unsent};
use core::ops::DerefMut;
use pacer::Pacer;
use requester::Requester;
use responder::Responder;

pub use replies::Reply;

/// The state of a QP, numbered as in the verbs ABI.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum State {
    #[default]
    Reset = 0,
    Init = 1,
    ReadyToReceive = 2,
    ReadyToSend = 3,
    /// Requests that have begun are finished, and no other begins.
    SendDrain = 4,
    /// A request on a UC or UD QP failed: sends are flushed, and receiving goes on.
    SendError = 5,
    Error = 6,
}

/// The settings of a QP, encoded as in the specification.
#[derive(Clone, Copy, Debug, Default)]
pub struct Attributes {
    /// The path MTU; for UD, the port's.
    pub mtu: Mtu,
    /// The QP at the other end of a connection.
    pub peer: Qpn,
    /// The Q_Key of a UD QP.
    pub qkey: u32,
    /// What the peer may do.
    pub access: Access,
    /// The wait for an ACK is 4.096 µs times two to this power; zero waits for ever.
    pub timeout: u8,
    /// Retransmissions without progress before a request fails.
    pub retry_count: u8,
    /// RNR NAKs to put up with before a request fails; seven is no limit.
    pub rnr_retry: u8,
    /// The wait to ask for in an RNR NAK.
    pub min_rnr_timer: u8,
    /// How many READs and atomics may be outstanding; zero counts as one.
    pub max_rd_atomic: u8,
    /// Whether a drained send queue raises an event.
    pub notify_drained: bool,
}

/// Whether a QP has more to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[must_use]
pub enum Progress {
    /// Not until a packet, a doorbell, a page or its deadline comes.
    Idle,
    /// The budget ran out: run it again.
    More,
}

/// A packet needs a page that is absent. Offer it again, before any later one, once the page is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stalled;

/// The requester or responder has reported an error, and the QP must now enter an error state.
struct Broken;

/// What the requester and responder share.
struct Shared {
    transport: Transport,
    number: Qpn,
    attributes: Attributes,
    pacer: Pacer,
}

/// One call into the QP.
struct Context<'a, H> {
    qp: &'a mut Shared,
    host: &'a mut H,
    now: Instant,
}

impl<H: Host> Context<'_, H> {
    fn is_reliable(&self) -> bool {
        self.qp.transport == Transport::Rc
    }

    fn header(&self, psn: Psn) -> Header {
        Header {
            transport: self.qp.transport,
            destination: self.qp.attributes.peer,
            psn,
            ..Header::default()
        }
    }

    fn transmit(&mut self, train: &Train, sequel: Option<&Train>) -> Result<u32, Unsent> {
        self.qp.pacer.transmit(self.host, self.now, train, sequel)
    }

    /// Sends an ACK or a NAK.
    fn answer(&mut self, psn: Psn, syndrome: Syndrome, msn: u32) -> Result<u32, Unsent> {
        let header = Header {
            kind: Kind::Ack,
            aeth: Aeth { syndrome, msn },
            ..self.header(psn)
        };
        self.transmit(&Train::bare(header), None)
    }
}

/// A queue pair. `R` is the storage for its replies to READs and atomics.
pub struct Qp<R> {
    shared: Shared,
    state: State,
    /// Whether the event that belongs to this state has been dealt with.
    announced: bool,
    requester: Requester,
    responder: Responder<R>,
}

impl<R: DerefMut<Target = [Reply]> + Default> Qp<R> {
    /// A QP in the reset state.
    pub fn new(transport: Transport, number: Qpn) -> Self {
        Self {
            shared: Shared {
                transport,
                number,
                attributes: Attributes::default(),
                pacer: Pacer::default(),
            },
            state: State::Reset,
            announced: false,
            requester: Requester::default(),
            responder: Responder::default(),
        }
    }

    /// The present state.
    pub fn state(&self) -> State {
        self.state
    }

    /// Moves to `state`; which moves are legal is for the caller to check. Run the QP afterwards.
    /// A reset forgets all work without completing it, so the host must empty its queues too.
    pub fn set_state(&mut self, state: State) {
        if state == State::Reset {
            *self = Self::new(self.shared.transport, self.shared.number);
        } else if state != self.state {
            if matches!(state, State::SendError | State::Error) {
                self.requester = Requester::new(self.requester.next_psn());
            }
            self.state = state;
            self.announced = false;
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
        self.requester.next_psn()
    }

    /// Sets the first PSN to send.
    pub fn set_send_psn(&mut self, psn: Psn) {
        self.requester = Requester::new(psn);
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
        self.state == State::SendDrain && !self.requester.is_idle()
    }

    /// When to run the QP again if nothing else happens first.
    pub fn deadline(&self) -> Option<Instant> {
        match (self.requester.deadline(), self.shared.pacer.deadline()) {
            (Some(a), Some(b)) => Some(a.min(b)),
            (a, b) => a.or(b),
        }
    }

    /// Handles a packet whose ICRC and addresses have been checked; `grh` is what a UD receive
    /// gets in front of the payload. Nothing is sent until the QP is run, so one ACK can answer
    /// a whole batch.
    pub fn receive<H: Host>(
        &mut self,
        host: &mut H,
        now: Instant,
        packet: &Packet<'_>,
        grh: impl FnOnce() -> [u8; crate::wire::GRH_LEN],
    ) -> Result<(), Stalled> {
        let header = &packet.header;
        let listening = match self.state {
            State::Reset | State::Init | State::Error => false,
            State::ReadyToReceive | State::SendError => !header.kind.is_response(),
            State::ReadyToSend | State::SendDrain => true,
        };
        if header.foreign_pkey {
            host.note(Incident::BadPkey);
            return Ok(());
        }
        if !listening || header.transport != self.shared.transport {
            host.note(Incident::Misdirected);
            return Ok(());
        }
        if self.state == State::ReadyToReceive && header.transport != Transport::Ud {
            self.announce(host, Event::Established);
        }

        let qp = &mut self.shared;
        let context = &mut Context { qp, host, now };
        let outcome = if header.transport == Transport::Ud {
            datagram::receive(context, packet, grh)
        } else if header.kind.is_response() {
            self.requester.receive(context, packet)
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
            Kind::ReadResponse => packet.header.psn == self.requester.unacked,
            _ => false,
        }
    }

    /// Takes the whole of a train from a QP on the same host, with no packet made of it, and says
    /// whether it did. Only the ordinary case is taken so: send it as packets if this is refused.
    pub fn receive_whole<H: Host>(&mut self, host: &mut H, now: Instant, train: &Train) -> bool {
        let packet = train.as_whole();
        let is_next = matches!(packet.header.kind, Kind::Read | Kind::Ack) || self.is_next(&packet);
        let is_same_mtu = packet.length() == 0 || train.mtu == self.shared.attributes.mtu;
        is_next
            && is_same_mtu
            && packet.header.transport != Transport::Ud
            && (self.receive(host, now, &packet, || [0; crate::wire::GRH_LEN])).is_ok()
    }

    /// Whether it has requests under way.
    pub fn is_sending(&self) -> bool {
        !self.requester.is_idle()
    }

    /// Sends what is due: responses, then requests, up to `budget` packets of each. In an error
    /// state it flushes the queues instead.
    pub fn run<H: Host>(&mut self, host: &mut H, now: Instant, budget: u32) -> Progress {
        self.shared.pacer.expire(now);
        let mut progress = Progress::Idle;

        if !matches!(self.state, State::Reset | State::Init | State::Error) {
            let qp = &mut self.shared;
            match self.responder.run(&mut Context { qp, host, now }, budget) {
                Ok(responder) => progress = responder,
                Err(Broken) => self.set_state(State::Error),
            }
        }
        if matches!(self.state, State::ReadyToSend | State::SendDrain) {
            let draining = self.state == State::SendDrain;
            let qp = &mut self.shared;
            let context = &mut Context { qp, host, now };
            match self.requester.run(context, draining, budget) {
                Ok(requester) => progress = progress.max(requester),
                Err(Broken) if context.is_reliable() => self.set_state(State::Error),
                Err(Broken) => self.set_state(State::SendError),
            }
        }

        match self.state {
            State::SendDrain if self.requester.is_idle() => {
                if self.shared.attributes.notify_drained {
                    self.announce(host, Event::Drained);
                }
                progress
            }
            State::SendError => progress.max(flush_requests(host, budget)),
            State::Error => flush_requests(host, budget).max(self.flush_receives(host, budget)),
            _ => progress,
        }
    }

    fn announce(&mut self, host: &mut impl Host, event: Event) {
        if !core::mem::replace(&mut self.announced, true) {
            host.raise(event);
        }
    }

    fn flush_receives(&mut self, host: &mut impl Host, budget: u32) -> Progress {
        let flushed = Received::failed(Status::Flushed);
        if host.shares_receives() {
            if host.holds_receive() {
                host.complete_receive(&flushed);
            }
            self.announce(host, Event::LastReceive);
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
