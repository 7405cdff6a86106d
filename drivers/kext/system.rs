// SPDX-License-Identifier: GPL-2.0

//! Small services that the `kernel` crate lacks. Those that do not say that they sleep are
//! callable from any context but NMI.

use crate::bindings;
use kernel::cpu::{nr_cpu_ids, CpuId};

/// The monotonic clock in nanoseconds, which [`crate::sync::Timer`] also follows.
#[inline]
pub fn monotonic_ns() -> u64 {
    // SAFETY: `ktime_get` has no requirements outside NMI, where nothing here runs.
    unsafe { kernel::bindings::ktime_get() as u64 }
}

/// Converts a reading of [`monotonic_ns`] to nanoseconds since 1970, by the clocks' present offset.
#[inline]
pub fn real_time_ns(monotonic_ns: u64) -> u64 {
    // SAFETY: It only reads the timekeeper, and `TK_OFFS_REAL` is one of its offsets.
    unsafe { bindings::ktime_mono_to_any(monotonic_ns as i64, bindings::TK_OFFS_REAL) as u64 }
}

/// Returns unpredictable bits.
#[inline]
pub fn random() -> u64 {
    // SAFETY: `get_random_u64` has no requirements.
    unsafe { kernel::bindings::get_random_u64() }
}

/// Continues a little-endian CRC-32, with no inversion before or after.
///
/// # Examples
///
/// ```
/// use kext::system::crc32;
///
/// assert_eq!(!crc32(crc32(!0, b"1234"), b"56789"), 0xcbf4_3926);
/// ```
#[inline]
pub fn crc32(crc: u32, data: &[u8]) -> u32 {
    // SAFETY: The pointer and length come from one slice.
    unsafe { bindings::crc32_le(crc, data.as_ptr().cast(), data.len()) }
}

/// Lets other threads run, in a long loop. It may sleep.
#[inline]
pub fn cond_resched() {
    // SAFETY: `cond_resched` takes no argument, and only enters the scheduler.
    unsafe { bindings::shim_cond_resched() };
}

/// Whether the calling task has a fatal signal.
#[inline]
pub fn fatal_signal_pending() -> bool {
    // SAFETY: It only reads the current task, which is alive while it runs.
    unsafe { bindings::shim_fatal_signal_pending() }
}

/// Whether this is a hard interrupt or interrupts are off. Bottom halves must not be enabled then.
#[inline]
pub fn in_irq_or_irqs_off() -> bool {
    // SAFETY: It only reads this CPU's preemption count and flags.
    unsafe { bindings::shim_in_irq_or_irqs_off() }
}

/// Whether this is a bottom half, or bottom halves are off.
#[inline]
pub(crate) fn in_softirq() -> bool {
    // SAFETY: It only reads the current task, or this CPU's preemption count.
    unsafe { bindings::shim_in_softirq() }
}

/// The CPU that this runs on. A caller that can be preempted may have moved on already.
#[inline]
pub fn current_cpu() -> u32 {
    CpuId::current().as_u32()
}

/// One of the online CPUs, which are counted round and round from those nearest to this one. Gives
/// nothing for one that has been isolated from the kernel's own work.
pub fn nearby_cpu(nth: u32) -> Option<u32> {
    // SAFETY: It only reads the topology, and takes any number.
    let cpu = unsafe { bindings::shim_nearby_cpu(nth) };
    // SAFETY: That is the number of a CPU, so it is inside the mask.
    (cpu < nr_cpu_ids() && unsafe { bindings::shim_housekeeping_cpu(cpu) }).then_some(cpu)
}

/// The CPUs that have per-CPU data.
pub(crate) fn possible_cpus() -> impl Iterator<Item = u32> {
    // SAFETY: A number below `nr_cpu_ids` is inside the mask.
    (0..nr_cpu_ids()).filter(|cpu| unsafe { bindings::shim_cpu_possible(*cpu) })
}

/// The number of pages that the page allocator manages.
#[inline]
pub fn total_ram_pages() -> usize {
    // SAFETY: It only reads an atomic counter.
    unsafe { bindings::shim_totalram_pages() }
}
