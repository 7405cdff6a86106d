// SPDX-License-Identifier: GPL-2.0

//! Seeded RC traffic in both directions, and XRC traffic, held to the model.

use crate::generator::{near_the_wrap, one_in, pick, reliable_work, run_of_small_messages, vary};
use fastrand::Rng;
use roce::wire::{ImmOrInv, Transport};
use roce::{Event, Key, Mtu, Operation, Psn, Reply, State, Status};
use sim::model::{successes, Model};
use sim::work::*;
use sim::{for_each_seed, Impairments, Pair, Region, A, ALL_RIGHTS, B, MEMORY, MS, SRQS, US};

struct Schedule<'a> {
    rng: &'a mut Rng,
    pair: &'a mut Pair,
    mtu: Mtu,
    /// These are indexed by the sending side.
    models: [Model; 2],
    receives_posted: [usize; 2],
}

impl<'a> Schedule<'a> {
    fn connect(rng: &'a mut Rng, pair: &'a mut Pair, first: [Psn; 2]) -> Self {
        pair.reconnect(rng.u64(..), first);
        pair.limits_timeouts = true;
        let mtu = vary(rng, pair);
        for side in [A, B] {
            let depth = pick(rng, &[1, 2, 3, 16]);
            let attributes = pair[side].qp.attributes_mut();
            attributes.max_rd_atomic = depth;
            attributes.min_rnr_timer = pick(rng, &[1, 6, 12, 20]);
            let slots = vec![Reply::default(); depth.into()];
            pair[1 - side].qp.set_reply_slots(slots);
        }
        Self {
            models: [A, B].map(|side| Model::new(&pair[side], &pair[1 - side])),
            receives_posted: [0; 2],
            rng,
            pair,
            mtu,
        }
    }

    /// A side that can send.
    fn sender(&mut self) -> usize {
        if self.pair.is_xrc() {
            A
        } else {
            self.rng.usize(..2)
        }
    }

    fn valid_work(&mut self, side: usize) -> Work {
        let work = reliable_work(self.rng, self.mtu, &self.models[side]);
        if matches!(work.request.operation, Operation::Send(_)) && one_in(self.rng, 4) {
            let key = Key::new(0x100 + self.models[side].expectations.len() as u32, 0);
            let regions = &mut self.pair[1 - side].host.regions;
            regions.push(Region::new(key, ALL_RIGHTS));
            return work.with(ImmOrInv::Invalidate(key));
        }
        work
    }

    fn post(&mut self, side: usize, mut work: Work) {
        if self.pair.is_xrc() {
            work = work.through(pick(self.rng, &SRQS));
        }
        work.request.fence |= self.models[side].could_overtake_a_read(&work);
        self.models[side].apply(&work);
        self.pair[side].post([work]);
    }

    fn post_run(&mut self, side: usize) {
        for work in run_of_small_messages(self.rng, self.mtu) {
            self.post(side, work);
        }
    }

    fn post_receives(&mut self, sender: usize) {
        let deliveries = &self.models[sender].deliveries;
        let receiver = &mut self.pair[1 - sender];
        for delivery in &deliveries[self.receives_posted[sender]..] {
            let size = delivery.data.len() as u32 + self.rng.u32(..2);
            receiver.host.post_receive(size);
        }
        self.receives_posted[sender] = deliveries.len();
        if receiver.qp.state() == State::Error {
            receiver.post([]);
        }
    }

    /// Posts work on both sides as time passes, often before the receives that it needs.
    fn traffic(&mut self) {
        for _ in 0..self.rng.u32(..30) {
            let side = self.sender();
            if one_in(self.rng, 40) {
                self.post_run(side);
            } else {
                let work = self.valid_work(side);
                self.post(side, work);
            }
            if !one_in(self.rng, 3) {
                self.post_receives(side);
            }
            if one_in(self.rng, 3) {
                let longest = pick(self.rng, &[US, 30 * US, 300 * US, 5 * MS]);
                self.pair.run_for(self.rng.u64(..longest));
            }
        }
    }

    /// Lets each QP that is not in error send.
    fn resume(&mut self) {
        for side in [A, B] {
            if self.pair[side].qp.state() != State::Error {
                self.pair[side].set_state(State::ReadyToSend);
            }
        }
    }

    fn check(&self) {
        for side in [A, B] {
            self.models[side].check(&self.pair[side], &self.pair[1 - side]);
        }
    }

