// SPDX-License-Identifier: GPL-2.0

//! Where READs have been cut into several requests, to keep their responses within a window.
//!
//! A responder answers a duplicate only if it lies within one request that it has had. So a retry must
//! be cut in the same places.

use crate::units::Psn;

/// The most that can be outstanding.
pub(crate) const MAX_CUTS: usize = 16;

/// The PSN after each request that is not the last of its READ, oldest first.
#[derive(Default)]
pub(super) struct Cuts {
    psns: [Psn; MAX_CUTS],
    len: u8,
}

impl Cuts {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        usize::from(self.len) == MAX_CUTS
    }

    #[inline]
    pub(super) fn iter(&self) -> impl Iterator<Item = Psn> + '_ {
        self.psns.iter().take(self.len.into()).copied()
    }

    pub(super) fn push(&mut self, psn: Psn) {
        if let Some(slot) = self.psns.get_mut(usize::from(self.len)) {
            (*slot, self.len) = (psn, self.len.wrapping_add(1));
        }
    }

    /// Forgets those that are not after `unacked`.
    #[inline(never)]
    pub(super) fn release(&mut self, unacked: Psn) {
        while self
            .iter()
            .next()
            .is_some_and(|cut| !unacked.is_before(cut))
        {
            self.psns = core::array::from_fn(|nth| {
                (self.psns.get(nth.wrapping_add(1)).copied()).unwrap_or_default()
            });
            self.len = self.len.wrapping_sub(1);
        }
    }
}
