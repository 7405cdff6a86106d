// SPDX-License-Identifier: GPL-2.0

//! Memory that others may change at any moment: a consumer's buffers, and rings that are mapped
//! into a process. It is reached only by copying through a [`Span`], never by reference.

mod on_demand;
mod pages;
mod shared;
mod span;

pub use on_demand::OnDemand;
pub use pages::{DmaBuffer, PageList, Pinned};
pub use shared::SharedMemory;
pub use span::{Miss, Sink, Source, Span};
