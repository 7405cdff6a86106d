// SPDX-License-Identifier: GPL-2.0

//! Reads an input as the settings of a simulated pair, then as things that happen to it.
//!
//! Whatever happens, the machines check each call that the engine makes, no QP gives more than its
//! rights, and all work completes once and in order. Some RC and XRC scripts have only valid work and real
//! packets, and those are held to the model as well.

use crate::choices::Choices;
use crate::forgery::{forge, mangle};
use roce::wire::{ImmOrInv, Transport};
use roce::{Access, Instant, Mtu, Operation, Psn, Reply, State, Status, MAX_MESSAGE};
use sim::model::{successes, Model};
use sim::work::*;
use sim::{Impairments, Pair, Shared, A, B, KEY, MEMORY, QKEY, SRQS};

/// A script is cut short after this many packets or requests, to keep each run quick.
const ENOUGH: usize = 1500;

struct Script<'a> {
    choices: Choices<'a>,
    pair: Pair,
    transport: Transport,
    mtu: u32,
    /// By sending side, if the script keeps to what they can predict.
    models: Option<[Model; 2]>,
    posted: [usize; 2],
}

/// Runs the script that `input` stands for, and panics if the engine breaks a promise.
pub fn perform(input: &[u8]) {
    use Transport::*;
    let mut choices = Choices(input);
    let (rc, xrc) = ((Rc, false), (Rc, true));
    let (transport, is_xrc) = choices.pick(&[rc, rc, rc, rc, (Uc, false), (Ud, false), xrc, xrc]);
    let is_modelled = choices.pick(&[true, false]) && transport == Rc;
    let mut script = Script {
        choices,
        pair: if is_xrc {
            Pair::xrc(0)
        } else {
            Pair::new(transport)
        },
        transport,
        mtu: 0,
        models: None,
        posted: [0; 2],
    };
    script.connect();
    script.models = is_modelled
        .then(|| [A, B].map(|side| Model::new(&script.pair[side], &script.pair[1 - side])));
    while !script.choices.0.is_empty()
        && script.pair.network.capture.len() + script.posted[A] + script.posted[B] < ENOUGH
    {
        script.step();
    }
    script.finish();
}

