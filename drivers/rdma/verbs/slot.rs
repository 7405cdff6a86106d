// SPDX-License-Identifier: GPL-2.0

//! A driver's value, placed after the C object that it belongs to.

use core::mem::MaybeUninit;
use kernel::prelude::*;
use kernel::types::Opaque;

#[repr(C)]
pub(super) struct Slot<C, T> {
    object: Opaque<C>,
    value: MaybeUninit<T>,
}

impl<C, T> Slot<C, T> {
    /// What ib_core must allocate.
    pub(super) const SIZE: usize = {
        const_assert!(align_of::<Self>() <= align_of::<u64>());
        size_of::<Self>()
    };

    /// # Safety
    ///
    /// `object` must start an allocation of [`Self::SIZE`] bytes whose value nothing else is using.
    pub(super) unsafe fn put(object: *mut C, value: T) {
        // SAFETY: By the requirement above.
        unsafe { (*object.cast::<Self>()).value.write(value) };
    }

    /// # Safety
    ///
    /// `object` must have had a value put, which is not taken during `'a`.
    #[inline]
    pub(super) unsafe fn get<'a>(object: *mut C) -> &'a T {
        // SAFETY: By the requirement above.
        unsafe { (*object.cast::<Self>()).value.assume_init_ref() }
    }

    /// # Safety
    ///
    /// `object` must have had a value put, which nothing else uses during `'a`.
    pub(super) unsafe fn get_mut<'a>(object: *mut C) -> &'a mut T {
        // SAFETY: By the requirement above.
        unsafe { (*object.cast::<Self>()).value.assume_init_mut() }
    }

    /// # Safety
    ///
    /// `object` must have had a value put, which is not used again.
    pub(super) unsafe fn take(object: *mut C) -> T {
        // SAFETY: By the requirement above.
        unsafe { (*object.cast::<Self>()).value.assume_init_read() }
    }
}
