// SPDX-License-Identifier: GPL-2.0

//! The wire format stated a second time, plainly and with none of the engine's code.

pub const BTH_LEN: usize = 12;
pub const ICRC_LEN: usize = 4;

/// A header that may follow the BTH.
#[derive(Clone, Copy, PartialEq)]
pub enum Extension {
    Xrceth,
    Deth,
    Feth,
    Reth,
    AtomicEth,
    Aeth,
    AtomicAckEth,
    ImmDt,
    Ieth,
}

impl Extension {
    pub fn size(self) -> usize {
        match self {
            Self::Xrceth | Self::Feth | Self::Aeth | Self::ImmDt | Self::Ieth => 4,
            Self::Deth | Self::AtomicAckEth => 8,
            Self::Reth => 16,
            Self::AtomicEth => 28,
        }
    }
}

/// The top three bits of an XRC opcode.
pub const XRC: u8 = 0xa0;

pub fn is_response(opcode: u8) -> bool {
    (0x0d..=0x12).contains(&(opcode % 32))
}

/// The headers of an opcode, and whether it may have a payload.
pub fn layout(opcode: u8) -> Option<(Vec<Extension>, bool)> {
    let is_xrc = opcode & 0xe0 == XRC;
    let (rest, has_payload) = plain_layout(if is_xrc { opcode - XRC } else { opcode })?;
    let first = (is_xrc && !is_response(opcode)).then_some(Extension::Xrceth);
    Some(([first.as_slice(), rest].concat(), has_payload))
}

/// The same for RC, UC and UD.
fn plain_layout(opcode: u8) -> Option<(&'static [Extension], bool)> {
    use Extension::*;
    Some(match opcode {
        0x00..=0x02 | 0x04 | 0x07 | 0x08 | 0x0e => (&[], true),
        0x03 | 0x05 | 0x09 => (&[ImmDt], true),
        0x06 | 0x0a | 0x1d => (&[Reth], true),
        0x0b => (&[Reth, ImmDt], true),
        0x0c => (&[Reth], false),
        0x0d | 0x0f | 0x10 => (&[Aeth], true),
        0x11 => (&[Aeth], false),
        0x12 => (&[Aeth, AtomicAckEth], false),
        0x13 | 0x14 => (&[AtomicEth], false),
        0x16 | 0x17 => (&[Ieth], true),
        0x1c => (&[Feth, Reth], false),
        0x20..=0x2b => return plain_layout(opcode - 0x20),
        0x64 => (&[Deth], true),
        0x65 => (&[Deth, ImmDt], true),
        _ => return None,
    })
}

/// The payload of a well-formed packet.
pub fn payload(packet: &[u8]) -> Option<&[u8]> {
    let (extensions, has_payload) = layout(*packet.first()?)?;
    let start = BTH_LEN + extensions.iter().map(|e| e.size()).sum::<usize>();
    let padded = packet.get(start..packet.len().checked_sub(ICRC_LEN)?)?;
    let (pad, version) = (usize::from((packet[1] >> 4) & 3), packet[1] & 0xf);
    let has_syndrome = || matches!(packet[BTH_LEN] & 0x7f, ..0x40 | 0x60..=0x63);
    let is_sound = version == 0
        && padded.len() % 4 == 0
        && (has_payload || padded.is_empty())
        && (!extensions.contains(&Extension::Aeth) || has_syndrome());
    is_sound.then_some(&padded[..padded.len().checked_sub(pad)?])
}

/// The ICRC of segment `index` of the datagram with these IP and UDP `headers`. `covered` runs
/// from that segment's BTH to its pad.
pub fn icrc(headers: &[u8], index: u16, covered: &[u8]) -> [u8; ICRC_LEN] {
    let mut bytes = [headers, covered].concat();
    let (udp, total) = (headers.len() - 8, bytes.len() + ICRC_LEN);
    let mut set = |at: usize, value: u16| bytes[at..at + 2].copy_from_slice(&value.to_be_bytes());
    set(udp + 4, (total - udp) as u16);
    let variant: &[usize] = if udp == 20 {
        set(2, total as u16);
        set(
            4,
            u16::from_be_bytes([headers[4], headers[5]]).wrapping_add(index),
        );
        &[1, 8, 10, 11]
    } else {
        set(4, (total - udp) as u16);
        bytes[0] |= 0x0f;
        &[1, 2, 3, 7]
    };
    for &at in variant.iter().chain(&[udp + 6, udp + 7, udp + 12]) {
        bytes[at] = 0xff;
    }
    (!sim::crc32(sim::crc32(!0, &[0xff; 8]), &bytes)).to_le_bytes()
}
