// SPDX-License-Identifier: GPL-2.0

//! The memory that consumers register or post.
//!
//! Its owner may change it at any moment, so a driver reaches it only through a
//! [`Span`](kext::mem::Span), which borrows whatever keeps the memory in place.

mod dm_range;
mod dma_buffer;
mod dmabuf;
mod extent;
mod fast_reg;
mod implicit;
mod on_demand;
mod pages;
mod pinned;
mod unmapped;

pub use dm_range::DmRange;
pub use dma_buffer::DmaBuffer;
pub use dmabuf::{ImportError, Imported};
pub use extent::Miss;
pub(crate) use fast_reg::PageMapper;
pub use fast_reg::{FastReg, FastRegPages};
pub use implicit::Implicit;
pub use on_demand::{OnDemand, Prefetch};
pub use pages::PageList;
pub use pinned::Pinned;
