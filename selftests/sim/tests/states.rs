// SPDX-License-Identifier: GPL-2.0

//! What a QP does in each state.

use crate::scenario::*;
use roce::Status::*;
use roce::{Event, Stat, State};
use sim::work::*;
use sim::{A, B, US};

#[test]
fn a_drain_finishes_the_message_under_way_and_begins_no_other() {
    let mut pair = rc();
    pair[A].budget = 1;
    pair[A].post([write(0, 1000), write(0, 1)]);
    pair.run_for(US);
    pair[A].set_state(State::SendDrain);
    pair.run_for(US);
    assert!(pair[A].qp.is_draining() && pair[A].host.events.is_empty());

    pair.settle();
    assert_eq!(request_psns(&pair), [0, 1, 2, 3]);
    assert_eq!(pair[A].host.events, [Event::Drained]);
    pair[A].set_state(State::ReadyToSend);
    pair.settle();
    assert_eq!(pair[A].host.statuses(), [Success; 2]);
}

#[test]
fn a_drain_raises_no_event_unless_asked_to() {
    let mut pair = rc();
    pair[A].qp.attributes_mut().notify_drained = false;
    pair[A].set_state(State::SendDrain);
    pair.settle();
    assert_eq!(pair[A].host.events, []);
}

#[test]
fn a_qp_that_is_only_ready_to_receive_answers_and_announces_once() {
    let mut pair = rc();
    pair[B].set_state(State::ReadyToReceive);
    pair[B].post([write(0, 1)]);
    perform(&mut pair, [write(0, 1), read(0, 1)]);
    assert_eq!(pair[A].host.statuses(), [Success; 2]);
    assert_eq!(pair[A].host.effects, []);
    assert_eq!(pair[B].host.events, [Event::Established]);
}

#[test]
fn a_qp_that_is_not_listening_drops_packets() {
    for state in [State::Reset, State::Init, State::Error] {
        let mut pair = rc();
        pair[B].set_state(state);
        perform(&mut pair, [write(0, 1)]);
        assert_eq!(pair[B].host.stats, [Stat::Misdirected; 8]);
        assert_eq!(pair.network.sent_by(B).count(), 0);
    }
}

#[test]
fn an_error_flushes_more_work_than_one_budget() {
    let mut pair = rc();
    pair[B].budget = 2;
    post_receives(&mut pair, 9, 1);
    pair[B].post(vec![send(1); 5]);
    pair[B].set_state(State::Error);
    pair.settle();
    assert_eq!(pair[B].host.statuses(), [Flushed; 5]);
    assert_eq!(pair[B].host.receive_statuses(), [Flushed; 9]);
}

#[test]
fn an_error_takes_from_a_shared_queue_only_the_receive_in_use() {
    let mut pair = rc();
    pair[B].host.shared_receives = true;
    post_receives(&mut pair, 3, 1000);
    pair.network.lose = Box::new(|seen| seen.header.position.ends());
    perform(&mut pair, [send(1000)]);
    for _ in 0..2 {
        pair[B].set_state(State::Error);
        pair.settle();
    }
    assert_eq!(pair[B].host.receive_statuses(), [Flushed]);
    assert_eq!(pair[B].host.events, [Event::LastReceive]);
}
