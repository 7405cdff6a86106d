// SPDX-License-Identifier: GPL-2.0

//! The invariant CRC, which covers a packet from its IP header on, less what routers may change.

use super::constants::{BTH_LEN, ICRC_LEN};
use super::opcode::{Kind, Opcode};

const UDP_LEN: usize = 8;
const IPV4_LEN: usize = 20;
const IPV6_LEN: usize = 40;
/// The length of the BTH up to and including its last masked field.
const MASKED_BTH_LEN: usize = 5;

/// The prefix of a packet is its headers up to there, masked. It is laid out so that the BTH starts at
/// one place whatever the IP version.
const IPV6_AT: usize = 0;
const UDP_AT: usize = IPV6_AT + IPV6_LEN;
const IPV4_AT: usize = UDP_AT - IPV4_LEN;
const BTH_AT: usize = UDP_AT + UDP_LEN;
const PREFIX_LEN: usize = BTH_AT + MASKED_BTH_LEN;

/// Starting a CRC costs more than copying a packet as short as this behind its prefix.
const SHORT_LEN: usize = 80;

/// The CRC after the eight bytes of ones that stand before the prefix, for InfiniBand's local header.
const SEED: u32 = after_zeros(!0, 32);

/// What the CRC of the prefix changes by when each of its bits does. A CRC is linear, so nothing else
/// in the prefix matters.
#[allow(clippy::arithmetic_side_effects, clippy::indexing_slicing)] // It is worked out when compiling.
const FLIPS: [u32; 8 * PREFIX_LEN] = {
    let (mut flips, mut bit, mut crc) = ([0; 8 * PREFIX_LEN], 8 * PREFIX_LEN, 1);
    while bit != 0 {
        (bit, crc) = (bit - 1, after_zeros(crc, 1));
        flips[bit] = crc;
    }
    flips
};

/// What the CRC of the prefix changes by when the IPv4 id rises by one, for each number of bits that
/// carry.
#[allow(clippy::arithmetic_side_effects, clippy::indexing_slicing)] // It is worked out when compiling.
const ID_STEPS: [u32; 16] = {
    let (mut steps, mut carries, mut crc) = ([0; 16], 0, 0);
    while carries < 16 {
        // The low byte comes second.
        crc ^= FLIPS[8 * (IPV4_AT + 4) + (carries ^ 8)];
        steps[carries] = crc;
        carries += 1;
    }
    steps
};

/// Continues `crc` over some zero bits.
const fn after_zeros(mut crc: u32, mut bits: u32) -> u32 {
    while let Some(left) = bits.checked_sub(1) {
        (bits, crc) = (
            left,
            (crc >> 1) ^ if crc & 1 != 0 { 0xedb8_8320 } else { 0 },
        );
    }
    crc
}

/// What can differ between the prefixes of one datagram's segments, besides the id: the length
/// before the ICRC, and the start of the BTH.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Shape(u16, [u8; 4]);

impl Shape {
    fn udp_len(self) -> u16 {
        self.0.wrapping_add((UDP_LEN + ICRC_LEN) as u16)
    }

    fn ipv4_len(self) -> u16 {
        self.udp_len().wrapping_add(IPV4_LEN as u16)
    }

    /// What the CRC of the prefix changes by between it and another.
    #[inline(never)]
    fn difference(self, other: Self, is_ipv4: bool) -> u32 {
        let udp = (self.udp_len() ^ other.udp_len()).swap_bytes().into();
        let ip = match is_ipv4 {
            true => flip(
                IPV4_AT + 2,
                (self.ipv4_len() ^ other.ipv4_len()).swap_bytes().into(),
            ),
            false => flip(IPV6_AT + 4, udp),
        };
        ip ^ flip(UDP_AT + 4, udp)
            ^ flip(
                BTH_AT,
                u32::from_le_bytes(self.1) ^ u32::from_le_bytes(other.1),
            )
    }
}

