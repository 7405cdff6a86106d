// SPDX-License-Identifier: GPL-2.0

//! What XRC adds to RC. The schedules run over it too.

use crate::scenario::{perform, post_receives, rc};
use roce::wire::{Kind, Packet};
use roce::{Event, Stat, State, Status};
use sim::work::*;
use sim::{key_of, Pair, A, B, SRQS, US};

fn packets(mut pair: Pair, side: usize) -> Vec<Vec<u8>> {
    post_receives(&mut pair, 1, 1024);
    let work = [
        send(700),
        write(8, 700),
        read(8, 700),
        fetch_add(0, 1),
        atomic_write(8),
        flush(0, 8),
    ];
    for each in work {
        perform(&mut pair, [each]);
    }
    assert_eq!(pair[A].host.statuses(), [Status::Success; 6]);
    let without_icrc = |bytes: &[u8]| bytes[..bytes.len() - 4].to_vec();
    (pair
        .network
        .sent_by(side)
        .map(|seen| without_icrc(&seen.bytes)))
    .collect()
}

#[test]
fn packets_are_those_of_rc_with_other_opcodes_and_an_xrceth_in_each_request() {
    for (side, xrceth) in [(A, &[0, 0x80, 0, 1][..]), (B, &[])] {
        let as_xrc = |rc: Vec<u8>| [&[rc[0] | 0xa0], &rc[1..12], xrceth, &rc[12..]].concat();
        assert_eq!(
            packets(Pair::xrc(0), side),
            Vec::from_iter(packets(rc(), side).into_iter().map(as_xrc))
        );
    }
}

#[test]
fn any_request_for_an_unknown_srq_is_invalid() {
    for work in [
        send(0),
        write(0, 0),
        read(0, 0),
        fetch_add(0, 1),
        flush(0, 0),
    ] {
        let mut pair = Pair::xrc(0);
        post_receives(&mut pair, 1, 8);
        perform(&mut pair, [work.through(5)]);
        assert_eq!(pair[A].host.statuses(), [Status::RemoteInvalidRequest]);
        assert_eq!(
            pair[B].host.events,
            [Event::InvalidRequest, Event::LastReceive]
        );
        assert_eq!(pair[B].host.pending_receives(), 1);
    }
}

#[test]
fn a_key_of_another_srqs_pd_is_denied() {
    let mut pair = Pair::xrc(0);
    perform(
        &mut pair,
        [read(0, 8).keyed(key_of(SRQS[1])).through(SRQS[0])],
    );
    assert_eq!(pair[A].host.statuses(), [Status::RemoteAccess]);
}

#[test]
fn a_message_cannot_change_its_srq_even_in_packets_that_are_merged() {
    for changed in 1..4 {
        let mut sound = Pair::xrc(0);
        post_receives(&mut sound, 1, 1024);
        perform(&mut sound, [send(1024)]);

        let mut pair = Pair::xrc(0);
        pair[B].max_merged = 64;
        post_receives(&mut pair, 1, 1024);
        for (index, seen) in sound.network.sent_by(A).enumerate() {
            let mut bytes = seen.bytes.clone();
            if index == changed {
                bytes[12..16].copy_from_slice(&SRQS[1].to_be_bytes());
            }
            pair[B].deliver(bytes);
        }
        pair.settle();
        assert_eq!(pair[B].host.receive_statuses(), [Status::Flushed]);
        assert_eq!(pair[B].host.deliveries[0].srq, Some(SRQS[0]));
    }
}

#[test]
fn a_read_whose_srq_goes_before_its_responses_is_denied() {
    let mut pair = Pair::xrc(0);
    pair[B].host.nic.stopped_until = pair.now.plus(500 * US);
    pair[A].post([read(0, 2000)]);
    pair.run_for(200 * US);
    pair[B].host.srqs.clear();
    pair.settle();
    assert_eq!(pair[A].host.statuses(), [Status::RemoteAccess]);
    assert!(pair
        .network
        .sent_by(B)
        .all(|seen| seen.header.kind == Kind::Ack));
}

#[test]
fn each_kind_of_qp_drops_the_packets_of_the_others() {
    let first = |pair, side| [packets(pair, side).remove(0), vec![0; 4]].concat();
    let (rc_request, request, ack) = (
        first(rc(), A),
        first(Pair::xrc(0), A),
        first(Pair::xrc(0), B),
    );
    assert_eq!(Packet::parse(&request).unwrap().srq_number(), Some(SRQS[0]));
    for (mut pair, side, packet) in [
        (rc(), B, &request),
        (rc(), A, &ack),
        (Pair::xrc(0), B, &rc_request),
        (Pair::xrc(0), A, &request),
        (Pair::xrc(0), B, &ack),
    ] {
        pair[side].deliver(packet.clone());
        pair.settle();
        assert_eq!(pair[side].host.stats, [Stat::Misdirected]);
        assert_eq!(pair[side].qp.state(), State::ReadyToSend);
    }
}