    fn settle(&mut self) {
        self.post_receives(A);
        self.post_receives(B);
        self.pair.settle();
        self.check();
        [A, B]
            .into_iter()
            .for_each(|side| self.pair[side].assert_at_rest());
    }

    fn finish_cleanly(&mut self) {
        self.settle();
        for (side, model) in self.models.iter().enumerate() {
            let (sender, receiver) = (&self.pair[side], &self.pair[1 - side]);
            let all = vec![Status::Success; model.expectations.len()];
            assert_eq!(sender.host.statuses(), all);
            assert_eq!(sender.qp.state(), State::ReadyToSend);
            assert_eq!(sender.qp.send_psn(), receiver.qp.receive_psn());
            assert!(receiver.host.memory == model.memory);
        }
    }

    /// Settles after `side` has posted `extra` requests that the model does not have. Gives each
    /// side's first failure and its place.
    fn finish_in_error(&mut self, side: usize, extra: usize) -> [Option<(usize, Status)>; 2] {
        self.settle();
        [A, B].map(|each| {
            let end = &self.pair[each];
            let statuses = end.host.statuses();
            let posted =
                self.models[each].expectations.len() + if each == side { extra } else { 0 };
            assert_eq!(statuses.len(), posted, "work is stuck");
            if end.qp.state() == State::Error && !end.host.shared_receives {
                assert_eq!(end.host.pending_receives(), 0);
            }
            let place = successes(&statuses);
            let status = *statuses.get(place)?;
            assert_eq!(end.qp.state(), State::Error);
            Some((place, status))
        })
    }
}

fn schedules(count: u64, test: fn(&mut Schedule)) {
    for_each_seed(count, |rng| {
        let mut pair = Pair::seeded(Transport::Rc, rng.u64(..));
        let first = near_the_wrap(rng);
        test(&mut Schedule::connect(rng, &mut pair, first));
        if one_in(rng, 2) {
            let mut pair = Pair::xrc(rng.u64(..));
            test(&mut Schedule::connect(rng, &mut pair, first));
        }
    });
}

#[test]
fn every_request_takes_effect_once_and_in_order() {
    schedules(500, |schedule| {
        schedule.traffic();
        schedule.traffic();
        schedule.finish_cleanly();
    });
}

#[test]
fn a_drain_finishes_what_has_begun_and_holds_the_rest() {
    schedules(200, |schedule| {
        let side = schedule.sender();
        schedule.traffic();
        let posted = schedule.models[side].expectations.len();
        schedule.pair[side].set_state(State::SendDrain);
        schedule.traffic();
        schedule.settle();

        let (end, peer) = (&schedule.pair[side], &schedule.pair[1 - side]);
        let done = end.host.done.len();
        let expected = schedule.models[side].expectations[..done].last();
        assert!(done <= posted && !end.qp.is_draining());
        assert_eq!(end.host.events, [Event::Drained]);
        assert_eq!(peer.host.effects.len(), expected.map_or(0, |p| p.effects));

        schedule.pair[side].set_state(State::ReadyToSend);
        schedule.finish_cleanly();
    });
}

/// A request that must fail, and how.
fn bad_work(rng: &mut Rng) -> (Work, Status) {
    let (wrong, length) = (Key(0xbad), rng.u32(2..5000));
    let last = u64::from(MEMORY - length);
    let invalid = Work::new(Operation::Invalid(Status::LocalLength), 0);
    match rng.u32(..11) {
        0 => (write(0, length).keyed(wrong), Status::RemoteAccess),
        1 => (read(0, length).keyed(wrong), Status::RemoteAccess),
        2 => (fetch_add(0, 1).keyed(wrong), Status::RemoteAccess),
        3 => (atomic_write(0).keyed(wrong), Status::RemoteAccess),
        4 => (flush(0, length).keyed(wrong), Status::RemoteAccess),
        5 => (write(last + 1, length), Status::RemoteAccess),
        6 => (read(last + 1, length), Status::RemoteAccess),
        7 => (fetch_add(4, 1), Status::RemoteInvalidRequest),
        8 => (send(length).denied(), Status::LocalProtection),
        9 => (local().denied(), Status::WindowBind),
        _ => (invalid, Status::LocalLength),
    }
}

