// SPDX-License-Identifier: GPL-2.0

//! The kernel's RDMA DIM algorithm, for CQs that ib_core does not run it on.

use crate::bindings;
use kernel::prelude::*;
use kernel::types::Opaque;

/// One run of the algorithm. It needs no care to drop, and is callable from any context.
///
/// # Invariants
///
/// The work item of the `dim` is disabled: a new profile is applied by `sample` itself.
pub struct Dim(Pin<KBox<Opaque<bindings::dim>>>);

// SAFETY: A `dim` whose work never runs is plain data.
unsafe impl Send for Dim {}

impl Dim {
    /// How many levels it chooses among.
    pub const LEVELS: usize = bindings::RDMA_DIM_PARAMS_NUM_PROFILES as usize;

    /// Starts with no moderation. Sleeps.
    pub fn new() -> Result<Self> {
        let mut this = Self(KBox::pin(
            Opaque::<bindings::dim>::zeroed(),
            GFP_KERNEL_ACCOUNT,
        )?);
        let key = kernel::static_lock_class!().as_ptr().cast();
        // SAFETY: The `dim` is pinned, and the name and key are static.
        unsafe {
            let work = &raw mut (*this.0.get()).work;
            bindings::shim_init_work(work, None, c"Dim::work".as_char_ptr(), key);
            bindings::disable_work(work);
        }
        this.restart();
        Ok(this)
    }

    /// Goes back to no moderation and forgets what has been measured.
    pub fn restart(&mut self) {
        // SAFETY: Only this reaches the `dim`.
        let dim = unsafe { &mut *self.0.get() };
        dim.state = bindings::DIM_START_MEASURE as u8;
        dim.tune_state = bindings::DIM_GOING_RIGHT as u8;
        dim.profile_ix = 0;
        dim.prev_stats = Default::default();
    }

    /// Goes to the first level of moderation, to see how that compares with what was last measured.
    pub fn probe(&mut self) {
        // SAFETY: Only this reaches the `dim`.
        let dim = unsafe { &mut *self.0.get() };
        dim.state = bindings::DIM_START_MEASURE as u8;
        dim.tune_state = bindings::DIM_GOING_RIGHT as u8;
        dim.profile_ix = 1;
    }

    /// Reports one event and its completions. Returns the level of moderation to use from now on,
    /// where zero is none.
    pub fn sample(&mut self, completions: u64) -> usize {
        // SAFETY: Only this reaches the `dim`, and queueing its work does nothing.
        let dim = unsafe {
            bindings::rdma_dim(self.0.get(), completions);
            &mut *self.0.get()
        };
        if dim.state == bindings::DIM_APPLY_NEW_PROFILE as u8 {
            dim.state = bindings::DIM_START_MEASURE as u8;
        }
        dim.profile_ix.into()
    }
}
