// SPDX-License-Identifier: GPL-2.0

//! Two queue pairs that exchange real bytes over a simulated network, in virtual time.
//!
//! A QP runs only when a driver would run it: for a packet, a doorbell, a page or its deadline.
//! So a wake-up that the engine forgets to ask for shows as work that never completes.

mod access;
mod endpoint;
mod machine;
mod memory;
pub mod model;
mod network;
mod nic;
mod pair;
mod seeds;
mod time;
mod transmit;
pub mod work;

pub use endpoint::Endpoint;
pub use machine::{Delivery, Done, Machine};
pub use memory::{Effect, Region, ALL_RIGHTS, KEY, MEMORY};
pub use network::{Impairments, Network, Seen};
pub use nic::{crc32, Frame};
pub use pair::{Pair, A, B, QKEY};
pub use seeds::for_each_seed;
pub use time::{MS, US};
