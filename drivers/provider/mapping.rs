// SPDX-License-Identifier: GPL-2.0

//! The mapping of a ring or of device memory, which the kernel has made.

use crate::abi::MapInfo;
use crate::error::{Errno, Result};
use crate::object::Context;
use crate::sys::{self, MAP_SHARED, PROT_READ, PROT_WRITE};
use core::ffi::{c_int, c_void};
use core::ptr::null_mut;
use core::sync::atomic::AtomicU32;

/// `MAP_FAILED`, which bindgen cannot translate.
const MAP_FAILED: isize = -1;

/// # Invariants
///
/// It owns `size` bytes of readable and writable pages at `start`.
pub(crate) struct Mapping {
    start: *mut c_void,
    size: usize,
}

impl Mapping {
    /// Maps what the response to a command describes.
    pub(crate) fn new(context: Context<'_>, info: MapInfo) -> Result<Self> {
        let (size, fd, offset) = (info.size as usize, context.cmd_fd(), info.offset as _);
        let (protection, flags) = ((PROT_READ | PROT_WRITE) as c_int, MAP_SHARED as c_int);
        // SAFETY: Without `MAP_FIXED` the kernel picks a free address, so no memory is replaced.
        let start = unsafe { sys::mmap(null_mut(), size, protection, flags, fd, offset) };
        match start as isize {
            MAP_FAILED => Err(Errno::last()),
            _ => Ok(Self { start, size }),
        }
    }
}

impl AsRef<[AtomicU32]> for Mapping {
    fn as_ref(&self) -> &[AtomicU32] {
        // SAFETY: The pages stay mapped while `self` lives, and atomics may change under a
        // reference.
        unsafe { core::slice::from_raw_parts(self.start.cast(), self.size / size_of::<u32>()) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: By the invariant the pages are ours, and `&mut self` shows that none is borrowed.
        unsafe { sys::munmap(self.start, self.size) };
    }
}
