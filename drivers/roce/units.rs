// SPDX-License-Identifier: GPL-2.0

//! The protocol's numbers, as types whose arithmetic cannot panic.

const MASK_24: u32 = 0xff_ffff;

/// The longest message, in bytes.
pub const MAX_MESSAGE: u32 = 1 << 31;

/// A packet sequence number: 24 bits, wrapping.
///
/// # Examples
///
/// ```
/// use roce::Psn;
///
/// let last = Psn::new(0xff_ffff);
/// assert_eq!(last.plus(3), Psn::new(2));
/// assert!(last.is_before(Psn::new(2)));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Psn(u32);

impl Psn {
    /// Takes the low 24 bits of `value`.
    #[inline]
    pub const fn new(value: u32) -> Self {
        Self(value & MASK_24)
    }

    /// The number.
    #[inline]
    pub const fn get(self) -> u32 {
        self.0
    }

    /// The PSN that comes `packets` later.
    #[inline]
    pub const fn plus(self, packets: u32) -> Self {
        Self::new(self.0.wrapping_add(packets))
    }

    /// How many steps forward lead from `earlier` to `self`.
    #[inline]
    pub const fn since(self, earlier: Self) -> u32 {
        self.0.wrapping_sub(earlier.0) & MASK_24
    }

    /// Whether `self` is in the half of the number space that precedes `other`.
    #[inline]
    pub const fn is_before(self, other: Self) -> bool {
        self.since(other) > MASK_24 >> 1
    }
}

/// A queue pair number: 24 bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Qpn(u32);

impl Qpn {
    /// The general services QP, which carries connection management.
    pub const GSI: Self = Self(1);
    /// The destination of every multicast packet.
    pub const MULTICAST: Self = Self(MASK_24);

    /// Takes the low 24 bits of `value`.
    #[inline]
    pub const fn new(value: u32) -> Self {
        Self(value & MASK_24)
    }

    /// The number.
    #[inline]
    pub const fn get(self) -> u32 {
        self.0
    }
}

/// An L_Key or R_Key: a 24-bit index that the device owns, and an 8-bit tag that the user does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Key(pub u32);

impl Key {
    /// Joins the two parts.
    #[inline]
    pub const fn new(index: u32, tag: u8) -> Self {
        Self((index << 8) | tag as u32)
    }

    /// The part that names a region or window.
    #[inline]
    pub const fn index(self) -> u32 {
        self.0 >> 8
    }

    /// The part that changes with each registration or binding.
    #[inline]
    pub const fn tag(self) -> u8 {
        self.0 as u8
    }
}

/// A path MTU: the most payload that one packet carries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Mtu {
    #[default]
    B256 = 8,
    B512 = 9,
    B1024 = 10,
    B2048 = 11,
    B4096 = 12,
}

impl Mtu {
    /// The MTU of exactly `bytes`, if there is one.
    pub fn from_bytes(bytes: u32) -> Option<Self> {
        [
            Self::B256,
            Self::B512,
            Self::B1024,
            Self::B2048,
            Self::B4096,
        ]
        .into_iter()
        .find(|mtu| mtu.bytes() == bytes)
    }

    /// The size in bytes.
    #[inline]
    pub const fn bytes(self) -> u32 {
        self.bytes_in(1)
    }

    /// The payload of `packets` full packets, which must not be more than a message.
    #[inline]
    pub const fn bytes_in(self, packets: u32) -> u32 {
        packets.wrapping_shl(self as u32)
    }

    /// The packets in a message of `length` bytes. An empty message takes one.
    #[inline]
    pub const fn packets_for(self, length: u32) -> u32 {
        length
            .saturating_sub(1)
            .wrapping_shr(self as u32)
            .wrapping_add(1)
    }
}

/// A reading of a monotonic clock, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(pub u64);

impl Instant {
    /// The time `nanoseconds` later.
    #[inline]
    pub const fn plus(self, nanoseconds: u64) -> Self {
        Self(self.0.saturating_add(nanoseconds))
    }

