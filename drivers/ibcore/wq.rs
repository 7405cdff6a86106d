// SPDX-License-Identifier: GPL-2.0

//! The work queues and CQs of kernel consumers.
//!
//! A kernel consumer's requests hold raw addresses, and it follows the identifier in each
//! completion as a pointer. So these queues are not left to the driver, which could otherwise use
//! a buffer after its completion or complete a request twice. A process posts through rings that
//! its driver defines.

mod kernel_cq;
mod kernel_qp;
mod kernel_rq;
mod kernel_wq;
mod work_request;
mod wr_list;
mod wr_queue;

pub(crate) use kernel_cq::safe_poll_context;
pub(crate) use kernel_cq::QpAddress;
pub use kernel_cq::{Completion, KernelCq, Overflow};
pub(crate) use kernel_qp::KernelQp;
pub use kernel_qp::{KernelQueues, QpCaps};
pub use kernel_rq::{CurrentReceive, KernelRq};
pub use kernel_wq::KernelWq;
pub use work_request::{Buffer, SendWr, Target};
pub(crate) use wr_list::sg_list;
pub use wr_list::{LinkedWr, WrList};
pub(crate) use wr_queue::WrQueue;
