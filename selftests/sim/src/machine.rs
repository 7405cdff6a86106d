// SPDX-License-Identifier: GPL-2.0

//! The host of one QP. It panics when the engine breaks the contract of [`roce::host::Host`].

use crate::memory::{key_of, Effect, Pager, Region, ALL_RIGHTS, KEY, MEMORY, SRQS};
use crate::nic::Nic;
use crate::shared::Shared;
use crate::work::{pattern, Work};
use fastrand::Rng;
use roce::host::{Role, Tally, WqeState};
use roce::wire::{Packet, PacketRun};
use roce::{Event, Instant, Observer, Operation, Queues, Received, Request, Stat, Status};
use std::any::Any;
use std::collections::VecDeque;

/// A completed request.
pub struct Done {
    pub status: Status,
    pub buffer: Vec<u8>,
}

/// A completed receive, and the bytes that the message left in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delivery {
    pub received: Received,
    pub data: Vec<u8>,
    /// The XRC SRQ whose CQ it is in.
    pub srq: Option<u32>,
}

pub(crate) struct Receive {
    pub(crate) buffer: Vec<u8>,
    pub(crate) denied: bool,
    /// The end of the latest store. There is no gap before it.
    pub(crate) filled: usize,
    /// The XRC SRQ that it was taken from.
    pub(crate) srq: Option<u32>,
}

/// The other end of a loopback.
pub(crate) trait Peer {
    /// Takes a run, unless that would overtake a packet. Returns whether it did.
    fn receive_loopback(&mut self, now: Instant, run: &PacketRun, payload: Vec<u8>) -> bool;

    fn into_any(self: Box<Self>) -> Box<dyn Any>;
}

