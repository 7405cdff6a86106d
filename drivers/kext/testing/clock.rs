// SPDX-License-Identifier: GPL-2.0

//! The PTP clock of an emulated NIC. Registering it sleeps, and the PTP core calls it in process
//! context.

use super::nic::Nic;
use crate::bindings::{self, ptp_clock_info, timespec64};
use crate::compat::EOPNOTSUPP;
use core::ptr;
use kernel::error::from_err_ptr;
use kernel::prelude::*;
use kernel::sync::Arc;
use kernel::types::Opaque;

const NSEC_PER_SEC: i64 = 1_000_000_000;

#[repr(C)]
struct Info<N> {
    raw: Opaque<ptp_clock_info>,
    nic: Arc<N>,
}

/// Keeps the clock registered.
///
/// # Invariants
///
/// `raw` is registered, with `_info`.
pub(super) struct Clock<N> {
    raw: *mut bindings::ptp_clock,
    _info: Pin<KBox<Info<N>>>,
}

impl<N: Nic> Clock<N> {
    pub(super) fn register(module: &'static ThisModule, nic: Arc<N>) -> Result<Self> {
        let raw = Opaque::new(ptp_clock_info {
            owner: module.as_ptr().cast(),
            gettime64: Some(Self::gettime64),
            settime64: Some(Self::settime64),
            adjtime: Some(Self::adjtime),
            adjfine: Some(Self::adjfine),
            ..Default::default()
        });
        let info = KBox::pin(Info { raw, nic }, GFP_KERNEL)?;
        let raw = ptr::from_ref::<Info<N>>(&info).cast_mut().cast();
        // SAFETY: `raw` is the first field of a pinned `Info`, which outlives the registration. The
        // parent device may be null.
        let raw = from_err_ptr(unsafe { bindings::ptp_clock_register(raw, ptr::null_mut()) })?;
        Ok(Self { raw, _info: info })
    }

    /// The N of its `/dev/ptpN`.
    pub(super) fn index(&self) -> i32 {
        // SAFETY: The clock is registered.
        unsafe { bindings::ptp_clock_index(self.raw) }
    }

    /// # Safety
    ///
    /// `info` must be that of a `Clock<N>` that stays registered for `'a`.
    unsafe fn nic<'a>(info: *mut ptp_clock_info) -> &'a N {
        // SAFETY: `info` is the first field of an `Info<N>`, which outlives the registration.
        unsafe { &(*info.cast::<Info<N>>()).nic }
    }

    /// # Safety
    ///
    /// Only the PTP core may call this, for a `Clock<N>`.
    unsafe extern "C" fn gettime64(info: *mut ptp_clock_info, time: *mut timespec64) -> c_int {
        // SAFETY: Unregistering the clock waits for the PTP core's calls.
        let ns = unsafe { Self::nic(info) }.time() as i64;
        let now = timespec64 {
            tv_sec: ns / NSEC_PER_SEC,
            tv_nsec: (ns % NSEC_PER_SEC) as c_long,
        };
        // SAFETY: The PTP core passes room for the time.
        unsafe { time.write(now) };
        0
    }

    /// # Safety
    ///
    /// Only the PTP core may call this, for a `Clock<N>`.
    unsafe extern "C" fn settime64(info: *mut ptp_clock_info, time: *const timespec64) -> c_int {
        // SAFETY: Unregistering the clock waits for the PTP core's calls.
        let nic = unsafe { Self::nic(info) };
        // SAFETY: The PTP core passes a valid time.
        let time = unsafe { time.read() };
        let whole = time.tv_sec.wrapping_mul(NSEC_PER_SEC);
        let ns = whole.wrapping_add(time.tv_nsec as i64);
        nic.step(ns.wrapping_sub(nic.time() as i64));
        0
    }

    /// # Safety
    ///
    /// Only the PTP core may call this, for a `Clock<N>`.
    unsafe extern "C" fn adjtime(info: *mut ptp_clock_info, ns: i64) -> c_int {
        // SAFETY: Unregistering the clock waits for the PTP core's calls.
        unsafe { Self::nic(info) }.step(ns);
        0
    }

    extern "C" fn adjfine(_: *mut ptp_clock_info, _: c_long) -> c_int {
        EOPNOTSUPP.to_errno()
    }
}

impl<N> Drop for Clock<N> {
    fn drop(&mut self) {
        // SAFETY: The clock is registered.
        unsafe { bindings::ptp_clock_unregister(self.raw) };
    }
}
