// SPDX-License-Identifier: GPL-2.0

//! The mapping of a ring.

use crate::abi::MapInfo;
use crate::error::{Errno, Result};
use crate::sys::{self, ibv_context};
use core::ffi::{c_int, c_void};
use core::sync::atomic::AtomicU32;

/// # Invariants
///
/// It owns `size` bytes of readable and writable pages at `start`.
pub(crate) struct Mapping {
    start: *mut c_void,
    size: usize,
}

impl Mapping {
    pub(crate) unsafe fn new(context: *mut ibv_context, info: MapInfo) -> Result<Self> {
        let size = info.size as usize;
        // SAFETY: The context is live, and the kernel chooses an address that is not in use.
        let start = unsafe {
            sys::mmap(
                core::ptr::null_mut(),
                size,
                (sys::PROT_READ | sys::PROT_WRITE) as c_int,
                sys::MAP_SHARED as c_int,
                (*context).cmd_fd,
                info.offset as _,
            )
        };
        match start as isize {
            -1 => Err(Errno::last()),
            _ => Ok(Self { start, size }),
        }
    }
}

impl AsRef<[AtomicU32]> for Mapping {
    fn as_ref(&self) -> &[AtomicU32] {
        // SAFETY: The pages stay mapped while `self` lives, and atomics may change under a reference.
        unsafe { core::slice::from_raw_parts(self.start.cast(), self.size / size_of::<u32>()) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: The pages are ours, and nothing borrows them.
        unsafe { sys::munmap(self.start, self.size) };
    }
}
