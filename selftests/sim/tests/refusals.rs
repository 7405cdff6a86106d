// SPDX-License-Identifier: GPL-2.0

//! Each way in which an RC request fails, and what both sides are told.

use crate::scenario::*;
use roce::wire::{ImmOrInv, Kind, Syndrome};
use roce::Status::{self, *};
use roce::{Access, Event, Instant, Key, Mtu, Operation, Qpn, Stat, State, MAX_MESSAGE};
use sim::work::*;
use sim::{Pair, A, B, MEMORY, MS, US};

const WRONG: Key = Key(0xbad);

fn assert_refused(pair: &mut Pair, work: Work, syndrome: Syndrome, status: Status) {
    perform(pair, [work, write(0, 1)]);
    assert_eq!(acks(pair), [(0, syndrome)]);
    assert_eq!(pair[A].host.statuses(), [status, Flushed]);
    assert_eq!([A, B].map(|side| pair[side].qp.state()), [State::Error; 2]);
    assert_eq!(pair[B].host.effects, []);
}

fn assert_access_error(mut pair: Pair, work: Work) {
    assert_refused(&mut pair, work, Syndrome::AccessError, RemoteAccess);
    assert_eq!(pair[B].host.events, [Event::AccessViolation]);
}

fn assert_invalid(mut pair: Pair, work: Work) {
    let syndrome = Syndrome::InvalidRequest;
    assert_refused(&mut pair, work, syndrome, RemoteInvalidRequest);
    assert_eq!(pair[B].host.events, [Event::InvalidRequest]);
}

/// Each one-sided request, and all the rights but the one that it needs.
fn lacking_a_right() -> [(Work, Access); 5] {
    [
        (write(0, 8), Access::REMOTE_WRITE),
        (atomic_write(0), Access::REMOTE_WRITE),
        (read(0, 8), Access::REMOTE_READ),
        (fetch_add(0, 1), Access::REMOTE_ATOMIC),
        (flush(0, 8), Access::FLUSH_GLOBAL),
    ]
    .map(|(work, needed)| (work, Access(!needed.0)))
}

#[test]
fn a_region_without_the_right_is_an_access_error() {
    for (work, rights) in lacking_a_right() {
        let mut pair = rc();
        pair[B].host.regions[0].rights = rights;
        assert_access_error(pair, work);
    }
}

#[test]
fn a_qp_without_the_right_is_an_invalid_request() {
    for (work, rights) in lacking_a_right() {
        let mut pair = rc();
        pair[B].qp.attributes_mut().access = rights;
        assert_invalid(pair, work);
    }
}

#[test]
fn a_read_posing_as_a_duplicate_still_needs_the_right() {
    let mut pair = rc();
    pair[B].qp.attributes_mut().access = Access::REMOTE_WRITE;
    perform(&mut pair, [atomic_write(0)]);
    pair[B].deliver(first_packet(A, read(0, 200)));
    pair.settle();
    assert_eq!(pair.network.sent_by(B).count(), 1);
}

#[test]
fn a_write_that_ends_out_of_bounds_stores_nothing() {
    assert_access_error(rc(), write(u64::from(MEMORY) - 999, 1000));
}

#[test]
fn an_empty_write_or_read_needs_no_key() {
    let mut pair = rc();
    perform(&mut pair, [write(0, 0), read(0, 0)].map(|w| w.keyed(WRONG)));
    assert_eq!(pair[A].host.statuses(), [Success; 2]);
}

#[test]
fn invalidating_an_unknown_key_delivers_nothing() {
    let mut pair = rc();
    post_receives(&mut pair, 1, 1);
    assert_access_error(pair, send(1).with(ImmOrInv::Invalidate(WRONG)));
}

#[test]
fn a_misaligned_atomic_is_an_invalid_request() {
    assert_invalid(rc(), compare_swap(4, 0, 0));
    assert_invalid(rc(), atomic_write(1));
}

#[test]
fn a_packet_cut_for_another_mtu_is_an_invalid_request() {
    for side in [A, B] {
        let mut pair = rc();
        pair[side].qp.attributes_mut().mtu = Mtu::B512;
        assert_invalid(pair, write(0, 400));
    }
}

#[test]
fn more_reads_than_the_responder_has_room_for_are_an_invalid_request() {
    let mut pair = rc();
    pair[A].qp.attributes_mut().max_rd_atomic = 5;
    perform(&mut pair, vec![read(0, 1); 5]);
    let statuses = [Success, Success, Success, Success, RemoteInvalidRequest];
    assert_eq!(pair[A].host.statuses(), statuses);
}

