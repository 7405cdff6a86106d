// SPDX-License-Identifier: GPL-2.0

//! Which check an access has failed. [`MrAccess`] only says that one has, to stay quick, so the checks
//! are made again here one by one. So are those that only strict mode makes.

use super::access::MrAccess;
use super::bounds::Bounds;
use super::keys::{FAST_INDICES, WINDOW_INDICES};
use super::region::{Backing, MrEntry};
use ibcore::types::{self, Rkey};
use kernel::fmt;
use roce::wire::Reth;
use roce::{Access, Key};

/// Why a key does not open a range. It displays as what follows the key in a sentence.
#[derive(Clone, Copy)]
pub(crate) enum Denial {
    Unknown,
    Deregistered,
    /// A window that is not bound under this key, or a kernel's region that is not registered under it.
    NotValid,
    OtherDomain,
    /// A window of type 2 that another QP has bound.
    OtherQp,
    Rights(Access),
    Range {
        start: u64,
        length: u64,
    },
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Unknown => write!(f, "is not the key of any region"),
            Self::Deregistered => write!(f, "is of a region that has been deregistered"),
            Self::NotValid => write!(f, "has been invalidated or replaced, or is not valid yet"),
            Self::OtherDomain => write!(f, "belongs to another PD"),
            Self::OtherQp => write!(f, "is of a window that is bound to another QP"),
            Self::Rights(wanted) => write!(f, "lacks {}", wanted.name()),
            Self::Range { start, length } => write!(f, "covers only {length} bytes at {start:#x}"),
        }
    }
}

fn check(is_right: bool, otherwise: Denial) -> Result<(), Denial> {
    is_right.then_some(()).ok_or(otherwise)
}

fn check_range(Bounds { start, length }: Bounds, range: Reth) -> Result<(), Denial> {
    let offset = Bounds { start, length }.offset_of(range.address, range.length.into());
    check(
        range.length == 0 || offset.is_some(),
        Denial::Range { start, length },
    )
}

impl MrAccess<'_, '_> {
    /// Calls `look` with the process's region of that key.
    fn with_entry<T>(&mut self, key: Key, look: impl FnOnce(&MrEntry) -> T) -> Option<T> {
        self.entry(key).map(look)
    }

    /// Fails with the first check that an access fails. If it passes all, one of its pages was missing.
    #[cold]
    pub(crate) fn diagnose(
        &mut self,
        range: Reth,
        wanted: Access,
        is_remote: bool,
    ) -> Result<(), Denial> {
        let (key, domain, bh) = (range.key, self.domain, self.bh);
        let missing = match self.keys.was_deregistered(key) {
            true => Denial::Deregistered,
            false => Denial::Unknown,
        };
        if FAST_INDICES.contains(&key.index()) {
            let region = self.keys.fast_regions.get(key.index(), bh).ok_or(missing)?;
            check(region.domain == domain, Denial::OtherDomain)?;
            let pages = |access| region.pages.get(Rkey(key.0), access, bh);
            check(pages(types::Access::EMPTY).is_some(), Denial::NotValid)?;
            let pages = pages(types::Access(wanted.0)).ok_or(Denial::Rights(wanted))?;
            let (start, length) = (pages.iova(), pages.length());
            check_range(Bounds { start, length }, range)
        } else if WINDOW_INDICES.contains(&key.index()) && is_remote {
            let window = self.keys.windows.get(key.index(), bh).ok_or(missing)?;
            check(window.domain == domain, Denial::OtherDomain)?;
            let state = window.state.read(bh);
            let binding = state.binding.as_ref().filter(|_| state.key == key);
            let binding = binding.ok_or(Denial::NotValid)?;
            check(!window.is_type_2 || binding.qp == self.qp, Denial::OtherQp)?;
            check(binding.access.allows(wanted), Denial::Rights(wanted))?;
            check_range(binding.bounds, range)
        } else {
            let checks = |entry: &MrEntry| {
                check(entry.domain == domain, Denial::OtherDomain)?;
                check(entry.access.allows(wanted), Denial::Rights(wanted))?;
                check_range(entry.bounds, range)
            };
            self.with_entry(key, checks).unwrap_or(Err(missing))
        }
    }

    /// Whether `range` is in a region of this PD that its process has unmapped part of it from.
    pub(crate) fn is_unmapped(&mut self, range: Reth) -> bool {
        let (domain, length) = (self.domain, range.length);
        let is_unmapped = |entry: &MrEntry| match (
            &entry.backing,
            entry.bounds.offset_of(range.address, length.into()),
        ) {
            (Backing::Pinned(memory), Some(offset)) if entry.domain == domain => {
                memory.is_unmapped(offset as usize, length as usize)
            }
            _ => false,
        };
        self.with_entry(range.key, is_unmapped).unwrap_or(false)
    }

    /// Whether the peer may write `range`, and its region lets the bytes be stored in any order.
    pub(crate) fn is_relaxed(&mut self, range: Reth) -> bool {
        let is_relaxed = |entry: &MrEntry| entry.access.allows(Access::RELAXED_ORDERING);
        self.with_entry(range.key, is_relaxed).unwrap_or(false)
            && self.diagnose(range, Access::REMOTE_WRITE, true).is_ok()
    }
}
