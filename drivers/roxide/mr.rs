// SPDX-License-Identifier: GPL-2.0

//! Registered memory. Every access goes through [`MrAccess`], which checks it and holds the key
//! while it copies. So once a key has been revoked, no byte is touched through it.

mod access;
mod bounds;
mod denial;
mod keys;
mod paging;
mod region;
mod unpinned;
mod verbs;
mod window;

pub(crate) use access::{MrAccess, Recent, Registration};
pub(crate) use denial::Denial;
pub(crate) use keys::Keys;
pub(crate) use paging::Paging;
pub(crate) use verbs::{prefetch, Mr, Mw};
pub(crate) use window::Bind;
