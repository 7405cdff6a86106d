// SPDX-License-Identifier: GPL-2.0

//! Device memory. The provider maps it, so a copy needs no system call.

use crate::abi::MapInfo;
use crate::allocation::Allocator;
use crate::context;
use crate::error::{self, check, pointer, require, status, Result};
use crate::mapping::Mapping;
use crate::object::{self, Context, Object, Ref};
use crate::sys::*;
use core::ffi::{c_int, c_void};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{fence, AtomicU32};

/// Cards copy whole words. They refuse an offset or a length that is not a multiple of this.
const WORD: usize = size_of::<u32>();

pub(crate) struct Dm {
    mapping: Mapping,
    length: u64,
}

// SAFETY: A `verbs_dm` is plain data that starts with an `ibv_dm`, and `alloc` and `import` both make
// it with a `Dm`.
unsafe impl Object for Dm {
    type Public = ibv_dm;
    type Core = verbs_dm;
}

impl Dm {
    /// Maps the memory that the kernel has under `handle`, and fills in its `core`.
    fn map(context: Context<'_>, handle: u32, core: &mut verbs_dm) -> Result<Self> {
        (core.handle, core.dm.handle, core.dm.comp_mask) = (handle, handle, IBV_DM_MASK_HANDLE);
        core.dm.context = context.as_ptr();
        core.dm.memcpy_to_dm = Some(copy_to);
        core.dm.memcpy_from_dm = Some(copy_from);
        let found = context::control(context, |control| control.query_dm(handle))?;
        let info = MapInfo {
            offset: found.offset,
            size: found.size,
            reserved: 0,
        };
        Ok(Self {
            mapping: Mapping::new(context, info)?,
            length: found.length,
        })
    }

    /// The words that hold the `length` bytes at `offset`.
    fn words(&self, offset: u64, length: usize) -> Result<&[AtomicU32]> {
        let end = offset
            .checked_add(length as u64)
            .filter(|end| *end <= self.length);
        let (start, end) = (offset as usize, end.ok_or(error::EFAULT)? as usize);
        require(start % WORD == 0 && length % WORD == 0, error::EINVAL)?;
        (self.mapping.as_ref().get(start / WORD..end / WORD)).ok_or(error::EFAULT)
    }
}

/// `ibv_memcpy_to_dm`.
unsafe extern "C" fn copy_to(
    dm: *mut ibv_dm,
    offset: u64,
    from: *const c_void,
    length: usize,
) -> c_int {
    // SAFETY: `ibv_memcpy_to_dm` found this function in the live object.
    let dm = unsafe { Ref::<Dm>::from_raw(dm) };
    status(|| {
        let words = dm.words(offset, length)?;
        // A peer that polls for these bytes takes those of earlier copies to be there.
        fence(Release);
        for (nth, word) in words.iter().enumerate() {
            // SAFETY: The program passes `length` readable bytes, which are as many words.
            let value = unsafe { from.cast::<u32>().wrapping_add(nth).read_unaligned() };
            word.store(value, Relaxed);
        }
        Ok(())
    })
}

/// `ibv_memcpy_from_dm`.
unsafe extern "C" fn copy_from(
    to: *mut c_void,
    dm: *mut ibv_dm,
    offset: u64,
    length: usize,
) -> c_int {
    // SAFETY: `ibv_memcpy_from_dm` found this function in the live object.
    let dm = unsafe { Ref::<Dm>::from_raw(dm) };
    status(|| {
        for (nth, word) in dm.words(offset, length)?.iter().enumerate() {
            let to = to.cast::<u32>().wrapping_add(nth);
            // SAFETY: The program passes `length` writable bytes, which are as many words.
            unsafe { to.write_unaligned(word.load(Relaxed)) };
        }
        fence(Acquire);
        Ok(())
    })
}

/// `ibv_alloc_dm`.
pub(crate) unsafe extern "C" fn alloc(
    raw: *mut ibv_context,
    attr: *mut ibv_alloc_dm_attr,
) -> *mut ibv_dm {
    // SAFETY: `ibv_alloc_dm` calls the provider of the open context that it is given.
    let context = unsafe { Context::from_raw(raw) };
    let init = |core: *mut verbs_dm| {
        // SAFETY: Every version of the structure has `comp_mask`.
        require(unsafe { (*attr).comp_mask } == 0, error::EINVAL)?;
        // SAFETY: The attributes are readable, `core` is the new object's, and driver data is optional.
        check(unsafe { ibv_cmd_alloc_dm(raw, attr, core, null_mut()) })?;
        // SAFETY: Nothing else has the new core yet.
        let core = unsafe { &mut *core };
        Dm::map(context, core.handle, core).inspect_err(|_| {
            // SAFETY: The kernel has the memory, and the program never gets it.
            unsafe { ibv_cmd_free_dm(core) };
        })
    };
    pointer(|| object::create(Allocator::default(), init))
}

/// `ibv_import_dm`.
pub(crate) unsafe extern "C" fn import(context: *mut ibv_context, handle: u32) -> *mut ibv_dm {
    // SAFETY: `ibv_import_dm` calls the provider of the open context that it is given.
    let context = unsafe { Context::from_raw(context) };
    // SAFETY: Nothing else has the new core yet.
    let init = |core: *mut verbs_dm| Dm::map(context, handle, unsafe { &mut *core });
    pointer(|| object::create(Allocator::default(), init))
}

/// `ibv_unimport_dm`.
pub(crate) unsafe extern "C" fn unimport(dm: *mut ibv_dm) {
    // SAFETY: `ibv_unimport_dm` calls the provider of an object that the program has finished with.
    unsafe { object::free::<Dm>(dm) };
}

/// `ibv_free_dm`.
pub(crate) unsafe extern "C" fn free(dm: *mut ibv_dm) -> c_int {
    // SAFETY: `ibv_free_dm` calls the provider of a live object that the program has finished with.
    unsafe { object::destroy::<Dm, _>(dm.cast(), ibv_cmd_free_dm) }
}
