// SPDX-License-Identifier: GPL-2.0

//! The bytes on the wire, against vectors that scapy made.

use crate::scenario::*;
use roce::wire::icrc::Icrc;
use roce::wire::{ImmOrInv, Malformed, Packet, Transport};
use roce::{Key, Psn, Qpn, Stat, Status};
use sim::work::*;
use sim::{crc32, for_each_seed, Pair, A, B, KEY, QKEY};

const ADDRESS: u64 = 0x108;
const IMMEDIATE: ImmOrInv = ImmOrInv::Immediate([0xde, 0xad, 0xbe, 0xef]);
const IPV4_AND_UDP: usize = 28;
const IPV6_AND_UDP: usize = 48;

/// The IP datagrams of one conversation.
fn vectors(name: &str) -> Vec<Vec<u8>> {
    let byte = |hex: &str, at: usize| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
    (include_str!("vectors.txt").lines())
        .filter_map(|line| line.strip_prefix(name)?.strip_prefix(' '))
        .map(|hex| (0..hex.len()).step_by(2).map(|at| byte(hex, at)).collect())
        .collect()
}

fn transport_bytes(name: &str) -> Vec<u8> {
    vectors(name)[0][IPV4_AND_UDP..].to_vec()
}

fn data(length: usize) -> Vec<u8> {
    (0..length).map(|n| (n % 251) as u8).collect()
}

fn connect(transport: Transport, memory: &[u8]) -> Pair {
    let mut pair = Pair::new(transport);
    pair.reconnect(0, [Psn::new(0xff_ffff); 2]);
    pair[A].qp.attributes_mut().rnr_retry = 0;
    pair[B].host.memory[ADDRESS as usize..][..memory.len()].copy_from_slice(memory);
    pair
}

fn assert_conversation(name: &str, mut pair: Pair, work: Work) {
    let payload = data(work.buffer.len());
    perform(&mut pair, [work.carrying(&payload)]);
    let sent = pair.network.capture.iter().map(|seen| &seen.bytes[..]);
    let vectors = vectors(name);
    let expected = vectors.iter().map(|vector| &vector[IPV4_AND_UDP..]);
    assert_eq!(Vec::from_iter(sent), Vec::from_iter(expected), "{name}");
}

#[test]
fn rc_packets_match_the_vectors() {
    for (name, work) in [
        ("send_0", send(0)),
        ("send_1", send(1)),
        ("send_2", send(2)),
        ("send_3", send(3)),
        ("send_4", send(4)),
        ("send_long", send(513).with(IMMEDIATE).solicited()),
        ("send_invalidate", send(1).with(ImmOrInv::Invalidate(KEY))),
        ("write_immediate", write(ADDRESS, 2).with(IMMEDIATE)),
        ("write_long", write(ADDRESS, 513).solicited()),
        ("read_long", read(ADDRESS, 513)),
        ("atomic_write", atomic_write(ADDRESS)),
        ("flush", flush(ADDRESS, 9)),
        ("nak_access", read(ADDRESS, 1).keyed(Key(7))),
    ] {
        let mut pair = connect(Transport::Rc, &data(513));
        post_receives(&mut pair, 1, 513);
        assert_conversation(name, pair, work);
    }
    assert_conversation("nak_rnr", connect(Transport::Rc, &[]), send(0));
}

#[test]
fn atomics_match_the_vectors() {
    let pair = || connect(Transport::Rc, &0x0102_0304_0506_0708u64.to_ne_bytes());
    assert_conversation(
        "compare_swap",
        pair(),
        compare_swap(ADDRESS, 0x1111, 0x2222),
    );
    assert_conversation("fetch_add", pair(), fetch_add(ADDRESS, 0x3333));
}

#[test]
fn uc_and_ud_packets_match_the_vectors() {
    assert_conversation("uc_write", connect(Transport::Uc, &[]), write(ADDRESS, 3));
    let work = datagram(Qpn::new(0x12), QKEY, 3).with(IMMEDIATE);
    assert_conversation("ud_send", connect(Transport::Ud, &[]), work);
}

/// The bytes that can be inverted with no harm to the ICRC.
fn variant_bytes(name: &str, headers_len: usize) -> Vec<usize> {
    let verify = |datagram: &[u8]| {
        let (headers, packet) = datagram.split_at(headers_len);
        Icrc::new(crc32).verify(headers, packet)
    };
    let original = vectors(name).remove(0);
    assert!(verify(&original));
    let survives = |at: &usize| {
        let mut datagram = original.clone();
        datagram[*at] ^= 0xff;
        verify(&datagram)
    };
    (0..original.len()).filter(survives).collect()
}

