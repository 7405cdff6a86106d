// SPDX-License-Identifier: GPL-2.0

//! Safe abstractions of ib_core, the kernel's RDMA subsystem.
//!
//! A driver implements [`verbs::Driver`] and keeps a [`device::Registration`]. A module that uses
//! devices starts from [`consumer`]. Nothing here knows a driver's wire protocol or user ABI.
//!
//! The devices have no DMA engine: the CPU copies their data, and their DMA addresses are kernel
//! addresses (`CONFIG_INFINIBAND_VIRT_DMA`).
//!
//! Each module uses only those above it in this list.
//!
//! | module | job |
//! |---|---|
//! | [`types`] | The constants of the verbs API. |
//! | [`device_ref`] | A counted reference to a device. |
//! | [`umem`] | The memory that consumers register. |
//! | [`wq`] | The work queues and CQs of kernel consumers. |
//! | [`notifier`] | Calls to a consumer's handlers. |
//! | [`verbs`] | The arguments of the verbs, and the driver's trait. |
//! | `ops` | The C functions of `struct ib_device_ops`. |
//! | [`device`] | Allocating and registering a device. |
//! | [`dim`], [`consumer`] | Interrupt moderation, and the consumer's side of the verbs. |
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)

#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![deny(clippy::multiple_unsafe_ops_per_block)]

pub mod consumer;
pub mod device;
pub mod device_ref;
pub mod dim;
pub mod notifier;
mod ops;
pub mod types;
pub mod umem;
pub mod verbs;
pub mod wq;

const __LOG_PREFIX: &[u8] = b"ibcore\0";
