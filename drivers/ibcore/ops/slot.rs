// SPDX-License-Identifier: GPL-2.0

//! Where a driver's values are: each follows the C object that it belongs to.

use crate::notifier::Connection;
use crate::verbs::Driver;
use crate::wq::{KernelCq, KernelQp, KernelRq, QpCaps};
use core::mem::MaybeUninit;
use core::ops::RangeInclusive;
use kernel::fmt::Arguments;
use kernel::prelude::*;
use kernel::sync::Arc;
use kernel::types::Opaque;
use kext::bindings::{self, ib_ah, ib_cq, ib_device, ib_mw, ib_pd, ib_qp, ib_srq, ib_xrcd};

/// The allocation of a C object, with room for a `T`.
#[repr(C)]
pub(crate) struct Slot<C, T> {
    object: Opaque<C>,
    value: MaybeUninit<T>,
}

impl<C, T> Slot<C, T> {
    /// What ib_core must allocate.
    pub(crate) const SIZE: usize = {
        const_assert!(align_of::<Self>() <= align_of::<u64>());
        size_of::<Self>()
    };

    #[inline]
    fn value(object: *mut C) -> *mut T {
        object
            .wrapping_byte_add(core::mem::offset_of!(Self, value))
            .cast()
    }

    /// # Safety
    ///
    /// `object` must start an allocation of [`Self::SIZE`] bytes that only the caller is using.
    pub(crate) unsafe fn put(object: *mut C, value: T) {
        // SAFETY: The allocation has room for the value, and kmalloc aligns it for a `u64`.
        unsafe { Self::value(object).write(value) };
    }

    /// # Safety
    ///
    /// `object` must have had a value put, which is not taken during `'a`.
    #[inline]
    pub(crate) unsafe fn get<'a>(object: *mut C) -> &'a T {
        // SAFETY: The value is initialised, and is only ever borrowed shared.
        unsafe { &*Self::value(object) }
    }

    /// # Safety
    ///
    /// `object` must have had a value put, which is not used again.
    pub(crate) unsafe fn take(object: *mut C) -> T {
        // SAFETY: The value is initialised, and the caller gives it up.
        unsafe { Self::value(object).read() }
    }
}

pub(crate) struct DeviceData<D> {
    pub(crate) driver: Arc<D>,
    /// ib_core sizes its table by the first answer and indexes it by later ones.
    pub(crate) gid_table_len: u16,
    pub(crate) counters: KVec<bindings::rdma_stat_desc>,
}

pub(super) struct CqData<D: Driver> {
    pub(super) connection: Connection,
    pub(super) value: D::Cq,
    pub(super) kernel: Option<KernelCq>,
}

pub(super) struct SrqData<D: Driver> {
    pub(super) connection: Connection,
    pub(super) value: D::Srq,
    pub(super) kernel: Option<KernelRq>,
}

pub(super) struct QpData<D: Driver> {
    pub(super) connection: Connection,
    pub(super) value: D::Qp,
    /// It is dropped after `value`, so that it normally has nothing to wait for.
    pub(super) kernel: Option<KernelQp>,
    pub(super) caps: QpCaps,
    pub(super) is_datagram: bool,
    pub(super) signal_all: bool,
}

pub(crate) type DeviceSlot<D> = Slot<ib_device, DeviceData<D>>;
pub(super) type ContextSlot<D> = Slot<bindings::ib_ucontext, <D as Driver>::Context>;
pub(super) type PdSlot<D> = Slot<ib_pd, <D as Driver>::Pd>;
/// The handle, and its number.
pub(super) type AhSlot<D> = Slot<ib_ah, (<D as Driver>::Ah, u32)>;
pub(super) type CqSlot<D> = Slot<ib_cq, CqData<D>>;
pub(super) type SrqSlot<D> = Slot<ib_srq, SrqData<D>>;
pub(super) type QpSlot<D> = Slot<ib_qp, QpData<D>>;
pub(super) type XrcdSlot<D> = Slot<ib_xrcd, <D as Driver>::Xrcd>;
pub(super) type MwSlot<D> = Slot<ib_mw, <D as Driver>::Mw>;

/// A C object that points to its device.
pub(super) trait Child {
    /// # Safety
    ///
    /// `this` must be new or live.
    unsafe fn device(this: *mut Self) -> *mut ib_device;
}

macro_rules! children {
    ($($object:ty),*) => {$(
        impl Child for $object {
            #[inline]
            unsafe fn device(this: *mut Self) -> *mut ib_device {
                // SAFETY: ib_core sets the field before the create verb, and never changes it.
                unsafe { (*this).device }
            }
        }
    )*};
}

children!(
    bindings::ib_ucontext,
    ib_pd,
    ib_ah,
    ib_cq,
    ib_srq,
    ib_qp,
    ib_mw,
    ib_xrcd
);

/// The driver's value for the device of `object`.
///
/// # Safety
///
/// `object` must be new or live for `'a`.
#[inline]
pub(super) unsafe fn driver<'a, D: Driver>(object: *mut impl Child) -> &'a D {
    // SAFETY: The caller guarantees that the object is new or live.
    let device = unsafe { Child::device(object) };
    // SAFETY: A device keeps its value until it is unregistered, which waits for its objects.
    &unsafe { DeviceSlot::<D>::get(device) }.driver
}

/// The C form of the outcome of `verb`.
#[inline]
pub(super) fn errno(verb: impl FnOnce() -> Result) -> c_int {
    verb().map_or_else(Error::to_errno, |()| 0)
}

/// Refuses the first of a verb's arguments that is out of range, and says so to `explain`. Each is a
/// name, a value and a range.
pub(super) fn check_ranges<const N: usize>(
    verb: &str,
    arguments: [(&str, u32, RangeInclusive<u32>); N],
    explain: impl FnOnce(Arguments<'_>),
) -> Result {
    let mut wrong = (arguments.into_iter()).filter(|(_, value, range)| !range.contains(value));
    wrong.next().map_or(Ok(()), |(name, value, range)| {
        let (least, most) = range.into_inner();
        explain(fmt!(
            "{verb}: {name} is {value}, and must be from {least} to {most}"
        ));
        Err(EINVAL)
    })
}