#[test]
fn a_send_longer_than_its_receive_fails_both() {
    let mut pair = rc();
    post_receives(&mut pair, 2, 9);
    let syndrome = Syndrome::InvalidRequest;
    assert_refused(&mut pair, send(10), syndrome, RemoteInvalidRequest);
    assert_eq!(pair[B].host.receive_statuses(), [LocalLength, Flushed]);
}

#[test]
fn a_receive_with_a_bad_key_is_an_operation_error() {
    let mut pair = rc();
    pair[B].host.post_denied_receive(1);
    let syndrome = Syndrome::OperationError;
    assert_refused(&mut pair, send(1), syndrome, RemoteOperation);
    assert_eq!(pair[B].host.receive_statuses(), [LocalProtection]);
}

#[test]
fn a_nak_waits_for_room_in_the_queue() {
    let mut pair = rc();
    pair[B].host.nic.stopped_until = Instant(MS);
    assert_access_error(pair, write(0, 1).keyed(WRONG));
}

#[test]
fn a_region_that_goes_in_mid_read_is_one_access_error() {
    for seed in 0..20 {
        let mut pair = rc();
        pair.reconnect(seed, Default::default());
        pair[B].budget = 1;
        pair[A].post([read(0, MEMORY)]);
        pair.run_for(20 * US);
        pair[B].host.regions.clear();
        pair[B].host.nic.busy = 0.5;
        pair.settle();
        assert_eq!(pair[A].host.statuses(), [RemoteAccess]);
        assert_eq!(pair[B].host.events, [Event::AccessViolation]);
    }
}

#[test]
fn a_stray_duplicate_of_a_read_may_outlive_its_region() {
    let mut pair = rc();
    perform(&mut pair, [read(0, 1)]);
    pair[B].host.regions.clear();
    pair[B].deliver(first_packet(A, read(0, 1)));
    pair.settle();
    assert_eq!(pair[B].host.stats, [Stat::DuplicateRequest]);
    assert_eq!(pair[B].qp.state(), State::ReadyToSend);
}

#[test]
fn a_retried_read_whose_region_has_gone_fails_and_gets_no_data() {
    let mut pair = rc();
    pair.network.lose_once(|h| h.kind == Kind::ReadResponse);
    pair[A].post([read(0, 8)]);
    pair.run_for(MS);
    pair[B].host.regions.clear();
    pair.settle();
    assert_eq!(pair[A].host.statuses(), [RemoteAccess]);
    assert_eq!(pair[A].host.count(Stat::AckTimeout), 1);
    assert_eq!(pair[A].host.done[0].buffer, pattern(0, 8));
}

#[test]
fn a_response_of_the_wrong_kind_or_length_is_a_bad_response() {
    for other in [fetch_add(0, 1), read(0, 4), read(0, 300)] {
        let mut pair = rc();
        pair.network.lose = Box::new(|seen| seen.header.kind == Kind::Read);
        pair[A].post([read(0, 8)]);
        pair.run_for(US);
        pair[A].deliver(first_packet(B, other));
        pair.settle();
        assert_eq!(pair[A].host.statuses(), [BadResponse]);
    }
}

#[test]
fn a_local_error_waits_for_earlier_work_and_spares_the_peer() {
    let mut too_long = read(0, 0);
    too_long.request.length = MAX_MESSAGE + 1;
    let short_atomic = Work::new(fetch_add(0, 1).request.operation, 4);
    for (work, status) in [
        (write(0, 1).denied(), LocalProtection),
        (read(0, 1).denied(), LocalProtection),
        (too_long, LocalLength),
        (short_atomic, LocalLength),
        (datagram(Qpn::GSI, 0, 1), LocalOperation),
        (Work::new(Operation::Invalid(WindowBind), 0), WindowBind),
    ] {
        let mut pair = rc();
        perform(&mut pair, [write(0, 1), work, local()]);
        assert_eq!(pair[A].host.statuses(), [Success, status, Flushed]);
        assert_eq!(pair[B].qp.state(), State::ReadyToSend);
    }
}

#[test]
fn a_write_whose_payload_belies_its_length_stores_nothing() {
    const RETH_LENGTH: std::ops::Range<usize> = 24..28;
    for (length, claimed) in [(600, 255u32), (600, 256), (8, 7), (8, 9)] {
        let mut pair = rc();
        let mut packet = first_packet(A, write(0, length));
        packet[RETH_LENGTH].copy_from_slice(&claimed.to_be_bytes());
        pair[B].deliver(packet);
        pair.settle();
        assert_eq!(acks(&pair), [(0, Syndrome::InvalidRequest)]);
        assert_eq!(pair[B].host.effects, []);
    }
}