// The IP and UDP lengths are in both lists, as they are taken from the packet's own length.
#[test]
fn the_icrc_covers_all_but_the_variant_fields() {
    let ipv4 = [1, 2, 3, 8, 10, 11, 24, 25, 26, 27, 32];
    assert_eq!(variant_bytes("send_1", IPV4_AND_UDP), ipv4);
    let ipv6 = [1, 2, 3, 4, 5, 7, 44, 45, 46, 47, 52];
    assert_eq!(variant_bytes("ipv6", IPV6_AND_UDP), ipv6);
}

#[test]
fn one_header_verifies_each_segment_of_a_gso_buffer() {
    let segments = &vectors("write_long")[..3];
    let (headers, mut icrc) = (&segments[0][..IPV4_AND_UDP], Icrc::new(crc32));
    assert!(segments
        .iter()
        .all(|s| icrc.verify(headers, &s[IPV4_AND_UDP..])));
}

#[test]
fn a_segment_has_the_icrc_that_it_would_have_alone() {
    for_each_seed(200, |rng| {
        let length = rng.choice([IPV4_AND_UDP, IPV6_AND_UDP]).unwrap();
        let mut headers = Vec::from_iter((0..length).map(|_| rng.u8(..)));
        let (first, mut icrc, mut packet) = (headers.clone(), Icrc::new(crc32), Vec::new());
        for _ in 0..20 {
            if rng.bool() {
                let limit = 1 << rng.u8(4..13);
                packet.resize(rng.usize(..limit), 0);
                rng.fill(&mut packet);
            }
            let alone = Icrc::new(crc32).next(&headers, &packet);
            assert_eq!(icrc.next(&first, &packet), alone);
            if length == IPV4_AND_UDP {
                let id = u16::from_be_bytes([headers[4], headers[5]]).wrapping_add(1);
                headers[4..6].copy_from_slice(&id.to_be_bytes());
            }
        }
    });
}

#[test]
fn migreq_congestion_marks_and_limited_membership_are_accepted() {
    let mut pair = connect(Transport::Rc, &[]);
    post_receives(&mut pair, 1, 1);
    pair[B].deliver(transport_bytes("migrated"));
    pair.settle();
    assert_eq!(pair[B].host.receive_statuses(), [Status::Success]);
}

#[test]
fn another_partition_is_dropped() {
    let mut pair = connect(Transport::Rc, &[]);
    let mut packet = transport_bytes("send_1");
    packet[3] = 0x01;
    pair[B].deliver(packet);
    pair.settle();
    assert_eq!(pair[B].host.stats, [Stat::BadPkey]);
    assert!(pair.network.capture.is_empty());
}

#[test]
fn malformed_packets_are_told_apart() {
    let error = |name, change: &dyn Fn(&mut Vec<u8>)| {
        let mut packet = transport_bytes(name);
        change(&mut packet);
        Packet::parse(&packet).unwrap_err()
    };
    for length in 0..transport_bytes("fetch_add").len() {
        let truncated = error("fetch_add", &|p| p.truncate(length));
        assert_eq!(truncated, Malformed::Truncated);
    }
    for opcode in [0x15, 0x1f, 0x2c, 0x44, 0x60, 0x81] {
        assert_eq!(error("send_0", &|p| p[0] = opcode), Malformed::Unknown);
    }
    assert_eq!(error("send_0", &|p| p[1] = 0x01), Malformed::Unknown);
    assert_eq!(error("send_0", &|p| p[1] = 0x10), Malformed::Truncated);
    assert_eq!(error("send_4", &|p| p.push(0)), Malformed::Payload);
    assert_eq!(error("flush", &|p| p.extend([0; 4])), Malformed::Payload);
}

#[test]
fn a_batch_ends_where_the_packet_length_changes() {
    let batches = |work: Work| {
        let mut pair = rc();
        post_receives(&mut pair, 1, 2048);
        perform(&mut pair, [work]);
        [A, B].map(|side| pair[side].host.nic.batches.clone())
    };
    assert_eq!(batches(send(1025)), [vec![5], vec![1]]);
    assert_eq!(batches(send(1024).with(IMMEDIATE))[A], [3, 1]);
    assert_eq!(batches(write(0, 1280))[A], [2, 3]);
    assert_eq!(batches(read(0, 1280))[B], [2, 2, 1]);
}
