// SPDX-License-Identifier: GPL-2.0

//! Messages that share a GSO buffer or an ACK, and received packets that are merged.

use crate::scenario::*;
use roce::wire::{ImmOrInv, Syndrome, Transport};
use roce::State;
use roce::Status::*;
use sim::work::*;
use sim::{Pair, A, B, US};

#[test]
fn like_messages_share_a_batch_and_keep_their_own_contents() {
    for transport in [Transport::Rc, Transport::Uc] {
        let mut pair = Pair::new(transport);
        post_receives(&mut pair, 70, 0);
        let trailer = |nth| ImmOrInv::Immediate([nth; 4]);
        let work = |nth| write(u64::from(nth), 1).carrying(&[nth]).with(trailer(nth));
        perform(&mut pair, (0..70).map(work));

        assert_eq!(pair[A].host.nic.batches, [64, 6]);
        assert_eq!(pair[A].host.statuses(), [Success; 70]);
        assert_eq!(pair[B].host.memory[..70], Vec::from_iter(0..70));
        let trailers = pair[B].host.deliveries.iter().map(|d| d.received.trailer);
        assert!(trailers.eq((0..70).map(trailer)));
    }
}

#[test]
fn a_batch_ends_after_a_shorter_request_and_before_a_longer_or_fenced_one() {
    for (other, batches) in [
        (write(0, 7), &[4][..]),
        (send(24), &[4]),
        (write(0, 4), &[3, 1]),
        (write(0, 8).fenced(), &[2, 2]),
        (write(0, 9), &[2, 2]),
        (read(0, 8), &[3, 1]),
    ] {
        let mut pair = rc();
        post_receives(&mut pair, 1, 24);
        perform(&mut pair, [write(0, 8), write(8, 8), other, write(8, 8)]);
        assert_eq!(pair[A].host.nic.batches, batches);
        assert_eq!(pair[A].host.statuses(), [Success; 4]);
    }
}

#[test]
fn reads_share_a_batch_up_to_their_limit() {
    let mut pair = rc();
    pair[A].post(vec![read(0, 300); 5]);
    pair.run_for(US);
    assert_eq!(pair[A].host.nic.batches, [4]);
    assert_eq!(request_psns(&pair), [0, 2, 4, 6]);
    pair.settle();
    assert_eq!(pair[A].host.statuses(), [Success; 5]);
}

#[test]
fn long_messages_leave_it_to_the_last_to_ask_for_an_ack() {
    let mut pair = rc();
    pair[B].rx_budget = 1;
    perform(&mut pair, vec![write(0, 512); 3]);
    assert_eq!(acks(&pair), [(5, Syndrome::Ack)]);
}

#[test]
fn short_messages_leave_it_to_the_last_even_across_local_requests() {
    let mut pair = rc();
    pair[B].rx_budget = 1;
    let work = [local(), write(0, 8)];
    perform(&mut pair, work.into_iter().cycle().take(7));
    assert_eq!(acks(&pair), [(2, Syndrome::Ack)]);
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
    pair[A].host.nic.limits.packets = 1;
    pair[A].post(vec![write(0, 8); 4]);
    for _ in 0..1000 {
        pair[A].host.nic.batches_left.get_or_insert(1);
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
    pair[A].host.nic.limits.packets = 3;
    pair[A].host.nic.batches_left = Some(1);
    post_receives(&mut pair, 2, 1024);
    pair[A].post([send(512), send(1024)]);
    pair.run_for(US);
    pair[A].host.requests[1].denied = true;
    pair.settle();
    assert_eq!(pair[A].host.statuses(), [Success, LocalProtection]);
}

#[test]
fn long_sends_fill_each_batch() {
    let mut pair = rc();
    pair[A].host.nic.limits.packets = 5;
    post_receives(&mut pair, 3, 6 * 256);
    perform(&mut pair, vec![send(6 * 256); 3]);
    assert_eq!(pair[A].host.nic.batches, [5, 5, 5, 3]);
    for delivery in &pair[B].host.deliveries {
        assert_eq!(delivery.data, pattern(0, 6 * 256));
    }
    assert_eq!(pair[A].host.statuses(), [Success; 3]);
}

#[test]
fn the_end_of_one_read_response_shares_a_batch_with_the_start_of_the_next() {
    let mut pair = rc();
    perform(&mut pair, vec![read(0, 6 * 256); 2]);
    assert_eq!(pair[B].host.nic.batches, [2, 3, 3, 3, 1]);
    assert_eq!(pair[A].host.done[1].buffer, pair[B].host.memory[..6 * 256]);
}

#[test]
fn merging_middle_packets_stops_at_a_gap() {
    let mut pair = rc();
    pair[B].max_merged = 64;
    pair.network.lose_once(|h| h.psn.get() == 4);
    perform(&mut pair, [write(0, 10 * 256)]);
    assert_eq!(pair[B].merged, [3, 5]);
    assert_eq!(pair[B].host.memory[..2560], pattern(0, 2560));
}

#[test]
fn a_bad_key_in_a_batch_fails_only_its_own_request() {
    let mut pair = rc();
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
    let mut pair = rc();
    pair.network.lose_once(|_| true);
    pair[A].post([write(0, 1)]);
    pair.run_for(US);
    pair[A].set_state(State::SendDrain);
    perform(&mut pair, [write(0, 1)]);
    assert_eq!(request_psns(&pair), [0, 0]);
}

#[test]
fn whole_messages_of_several_packets_share_a_batch() {
    let mut pair = rc();
    post_receives(&mut pair, 4, 768);
    let lengths = [512, 256, 768, 300];
    perform(
        &mut pair,
        lengths.map(|length| send(length).carrying(&pattern(length.into(), length))),
    );
    assert_eq!(pair[A].host.nic.batches, [8]);
    let received = pair[B].host.deliveries.iter().map(|d| d.data.clone());
    assert!(received.eq(lengths.map(|length| pattern(length.into(), length))));
}

#[test]
fn packets_that_were_pushed_and_not_flushed_are_offered_again() {
    let mut pair = rc();
    pair[A].host.nic.low_memory = 1.0;
    post_receives(&mut pair, 2, 512);
    perform(&mut pair, vec![send(512); 2]);
    assert_eq!(pair[A].host.nic.batches, [1; 4]);
    assert_eq!(request_psns(&pair), [0, 1, 2, 3]);
    assert_eq!(pair[A].host.statuses(), [Success; 2]);
}

#[test]
fn a_batch_holds_at_most_two_replies() {
    let mut pair = rc();
    perform(&mut pair, vec![read(0, 8); 3]);
    assert_eq!(pair[B].host.nic.batches, [2, 1]);
    assert_eq!(pair[A].host.statuses(), [Success; 3]);
}

#[test]
fn each_datagram_has_its_own_batch() {
    let mut pair = Pair::new(Transport::Ud);
    let work = datagram(pair[B].number, 0, 8);
    perform(&mut pair, vec![work; 3]);
    assert_eq!(pair[A].host.nic.batches, [1; 3]);
}
