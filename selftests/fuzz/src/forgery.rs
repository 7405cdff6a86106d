// SPDX-License-Identifier: GPL-2.0

//! Packets from a peer that knows the connection's numbers and keeps to no rule.

use crate::choices::Choices;
use crate::specification::{is_response, layout, Extension, ICRC_LEN, XRC};
use roce::wire::Transport;
use roce::MAX_MESSAGE;
use sim::{Endpoint, MEMORY, QKEY, SRQS};

/// A packet for `target`, with the headers that its opcode calls for and a PSN near one in use.
pub(crate) fn forge(choices: &mut Choices, transport: Transport, target: &Endpoint) -> Vec<u8> {
    let own = target.host.xrc.map_or(transport as u8, |_| XRC);
    let opcode = choices.seldom(own, &[0x00, 0x20, 0x60, XRC]) | (choices.byte() % 32);
    let (extensions, has_payload) = layout(opcode).unwrap_or((Vec::new(), true));
    let mtu = target.qp.attributes().mtu.bytes();
    let length = match has_payload {
        true => choices.pick(&[mtu, mtu, 0, 1, 2, 8, 64, mtu - 1, mtu + 1]),
        false => 0,
    };
    let pad = length.wrapping_neg() % 4;

    let latest = match is_response(opcode) {
        true => target.qp.send_psn().plus(u32::MAX),
        false => target.qp.receive_psn(),
    };
    let step = choices.pick(&[0, 0, 0, 0, -1, -2, -3, -4, -9, -256, 1, 2]);
    let step = choices.seldom(step, &[(1 << 23) - 1, 1 << 23]);

    let mut bytes = vec![
        opcode,
        (choices.byte() & 0xc0) | ((pad as u8) << 4),
        0xff,
        0xff,
    ];
    let hint = choices.pick(&[0, 0, 1, 2, 63]) << 24;
    bytes.extend((hint | target.number.get()).to_be_bytes());
    let ack_request = u32::from(choices.byte() & 1) << 31;
    bytes.extend((ack_request | latest.plus(step as u32).get()).to_be_bytes());
    for extension in extensions {
        let start = bytes.len();
        extend(&mut bytes, choices, extension, mtu);
        bytes.resize(start + extension.size(), 1);
    }
    bytes.resize(bytes.len() + (length + pad) as usize + ICRC_LEN, 0xf0);
    bytes
}

/// Adds the fields at the front of `extension` that the engine makes decisions on.
fn extend(bytes: &mut Vec<u8>, choices: &mut Choices, extension: Extension, mtu: u32) {
    match extension {
        Extension::Xrceth => bytes.extend(
            choices
                .pick(&[SRQS[0], SRQS[0], SRQS[0], SRQS[1], !0, 0])
                .to_be_bytes(),
        ),
        Extension::Deth => bytes.extend(choices.seldom(QKEY, &[0]).to_be_bytes()),
        Extension::Feth => bytes.extend([0, 0, 0, choices.byte()]),
        Extension::Aeth => {
            bytes.push(choices.pick(&[0x1f, 0x1f, 0x60, 0x20, 0x21, 0x61, 0x62, 0x63]))
        }
        Extension::Ieth => bytes.extend(choices.key().0.to_be_bytes()),
        Extension::Reth | Extension::AtomicEth => {
            bytes.extend(choices.address().to_be_bytes());
            bytes.extend(choices.key().0.to_be_bytes());
            let usual = choices.length(mtu);
            let length = choices.seldom(usual, &[MEMORY / 2, MAX_MESSAGE, MAX_MESSAGE + 1, !0]);
            bytes.extend(length.to_be_bytes());
        }
        Extension::AtomicAckEth | Extension::ImmDt => {}
    }
}

/// Changes one byte of a real packet's headers, or its length.
pub(crate) fn mangle(choices: &mut Choices, bytes: &mut Vec<u8>) {
    let at = choices.below(48);
    match bytes.get_mut(at).filter(|_| at < 44) {
        Some(byte) => *byte ^= choices.byte(),
        None => bytes.resize(
            bytes
                .len()
                .saturating_add_signed((choices.byte() as i8).into()),
            0,
        ),
    }
}
