// SPDX-License-Identifier: GPL-2.0

//! One call of a netfilter hook at `NF_INET_LOCAL_IN`, under the RCU read lock.

use super::skb::SkBuff;
use crate::bindings::{self, nf_hook_entries, nf_hook_entry, nf_hook_state};
use core::marker::PhantomData;
use kernel::prelude::*;

/// # Invariants
///
/// For `'a`, netfilter is calling the hook whose private data is `private`, with `state`. `list` is
/// where the hook's namespace points to the hooks of that family and place.
pub(super) struct Hook<'a> {
    state: *const nf_hook_state,
    list: *const *mut nf_hook_entries,
    private: *mut c_void,
    is_ipv6: bool,
    call: PhantomData<&'a ()>,
}

impl Hook<'_> {
    /// # Safety
    ///
    /// The arguments must meet the type's invariants.
    #[inline]
    pub(super) unsafe fn new(
        state: *const nf_hook_state,
        list: *const *mut nf_hook_entries,
        private: *mut c_void,
        is_ipv6: bool,
    ) -> Self {
        Self {
            state,
            list,
            private,
            is_ipv6,
            call: PhantomData,
        }
    }

    #[inline]
    pub(super) fn is_ipv6(&self) -> bool {
        self.is_ipv6
    }

    #[inline]
    pub(super) fn family(&self) -> u16 {
        match self.is_ipv6 {
            true => bindings::AF_INET6 as u16,
            false => bindings::AF_INET as u16,
        }
    }

    /// Calls the hooks that come after this one, and gives the buffer back if they all accept it.
    ///
    /// No priority is sure to be last. Connection tracking confirms a flow at the highest there is,
    /// and among equals the hook that was registered first runs last.
    ///
    /// # Safety
    ///
    /// `skb` must be the buffer of this call.
    #[inline]
    pub(super) unsafe fn run_rest(&self, skb: SkBuff) -> Option<SkBuff> {
        // SAFETY: The namespace outlives the call. This is `rcu_dereference`.
        let entries = unsafe { self.list.read_volatile() };
        if entries.is_null() {
            return Some(skb);
        }
        // SAFETY: The RCU read lock keeps the list allocated, and its length never changes.
        let count = usize::from(unsafe { (*entries).num_hook_entries });
        // SAFETY: The list is allocated, and this only takes the address of its array.
        let hooks = unsafe { &raw const (*entries).hooks }.cast::<nf_hook_entry>();
        // SAFETY: The array has `count` entries, whose private data never changes.
        let is_this = |at: &usize| unsafe { (*hooks.wrapping_add(*at)).priv_ } == self.private;
        let next = (0..count).rfind(is_this).map_or(count, |at| at + 1);
        if next == count {
            return Some(skb);
        }
        let (raw, state) = (skb.into_raw(), self.state.cast_mut());
        // SAFETY: This goes on with the traversal that the caller is part of, and gives up the buffer.
        let verdict = unsafe { bindings::nf_hook_slow(raw, state, entries, next as c_uint) };
        // SAFETY: That verdict hands the buffer back.
        (verdict == 1).then(|| unsafe { SkBuff::from_raw(raw) })
    }
}
