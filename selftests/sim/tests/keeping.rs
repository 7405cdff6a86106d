// SPDX-License-Identifier: GPL-2.0

//! RC between hosts that keep the packets that come out of order.

use crate::scenario::*;
use roce::wire::{Kind, Syndrome};
use roce::Status::*;
use roce::{Instant, Reply, Stat, State};
use sim::work::*;
use sim::{Pair, Shared, A, B, MS, US};

/// It has timed a round trip, and its PSNs go on from 1.
fn keeping() -> Pair {
    let mut pair = rc();
    pair[A].qp.attributes_mut().timeout = 14;
    for side in [A, B] {
        (pair[side].host.kept_limit, pair[side].rx_budget) = (4096, 1);
    }
    perform(&mut pair, [write(0, 0)]);
    pair.network.capture.clear();
    pair
}

/// Loses a packet of that kind for each time that its PSN is listed.
fn lose(pair: &mut Pair, kind: Kind, psns: impl IntoIterator<Item = u32>) {
    let mut psns = Vec::from_iter(psns);
    pair.network.lose = Box::new(move |seen| {
        let place = psns.iter().position(|psn| *psn == seen.header.psn.get());
        (place.filter(|_| seen.header.kind == kind)).is_some_and(|place| psns.remove(place) != 0)
    });
}

/// Checks that a WRITE of 100 packets gets there, and returns those that were sent again.
fn write_100(pair: &mut Pair) -> Vec<u32> {
    perform(pair, [write(0, 100 * 256)]);
    assert_eq!(pair[B].host.memory[..100 * 256], pattern(0, 100 * 256));
    assert_eq!(pair[A].host.count(Stat::AckTimeout), 0);
    request_psns(pair).split_off(100)
}

/// The PSN and the number of packets of each READ request.
fn reads(pair: &Pair) -> Vec<(u32, u32)> {
    let requests = pair.network.sent_by(A).map(|seen| seen.header);
    requests
        .map(|h| (h.psn.get(), h.remote.length / 256))
        .collect()
}

#[test]
fn a_loss_costs_only_the_lost_packets() {
    for lost in [vec![5], vec![5, 6, 7], vec![5, 40, 90]] {
        let mut pair = keeping();
        lose(&mut pair, Kind::Write, lost.clone());
        assert_eq!(write_100(&mut pair), lost);
        assert!(pair.now < Instant(MS));
    }
}

#[test]
fn many_gaps_take_few_round_trips() {
    let mut pair = keeping();
    lose(&mut pair, Kind::Write, (10..90).step_by(2));
    assert!(write_100(&mut pair).len() < 85);
    assert!(pair[A].host.count(Stat::SequenceNakReceived) <= 7);
}

#[test]
fn a_lost_resend_nak_or_tail_needs_no_timeout() {
    for lost in [vec![5, 5, 5], vec![100], Vec::from_iter(70..=100)] {
        let mut pair = keeping();
        lose(&mut pair, Kind::Write, lost.clone());
        assert!(write_100(&mut pair).len() <= lost.len() + 3);
        assert!(pair.now < Instant(4 * MS));
    }
    let mut pair = keeping();
    let mut lost = [Kind::Write, Kind::Ack].to_vec();
    pair.network.lose = Box::new(move |seen| {
        let is_lost = seen.header.psn.get() == 5 && lost.contains(&seen.header.kind);
        lost.retain(|kind| !is_lost || *kind != seen.header.kind);
        is_lost
    });
    write_100(&mut pair);
    assert!(pair.now < Instant(8 * MS));
}

#[test]
fn a_late_packet_costs_nothing_once_such_lateness_has_been_seen() {
    for (lateness, expected) in [(100 * US, [0, 0, 0]), (MS, [1, 1, 1])] {
        let mut pair = keeping();
        let resent = [0, 1, 2].map(|round| {
            lose(&mut pair, Kind::Write, [1 + 10 * round]);
            pair[A].post([write(0, 10 * 256)]);
            pair.run_for(US);
            let late = pair
                .network
                .sent_by(A)
                .nth(10 * round as usize + pair[A].host.retransmitted as usize);
            let late = late.unwrap().bytes.clone();
            pair.run_for(lateness);
            pair[B].deliver(late);
            pair.run_for(1100 * MS);
            pair[A].host.retransmitted
        });
        assert_eq!(resent, expected);
    }
}

