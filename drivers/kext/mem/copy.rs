// SPDX-License-Identifier: GPL-2.0

//! `kmemdup` for bytes. `KVec::extend_from_slice` is compiled with panics in it.

use kernel::alloc::Flags;
use kernel::prelude::*;

/// Returns a copy of `bytes`. It sleeps only if `flags` let it.
///
/// # Examples
///
/// ```
/// assert_eq!(kext::mem::duplicate(b"abc", GFP_KERNEL)?, *b"abc");
/// assert!(kext::mem::duplicate(b"", GFP_KERNEL)?.is_empty());
/// # Ok::<(), Error>(())
/// ```
pub fn duplicate(bytes: &[u8], flags: Flags) -> Result<KVec<u8>> {
    let mut copy = KVec::<u8>::with_capacity(bytes.len(), flags)?;
    // SAFETY: The vector is new, and has room for that many.
    unsafe { (copy.as_mut_ptr()).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    // SAFETY: That many have just been initialised.
    unsafe { copy.inc_len(bytes.len()) };
    Ok(copy)
}
