// SPDX-License-Identifier: GPL-2.0

//! Memory that others may change at any moment: a consumer's buffers, and rings that are mapped
//! into a process. It is reached only by copying through a [`Span`], never by reference.

mod device;
mod disposal;
mod imported;
mod on_demand;
mod pages;
mod shared;
mod span;

pub(crate) use device::DeviceRef;
pub(crate) use disposal::Disposal;
pub use imported::{ImportError, Imported};
pub use on_demand::{OnDemand, Want};
pub use pages::{DmaBuffer, PageList, Pinned};
pub use shared::SharedMemory;
pub use span::{Miss, Sink, Source, Span};