#[test]
fn a_bad_request_fails_in_order_and_nothing_after_it_takes_effect() {
    schedules(400, |schedule| {
        let side = schedule.sender();
        schedule.traffic();
        let place = schedule.models[side].expectations.len();
        let (work, status) = bad_work(schedule.rng);
        schedule.pair[side].post([work, write(0, 300), fetch_add(0, 1), send(1)]);

        let failures = schedule.finish_in_error(side, 4);
        let failure = failures[side].unwrap();
        // A responder in error does not repeat a NAK or a reply that was lost.
        let may_go_unheard = schedule.pair.network.impairments != Impairments::default()
            && matches!(status, Status::RemoteAccess | Status::RemoteInvalidRequest);
        if !(may_go_unheard && failure.1 == Status::RetryExceeded) {
            assert_eq!(failure, (place, status));
        }
        assert!(matches!(
            failures[1 - side],
            None | Some((_, Status::Flushed | Status::RetryExceeded))
        ));
    });
}

#[test]
fn a_qp_moved_to_error_flushes_and_its_peer_gives_up() {
    schedules(200, |schedule| {
        schedule.traffic();
        schedule.pair[A].set_state(State::Error);
        schedule.traffic();
        let [a, b] = schedule.finish_in_error(A, 0);
        assert!(matches!(a, None | Some((_, Status::Flushed))));
        assert!(matches!(b, None | Some((_, Status::RetryExceeded))));
    });
}

#[test]
fn no_run_of_state_changes_and_stoppages_costs_a_request() {
    schedules(200, |schedule| {
        let late = schedule.rng.usize(..2);
        schedule.pair[late].set_state(State::ReadyToReceive);
        for _ in 0..4 {
            schedule.traffic();
            let rng = &mut *schedule.rng;
            let stopped_until = schedule.pair.now.plus(rng.u64(..MS));
            let end = &mut schedule.pair[rng.usize(..2)];
            match end.qp.state() {
                _ if one_in(rng, 4) => end.host.nic.stopped_until = stopped_until,
                State::ReadyToSend => end.set_state(State::SendDrain),
                _ => end.set_state(State::ReadyToSend),
            }
        }
        schedule.resume();
        schedule.finish_cleanly();
    });
}

#[test]
fn whatever_goes_wrong_each_request_completes_once_and_with_a_status_that_fits() {
    schedules(300, |schedule| {
        schedule.pair.limits_timeouts = false;
        for side in [A, B] {
            let (rng, end) = (&mut *schedule.rng, &mut schedule.pair[side]);
            let attributes = end.qp.attributes_mut();
            attributes.timeout = pick(rng, &[1, 10, 12]);
            attributes.retry_count = pick(rng, &[0, 1, 3, 7, 7]);
            attributes.rnr_retry = pick(rng, &[0, 2, 6, 7, 7]);
        }
        let mut revoked = [false; 2];
        for _ in 0..3 {
            schedule.traffic();
            let (rng, pair) = (&mut *schedule.rng, &mut *schedule.pair);
            let (side, later) = (rng.usize(..2), pair.now.plus(rng.u64(..300 * MS)));
            match rng.u32(..8) {
                0 => pair.network.lose = Box::new(move |seen| seen.from == side && seen.at < later),
                1 => pair[side].host.nic.stopped_until = later,
                2 => pair[side].set_state(State::Error),
                3 if pair[side].qp.state() == State::ReadyToSend => {
                    pair[side].set_state(State::SendDrain)
                }
                4 => {
                    pair[side].host.regions.clear();
                    revoked[side] = true;
                }
                _ => {}
            }
        }
        schedule.resume();
        for (side, failure) in schedule.finish_in_error(A, 0).into_iter().enumerate() {
            match failure.map(|(_, status)| status) {
                None | Some(Status::Flushed | Status::RetryExceeded) => {}
                Some(Status::RnrRetryExceeded) => {
                    assert_ne!(schedule.pair[side].qp.attributes().rnr_retry, 7)
                }
                Some(Status::RemoteAccess) => assert!(revoked[1 - side]),
                Some(status) => panic!("nothing explains {status:?}"),
            }
        }
    });
}

#[test]
fn a_reset_leaves_nothing_behind_and_old_packets_do_no_harm() {
    schedules(200, |old| {
        old.traffic();
        old.check();
        let first = [A, B].map(|_| Psn::new(old.rng.u32(0x10_0000..0xf0_0000)));
        let mut new = Schedule::connect(old.rng, old.pair, first);
        new.traffic();
        new.finish_cleanly();
    });
}
