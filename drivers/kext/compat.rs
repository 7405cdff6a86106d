// SPDX-License-Identifier: GPL-2.0

//! All that differs between the series of Linux, under one name each. Where one form can serve
//! every series it does. Otherwise `Kbuild` looks for the item in the `kernel` crate.

use crate::bindings;
use core::borrow::Borrow;
use kernel::ffi::c_void;
use kernel::module_param::ModuleParamAccess;
use kernel::ThisModule;

mod errno;
#[cfg(not(KERNEL_HAS_SpinLockIrq))]
mod interrupt;

pub use errno::*;
#[cfg(not(KERNEL_HAS_SpinLockIrq))]
pub use interrupt::{local_interrupt_disable, SpinLockIrq, SpinLockIrqGuard};
#[cfg(KERNEL_HAS_SpinLockIrq)]
pub use kernel::{
    interrupt::local_interrupt_disable,
    sync::{SpinLockIrq, SpinLockIrqGuard},
};

/// Makes a [`SpinLockIrq`] with a lock class of its own.
#[macro_export]
macro_rules! new_spinlock_irq {
    ($value:expr, $name:literal) => {
        $crate::compat::SpinLockIrq::new(
            $value,
            ::kernel::optional_name!($name),
            ::kernel::static_lock_class!(),
        )
    };
}

extern "C" {
    static mut __this_module: c_void;
}

/// The module that this copy of the crate is linked into.
pub const THIS_MODULE: &ThisModule = &{
    let module = (&raw mut __this_module).cast();
    // SAFETY: The linker gives that name to the module's own `struct module`.
    unsafe { ThisModule::from_ptr(module) }
};

/// The value of a parameter of `module!`, which 7.2 lends and 7.3 copies.
#[inline]
pub fn param_value<T: Copy>(param: &ModuleParamAccess<T>) -> T {
    *Borrow::<T>::borrow(&param.value())
}

/// A limit for `struct ib_device_attr`, whose counts are signed in 7.2.
#[inline]
pub fn device_limit<T: TryFrom<u32> + Default>(limit: u32) -> T {
    limit.min(i32::MAX as u32).try_into().unwrap_or_default()
}

/// Orders earlier loads and stores before later ones.
#[inline]
pub fn smp_mb() {
    // SAFETY: A barrier has no requirements.
    unsafe { kernel::bindings::smp_mb() };
}

/// Orders earlier loads before later ones.
#[inline]
pub fn smp_rmb() {
    // SAFETY: A barrier has no requirements.
    unsafe { kernel::bindings::smp_rmb() };
}

/// Orders earlier stores before later ones.
#[inline]
pub fn smp_wmb() {
    // SAFETY: A barrier has no requirements.
    unsafe { kernel::bindings::smp_wmb() };
}

/// Sleeps for an RCU grace period.
pub(crate) fn synchronize_rcu() {
    // SAFETY: It takes no argument, and only waits.
    unsafe { bindings::synchronize_rcu() };
}

/// Sleeps until the RCU callbacks that are pending have run.
pub(crate) fn rcu_barrier() {
    // SAFETY: It takes no argument, and only waits.
    unsafe { bindings::rcu_barrier() };
}
