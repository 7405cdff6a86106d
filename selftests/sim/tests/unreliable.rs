// SPDX-License-Identifier: GPL-2.0

//! UC and UD.

use crate::scenario::*;
use roce::wire::Transport;
use roce::Status::*;
use roce::{Key, Stat, State};
use sim::work::*;
use sim::{Pair, A, B, QKEY};

#[test]
fn uc_drops_a_broken_message_and_keeps_its_receive() {
    for lost in 0..3 {
        let mut pair = Pair::new(Transport::Uc);
        post_receives(&mut pair, 1, 700);
        pair.network.lose_once(move |h| h.psn.get() == lost);
        perform(&mut pair, [send(700), send(300).carrying(&[7; 300])]);
        assert_eq!(pair[A].host.statuses(), [Success; 2]);
        assert_eq!(pair[B].host.deliveries[0].data, [7; 300]);
        assert_eq!(pair.network.sent_by(B).count(), 0);
    }
}

#[test]
fn uc_drops_what_rc_would_refuse_and_goes_on() {
    use Stat::*;
    let mut pair = Pair::new(Transport::Uc);
    post_receives(&mut pair, 1, 10);
    let denied = write(0, 600).keyed(Key(0));
    perform(&mut pair, [denied, send(11), send(10), send(1)]);
    let stats = [AccessViolation, InvalidRequest, NoReceive];
    assert_eq!(pair[B].host.stats, stats);
    assert_eq!(pair[B].host.receive_statuses(), [Success]);
    assert_eq!(pair[B].qp.state(), State::ReadyToSend);
}

#[test]
fn a_send_error_stops_sending_but_not_receiving() {
    let mut pair = Pair::new(Transport::Uc);
    perform(&mut pair, [write(0, 1), read(0, 1), write(0, 1)]);
    assert_eq!(pair[A].host.statuses(), [Success, LocalOperation, Flushed]);
    assert_eq!(pair[A].qp.state(), State::SendError);

    pair[A].host.post_receive(1);
    pair[B].post([send(1)]);
    pair.settle();
    assert_eq!(pair[A].host.receive_statuses(), [Success]);
    pair[A].set_state(State::ReadyToSend);
    perform(&mut pair, [write(0, 1)]);
    assert_eq!(request_psns(&pair), [0, 1]);
}

#[test]
fn ud_drops_a_wrong_qkey_a_long_message_and_one_with_no_receive() {
    use Stat::*;
    let mut pair = Pair::new(Transport::Ud);
    let to = pair[B].number;
    post_receives(&mut pair, 1, 50);
    let work = [(QKEY + 1, 10), (QKEY, 11), (QKEY, 10), (QKEY, 10)];
    perform(&mut pair, work.map(|(qkey, len)| datagram(to, qkey, len)));
    assert_eq!(pair[B].host.stats, [BadQkey, InvalidRequest, NoReceive]);
    assert_eq!(pair[B].host.receive_statuses(), [Success]);
}

#[test]
fn a_qkey_with_the_top_bit_set_stands_for_the_qps_own() {
    let mut pair = Pair::new(Transport::Ud);
    let work = datagram(pair[B].number, 1 << 31, 1);
    perform(&mut pair, [work]);
    assert_eq!(pair.network.capture[0].header.qkey, QKEY);
}

#[test]
fn a_datagram_longer_than_the_mtu_completes_unsent() {
    let mut pair = Pair::new(Transport::Ud);
    let work = datagram(pair[B].number, QKEY, 257);
    perform(&mut pair, [work]);
    assert_eq!(pair[A].host.statuses(), [Success]);
    assert_eq!(pair[A].host.stats, [Stat::OversizedDatagram]);
    assert_eq!(request_psns(&pair), []);
}

#[test]
fn a_packet_of_another_transport_is_dropped() {
    let mut pair = Pair::new(Transport::Uc);
    pair[B].deliver(first_packet(A, write(0, 1)));
    pair.settle();
    assert_eq!(pair[B].host.stats, [Stat::Misdirected]);
    assert_eq!(pair[B].host.effects, []);
}
