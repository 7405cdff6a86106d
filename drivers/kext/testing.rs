// SPDX-License-Identifier: GPL-2.0

//! What a test module needs in order to stand in for hardware. All of it is generic or inline, so
//! none of it is in a module that does not use it.

mod clock;
mod dma_buf;
mod nic;
mod pair;
mod port;

pub use dma_buf::export_unmappable;
pub use nic::{Filters, Nic, Stamp};
pub use pair::NicPair;
