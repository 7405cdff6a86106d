// SPDX-License-Identifier: GPL-2.0

//! RC after a loss, and with a receiver that is not ready.

use crate::scenario::*;
use roce::wire::{ImmOrInv, Kind, Packet, Syndrome};
use roce::Status::*;
use roce::{Instant, Stat, State};
use sim::work::*;
use sim::{Effect, Pair, A, B, MS, US};

#[test]
fn an_atomic_whose_ack_is_lost_runs_once() {
    let mut pair = rc();
    pair[B].host.memory[..8].copy_from_slice(&40u64.to_ne_bytes());
    pair.network.lose_once(|h| h.kind == Kind::AtomicAck);
    perform(&mut pair, [fetch_add(0, 2)]);
    assert_eq!(request_psns(&pair), [0, 0]);
    assert_eq!(pair[A].host.done[0].buffer, 40u64.to_ne_bytes());
    assert_eq!(pair[B].host.memory[..8], 42u64.to_ne_bytes());
}

#[test]
fn a_send_whose_ack_is_lost_is_delivered_once() {
    let mut pair = rc();
    post_receives(&mut pair, 2, 10);
    pair.network.lose_once(|h| h.kind == Kind::Ack);
    perform(&mut pair, [send(10)]);
    assert_eq!(pair[A].host.statuses(), [Success]);
    assert_eq!(pair[B].host.receive_statuses(), [Success]);
    assert_eq!(pair[B].host.count(Stat::DuplicateRequest), 1);
}

#[test]
fn a_gap_gets_one_nak_and_no_timeout() {
    let mut pair = rc();
    pair[B].rx_budget = 1;
    pair.network.lose_once(|h| h.psn.get() == 2);
    perform(&mut pair, [write(0, 6 * 256)]);
    let expected = [(2, Syndrome::SequenceError), (5, Syndrome::Ack)];
    assert_eq!(acks(&pair), expected);
    assert_eq!(request_psns(&pair), [0, 1, 2, 3, 4, 5, 2, 3, 4, 5]);
    assert!(pair.now < Instant(MS));
}

#[test]
fn a_read_resumes_from_its_first_missing_packet() {
    let mut pair = rc();
    pair[A].rx_budget = 1;
    pair.network.lose_once(|h| h.psn.get() == 2);
    perform(&mut pair, [read(100, 1500)]);
    let asked: Vec<_> = (pair.network.sent_by(A).map(|seen| seen.header))
        .map(|h| (h.psn.get(), h.remote.address, h.remote.length))
        .collect();
    assert_eq!(asked, [(0, 100, 1500), (2, 612, 988)]);
    assert_eq!(pair[A].host.done[0].buffer, pair[B].host.memory[100..1600]);
}

#[test]
fn a_later_ack_does_not_stand_in_for_a_lost_response() {
    let mut pair = rc();
    pair.network.lose_once(|h| h.kind == Kind::ReadResponse);
    perform(&mut pair, [read(0, 8), write(8, 8)]);
    assert_eq!(pair[A].host.statuses(), [Success; 2]);
    assert_eq!(pair[A].host.done[0].buffer, pair[B].host.memory[..8]);
    assert_eq!(pair[A].host.count(Stat::AckTimeout), 0);
}

#[test]
fn a_dead_peer_fails_the_request_in_the_implied_time() {
    for retries in [0, 3, 7] {
        let mut pair = rc();
        pair.network.lose = Box::new(|_| true);
        let attributes = pair[A].qp.attributes_mut();
        (attributes.timeout, attributes.retry_count) = (14, retries);
        perform(&mut pair, [send(1), send(1)]);
        let tries = u64::from(retries) + 1;
        assert_eq!(pair[A].host.statuses(), [RetryExceeded, Flushed]);
        let probes = pair[A].host.count(Stat::EarlyRetry);
        assert_eq!(probes, if retries == 0 { 0 } else { 2 });
        assert_eq!(request_psns(&pair), [0, 1].repeat(tries as usize + probes));
        assert!(pair.now.0.abs_diff(tries * (4096 << 14)) < US);
    }
}

#[test]
fn a_timeout_of_zero_waits_for_ever() {
    let mut pair = rc();
    pair.network.lose = Box::new(|_| true);
    pair[A].qp.attributes_mut().timeout = 0;
    perform(&mut pair, [send(1)]);
    assert_eq!(request_psns(&pair), [0]);
    assert_eq!(pair[A].qp.state(), State::ReadyToSend);
}

#[test]
fn progress_restores_the_retries() {
    let mut pair = rc();
    pair[A].qp.attributes_mut().retry_count = 1;
    for _ in 0..3 {
        pair.network.lose_once(|_| true);
        perform(&mut pair, [write(0, 1)]);
    }
    assert_eq!(pair[A].host.statuses(), [Success; 3]);
}

