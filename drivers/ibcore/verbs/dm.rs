// SPDX-License-Identifier: GPL-2.0

//! The arguments of the verbs of device memory.

/// What a new piece of device memory is to be.
#[derive(Clone, Copy)]
pub struct DmInit {
    /// The number of bytes.
    pub length: u64,
    /// It must be aligned to two to this power.
    pub log_alignment: u32,
    /// The number by which its context will know it, and another process can import it.
    pub handle: u32,
}
