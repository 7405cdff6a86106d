// SPDX-License-Identifier: GPL-2.0

//! What a software RDMA device needs in order to run over UDP on a network device.
//!
//! A driver implements [`LinkDriver`] and keeps a [`Registration`]. Each `rdma link add` of its type
//! then makes a [`Link`] and a device. The device sends by a [`Route`] along a [`Path`], and is given
//! what arrives for its GIDs, in whichever namespaces those are.
//!
//! ib_core is not told of the netdev with `ib_device_set_netdev`, and `ib_unregister_driver` is
//! never called. Both go by driver id, which a driver may share in order to use another's provider.
//! So this crate follows the netdev and removes the links.

#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![deny(clippy::multiple_unsafe_ops_per_block)]

mod demux;
mod driver;
mod link;
mod listeners;
mod netns;
mod path;
mod registration;
mod registry;
mod route;
pub mod trace;

pub use driver::LinkDriver;
pub use link::Link;
pub use path::{Interface, Path, PathError, PeerKey};
pub use registration::Registration;
pub use route::Route;

const __LOG_PREFIX: &[u8] = b"softrdma\0";
