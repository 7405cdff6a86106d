// SPDX-License-Identifier: GPL-2.0

//! The quick ways: requests that share a burst or an ACK, and packets that are taken as one.

use crate::scenario::*;
use roce::wire::{Syndrome, Trailer, Transport};
use roce::Status::*;
use roce::{Mtu, State};
use sim::work::*;
use sim::{Pair, A, B, MEMORY, US};

fn with_convoys(transport: Transport) -> Pair {
    let mut pair = Pair::new(transport);
    pair[A].host.nic.max_followers = 63;
    pair
}

fn on_one_device() -> Pair {
    let mut pair = rc();
    for side in [A, B] {
        pair[side].host.nic.directness = 1.0;
    }
    pair
}

#[test]
fn like_messages_share_a_burst_and_keep_their_own_contents() {
    for transport in [Transport::Rc, Transport::Uc] {
        let mut pair = with_convoys(transport);
        post_receives(&mut pair, 70, 0);
        let trailer = |nth| Trailer::Immediate([nth; 4]);
        let work = |nth| write(u64::from(nth), 1).carrying(&[nth]).with(trailer(nth));
        perform(&mut pair, (0..70).map(work));

        assert_eq!(pair[A].host.nic.bursts, [64, 6]);
        assert_eq!(pair[A].host.statuses(), [Success; 70]);
        assert_eq!(pair[B].host.memory[..70], Vec::from_iter(0..70));
        let trailers = pair[B].host.deliveries.iter().map(|d| d.received.trailer);
        assert!(trailers.eq((0..70).map(trailer)));
    }
}

#[test]
fn a_burst_ends_after_a_shorter_request_and_before_a_longer_or_fenced_one() {
    for (other, bursts) in [
        (write(0, 7), &[4][..]),
        (send(24), &[4]),
        (write(0, 4), &[3, 1]),
        (write(0, 8).fenced(), &[2, 2]),
        (write(0, 9), &[2, 2]),
        (read(0, 8), &[2, 1, 1]),
    ] {
        let mut pair = with_convoys(Transport::Rc);
        post_receives(&mut pair, 1, 24);
        perform(&mut pair, [write(0, 8), write(8, 8), other, write(8, 8)]);
        assert_eq!(pair[A].host.nic.bursts, bursts);
        assert_eq!(pair[A].host.statuses(), [Success; 4]);
    }
}

#[test]
fn reads_share_a_burst_up_to_their_limit() {
    let mut pair = with_convoys(Transport::Rc);
    pair[A].post(vec![read(0, 300); 5]);
    pair.run_for(US);
    assert_eq!(pair[A].host.nic.bursts, [4]);
    assert_eq!(request_psns(&pair), [0, 2, 4, 6]);
    pair.settle();
    assert_eq!(pair[A].host.statuses(), [Success; 5]);
}

#[test]
fn long_messages_leave_it_to_the_last_to_ask_for_an_ack() {
    let mut pair = rc();
    pair[B].batch = 1;
    perform(&mut pair, vec![write(0, 512); 3]);
    assert_eq!(verdicts(&pair), [(5, Syndrome::Ack)]);
}

#[test]
fn short_messages_leave_it_to_the_last_even_across_local_requests() {
    let mut pair = rc();
    pair[B].batch = 1;
    let work = [local(), write(0, 8)];
    perform(&mut pair, work.into_iter().cycle().take(7));
    assert_eq!(verdicts(&pair), [(2, Syndrome::Ack)]);
    assert_eq!(pair[A].host.statuses(), [Success; 7]);
}

#[test]
fn a_message_asks_for_its_ack_if_the_next_will_wait_for_it() {
    let mut pair = rc();
    pair[A].qp.attributes_mut().timeout = 0;
    perform(&mut pair, [write(0, 8), local().fenced(), write(0, 8)]);
    assert_eq!(request_psns(&pair), [0, 1]);
    assert_eq!(pair[A].host.statuses(), [Success; 3]);
}

#[test]
fn a_message_asks_for_its_ack_after_all_if_a_local_request_fails() {
    let mut pair = rc();
    pair[A].qp.attributes_mut().timeout = 0;
    perform(
        &mut pair,
        [write(0, 8), local(), local().denied(), write(0, 8)],
    );
    assert_eq!(request_psns(&pair), [0, 0]);
    let statuses = pair[A].host.statuses();
    assert_eq!(statuses[..2], [Success; 2]);
    assert!(!matches!(statuses[2], Success | Flushed));
    assert_eq!(statuses[3], Flushed);
}

#[test]
fn a_link_that_takes_one_packet_at_a_time_causes_one_repeat() {
    let mut pair = rc();
    pair[A].post(vec![write(0, 8); 4]);
    for _ in 0..1000 {
        pair[A].host.nic.bursts_left.get_or_insert(1);
        pair.run_for(US);
    }
    assert_eq!(request_psns(&pair), [0, 0, 1, 2, 3]);
    assert_eq!(pair[A].host.statuses(), [Success; 4]);
}

