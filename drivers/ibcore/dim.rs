// SPDX-License-Identifier: GPL-2.0

//! The kernel's RDMA DIM algorithm (`lib/dim/rdma_dim.c`), for CQs that ib_core does not run it on.

use kernel::prelude::*;
use kernel::types::Opaque;
use kext::bindings;

/// One run of the algorithm. Once made, it may be used and dropped in any context.
///
/// # Invariants
///
/// The work item of the `dim` is disabled, so only this value reaches the structure.
///
/// # Examples
///
/// ```
/// use ibcore::dim::Dim;
///
/// let mut dim = Dim::new()?;
/// assert_eq!(dim.sample(1), 0);
/// dim.probe();
/// assert_eq!(dim.sample(1), 1);
/// dim.restart();
/// assert_eq!(dim.sample(1), 0);
/// # Ok::<(), Error>(())
/// ```
pub struct Dim(Pin<KBox<Opaque<bindings::dim>>>);

// SAFETY: A `dim` whose work never runs is plain data.
unsafe impl Send for Dim {}

impl Dim {
    /// How many levels of moderation it chooses among.
    pub const LEVELS: usize = bindings::RDMA_DIM_PARAMS_NUM_PROFILES as usize;

    /// Starts with no moderation. Sleeps.
    pub fn new() -> Result<Self> {
        let mut this = Self(KBox::pin(Opaque::zeroed(), GFP_KERNEL_ACCOUNT)?);
        let work = &raw mut this.state().work;
        let (name, key) = (c"Dim::work", kernel::static_lock_class!());
        // SAFETY: The work item is pinned, and the name and key are static.
        unsafe { bindings::shim_init_work(work, None, name.as_char_ptr(), key.as_ptr().cast()) };
        // SAFETY: The work item is initialised.
        // INVARIANT: It is never enabled again.
        unsafe { bindings::disable_work(work) };
        this.restart();
        Ok(this)
    }

    fn state(&mut self) -> &mut bindings::dim {
        // SAFETY: By the type invariant, `&mut self` is the only way to the structure.
        unsafe { &mut *self.0.get() }
    }

    fn start_at(&mut self, level: u8) {
        let dim = self.state();
        dim.state = bindings::DIM_START_MEASURE as u8;
        dim.tune_state = bindings::DIM_GOING_RIGHT as u8;
        dim.profile_ix = level;
    }

    /// Goes back to no moderation and forgets what has been measured.
    pub fn restart(&mut self) {
        self.start_at(0);
        self.state().prev_stats = Default::default();
    }

    /// Goes to the first level of moderation, to compare that with what was last measured.
    pub fn probe(&mut self) {
        self.start_at(1);
    }

    /// Reports one event and its completions. Returns the level of moderation to use from now on,
    /// where zero is none.
    pub fn sample(&mut self, completions: u64) -> usize {
        // SAFETY: The structure is borrowed mutably, and queueing its disabled work does nothing.
        unsafe { bindings::rdma_dim(self.state(), completions) };
        // This is what the work would do.
        let dim = self.state();
        if dim.state == bindings::DIM_APPLY_NEW_PROFILE as u8 {
            dim.state = bindings::DIM_START_MEASURE as u8;
        }
        dim.profile_ix.into()
    }
}
