// SPDX-License-Identifier: GPL-2.0

//! Runs that go from memory to memory, as between two QPs of one device.

use crate::scenario::*;
use roce::wire::Syndrome;
use roce::Mtu;
use roce::Status::*;
use sim::work::*;
use sim::{Pair, A, B, MEMORY};

fn on_one_device() -> Pair {
    let mut pair = rc();
    for side in [A, B] {
        pair[side].host.nic.loopback = 1.0;
    }
    pair
}

#[test]
fn a_run_takes_as_many_psns_as_its_packets_would() {
    let mut pair = on_one_device();
    perform(&mut pair, [write(0, 1000)]);
    perform(&mut pair, [read(0, 1000)]);
    assert_eq!(pair[A].host.nic.loopbacks, [4, 1]);
    assert_eq!(pair[B].host.nic.loopbacks, [1, 4]);
    assert_eq!(pair[B].qp.receive_psn().get(), 8);
    assert_eq!(pair[A].host.done[1].buffer, pattern(0, 1000));
}

#[test]
fn a_message_longer_than_the_window_goes_as_several_runs() {
    let mut pair = on_one_device();
    post_receives(&mut pair, 1, MEMORY);
    perform(&mut pair, [send(MEMORY)]);
    assert_eq!(pair[A].host.nic.loopbacks, [240, 144]);
    assert_eq!(acks(&pair), [239, 383].map(|psn| (psn, Syndrome::Ack)));
    assert_eq!(pair[B].host.deliveries[0].data, pattern(0, MEMORY));
}

#[test]
fn loopback_does_not_hide_a_difference_of_mtu() {
    let mut pair = on_one_device();
    pair[B].qp.attributes_mut().mtu = Mtu::B512;
    perform(&mut pair, [write(0, 400)]);
    assert_eq!(pair[A].host.statuses(), [RemoteInvalidRequest]);
}

#[test]
fn a_run_for_an_absent_page_goes_as_packets() {
    let mut pair = on_one_device();
    pair[B].host.pager.absence = 1.0;
    perform(&mut pair, [write(0, 600)]);
    assert_eq!(pair[A].host.nic.loopbacks, []);
    assert_eq!(request_psns(&pair), [0, 1, 2]);
    assert_eq!(pair[B].host.memory[..600], pattern(0, 600));
}
