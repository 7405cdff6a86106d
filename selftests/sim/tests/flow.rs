// SPDX-License-Identifier: GPL-2.0

//! What holds packets back: ACKs, windows, fences, a full queue and absent pages.

use crate::scenario::*;
use roce::wire::{Syndrome, Transport};
use roce::Status::*;
use roce::{Instant, Stat};
use sim::work::*;
use sim::{Pair, A, B, MEMORY, MS, US};

#[test]
fn one_ack_answers_a_batch() {
    let mut pair = rc();
    post_receives(&mut pair, 10, 1);
    perform(&mut pair, vec![send(1); 10]);
    assert_eq!(acks(&pair), [(9, Syndrome::Ack)]);
    assert_eq!(pair.network.capture.last().unwrap().header.aeth.msn, 10);
    assert_eq!(pair[A].host.statuses(), [Success; 10]);
}

#[test]
fn a_long_message_is_clocked_by_acks_and_not_by_timeouts() {
    for budget in [1, 100, 1024] {
        let mut pair = rc();
        pair[A].budget = budget;
        pair[A].qp.attributes_mut().timeout = 0;
        pair[A].post([write(0, MEMORY)]);
        pair.run_for(US);
        assert_eq!(request_psns(&pair).len() as u32, budget.min(240));
        pair.settle();
        assert_eq!(request_psns(&pair), Vec::from_iter(0..MEMORY / 256));
        assert_eq!(pair[A].host.statuses(), [Success]);
    }
}

#[test]
fn reads_and_atomics_keep_to_their_limit() {
    let mut pair = rc();
    pair[A].qp.attributes_mut().max_rd_atomic = 2;
    pair[A].post([read(0, 1), fetch_add(8, 1), read(0, 1)]);
    pair.run_for(US);
    assert_eq!(request_psns(&pair), [0, 1]);
    pair.settle();
    assert_eq!(pair[A].host.statuses(), [Success; 3]);
}

#[test]
fn a_fence_waits_for_a_read_but_not_for_a_write() {
    let mut pair = rc();
    let fenced = write(0, 1).fenced();
    pair[A].post([write(0, 1), fenced.clone(), read(0, 1), fenced]);
    pair.run_for(US);
    assert_eq!(request_psns(&pair), [0, 1, 2]);
    pair.settle();
    assert_eq!(pair[A].host.statuses(), [Success; 4]);
}

#[test]
fn a_full_queue_delays_packets_and_loses_none() {
    let mut pair = rc();
    pair[A].host.nic.stopped_until = Instant(50 * MS);
    perform(&mut pair, [write(0, 600)]);
    assert_eq!(request_psns(&pair), [0, 1, 2]);
    assert_eq!(pair[A].host.stats, []);
    assert!(pair.now < Instant(53 * MS));
}

#[test]
fn a_queue_that_never_empties_fails_the_request() {
    let mut pair = rc();
    pair[A].host.nic.stopped_until = Instant(u64::MAX);
    perform(&mut pair, [write(0, 600)]);
    assert_eq!(pair[A].host.statuses(), [RetryExceeded]);
    assert!(pair.now < Instant(200 * MS));
}

#[test]
fn a_queue_that_is_full_twice_far_apart_is_not_taken_for_broken() {
    let mut pair = rc();
    // The retransmission finds the queue full, and then the ACK makes it needless.
    pair.network.latency = 3 * MS;
    pair[A].post([write(0, 1)]);
    pair.run_for(MS);
    pair[A].host.nic.stopped_until = Instant(1001 * MS);
    pair.run_for(999 * MS);

    pair.network.latency = US;
    perform(&mut pair, [write(0, 1)]);
    assert_eq!(pair[A].host.statuses(), [Success; 2]);
    assert_eq!(pair[A].host.count(Stat::AckTimeout), 1);
}

#[test]
fn datagrams_do_not_wait_for_ever_on_a_broken_device() {
    let mut pair = Pair::new(Transport::Ud);
    pair[A].host.nic.stopped_until = Instant(u64::MAX);
    let work = datagram(pair[B].number, 0, 1);
    perform(&mut pair, vec![work; 20]);
    assert_eq!(pair[A].host.statuses(), [Success; 20]);
    assert!(pair.now < Instant(200 * MS));
}

#[test]
fn absent_pages_cost_no_retransmission() {
    let mut pair = rc();
    pair[A].host.pager.absence = 1.0;
    pair[B].host.pager.absence = 1.0;
    perform(
        &mut pair,
        [write(0, 5000), read(0, 5000), fetch_add(8000, 1)],
    );
    assert_eq!(pair[A].host.statuses(), [Success; 3]);
    assert_eq!(pair[A].host.done[1].buffer, pattern(0, 5000));
    assert!(request_psns(&pair).is_sorted_by(|a, b| a < b));
}

#[test]
fn a_long_message_asks_for_acks_before_its_window_closes() {
    let mut pair = rc();
    pair[B].rx_budget = 1;
    perform(&mut pair, [write(0, 200 * 256)]);
    let expected = [59, 119, 179, 199].map(|psn| (psn, Syndrome::Ack));
    assert_eq!(acks(&pair), expected);
}

#[test]
fn the_window_opens_in_whole_steps() {
    let mut pair = rc();
    pair[B].rx_budget = 1;
    pair[A].post([write(0, 256)]);
    pair.run_for(US);
    perform(&mut pair, [write(0, MEMORY)]);
    let asking = (pair.network.sent_by(A).map(|seen| seen.header))
        .filter(|header| header.ack_request)
        .map(|header| header.psn.get());
    assert_eq!(
        Vec::from_iter(asking),
        [0, 59, 119, 179, 239, 299, 359, 384]
    );
}
