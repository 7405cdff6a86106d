// SPDX-License-Identifier: GPL-2.0

//! The two kinds of on-demand memory, as one.

use ibcore::umem::{Implicit, Miss, OnDemand, Prefetch};
use ibcore::verbs::UserBuffer;
use kernel::prelude::*;
use kernel::sync::Arc;
use kext::mem::Span;
use kext::sync::Bh;

/// Dropping it sleeps.
#[derive(Clone)]
pub(super) enum Unpinned {
    Explicit(Arc<OnDemand>),
    Implicit(Arc<Implicit>),
}

impl Unpinned {
    pub(super) fn new(buffer: &UserBuffer) -> Result<Self> {
        match buffer.is_implicit() {
            true => buffer.implicit().map(Self::Implicit),
            false => buffer.on_demand().map(Self::Explicit),
        }
    }

    /// It is kept out of line, so that the path for pinned memory stays short.
    #[inline(never)]
    pub(super) fn walk<const WRITE: bool>(
        &self,
        bh: &Bh,
        offset: usize,
        len: usize,
        visit: impl FnMut(Span<'_, WRITE>),
    ) -> Result<(), Miss> {
        match self {
            Self::Explicit(memory) => memory.walk(bh, offset, len, visit),
            Self::Implicit(memory) => memory.walk(bh, offset, len, visit),
        }
    }

    /// Sleeps.
    pub(super) fn fault_in(&self, offset: usize, len: usize, purpose: Prefetch) -> Result {
        match self {
            Self::Explicit(memory) => memory.fault_in(offset, len, purpose),
            Self::Implicit(memory) => memory.fault_in(offset, len, purpose),
        }
    }
}
