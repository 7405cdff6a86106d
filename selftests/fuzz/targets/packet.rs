// SPDX-License-Identifier: GPL-2.0

//! Holds the parser and the ICRC to [`fuzz::specification`], on any bytes.

#![no_main]

use fuzz::specification::{self, BTH_LEN, ICRC_LEN, XRC};
use roce::wire::icrc::Icrc;
use roce::wire::Packet;
use sim::crc32;

const FLUSH: u8 = 0x1c;

fn check_parser(bytes: &[u8]) {
    let parsed = Packet::parse(bytes).ok();
    assert_eq!(parsed.map(|p| p.payload), specification::payload(bytes));
    if let Some(packet @ Packet { header, .. }) = parsed {
        let number = |at: usize| u32::from_be_bytes([0, bytes[at], bytes[at + 1], bytes[at + 2]]);
        assert_eq!(
            header.transport as u8 | if packet.is_xrc() { XRC } else { 0 },
            bytes[0] & 0xe0
        );
        let has_xrceth = packet.is_xrc() && !specification::is_response(bytes[0]);
        assert_eq!(packet.srq_number(), has_xrceth.then(|| number(13)));
        assert_eq!(
            header.foreign_pkey,
            !matches!(bytes[2..4], [0x7f | 0xff, 0xff])
        );
        assert_eq!(header.destination.get(), number(5));
        assert_eq!(header.psn.get(), number(9));
    }
}

/// Takes `bytes` as each segment of one datagram: as it came, sealed, and with `bit` then flipped.
fn check_icrc(headers: &[u8], bytes: &[u8], bit: usize) {
    let mut icrc = Icrc::new(crc32);
    if bytes.len() < BTH_LEN + ICRC_LEN {
        return assert!(!icrc.verify(headers, bytes));
    }
    let (covered, given) = bytes.split_at(bytes.len() - ICRC_LEN);
    let right = |index| specification::icrc(headers, index, covered);
    let sealed = |index| [covered, &right(index)].concat();

    // A FLUSH has a second ICRC, which is rxe's.
    let (accepted, is_right) = (icrc.verify(headers, bytes), given == right(0));
    assert!(accepted == is_right || (accepted && bytes[0] == FLUSH));
    assert!(icrc.verify(headers, &sealed(1)));

    let (mut damaged, at) = (sealed(2), bit / 8 % bytes.len());
    damaged[at] ^= 1 << (bit % 8);
    let (accepted, is_variant) = (icrc.verify(headers, &damaged), at == 4);
    assert!(accepted == is_variant || (accepted && damaged[0] == FLUSH));
}

// The input is the packet. Its bytes also make up the headers, so that every input tests both.
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check_parser(bytes);
    let mut headers: Vec<u8> = bytes.iter().rev().copied().take(48).collect();
    headers.resize(48, 0);
    let bit = u16::from_le_bytes([headers[0], headers[1]]).into();
    check_icrc(&headers[..28], bytes, bit);
    check_icrc(&headers, bytes, bit);
});