/// A pair that has timed a round trip, with an ACK timeout of 67 ms.
fn warm(has_lost: bool) -> Pair {
    let mut pair = rc();
    pair[A].qp.attributes_mut().timeout = 14;
    if has_lost {
        pair.network.lose_once(|_| true);
    }
    perform(&mut pair, [write(0, 600)]);
    perform(&mut pair, [write(0, 600)]);
    pair
}

#[test]
fn a_lost_tail_is_sent_again_early_and_sooner_after_another_loss() {
    for (has_lost, pause, wait) in [
        (true, 0, 100 * US),
        (true, 2000 * MS, 2 * MS),
        (false, 0, 2 * MS),
    ] {
        let mut pair = warm(has_lost);
        pair.run_for(pause);
        let start = pair.now;
        pair.network.lose_once(|_| true);
        perform(&mut pair, [write(0, 1)]);
        assert_eq!(pair[A].host.count(Stat::EarlyRetry), 1);
        assert!((wait..wait * 8 / 5).contains(&pair.now.since(start)));
    }
}

#[test]
fn probes_do_not_change_when_a_dead_peer_is_given_up() {
    for has_lost in [false, true] {
        let mut pair = warm(has_lost);
        let start = pair.now;
        pair.network.lose = Box::new(|_| true);
        perform(&mut pair, [write(0, 1)]);
        assert_eq!(pair[A].host.statuses(), [Success, Success, RetryExceeded]);
        assert!((5..40).contains(&pair[A].host.count(Stat::EarlyRetry)));
        assert!(pair.now.since(start).abs_diff(8 * (4096 << 14)) < 5 * US);
    }
}

#[test]
fn a_path_that_is_longer_than_the_ack_timeout_is_learnt() {
    let mut pair = rc();
    pair.network.latency = 10 * MS;
    let timeouts = [0; 10].map(|_| {
        perform(&mut pair, [write(0, 1)]);
        pair[A].host.count(Stat::AckTimeout)
    });
    assert_eq!(pair[A].host.statuses(), [Success; 10]);
    assert!(
        timeouts[0] != 0 && timeouts[9] == timeouts[2],
        "{timeouts:?}"
    );
}

#[test]
fn an_rnr_wait_outlasts_the_ack_timeout() {
    let mut pair = rc();
    pair[A].qp.attributes_mut().retry_count = 0;
    pair[B].qp.attributes_mut().min_rnr_timer = 26;
    pair[A].post([send(1)]);
    pair.run_for(MS);
    post_receives(&mut pair, 1, 1);
    pair.settle();
    let times: Vec<_> = pair.network.sent_by(A).map(|s| s.at.0 / MS).collect();
    assert_eq!(times, [0, 81]);
    assert_eq!(pair[A].host.statuses(), [Success]);
}

#[test]
fn rnr_retries_run_out() {
    let mut pair = rc();
    pair[A].qp.attributes_mut().rnr_retry = 2;
    perform(&mut pair, [send(1), send(1)]);
    assert_eq!(acks(&pair), [(0, Syndrome::Rnr(1)); 3]);
    assert_eq!(pair[A].host.statuses(), [RnrRetryExceeded, Flushed]);
    assert_eq!(pair[B].qp.state(), State::ReadyToSend);
}

#[test]
fn seven_rnr_retries_never_run_out() {
    let mut pair = rc();
    pair[A].post([send(1)]);
    pair.run_for(20 * MS);
    post_receives(&mut pair, 1, 1);
    pair.settle();
    assert!(pair[A].host.count(Stat::RnrNakReceived) > 300);
    assert_eq!(pair[A].host.statuses(), [Success]);
}

#[test]
fn a_write_with_immediate_repeats_only_its_last_packet_after_an_rnr_nak() {
    let mut pair = rc();
    pair[B].qp.attributes_mut().min_rnr_timer = 20;
    pair[A].post([write(0, 600).with(ImmOrInv::Immediate([1; 4]))]);
    pair.run_for(MS);
    assert!(!pair[B].host.effects.contains(&Effect::Received));
    post_receives(&mut pair, 1, 0);
    pair.settle();
    assert_eq!(request_psns(&pair), [0, 1, 2, 2]);
    assert_eq!(pair[B].host.deliveries[0].received.length, 600);
}

#[test]
fn a_duplicate_read_is_answered_however_it_is_cut() {
    for (length, packets, expected) in [(256, 1, 2), (512, 2, 2), (1000, 4, 4)] {
        let mut pair = rc();
        perform(&mut pair, [read(0, 512)]);
        pair[B].deliver(first_packet(A, read(0, length)));
        pair.settle();
        let again: Vec<_> = (pair.network.sent_by(B).skip(2))
            .flat_map(|seen| Packet::parse(&seen.bytes).unwrap().payload)
            .copied()
            .collect();
        assert_eq!(pair.network.sent_by(B).count(), 2 + packets);
        assert_eq!(again, pair[B].host.memory[..length as usize]);
        assert_eq!(pair[B].qp.receive_psn().get(), expected);
    }
}
