// SPDX-License-Identifier: GPL-2.0

//! Feeds mangled packets, with a good ICRC, to QPs that have work under way. The machine itself
//! panics at a store outside a receive or a request's buffer.

use crate::generator::{near_the_wrap, one_in, pick, randomise, reliable_work, vary};
use fastrand::Rng;
use roce::wire::{Packet, Transport};
use roce::{Access, Mtu, State};
use sim::model::Model;
use sim::work::*;
use sim::{for_each_seed, Pair, A, B, MS, QKEY, US};

fn mangle(rng: &mut Rng, bytes: &mut Vec<u8>) {
    let in_headers = rng.usize(..bytes.len().min(44));
    match rng.u32(..7) {
        0 => bytes[0] = (bytes[0] & 0xe0) | rng.u8(..32),
        1 => bytes[in_headers] = rng.u8(..),
        2 => bytes[in_headers] ^= 1 << rng.u8(..8),
        3 => bytes[in_headers..].iter_mut().take(4).for_each(|b| *b = !0),
        4 => bytes.resize(4 * rng.usize(4..16), 0),
        5 => bytes.resize(rng.usize(12..bytes.len() + 600), 0),
        _ => {}
    }
}

/// A packet that the receiver would otherwise ignore seldom tests anything, so aim its PSN.
fn forge(rng: &mut Rng, pair: &Pair, template: &[u8], side: usize) -> Vec<u8> {
    let mut bytes = template.to_vec();
    for _ in 0..rng.u32(1..3) {
        mangle(rng, &mut bytes);
    }
    let qp = &pair[side].qp;
    let psn = match Packet::parse(&bytes) {
        Ok(packet) if packet.header.kind.is_response() => qp.send_psn().plus(!rng.u32(..8)),
        _ if rng.bool() => qp.receive_psn(),
        _ => qp.receive_psn().plus(2u32.wrapping_sub(rng.u32(..8))),
    };
    if !one_in(rng, 8) {
        bytes[9..12].copy_from_slice(&psn.get().to_be_bytes()[1..]);
    }
    bytes
}

fn post(rng: &mut Rng, pair: &mut Pair, transport: Transport, mtu: Mtu, side: usize) {
    let work = match transport {
        Transport::Rc => reliable_work(rng, mtu, &Model::new(&pair[side], &pair[1 - side])),
        Transport::Uc if rng.bool() => send(rng.u32(..1000)),
        Transport::Uc => write(0, rng.u32(..1000)),
        Transport::Ud => datagram(pair[1 - side].number, QKEY, rng.u32(..256)),
    };
    let size = work.request.length + rng.u32(..80);
    pair[1 - side].host.post_receive(size);
    pair[side].post([randomise(rng, work)]);
}

/// Packets of every kind that the transport has.
fn templates(rng: &mut Rng, transport: Transport, mtu: Mtu) -> Vec<Vec<u8>> {
    let mut pair = Pair::new(transport);
    for side in [A, B] {
        pair[side].qp.attributes_mut().mtu = mtu;
    }
    (0..20).for_each(|_| post(rng, &mut pair, transport, mtu, A));
    pair.run_for(MS);
    let mut capture = pair.network.capture;
    capture.dedup_by_key(|seen| (seen.header.kind, seen.header.position));
    capture.into_iter().map(|seen| seen.bytes).collect()
}

#[test]
fn mangled_packets_cause_no_panic_no_hang_and_no_access_without_the_right() {
    use Transport::*;
    for_each_seed(1500, |rng| {
        let transport = pick(rng, &[Rc, Rc, Rc, Rc, Uc, Ud]);
        let mut pair = Pair::seeded(transport, rng.u64(..));
        let mtu = vary(rng, &mut pair);
        let templates = templates(rng, transport, mtu);
        pair.reconnect(rng.u64(..), near_the_wrap(rng));
        for side in [A, B] {
            let attributes = pair[side].qp.attributes_mut();
            attributes.access = Access(rng.u32(..) | rng.u32(..));
            (attributes.mtu, attributes.rnr_retry) = (mtu, 3);
        }

        let mut posted = [0; 2];
        for _ in 0..100 {
            let side = rng.usize(..2);
            if one_in(rng, 4) {
                post(rng, &mut pair, transport, mtu, side);
                posted[side] += 1;
            }
            let template = &templates[rng.usize(..templates.len())];
            let forged = forge(rng, &pair, template, side);
            pair[side].deliver(forged);
            pair.run_for(rng.u64(..10 * US));
            if [A, B].map(|side| pair[side].qp.state()) == [State::Error; 2] {
                break;
            }
        }
        pair.settle();
        for side in [A, B] {
            pair.assert_within_rights(side);
            assert_eq!(pair[side].host.done.len(), posted[side], "work is stuck");
        }
    });
}