/// What the CRC of the prefix changes by when those `bits` of the little-endian word `at` do.
#[inline]
fn flip(at: usize, mut bits: u32) -> u32 {
    let mut change = 0;
    while bits != 0 {
        change ^= FLIPS
            .get(
                at.wrapping_mul(8)
                    .wrapping_add(bits.trailing_zeros() as usize),
            )
            .unwrap_or(&0);
        bits &= bits.wrapping_sub(1);
    }
    change
}

/// Computes the ICRCs of the packets that share one IP and UDP header, as the segments of an
/// offloaded datagram do. Each has its own lengths, and the IPv4 id rises by one with each.
///
/// # Examples
///
/// ```
/// use roce::wire::icrc::Icrc;
///
/// fn crc32(crc: u32, bytes: &[u8]) -> u32 {
///     let shift = |crc: u32, _| (crc >> 1) ^ (0xedb8_8320 * (crc & 1));
///     bytes.iter().fold(crc, |crc, byte| (0..8).fold(crc ^ u32::from(*byte), shift))
/// }
///
/// let (mut ip_and_udp, mut packet) = ([0; 28], vec![0; 16]);
/// packet.extend(Icrc::new(crc32).next(&ip_and_udp, &packet).unwrap());
///
/// // A router may change the time to live, but not the payload.
/// ip_and_udp[8] = 63;
/// assert!(Icrc::new(crc32).verify(&ip_and_udp, &packet));
/// packet[12] ^= 1;
/// assert!(!Icrc::new(crc32).verify(&ip_and_udp, &packet));
/// ```
pub struct Icrc<F> {
    crc32: F,
    /// How many packets it has been given.
    count: u16,
    /// The last packet's shape and the CRC of its prefix. The length is zero if that is not known.
    shape: Shape,
    prefix: u32,
}

impl<F: Fn(u32, &[u8]) -> u32> Icrc<F> {
    /// Takes a function that continues a little-endian CRC-32 with no inversion before or after.
    #[inline]
    pub fn new(crc32: F) -> Self {
        Self {
            crc32,
            count: 0,
            shape: Shape::default(),
            prefix: 0,
        }
    }

    /// The ICRC of the next packet, given its bytes from the BTH to the end of the pad. `headers` is
    /// an IP header with no options and a UDP header, and must be the same each time.
    #[inline(always)]
    pub fn next(&mut self, headers: &[u8], packet: &[u8]) -> Option<[u8; ICRC_LEN]> {
        let crc = self.begin(headers, packet, packet.len())?;
        Some(self.end(crc, &[]))
    }

    /// Does as [`Self::next`] does for a packet of `length` bytes, but only as far as its `start`, which
    /// has its BTH. Continue the result over the rest, and give that to [`Self::end`].
    #[inline(always)]
    pub fn begin(&mut self, headers: &[u8], start: &[u8], length: usize) -> Option<u32> {
        let nth = self.count;
        self.count = nth.wrapping_add(1);
        if start.len() < BTH_LEN {
            self.shape = Shape::default();
            return None;
        }
        let shape = Shape(length as u16, *start.first_chunk()?);
        let rest = start.get(MASKED_BTH_LEN..)?;
        let ipv4 = <&[u8; IPV4_LEN + UDP_LEN]>::try_from(headers);
        if shape != self.shape {
            if self.shape.0 == 0 {
                return self.compute_in_full(headers, shape, rest, nth);
            }
            self.prefix ^=
                core::mem::replace(&mut self.shape, shape).difference(shape, ipv4.is_ok());
        }
        if let Ok(&[_, _, _, _, high, low, ..]) = ipv4 {
            let id = u16::from_be_bytes([high, low]).wrapping_add(nth);
            self.prefix ^= ID_STEPS.get(id.trailing_zeros().min(15) as usize)?;
        }
        Some((self.crc32)(self.prefix, rest))
    }

