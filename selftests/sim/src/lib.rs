// SPDX-License-Identifier: GPL-2.0

//! Queue pairs that exchange real bytes over a simulated network, in virtual time: a [`Pair`] on a
//! faulty wire, or many in a [`Dumbbell`].
//!
//! A QP runs only when a driver would run it: for a packet, a doorbell, a page or its deadline.
//! So a wake-up that the engine forgets to ask for shows as work that never completes.

mod access;
mod dumbbell;
mod endpoint;
mod link;
mod machine;
mod memory;
pub mod model;
mod network;
mod nic;
mod pair;
mod seeds;
mod shared;
mod tcp;
mod time;
mod transmit;
pub mod work;

pub use dumbbell::{Dumbbell, Flow};
pub use endpoint::{Endpoint, QKEY};
pub use link::Shape;
pub use machine::{Delivery, Done, Machine};
pub use memory::{key_of, Effect, Region, ALL_RIGHTS, KEY, MEMORY, SRQS};
pub use network::{Impairments, Network, Seen};
pub use nic::{crc32, Frame};
pub use pair::{Pair, A, B};
pub use seeds::for_each_seed;
pub use shared::Shared;
pub use time::{MS, US};
