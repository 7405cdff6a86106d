// SPDX-License-Identifier: GPL-2.0

//! The invariant CRC, which covers a packet from its IP header on, less what routers may change.

use super::opcode::{Kind, Opcode};
use super::{BTH_LEN, ICRC_LEN};

const FILLER_LEN: usize = 8;
const UDP_LEN: usize = 8;
const IPV4_LEN: usize = 20;
const IPV6_LEN: usize = 40;
/// The BTH, as far as the last field that is masked.
const MASKED_BTH_LEN: usize = 5;
const PREFIX_LEN: usize = FILLER_LEN + IPV6_LEN + UDP_LEN + MASKED_BTH_LEN;

/// Where each header starts in the prefix, which ends in the BTH whatever the IP version.
const BTH_AT: usize = PREFIX_LEN - MASKED_BTH_LEN;
const UDP_AT: usize = BTH_AT - UDP_LEN;
const IPV4_AT: usize = UDP_AT - IPV4_LEN;
const IPV6_AT: usize = UDP_AT - IPV6_LEN;

/// What the CRC of the prefix changes by when the IPv4 id rises by one, for each number of bits that
/// carry. A CRC is linear, so nothing else in the prefix matters.
#[allow(clippy::arithmetic_side_effects, clippy::indexing_slicing)] // It is worked out when compiling.
const ID_STEPS: [u32; 16] = {
    let mut steps = [0; 16];
    let mut carries = 0;
    while carries < 16 {
        let mut crc = (u16::MAX >> (15 - carries)).swap_bytes() as u32;
        let mut bits = 8 * (PREFIX_LEN - (IPV4_AT + 4));
        while bits != 0 {
            crc = (crc >> 1) ^ if crc & 1 != 0 { 0xedb8_8320 } else { 0 };
            bits -= 1;
        }
        steps[carries] = crc;
        carries += 1;
    }
    steps
};

/// Computes the ICRCs of the packets that share one IP and UDP header, as the segments of an
/// offloaded datagram do. Each has its own lengths, and the IPv4 id rises by one with each.
pub struct Icrc<F> {
    crc32: F,
    prefix: [u8; PREFIX_LEN],
    /// The next packet's id, or none for IPv6.
    id: Option<u16>,
    /// The last packet's length and the start of its BTH, and the CRC of its prefix.
    last: ((usize, [u8; 4]), u32),
}

impl<F: Fn(u32, &[u8]) -> u32> Icrc<F> {
    /// Takes an IP header with no options followed by a UDP header, and a function that continues
    /// a little-endian CRC-32 with no inversion before or after.
    #[inline]
    pub fn new(headers: &[u8], crc32: F) -> Option<Self> {
        let mut prefix = [0xff; PREFIX_LEN];
        let mut id = None;

        if let Ok(headers) = <&[u8; IPV4_LEN + UDP_LEN]>::try_from(headers) {
            *prefix.get_mut(IPV4_AT..)?.first_chunk_mut()? = *headers;
            id = Some(u16::from_be_bytes([headers[4], headers[5]]));
            // Type of service, time to live, checksum.
            prefix[IPV4_AT + 1] = 0xff;
            prefix[IPV4_AT + 8] = 0xff;
            prefix[IPV4_AT + 10] = 0xff;
            prefix[IPV4_AT + 11] = 0xff;
        } else {
            let headers = <&[u8; IPV6_LEN + UDP_LEN]>::try_from(headers).ok()?;
            *prefix.get_mut(IPV6_AT..)?.first_chunk_mut()? = *headers;
            // Traffic class, flow label, hop limit.
            *prefix.get_mut(IPV6_AT..)?.first_chunk_mut()? = [headers[0] | 0x0f, 0xff, 0xff, 0xff];
            prefix[IPV6_AT + 7] = 0xff;
        }
        // The UDP checksum.
        prefix[UDP_AT + 6] = 0xff;
        prefix[UDP_AT + 7] = 0xff;
        Some(Self {
            crc32,
            prefix,
            id,
            last: Default::default(),
        })
    }

    /// The ICRC of the next packet, given its bytes from the BTH to the end of the pad.
    #[inline]
    pub fn next(&mut self, packet: &[u8]) -> Option<[u8; ICRC_LEN]> {
        packet.get(BTH_LEN - 1)?;
        let (shape, id) = ((packet.len(), *packet.first_chunk()?), self.id);
        self.id = id.map(|id| id.wrapping_add(1));
        let crc = match id {
            _ if shape != self.last.0 => self.prefix_crc(shape, id)?,
            Some(id) => self.last.1 ^ ID_STEPS.get(id.trailing_zeros().min(15) as usize)?,
            None => self.last.1,
        };
        self.last = (shape, crc);
        Some((!(self.crc32)(crc, packet.get(MASKED_BTH_LEN..)?)).to_le_bytes())
    }

    #[inline]
    fn prefix_crc(&mut self, (len, bth): (usize, [u8; 4]), id: Option<u16>) -> Option<u32> {
        let udp_len = (len as u16).wrapping_add((UDP_LEN + ICRC_LEN) as u16);
        // The byte after these holds the congestion bits, and stays masked.
        *self.prefix.get_mut(BTH_AT..)?.first_chunk_mut()? = bth;
        self.set(UDP_AT + 4, udp_len)?;
        let start = if let Some(id) = id {
            self.set(IPV4_AT + 2, udp_len.wrapping_add(IPV4_LEN as u16))?;
            self.set(IPV4_AT + 4, id)?;
            IPV4_AT - FILLER_LEN
        } else {
            self.set(IPV6_AT + 4, udp_len)?;
            IPV6_AT - FILLER_LEN
        };
        Some((self.crc32)(!0, self.prefix.get(start..)?))
    }

    /// Turns the ICRC of a FLUSH into the one that rxe expects, which covers the transport headers
    /// a second time.
    pub fn as_rxe_flush(&self, icrc: [u8; ICRC_LEN], packet: &[u8]) -> [u8; ICRC_LEN] {
        (!(self.crc32)(!u32::from_le_bytes(icrc), packet)).to_le_bytes()
    }

    /// Whether the next packet, given whole, ends in the right ICRC. A FLUSH may have rxe's.
    #[inline]
    pub fn verify(&mut self, packet: &[u8]) -> bool {
        let Some((covered, given)) = packet.split_last_chunk() else {
            return false;
        };
        self.next(covered).is_some_and(|icrc| {
            let opcode = || Opcode::decode(*covered.first()?);
            icrc == *given
                || (matches!(opcode(), Some(Opcode(_, Kind::Flush, ..)))
                    && self.as_rxe_flush(icrc, covered) == *given)
        })
    }

    #[inline]
    fn set(&mut self, at: usize, value: u16) -> Option<()> {
        *self.prefix.get_mut(at..)?.first_chunk_mut()? = value.to_be_bytes();
        Some(())
    }
}