#[test]
fn what_is_beyond_the_limit_is_sent_again() {
    let mut pair = keeping();
    pair[B].host.kept_limit = 10;
    lose(&mut pair, Kind::Write, [5]);
    assert!(!write_100(&mut pair)
        .iter()
        .any(|psn| (6..=15).contains(psn)));
}

#[test]
fn packets_are_not_kept_for_ever_or_in_error() {
    for is_moved_to_error in [false, true] {
        let mut pair = keeping();
        pair.network.lose = Box::new(|seen| seen.header.psn.get() == 1);
        pair[A].post([write(0, 1000)]);
        pair.run_for(MS);
        assert_eq!(pair[B].host.kept_packets(), 3);
        if is_moved_to_error {
            pair[B].set_state(State::Error);
        }
        pair.run_for(if is_moved_to_error { US } else { 2100 * MS });
        assert_eq!(pair[B].host.kept_packets(), 0);
    }
}

#[test]
fn a_peer_that_ignores_the_count_gets_one_nak_for_a_gap() {
    let mut pair = keeping();
    lose(&mut pair, Kind::Write, [5; 4]);
    write_100(&mut pair);
    let naks = acks(&pair)
        .into_iter()
        .filter(|(_, syndrome)| *syndrome != Syndrome::Ack);
    assert_eq!(Vec::from_iter(naks), [(5, Syndrome::SequenceError)]);
}

#[test]
fn a_requester_that_goes_back_gets_no_ack_for_what_it_has_yet_to_send_again() {
    let mut pair = keeping();
    pair.network.lose = Box::new(|seen| seen.from == B || seen.header.psn.get() == 2);
    pair[A].post([write(0, 5 * 256)]);
    pair.run_for(MS);
    let original = pair.network.sent_by(A).nth(1).unwrap().bytes.clone();
    assert_eq!(pair[B].host.kept_packets(), 3);
    pair[B].deliver(original);
    pair.run_for(US);
    assert_eq!(
        (pair[B].qp.receive_psn().get(), pair[B].host.kept_packets()),
        (3, 0)
    );
}

#[test]
fn a_read_asks_again_for_only_what_is_missing() {
    let mut pair = keeping();
    lose(&mut pair, Kind::ReadResponse, [5, 6]);
    perform(&mut pair, [read(0, 100 * 256)]);
    assert_eq!(reads(&pair), [(1, 100), (5, 2)]);
    assert_eq!(
        pair[A].host.done[1].buffer,
        pair[B].host.memory[..100 * 256]
    );
}

#[test]
fn a_read_never_returns_older_data_than_the_one_before_it() {
    let mut pair = keeping();
    pair[B].host.memory[..2].fill(0);
    lose(&mut pair, Kind::ReadResponse, [1]);
    pair[A].post([read(0, 1), read(1, 1)]);
    pair.run_for(50 * US);
    assert_eq!(pair[A].host.kept_packets(), 1);
    pair[B].host.memory[..2].fill(1);
    pair.settle();
    let [_, flag, data] = &pair[A].host.done[..] else {
        panic!("a READ has not completed");
    };
    assert_eq!([&flag.buffer, &data.buffer], [&[1], &[1]]);
}

#[test]
fn a_read_that_has_been_cut_is_sent_again_in_the_same_parts() {
    let mut pair = keeping();
    pair[A].host.shared = Some(Shared::default());
    lose(&mut pair, Kind::Read, [1, 9]);
    perform(&mut pair, [read(0, 100 * 256)]);
    let mut parts = reads(&pair);
    assert!(parts.iter().filter(|part| **part == (1, 8)).count() > 1);
    parts.sort();
    parts.dedup();
    assert!(
        parts.windows(2).all(|two| two[0].0 + two[0].1 == two[1].0),
        "{parts:?}"
    );
    assert_eq!(
        pair[A].host.done[1].buffer,
        pair[B].host.memory[..100 * 256]
    );
}

#[test]
fn the_parts_of_one_read_need_only_one_responder_resource() {
    let mut pair = keeping();
    pair[A].host.shared = Some(Shared::default());
    pair[B].qp.set_reply_slots(vec![Reply::default()]);
    pair[B].rx_budget = usize::MAX;
    perform(&mut pair, [read(0, 100 * 256)]);
    assert_eq!(pair[A].host.statuses(), [Success; 2]);
    assert!(reads(&pair).len() > 2);
    assert_eq!(
        pair[A].host.done[1].buffer,
        pair[B].host.memory[..100 * 256]
    );
}