pub struct Machine {
    pub(crate) rng: Rng,
    pub requests: VecDeque<Work>,
    /// One row for each request that the engine has seen.
    pub(crate) table: VecDeque<WqeState>,
    /// The most requests that it may see at once.
    pub depth: usize,
    /// The bytes of the oldest request's buffer that responses have filled.
    pub(crate) answered: usize,
    /// How often the engine has asked for a request or a row, or pushed a run, as each of its loops must.
    pub(crate) calls: usize,
    receives: VecDeque<Receive>,
    pub(crate) held: Option<Receive>,
    pub shared_receives: bool,
    /// The role of its QP, if that is XRC.
    pub xrc: Option<Role>,
    pub srqs: Vec<u32>,
    /// What the engine has chosen in its present call, whether or not that exists.
    pub(crate) selected: Option<u32>,
    pub memory: Vec<u8>,
    pub regions: Vec<Region>,
    pub pager: Pager,
    pub nic: Nic,
    pub shared: Option<Shared>,
    /// The packets that have come early for each role, with their payloads, and the most to keep.
    pub(crate) kept: [VecDeque<(Packet<'static>, Vec<u8>)>; 2],
    pub kept_limit: usize,
    /// The peer, during a pass in which runs may go to it by loopback.
    pub(crate) peer: Option<Box<dyn Peer>>,
    /// The payload of the run that this machine is receiving by loopback.
    pub(crate) loopback_payload: Option<Vec<u8>>,

    pub done: Vec<Done>,
    pub deliveries: Vec<Delivery>,
    /// All that the peer has caused, in order.
    pub effects: Vec<Effect>,
    pub(crate) records_effects: bool,
    /// The places in the posting order of the local work that has run.
    pub executed: Vec<usize>,
    pub events: Vec<Event>,
    pub stats: Vec<Stat>,
    pub retransmitted: u32,
    pub window_cuts: u32,
}

impl Machine {
    pub(crate) fn new(side: usize, seed: u64) -> Self {
        // Repeating is quicker than drawing every byte, and with a prime period a shift still shows.
        const PERIOD: u32 = 4099;
        let mut memory = pattern(!seed, PERIOD).repeat(MEMORY.div_ceil(PERIOD) as usize);
        memory.truncate(MEMORY as usize);
        Self {
            rng: Rng::with_seed(seed),
            requests: VecDeque::new(),
            table: VecDeque::new(),
            depth: 256,
            answered: 0,
            calls: 0,
            receives: VecDeque::new(),
            held: None,
            shared_receives: false,
            xrc: None,
            srqs: Vec::new(),
            selected: None,
            memory,
            regions: vec![Region::new(KEY, ALL_RIGHTS)],
            pager: Pager::default(),
            nic: Nic::new(side),
            shared: None,
            kept: Default::default(),
            kept_limit: 0,
            peer: None,
            loopback_payload: None,
            done: Vec::new(),
            deliveries: Vec::new(),
            effects: Vec::new(),
            records_effects: true,
            executed: Vec::new(),
            events: Vec::new(),
            stats: Vec::new(),
            retransmitted: 0,
            window_cuts: 0,
        }
    }

    pub(crate) fn set_xrc(&mut self, role: Role) {
        self.xrc = Some(role);
        if role == Role::Responder {
            (self.shared_receives, self.srqs) = (true, SRQS.into());
            self.regions.extend(SRQS.map(|srq| Region {
                srq: Some(srq),
                ..Region::new(key_of(srq), ALL_RIGHTS)
            }));
        }
    }

    /// The SRQ that is in use, if this is XRC and that exists.
    pub(crate) fn srq(&self) -> Option<u32> {
        assert_eq!(
            self.selected.is_some(),
            self.xrc.is_some(),
            "no SRQ has been chosen"
        );
        self.selected.filter(|srq| self.srqs.contains(srq))
    }

    /// Posts a receive. As with the stock provider, no doorbell rings.
    pub fn post_receive(&mut self, size: u32) {
        self.receives.push_back(Receive {
            buffer: vec![0; size as usize],
            denied: false,
            filled: 0,
            srq: None,
        });
    }

    /// Posts a receive whose local key is bad.
    pub fn post_denied_receive(&mut self, size: u32) {
        self.post_receive(size);
        self.receives.back_mut().unwrap().denied = true;
    }

    pub fn kept_packets(&self) -> usize {
        self.kept.iter().map(VecDeque::len).sum()
    }

    pub fn pending_receives(&self) -> usize {
        self.receives.len() + usize::from(self.held.is_some())
    }

    pub fn statuses(&self) -> Vec<Status> {
        self.done.iter().map(|done| done.status).collect()
    }

    pub fn receive_statuses(&self) -> Vec<Status> {
        self.deliveries.iter().map(|d| d.received.status).collect()
    }

    pub fn count(&self, stat: Stat) -> usize {
        self.stats.iter().filter(|i| **i == stat).count()
    }
}

impl Queues for Machine {
    fn request(&mut self, index: u32) -> Option<Request> {
        let index = index as usize;
        self.calls += 1;
        assert!(index <= self.table.len(), "a request was skipped");
        let work = self.requests.get(index).filter(|_| index < self.depth)?;
        if index == self.table.len() {
            self.table.push_back(WqeState::default());
        }
        Some(work.request)
    }

    fn wqe_state(&mut self, index: u32) -> Option<&mut WqeState> {
        self.calls += 1;
        Some(&mut self.table[index as usize])
    }

    fn complete_request(&mut self, status: Status) {
        self.table.pop_front().expect("no request to complete");
        let Work {
            request, buffer, ..
        } = self.requests.pop_front().unwrap();
        let answered = std::mem::take(&mut self.answered);
        match (status, request.operation) {
            (Status::Success, Operation::Read { .. }) => assert_eq!(answered, buffer.len()),
            (Status::Success, Operation::Atomic { .. }) => assert_eq!(answered, 8),
            _ => {}
        }
        self.done.push(Done { status, buffer });
    }

    fn claim_receive(&mut self) -> Option<u32> {
        if self.xrc == Some(Role::Requester) {
            return None;
        }
        if self.held.is_none() {
            let srq = self.srq();
            self.held = (self.receives.pop_front()).map(|receive| Receive { srq, ..receive });
        }
        self.held.as_ref().map(|held| held.buffer.len() as u32)
    }

    fn complete_receive(&mut self, received: &Received) {
        let Receive {
            buffer,
            filled,
            srq,
            ..
        } = self.held.take().expect("no receive to complete");
        assert_eq!(
            srq, self.selected,
            "a receive completes to another SRQ's CQ"
        );
        let mut data = Vec::new();
        if received.status == Status::Success {
            self.effects.push(Effect::Received);
            if !received.by_write {
                assert_eq!(
                    received.length as usize, filled,
                    "stale bytes were received"
                );
                data.extend(&buffer[..filled]);
            }
        }
        let received = *received;
        self.deliveries.push(Delivery {
            received,
            data,
            srq,
        });
    }

    fn holds_receive(&self) -> bool {
        self.held.is_some()
    }

    fn shares_receives(&self) -> bool {
        self.shared_receives
    }

    fn srq_number(&mut self, index: u32) -> u32 {
        assert_eq!(self.xrc, Some(Role::Requester));
        self.requests[index as usize].srq
    }

    fn select_srq(&mut self, number: u32) -> bool {
        assert_eq!(self.xrc, Some(Role::Responder));
        self.selected = Some(number);
        self.srq().is_some()
    }
}

impl Observer for Machine {
    fn raise(&mut self, event: Event) {
        self.events.push(event);
    }

    fn note(&mut self, stat: Stat) {
        self.stats.push(stat);
    }

    fn tally(&mut self, tally: Tally, count: u32) {
        match tally {
            Tally::Retransmitted => self.retransmitted += count,
            _ => self.window_cuts += count,
        }
    }
}