    /// The ICRC of a packet whose `crc` lacks only its `pad`.
    #[inline(always)]
    pub fn end(&self, crc: u32, pad: &[u8]) -> [u8; ICRC_LEN] {
        (!if pad.is_empty() {
            crc
        } else {
            (self.crc32)(crc, pad)
        })
        .to_le_bytes()
    }

    /// Computes the CRC of packet `nth` without the previous prefix's. `rest` follows its prefix.
    #[inline(never)]
    fn compute_in_full(
        &mut self,
        headers: &[u8],
        shape: Shape,
        rest: &[u8],
        nth: u16,
    ) -> Option<u32> {
        let mut bytes = [0xff; BTH_AT + SHORT_LEN];
        let start = mask(bytes.first_chunk_mut()?, headers, shape, nth)?;

        let end = PREFIX_LEN.wrapping_add(rest.len());
        if let Some(room) = bytes
            .get_mut(PREFIX_LEN..end)
            .filter(|room| nth == 0 && room.len() == rest.len())
        {
            room.copy_from_slice(rest);
            return Some((self.crc32)(SEED, bytes.get(start..end)?));
        }
        (self.shape, self.prefix) = (shape, (self.crc32)(SEED, bytes.get(start..PREFIX_LEN)?));
        Some((self.crc32)(self.prefix, rest))
    }

    /// Turns the ICRC of a FLUSH into the one that rxe expects, which covers the transport headers
    /// a second time.
    pub fn as_rxe_flush(&self, icrc: [u8; ICRC_LEN], packet: &[u8]) -> [u8; ICRC_LEN] {
        (!(self.crc32)(!u32::from_le_bytes(icrc), packet)).to_le_bytes()
    }

    /// Whether the next packet, given whole, ends in the right ICRC. A FLUSH may have rxe's.
    #[inline(always)]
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

/// Puts in `prefix`, which is all ones, the invariant fields of packet `nth`. Returns where they start.
#[inline]
fn mask(prefix: &mut [u8; PREFIX_LEN], headers: &[u8], shape: Shape, nth: u16) -> Option<usize> {
    let (ip, udp) = headers.split_last_chunk::<UDP_LEN>()?;
    let udp_len = shape.udp_len();
    // The ports and the length, but not the checksum.
    put::<4>(prefix, UDP_AT, *udp.first_chunk()?)?;
    put(prefix, UDP_AT + 4, udp_len.to_be_bytes())?;
    // The byte after these holds the congestion bits.
    put(prefix, BTH_AT, shape.1)?;

    if let Ok(ip) = <&[u8; IPV4_LEN]>::try_from(ip) {
        // All but the type of service, the time to live and the checksum.
        let id = u16::from_be_bytes([ip[4], ip[5]]).wrapping_add(nth);
        put(prefix, IPV4_AT, [ip[0]])?;
        put(prefix, IPV4_AT + 2, shape.ipv4_len().to_be_bytes())?;
        put(prefix, IPV4_AT + 4, id.to_be_bytes())?;
        put(prefix, IPV4_AT + 6, [ip[6], ip[7]])?;
        put(prefix, IPV4_AT + 9, [ip[9]])?;
        put::<8>(prefix, IPV4_AT + 12, *ip.last_chunk()?)?;
        return Some(IPV4_AT);
    }
    // All but the traffic class, the flow label and the hop limit.
    let ip = <&[u8; IPV6_LEN]>::try_from(ip).ok()?;
    put(prefix, IPV6_AT, [ip[0] | 0x0f])?;
    put(prefix, IPV6_AT + 4, udp_len.to_be_bytes())?;
    put(prefix, IPV6_AT + 6, [ip[6]])?;
    put::<32>(prefix, IPV6_AT + 8, *ip.last_chunk()?)?;
    Some(IPV6_AT)
}

#[inline(always)]
fn put<const N: usize>(bytes: &mut [u8], at: usize, field: [u8; N]) -> Option<()> {
    *bytes.get_mut(at..)?.first_chunk_mut()? = field;
    Some(())
}
