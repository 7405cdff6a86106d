// SPDX-License-Identifier: GPL-2.0

//! Seeded UC and UD traffic: a message may be lost, but never damaged or invented.

use crate::generator::{immediate, length, near_the_wrap, one_in, randomise, vary};
use fastrand::Rng;
use roce::wire::{ImmOrInv, Transport};
use roce::{Mtu, State, Status};
use sim::model::Model;
use sim::work::*;
use sim::{for_each_seed, Effect, Impairments, Pair, A, B, MEMORY, QKEY, US};

const MESSAGES: usize = 30;

/// Each message uses a receive, and has its number as immediate data unless its bytes tell it apart.
fn message(rng: &mut Rng, transport: Transport, pair: &Pair, mtu: Mtu, number: usize) -> Work {
    let work = match transport {
        Transport::Ud => datagram(pair[B].number, QKEY, length(rng, mtu).min(mtu.bytes())),
        _ if rng.bool() => send(length(rng, mtu)),
        _ => write(rng.u64(..1024), length(rng, mtu)),
    };
    let is_write = matches!(work.request.operation, roce::Operation::Write { .. });
    let plain = immediate(rng) == ImmOrInv::None && work.request.length >= 8 && !is_write;
    let numbered = ImmOrInv::Immediate((number as u32).to_be_bytes());
    randomise(rng, if plain { work } else { work.with(numbered) })
}

/// Takes A through the send-error state, in which `valid` work is flushed. Gives the statuses due.
fn fail_and_recover(rng: &mut Rng, pair: &mut Pair, valid: Work) -> [Status; 2] {
    let (bad, status) = match rng.bool() {
        true => (valid.clone().denied(), Status::LocalProtection),
        false => (read(0, 1), Status::LocalOperation),
    };
    pair[A].post([bad, valid]);
    pair.settle();
    assert_eq!(pair[A].qp.state(), State::SendError);
    pair[A].set_state(State::ReadyToSend);
    [status, Status::Flushed]
}

fn schedule(rng: &mut Rng, transport: Transport) {
    let mut pair = Pair::seeded(transport, rng.u64(..));
    pair.reconnect(rng.u64(..), near_the_wrap(rng));
    let mtu = vary(rng, &mut pair);
    let mut model = Model::new(&pair[A], &pair[B]);
    let mut expected = Vec::new();
    for number in 0..MESSAGES {
        let work = message(rng, transport, &pair, mtu, number);
        model.apply(&work);
        pair[B].host.post_receive(MEMORY);
        pair[A].post([work.clone()]);
        expected.push(Status::Success);
        pair.run_for(rng.u64(..20 * US));
        if one_in(rng, 20) {
            expected.extend(fail_and_recover(rng, &mut pair, work));
        }
    }
    pair.settle();

    let (network, receiver) = (&pair.network, &pair[B].host);
    assert_eq!(pair[A].host.statuses(), expected);
    assert_eq!(pair[B].qp.state(), State::ReadyToSend);
    assert_eq!(network.sent_by(B).count(), 0);
    if network.impairments == Impairments::default() {
        assert!(receiver.deliveries == model.deliveries && receiver.memory == model.memory);
    }

    // A message can come twice only if the wire has copied its last packet.
    let mut copies: Vec<_> = (network.capture.iter().enumerate())
        .filter(|(_, seen)| seen.header.position.ends())
        .map(|(place, _)| 1 + u32::from(network.duplicated.contains(&place)))
        .collect();
    let histories = receiver.effects.split(|effect| *effect == Effect::Received);
    let promised: Vec<_> = model.effects.split(|e| *e == Effect::Received).collect();
    for (delivery, history) in receiver.deliveries.iter().zip(histories) {
        let number = model.deliveries.iter().position(|d| d == delivery);
        let number = number.expect("a message was damaged");
        copies[number] = copies[number].checked_sub(1).expect("a message came again");
        assert!(history.ends_with(promised[number]), "a WRITE has a hole");
    }
}

#[test]
fn uc_messages_arrive_whole_or_not_at_all() {
    for_each_seed(200, |rng| schedule(rng, Transport::Uc));
}

#[test]
fn datagrams_arrive_whole_or_not_at_all() {
    for_each_seed(200, |rng| schedule(rng, Transport::Ud));
}
