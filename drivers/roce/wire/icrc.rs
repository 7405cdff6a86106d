// SPDX-License-Identifier: GPL-2.0

//! The invariant CRC, which covers a packet from its IP header on, less what routers may change.

use super::opcode::{Kind, Opcode};
use super::{BTH_LEN, ICRC_LEN};

const UDP_LEN: usize = 8;
const IPV4_LEN: usize = 20;
const IPV6_LEN: usize = 40;
/// The BTH, as far as the last field that is masked.
const MASKED_BTH_LEN: usize = 5;

/// The prefix of a packet is eight bytes of filler and its headers up to there, masked. It is laid out
/// so that the BTH starts at one place whatever the IP version.
const FILLER_LEN: usize = 8;
const IPV6_AT: usize = FILLER_LEN;
const UDP_AT: usize = IPV6_AT + IPV6_LEN;
const IPV4_AT: usize = UDP_AT - IPV4_LEN;
const BTH_AT: usize = UDP_AT + UDP_LEN;
const PREFIX_LEN: usize = BTH_AT + MASKED_BTH_LEN;

/// Starting a CRC costs more than copying a packet as short as this behind its prefix.
const SHORT_LEN: usize = 96;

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
    /// How many packets it has been given.
    count: u16,
    /// The last packet's length and the start of its BTH, and the CRC of its prefix.
    last: ((u16, [u8; 4]), u32),
}

impl<F: Fn(u32, &[u8]) -> u32> Icrc<F> {
    /// Takes a function that continues a little-endian CRC-32 with no inversion before or after.
    #[inline]
    pub fn new(crc32: F) -> Self {
        Self {
            crc32,
            count: 0,
            last: Default::default(),
        }
    }

    /// The ICRC of the next packet, given its bytes from the BTH to the end of the pad. `headers` is
    /// an IP header with no options and a UDP header, and must be the same each time.
    #[inline]
    pub fn next(&mut self, headers: &[u8], packet: &[u8]) -> Option<[u8; ICRC_LEN]> {
        let nth = self.count;
        self.count = nth.wrapping_add(1);
        packet.get(BTH_LEN - 1)?;
        let shape = (packet.len() as u16, *packet.first_chunk()?);
        if shape != self.last.0 {
            return self
                .afresh(headers, packet, nth)
                .map(|crc| (!crc).to_le_bytes());
        }
        if let Ok(&[_, _, _, _, high, low, ..]) = <&[u8; IPV4_LEN + UDP_LEN]>::try_from(headers) {
            let id = u16::from_be_bytes([high, low]).wrapping_add(nth);
            self.last.1 ^= ID_STEPS.get(id.trailing_zeros().min(15) as usize)?;
        }
        Some((!(self.crc32)(self.last.1, packet.get(MASKED_BTH_LEN..)?)).to_le_bytes())
    }

    /// The CRC of packet `nth`, which is not like the one before.
    #[inline(never)]
    fn afresh(&mut self, headers: &[u8], packet: &[u8], nth: u16) -> Option<u32> {
        let mut bytes = [0xff; BTH_AT + SHORT_LEN];
        let start = mask(bytes.first_chunk_mut()?, headers, packet.len() as u16, nth)?;
        let (bth, rest) = packet.split_first_chunk::<MASKED_BTH_LEN>()?;
        // The byte after these holds the congestion bits.
        let unmasked = *bth.first_chunk()?;
        put(&mut bytes, BTH_AT, unmasked)?;

        let end = PREFIX_LEN.wrapping_add(rest.len());
        if let Some(room) = bytes
            .get_mut(PREFIX_LEN..end)
            .filter(|room| nth == 0 && room.len() == rest.len())
        {
            room.copy_from_slice(rest);
            return Some((self.crc32)(!0, bytes.get(start..end)?));
        }
        let crc = (self.crc32)(!0, bytes.get(start..PREFIX_LEN)?);
        self.last = ((packet.len() as u16, unmasked), crc);
        Some((self.crc32)(crc, rest))
    }

    /// Turns the ICRC of a FLUSH into the one that rxe expects, which covers the transport headers
    /// a second time.
    pub fn as_rxe_flush(&self, icrc: [u8; ICRC_LEN], packet: &[u8]) -> [u8; ICRC_LEN] {
        (!(self.crc32)(!u32::from_le_bytes(icrc), packet)).to_le_bytes()
    }

    /// Whether the next packet, given whole, ends in the right ICRC. A FLUSH may have rxe's.
    #[inline]
    pub fn verify(&mut self, headers: &[u8], packet: &[u8]) -> bool {
        let Some((covered, given)) = packet.split_last_chunk() else {
            return false;
        };
        self.next(headers, covered).is_some_and(|icrc| {
            let kind = || Some(Opcode::decode(*covered.first()?)?.kind);
            icrc == *given
                || (kind() == Some(Kind::Flush) && self.as_rxe_flush(icrc, covered) == *given)
        })
    }
}

/// Puts in `prefix`, which is all ones, the invariant fields of the IP and UDP headers of packet
/// `nth`, which has `len` bytes before its ICRC. Returns where the filler starts.
#[inline]
fn mask(prefix: &mut [u8; BTH_AT], headers: &[u8], len: u16, nth: u16) -> Option<usize> {
    let (ip, udp) = headers.split_last_chunk::<UDP_LEN>()?;
    let udp_len = len.wrapping_add((UDP_LEN + ICRC_LEN) as u16);
    // The ports and the length, but not the checksum.
    put::<4>(prefix, UDP_AT, *udp.first_chunk()?)?;
    put(prefix, UDP_AT + 4, udp_len.to_be_bytes())?;

    if let Ok(ip) = <&[u8; IPV4_LEN]>::try_from(ip) {
        // All but the type of service, the time to live and the checksum.
        let id = u16::from_be_bytes([ip[4], ip[5]]).wrapping_add(nth);
        put(prefix, IPV4_AT, [ip[0]])?;
        put(
            prefix,
            IPV4_AT + 2,
            udp_len.wrapping_add(IPV4_LEN as u16).to_be_bytes(),
        )?;
        put(prefix, IPV4_AT + 4, id.to_be_bytes())?;
        put(prefix, IPV4_AT + 6, [ip[6], ip[7]])?;
        put(prefix, IPV4_AT + 9, [ip[9]])?;
        put::<8>(prefix, IPV4_AT + 12, *ip.last_chunk()?)?;
        return Some(IPV4_AT - FILLER_LEN);
    }
    // All but the traffic class, the flow label and the hop limit.
    let ip = <&[u8; IPV6_LEN]>::try_from(ip).ok()?;
    put(prefix, IPV6_AT, [ip[0] | 0x0f])?;
    put(prefix, IPV6_AT + 4, udp_len.to_be_bytes())?;
    put(prefix, IPV6_AT + 6, [ip[6]])?;
    put::<32>(prefix, IPV6_AT + 8, *ip.last_chunk()?)?;
    Some(IPV6_AT - FILLER_LEN)
}

#[inline(always)]
fn put<const N: usize>(bytes: &mut [u8], at: usize, field: [u8; N]) -> Option<()> {
    *bytes.get_mut(at..)?.first_chunk_mut()? = field;
    Some(())
}
