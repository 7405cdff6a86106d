// SPDX-License-Identifier: GPL-2.0

//! A requester whose peer gives end-to-end credits, as a card does. The test plays that peer.

use crate::scenario::*;
use roce::wire::ImmOrInv;
use roce::Status::Success;
use sim::work::*;
use sim::{Pair, A, B, US};

const UNLIMITED: u8 = 0x1f;

/// Acknowledges `psn` with a credit code.
fn ack(pair: &mut Pair, psn: u32, code: u8) {
    let mut bytes = first_packet(B, write(0, 1));
    bytes[9..12].copy_from_slice(&psn.to_be_bytes()[1..]);
    bytes[12] = code;
    pair[A].deliver(bytes);
    pair.run_for(100 * US);
}

/// A pair in which only [`ack`] answers A, and PSN 0 has been acknowledged with `code`.
fn with_credits(code: u8, work: impl IntoIterator<Item = Work>) -> Pair {
    let mut pair = rc();
    pair.network.lose = Box::new(|_| true);
    pair[A].host.depth = usize::MAX;
    pair[A].post([write(0, 1)]);
    pair.run_for(100 * US);
    ack(&mut pair, 0, code);
    pair[A].post(work);
    pair.run_for(100 * US);
    pair
}

/// The last PSN that A has sent, which must ask for an ACK since nothing follows it.
fn last_psn(pair: &Pair) -> u32 {
    let last = pair.network.sent_by(A).last().unwrap().header;
    assert!(last.ack_request);
    last.psn.get()
}

#[test]
fn each_code_lets_its_number_of_sends_go_and_one_more() {
    for (code, credits) in (0..).zip([0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96]) {
        assert_eq!(
            last_psn(&with_credits(code, vec![send(1); 110])),
            credits + 1
        );
    }
    assert_eq!(last_psn(&with_credits(UNLIMITED, vec![send(1); 110])), 110);
}

#[test]
fn a_limited_send_stops_after_one_packet_until_that_is_acknowledged() {
    let mut pair = with_credits(1, [send(512), send(768), send(1)]);
    assert_eq!(last_psn(&pair), 3);
    ack(&mut pair, 2, 0);
    assert_eq!(last_psn(&pair), 3);
    ack(&mut pair, 3, 0);
    assert_eq!(last_psn(&pair), 6);
    ack(&mut pair, 6, 0);
    assert_eq!(pair[A].host.statuses(), [Success; 4]);
    assert_eq!(request_psns(&pair), [0, 1, 2, 3, 4, 5, 6]);
}

#[test]
fn a_limited_write_with_immediate_goes_whole_and_holds_up_the_rest() {
    let immediate = write(0, 768).with(ImmOrInv::Immediate([1; 4]));
    assert_eq!(last_psn(&with_credits(0, [immediate, write(0, 1)])), 3);
}

#[test]
fn work_that_uses_no_receive_needs_no_credit() {
    let work = [write(0, 512), read(0, 1), local(), write(0, 1), send(512)];
    assert_eq!(last_psn(&with_credits(0, work)), 5);
}

#[test]
fn a_repeated_ack_brings_new_credits_and_an_older_one_does_not() {
    let mut pair = with_credits(0, vec![send(1); 9]);
    ack(&mut pair, 1, 0);
    assert_eq!(last_psn(&pair), 2);
    ack(&mut pair, 0, 4);
    assert_eq!(last_psn(&pair), 2);
    ack(&mut pair, 1, 4);
    assert_eq!(last_psn(&pair), 6);
}
