// SPDX-License-Identifier: GPL-2.0

//! What one roxide tells another in the six reserved bits of a BTH's fifth byte.
//!
//! They are set only after a loss or a congestion mark, and are outside the ICRC. A peer that
//! ignores them, drops the packet or sets them itself loses only time.

const MASK: u8 = 0x3f;

/// The value of those bits. Zero is the standard's, and says nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Hint(u8);

impl Hint {
    /// In a READ request or a CNP: the requester has a window for the responses, so the responder
    /// need not slow down.
    pub(crate) const HAS_WINDOW: Self = Self(1);

    /// In a request that is sent again: the requester heeds the count in a NAK.
    pub(crate) const IS_SELECTIVE: Self = Self(2);

    /// Adds a `flag`, if `is_set`.
    #[inline]
    pub(crate) fn with(self, flag: Self, is_set: bool) -> Self {
        Self(self.0 | if is_set { flag.0 } else { 0 })
    }

    #[inline]
    pub(crate) fn has(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }

    #[inline]
    pub(super) fn from_bits(byte: u8) -> Self {
        Self(byte & MASK)
    }

    #[inline]
    pub(super) fn bits(self) -> u8 {
        self.0
    }

    /// For a sequence NAK: the responder has kept later packets, and needs only this many. The
    /// number is rounded up, to at most 960.
    pub(crate) fn resend(psns: u32) -> Self {
        let is_enough = |hint: &Self| hint.psns().is_some_and(|enough| enough >= psns);
        (1..MASK).map(Self).find(is_enough).unwrap_or(Self(MASK))
    }

    /// How many PSNs a sequence NAK asks for, unless it is for all. Codes from 16 have a mantissa of
    /// three bits.
    pub(crate) fn psns(self) -> Option<u32> {
        match u32::from(self.0) {
            0 => None,
            code @ ..16 => Some(code),
            code => Some((8 | (code & 7)).wrapping_shl((code >> 3).wrapping_sub(1))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Hint;

    #[test]
    fn a_count_is_rounded_up_by_at_most_an_eighth() {
        for psns in 1..=960 {
            let asked = Hint::resend(psns).psns().unwrap();
            assert!((psns..=psns + psns / 8).contains(&asked), "{psns}: {asked}");
        }
        assert_eq!(Hint::resend(u32::MAX).psns(), Some(960));
    }
}
