// SPDX-License-Identifier: GPL-2.0

//! Charging a worker's allocations to the process that it works for. It is for process context.

use crate::bindings;
use kernel::mm::Mm;

/// Calls `work`, and charges what that allocates with `__GFP_ACCOUNT` to the cgroup of `mm`.
pub fn charge_to<T>(mm: &Mm, work: impl FnOnce() -> T) -> T {
    // SAFETY: The `mm` is allocated. The call takes a reference, even if its process has exited.
    let memcg = unsafe { bindings::shim_get_mem_cgroup_from_mm(mm.as_raw().cast()) };
    // SAFETY: That reference is held until the earlier value is back.
    let earlier = unsafe { bindings::shim_set_active_memcg(memcg) };
    let result = work();
    // SAFETY: Whoever set the earlier value is further up this stack, and still holds it.
    unsafe { bindings::shim_set_active_memcg(earlier) };
    // SAFETY: This drops the reference that was taken above.
    unsafe { bindings::shim_mem_cgroup_put(memcg) };
    result
}
