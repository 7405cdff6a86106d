// SPDX-License-Identifier: GPL-2.0

//! The memory that consumers register or post.
//!
//! Its owner may change it at any moment, so a driver reaches it only through a
//! [`Span`](kext::mem::Span), which borrows whatever keeps the memory in place.

mod dma_buffer;
mod dmabuf;
mod extent;
mod fast_reg;
mod on_demand;
mod pages;
mod pinned;
mod unmapped;

pub use dma_buffer::DmaBuffer;
pub use dmabuf::{ImportError, Imported};
pub use extent::Miss;
pub(crate) use fast_reg::PageMapper;
pub use fast_reg::{FastReg, FastRegPages};
pub use on_demand::{OnDemand, Prefetch};
pub use pages::PageList;
pub use pinned::Pinned;