impl Script<'_> {
    fn connect(&mut self) {
        let choices = &mut self.choices;
        let mtu = choices.pick(&[Mtu::B256, Mtu::B256, Mtu::B256, Mtu::B1024]);
        let first = Psn::new((choices.below(8) as u32).wrapping_neg());
        self.pair.reconnect(0, [first; 2]);
        self.pair.network.capture.clear();
        (self.mtu, self.posted) = (mtu.bytes(), [0; 2]);
        let reads = choices.pick(&[4, 1, 2]);
        let slots = choices.seldom(reads.into(), &[0, 1]);
        let access = Access(!choices.pick(&[0, 0, 0, 0, 0, 1 << 1, 1 << 2, 1 << 3, 1 << 8]));
        let (retry_count, rnr_retry) = (choices.pick(&[7, 1, 0]), choices.pick(&[7, 1, 0]));
        let (budget, rx_budget) = (choices.pick(&[128, 1, 3]), choices.pick(&[64, 1]));
        let (depth, packets) = (choices.pick(&[256, 2]), choices.pick(&[64, 1, 2]));
        let (low_memory, loopback) = (
            choices.pick(&[0.0, 0.3]),
            choices.pick(&[0.0, 0.0, 1.0, 0.7]),
        );
        let max_merged = choices.pick(&[64, 1, 2]);
        let shared_receives = choices.pick(&[false, true]);
        let (kept_limit, has_window) = (choices.pick(&[4096, 0, 2]), choices.pick(&[true, false]));
        let state = choices.seldom(State::ReadyToSend, &[State::Init, State::ReadyToReceive]);
        for side in [A, B] {
            let end = &mut self.pair[side];
            let attributes = end.qp.attributes_mut();
            (attributes.mtu, attributes.access) = (mtu, access);
            (attributes.retry_count, attributes.rnr_retry) = (retry_count, rnr_retry);
            (attributes.max_rd_atomic, attributes.min_rnr_timer) = (reads, 16);
            end.qp.set_reply_slots(vec![Reply::default(); slots]);
            (end.budget, end.rx_budget, end.max_merged) = (budget, rx_budget, max_merged);
            (end.host.depth, end.host.nic.limits.packets) = (depth, packets);
            (end.host.nic.low_memory, end.host.nic.loopback) = (low_memory, loopback);
            end.host.shared_receives |= shared_receives;
            end.host.kept_limit = kept_limit;
            end.host.shared = has_window.then(Shared::default);
        }
        self.pair[B].set_state(state);
    }

    fn step(&mut self) {
        let action = self.choices.byte();
        let side = usize::from(action & 1);
        match (action >> 1) % 20 {
            0..3 => self.post(side, 1),
            3 => {
                let count = self.choices.pick(&[2, 2, 3, 3, 5, 5, 9, 70]);
                let count = self.choices.seldom(count, &[300]);
                self.post(side, count);
            }
            4 => self.post_receive(side),
            5..9 => self
                .pair
                .run_for(1 << self.choices.pick(&[8, 13, 14, 15, 17, 22, 23])),
            9 => self.lose(),
            10 => self.replay(false),
            11..16 if self.models.is_some() => self.replay(false),
            11 => self.replay(true),
            12..16 => {
                let packet = forge(&mut self.choices, self.transport, &self.pair[side]);
                self.pair[side].deliver(packet);
            }
            16..18 => self.fault(side),
            _ => self.change_state(side),
        }
    }

    /// A request, and whether the model can say what it does.
    fn work(&mut self, side: usize) -> (Work, bool) {
        let choices = &mut self.choices;
        let (address, key, usual) = (choices.address(), choices.key(), choices.length(self.mtu));
        let length = choices.seldom(usual, &[70_000]);
        let immediate = ImmOrInv::Immediate([side as u8; 4]);
        let peer = self.pair[1 - side].number;
        let kind = match self.transport {
            Transport::Rc => choices.below(11),
            Transport::Uc => choices.below(4),
            Transport::Ud => 11 + choices.below(2),
        };
        let mut work = match choices.seldom(kind, &[4, 11, 13, 14]) {
            0 => send(length),
            1 => send(length).with(immediate),
            2 => write(address, length).keyed(key),
            3 => write(address, length).keyed(key).with(immediate),
            4 | 5 => read(address, length).keyed(key),
            6 => fetch_add(address, 1).keyed(key),
            7 => compare_swap(address, 0, 1).keyed(key),
            8 => atomic_write(address).keyed(key),
            9 => flush(address, length).keyed(key),
            10 => local(),
            11 => datagram(peer, QKEY, length),
            12 => datagram(peer, !0, length).with(immediate),
            13 => send(length).with(ImmOrInv::Invalidate(key)),
            _ => Work::new(Operation::Invalid(Status::LocalLength), 0),
        };
        work.request.fence = choices.below(4) == 3;
        work.denied = choices.seldom(false, &[true]);
        let sound_length = work.request.length;
        work.request.length = choices.seldom(sound_length, &[MAX_MESSAGE + 1, sound_length / 2]);
        work.buffer.truncate(work.request.length as usize);
        let is_modelled = key == KEY
            && address < 64
            && !work.denied
            && work.request.length == sound_length
            && !matches!(
                work.request.operation,
                Operation::Datagram { .. } | Operation::Invalid(_)
            );
        (work, is_modelled)
    }

    /// Posts `count` requests that differ only in their data, usually with receives for them.
    fn post(&mut self, side: usize, count: usize) {
        let side = if self.pair.is_xrc() { A } else { side };
        let (mut work, mut is_modelled) = self.work(side);
        if self.pair.is_xrc() {
            let usual = self.choices.pick(&SRQS);
            work = work.through(self.choices.seldom(usual, &[0]));
            is_modelled &= work.srq == usual;
        }
        if self.models.is_some() && !is_modelled {
            return;
        }
        let has_receives = self.choices.below(4) != 3;
        let size = work.buffer.len();
        for _ in 0..count.min(MEMORY as usize / size.max(1)) {
            self.posted[side] += 1;
            work.buffer = pattern(self.posted[side] as u64, size as u32);
            if let Some(models) = &mut self.models {
                work.request.fence |= models[side].could_overtake_a_read(&work);
                models[side].apply(&work);
            }
            if has_receives && needs_receive(&work) {
                self.pair[1 - side].host.post_receive(size as u32 + 40);
            }
            self.pair[side].post([work.clone()]);
        }
    }

    fn post_receive(&mut self, side: usize) {
        let side = if self.pair.is_xrc() { B } else { side };
        let (size, host) = (self.choices.length(self.mtu), &mut self.pair[side].host);
        match self.choices.seldom(false, &[true]) {
            true => host.post_denied_receive(size),
            false => host.post_receive(size),
        }
    }

    /// Picks which of the next sixteen packets are lost.
    fn lose(&mut self) {
        let mut losses = u16::from_le_bytes([self.choices.byte(), self.choices.byte()]);
        self.pair.network.lose = Box::new(move |_| {
            let is_lost = losses & 1 != 0;
            losses >>= 1;
            is_lost
        });
    }

    /// Delivers a recent packet again, or late if it was lost.
    fn replay(&mut self, is_mangled: bool) {
        let Some(seen) = self
            .pair
            .network
            .capture
            .iter()
            .nth_back(self.choices.below(16))
        else {
            return;
        };
        let (to, mut bytes) = (1 - seen.from, seen.bytes.clone());
        if is_mangled {
            mangle(&mut self.choices, &mut bytes);
        }
        let (now, is_marked) = (self.pair.now, self.choices.below(4) == 3);
        self.pair[to].notice(now, &bytes, is_marked);
        self.pair[to].deliver(bytes);
    }

    fn fault(&mut self, side: usize) {
        let (fault, chance) = (self.choices.below(5), self.choices.pick(&[0.0, 0.2, 0.5]));
        let later = self.pair.now.plus(1 << self.choices.pick(&[15, 23, 28]));
        let host = &mut self.pair[side].host;
        match fault {
            0 => host.nic.busy = chance,
            1 => host.nic.stopped_until = later,
            2 => host.pager.absence = chance,
            3 if chance == 0.5 && !host.srqs.is_empty() => host.srqs.truncate(1),
            3 => host.regions.clear(),
            _ => {
                self.pair.network.impairments = Impairments {
                    duplication: chance,
                    reordering: chance,
                    ..Impairments::default()
                }
            }
        }
    }

    /// Makes one of the moves that the verbs allow.
    fn change_state(&mut self, side: usize) {
        use State::*;
        let next = match self.pair[side].qp.state() {
            Init => ReadyToReceive,
            ReadyToSend => SendDrain,
            ReadyToReceive | SendDrain | SendError => ReadyToSend,
            Reset | Error => Error,
        };
        match self.choices.pick(&[next, next, next, next, Error, Reset]) {
            Reset if self.models.is_some() => {}
            // Packets of the old connection are still in flight, and may have PSNs of the new.
            Reset => {
                self.check_so_far();
                self.connect();
            }
            state => self.pair[side].set_state(state),
        }
    }

    fn check_so_far(&self) {
        for (side, model) in self.models.iter().flatten().enumerate() {
            model.check(&self.pair[side], &self.pair[1 - side]);
        }
        for side in [A, B] {
            self.pair.assert_within_rights(side);
            let host = &self.pair[side].host;
            successes(&host.receive_statuses());
            // The others can go back to sending after an error.
            if self.transport == Transport::Rc {
                successes(&host.statuses());
            }
        }
    }

    /// Takes away each reason for work to wait for ever, and checks that none does.
    fn finish(&mut self) {
        self.pair.network.unimpaired_until = Instant(u64::MAX);
        for side in [A, B] {
            let end = &mut self.pair[side];
            end.qp.attributes_mut().rnr_retry = 1;
            if !matches!(end.qp.state(), State::SendError | State::Error) {
                end.set_state(State::ReadyToSend);
            }
        }
        self.pair.settle();
        for side in [A, B] {
            assert_eq!(
                self.pair[side].host.done.len(),
                self.posted[side],
                "work is stuck"
            );
            // Posting a receive rings no doorbell, so one that came after the error needs this.
            self.pair[side].post([]);
        }
        self.pair.settle();
        self.check_so_far();
        for side in [A, B] {
            let end = &self.pair[side];
            let is_flushed = end.qp.state() == State::Error && !end.host.shared_receives;
            assert!(
                !is_flushed || end.host.pending_receives() == 0,
                "a receive is stuck"
            );
            end.assert_at_rest();
        }
    }
}

fn needs_receive(work: &Work) -> bool {
    match work.request.operation {
        Operation::Send(_) | Operation::Datagram { .. } => true,
        Operation::Write { trailer, .. } => trailer != ImmOrInv::None,
        _ => false,
    }
}
