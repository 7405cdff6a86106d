// SPDX-License-Identifier: GPL-2.0

//! Reads a PTP hardware clock. Opening, reading and closing it all sleep.

use crate::bindings::{self, posix_clock};
use crate::compat::EOPNOTSUPP;
use core::ptr::NonNull;
use kernel::error::{from_err_ptr, to_result};
use kernel::fs::file::{flags, File};
use kernel::prelude::*;
use kernel::str::CString;
use kernel::sync::aref::ARef;

const NSEC_PER_SEC: u64 = 1_000_000_000;

/// An open PTP clock.
///
/// # Invariants
///
/// `_file` is the clock's device file, which keeps `clock` valid.
pub(super) struct PtpClock {
    _file: ARef<File>,
    clock: *mut posix_clock,
}

// SAFETY: A file may be released from any thread.
unsafe impl Send for PtpClock {}
// SAFETY: The clock is read under its own semaphore, as any number of processes may read it.
unsafe impl Sync for PtpClock {}

impl PtpClock {
    /// No exported function leads from a clock's index to the clock, so this opens `/dev/ptpN`, as
    /// the calling process. Fails with `ENODEV` if that file is anything but the clock.
    pub(super) fn open(index: i32) -> Result<Self> {
        let name = CString::try_from_fmt(fmt!("ptp{index}"))?;
        let path = CString::try_from_fmt(fmt!("/dev/ptp{index}"))?;
        let flags = (flags::O_RDONLY | flags::O_NONBLOCK) as c_int;
        // SAFETY: The path ends in a NUL.
        let file = from_err_ptr(unsafe { bindings::filp_open(path.as_char_ptr(), flags, 0) })?;
        // SAFETY: `filp_open` returned a reference to a file that no descriptor table has, so no
        // `fdget_pos` is active on it. `File` is a transparent wrapper.
        let file = unsafe { ARef::<File>::from_raw(NonNull::new(file.cast()).ok_or(EINVAL)?) };
        let clock = clock_behind(&file, &name).ok_or(ENODEV)?;
        Ok(Self { _file: file, clock })
    }

    /// The time, in nanoseconds. Fails with `ENODEV` once the clock has been unregistered.
    pub(super) fn read(&self) -> Result<u64> {
        // SAFETY: The clock is valid, and this only takes the address of a field.
        let rwsem = unsafe { &raw mut (*self.clock).rwsem };
        // SAFETY: Registering the clock initialised the semaphore.
        unsafe { bindings::down_read(rwsem) };
        // SAFETY: The semaphore is held.
        let time = unsafe { self.read_locked() };
        // SAFETY: This task took the semaphore above.
        unsafe { bindings::up_read(rwsem) };
        time
    }

    /// # Safety
    ///
    /// The caller must hold the clock's semaphore.
    unsafe fn read_locked(&self) -> Result<u64> {
        // SAFETY: The clock is valid, and `zombie` changes only under the semaphore.
        if unsafe { (*self.clock).zombie } {
            return Err(ENODEV);
        }
        // SAFETY: The clock is valid, and its operations never change.
        let gettime = unsafe { (*self.clock).ops.clock_gettime }.ok_or(EOPNOTSUPP)?;
        let mut time = bindings::timespec64::default();
        // SAFETY: The clock is registered, and the semaphore keeps it so.
        to_result(unsafe { gettime(self.clock, &mut time) })?;
        let whole = (time.tv_sec as u64).wrapping_mul(NSEC_PER_SEC);
        Ok(whole.wrapping_add(time.tv_nsec as u64))
    }
}

/// The clock behind `file`, if that is the character device called `name` of the class `ptp`.
fn clock_behind(file: &File, name: &CStr) -> Option<*mut posix_clock> {
    let file = file.as_ptr().cast();
    // SAFETY: The file is open.
    if !unsafe { bindings::shim_file_is_chr(file) } {
        return None;
    }
    // SAFETY: The file is an open character device, for which the inode's union holds `i_cdev`.
    let cdev = NonNull::new(unsafe { bindings::shim_file_cdev(file) })?.as_ptr();
    // SAFETY: The open file holds a reference to its `cdev`.
    let parent = NonNull::new(unsafe { (*cdev).kobj.parent })?.as_ptr();
    // SAFETY: The `cdev` holds a reference to its parent.
    let parent_name = unsafe { (*parent).name };
    // SAFETY: The name of a kobject is null or a string.
    if !unsafe { is_string(parent_name, name) } {
        return None;
    }
    // SAFETY: The parent of a `cdev` that has a device's name is that device's kobject.
    let class = NonNull::new(unsafe { bindings::shim_kobj_class(parent) }.cast_mut())?.as_ptr();
    // SAFETY: A class outlives its devices.
    let class_name = unsafe { (*class).name };
    // SAFETY: The name of a class is a string.
    if !unsafe { is_string(class_name, c"ptp") } {
        return None;
    }
    #[allow(clippy::multiple_unsafe_ops_per_block)]
    // SAFETY: The `cdev` of each device of that class is a field of a `posix_clock`.
    Some(unsafe { kernel::container_of!(cdev, posix_clock, cdev) })
}

/// # Safety
///
/// `string` must be null, or point to a string that ends in a NUL.
unsafe fn is_string(string: *const c_char, expected: &CStr) -> bool {
    // SAFETY: It is not null, so the caller promises a string.
    !string.is_null() && unsafe { CStr::from_char_ptr(string) } == expected
}