    /// The nanoseconds that have passed since `earlier`.
    #[inline]
    pub const fn since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

/// A time at which something is due, or never. The earliest of several is quicker to find than among
/// `Option`s.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Deadline(u64);

impl Deadline {
    pub(crate) const NEVER: Self = Self(u64::MAX);

    #[inline]
    pub(crate) const fn at(time: Instant) -> Self {
        Self(time.0)
    }

    #[inline]
    pub(crate) fn get(self) -> Option<Instant> {
        self.is_set().then_some(Instant(self.0))
    }

    #[inline]
    pub(crate) const fn is_set(self) -> bool {
        self.0 != Self::NEVER.0
    }

    #[inline]
    pub(crate) const fn is_due(self, now: Instant) -> bool {
        self.0 <= now.0
    }
}

impl Default for Deadline {
    fn default() -> Self {
        Self::NEVER
    }
}

impl From<Option<Instant>> for Deadline {
    #[inline]
    fn from(time: Option<Instant>) -> Self {
        time.map_or(Self::NEVER, Self::at)
    }
}

/// A set of rights to memory, numbered as the kernel's `enum ib_access_flags` is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Access(pub u32);

#[allow(missing_docs)]
impl Access {
    pub const LOCAL_READ: Self = Self(0);
    pub const LOCAL_WRITE: Self = Self(1 << 0);
    pub const REMOTE_WRITE: Self = Self(1 << 1);
    pub const REMOTE_READ: Self = Self(1 << 2);
    pub const REMOTE_ATOMIC: Self = Self(1 << 3);
    pub const BIND_WINDOW: Self = Self(1 << 4);
    pub const ZERO_BASED: Self = Self(1 << 5);
    pub const ON_DEMAND: Self = Self(1 << 6);
    pub const FLUSH_GLOBAL: Self = Self(1 << 8);
    pub const RELAXED_ORDERING: Self = Self(1 << 20);

    /// Whether the set has every right in `wanted`.
    #[inline]
    pub const fn allows(self, wanted: Self) -> bool {
        self.0 & wanted.0 == wanted.0
    }

    /// Whether the set has a right to change memory.
    #[inline]
    pub const fn writes(self) -> bool {
        self.0 & (Self::LOCAL_WRITE.0 | Self::REMOTE_WRITE.0 | Self::REMOTE_ATOMIC.0) != 0
    }

    /// The name of a right that an operation needs.
    pub const fn name(self) -> &'static str {
        match self {
            Self::LOCAL_WRITE => "IBV_ACCESS_LOCAL_WRITE",
            Self::REMOTE_WRITE => "IBV_ACCESS_REMOTE_WRITE",
            Self::REMOTE_READ => "IBV_ACCESS_REMOTE_READ",
            Self::REMOTE_ATOMIC => "IBV_ACCESS_REMOTE_ATOMIC",
            Self::BIND_WINDOW => "IBV_ACCESS_MW_BIND",
            _ => "the IBV_ACCESS_FLUSH_ flags that were asked for",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn psn_wraps_at_24_bits() {
        let last = Psn::new(0xff_ffff);
        assert_eq!(last.plus(3), Psn::new(2));
        assert_eq!(Psn::new(2).since(last), 3);
        assert!(last.is_before(Psn::new(2)));
        assert!(!Psn::new(2).is_before(last));
        assert!(!last.is_before(last));
    }

    #[test]
    fn the_longest_read_is_still_a_duplicate_once_accepted() {
        let first = Psn::new(77);
        assert!(first.is_before(first.plus(Mtu::B256.packets_for(MAX_MESSAGE))));
    }

    #[test]
    fn messages_round_up_to_whole_packets() {
        let packets = [0, 1, 1023, 1024, 1025].map(|length| Mtu::B1024.packets_for(length));
        assert_eq!(packets, [1, 1, 1, 1, 2]);
    }
}