#[test]
fn a_message_asks_for_its_ack_after_all_if_the_next_cannot_go() {
    let mut pair = rc();
    pair[A].qp.attributes_mut().timeout = 0;
    perform(&mut pair, [write(0, 512), write(0, 512).denied()]);
    assert_eq!(request_psns(&pair), [0, 1, 1]);
    assert_eq!(pair[A].host.statuses(), [Success, LocalProtection]);
}

#[test]
fn a_message_gets_its_ack_if_the_next_fails_part_of_the_way() {
    let mut pair = rc();
    pair[A].qp.attributes_mut().timeout = 0;
    (pair[A].host.nic.max_packets, pair[A].host.nic.joins) = (3, true);
    pair[A].host.nic.bursts_left = Some(1);
    post_receives(&mut pair, 2, 1024);
    pair[A].post([send(512), send(1024)]);
    pair.run_for(US);
    pair[A].host.requests[1].denied = true;
    pair.settle();
    assert_eq!(pair[A].host.statuses(), [Success, LocalProtection]);
}

#[test]
fn long_sends_fill_each_burst() {
    let mut pair = rc();
    (pair[A].host.nic.max_packets, pair[A].host.nic.joins) = (5, true);
    post_receives(&mut pair, 3, 6 * 256);
    perform(&mut pair, vec![send(6 * 256); 3]);
    assert_eq!(pair[A].host.nic.bursts, [5, 5, 5, 3]);
    for delivery in &pair[B].host.deliveries {
        assert_eq!(delivery.data, pattern(0, 6 * 256));
    }
    assert_eq!(pair[A].host.statuses(), [Success; 3]);
}

#[test]
fn the_end_of_one_read_response_shares_a_burst_with_the_start_of_the_next() {
    let mut pair = rc();
    pair[B].host.nic.joins = true;
    perform(&mut pair, vec![read(0, 6 * 256); 2]);
    assert_eq!(pair[B].host.nic.bursts, [2, 3, 3, 3, 1]);
    assert_eq!(pair[A].host.done[1].buffer, pair[B].host.memory[..6 * 256]);
}

#[test]
fn a_run_of_middle_packets_stops_at_a_gap() {
    let mut pair = rc();
    pair[B].longest_run = 64;
    pair.network.lose_once(|h| h.psn.get() == 4);
    perform(&mut pair, [write(0, 10 * 256)]);
    assert_eq!(pair[B].runs, [3, 5]);
    assert_eq!(pair[B].host.memory[..2560], pattern(0, 2560));
}

#[test]
fn a_follower_with_a_bad_key_fails_in_its_own_turn() {
    let mut pair = with_convoys(Transport::Rc);
    perform(
        &mut pair,
        [write(0, 1), write(0, 1), write(0, 1).denied(), write(0, 1)],
    );
    assert_eq!(
        pair[A].host.statuses(),
        [Success, Success, LocalProtection, Flushed]
    );
    assert_eq!(request_psns(&pair), [0, 1]);
}

#[test]
fn a_retry_during_a_drain_takes_no_new_request_along() {
    let mut pair = with_convoys(Transport::Rc);
    pair.network.lose_once(|_| true);
    pair[A].post([write(0, 1)]);
    pair.run_for(US);
    pair[A].set_state(State::SendDrain);
    perform(&mut pair, [write(0, 1)]);
    assert_eq!(request_psns(&pair), [0, 0]);
}

#[test]
fn a_whole_train_takes_as_many_psns_as_its_packets_would() {
    let mut pair = on_one_device();
    perform(&mut pair, [write(0, 1000)]);
    perform(&mut pair, [read(0, 1000)]);
    assert_eq!(pair[A].host.nic.wholes, [4, 1]);
    assert_eq!(pair[B].host.nic.wholes, [1, 4]);
    assert_eq!(pair[B].qp.receive_psn().get(), 8);
    assert_eq!(pair[A].host.done[1].buffer, pattern(0, 1000));
}

#[test]
fn a_message_longer_than_the_window_goes_as_several_whole_trains() {
    let mut pair = on_one_device();
    post_receives(&mut pair, 1, MEMORY);
    perform(&mut pair, [send(MEMORY)]);
    assert_eq!(pair[A].host.nic.wholes, [240, 144]);
    assert_eq!(verdicts(&pair), [239, 383].map(|psn| (psn, Syndrome::Ack)));
    assert_eq!(pair[B].host.deliveries[0].data, pattern(0, MEMORY));
}

#[test]
fn a_whole_train_does_not_hide_a_difference_of_mtu() {
    let mut pair = on_one_device();
    pair[B].qp.attributes_mut().mtu = Mtu::B512;
    perform(&mut pair, [write(0, 400)]);
    assert_eq!(pair[A].host.statuses(), [RemoteInvalidRequest]);
}

#[test]
fn a_train_for_an_absent_page_goes_as_packets() {
    let mut pair = on_one_device();
    pair[B].host.pager.absence = 1.0;
    perform(&mut pair, [write(0, 600)]);
    assert_eq!(pair[A].host.nic.wholes, []);
    assert_eq!(request_psns(&pair), [0, 1, 2]);
    assert_eq!(pair[B].host.memory[..600], pattern(0, 600));
}
