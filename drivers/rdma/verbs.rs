// SPDX-License-Identifier: GPL-2.0

//! The provider's side of ib_core: one trait for each kind of verbs object.
//!
//! ib_core allocates most objects and frees them as soon as they are destroyed. The driver's value
//! lives in that allocation and is dropped then, so whatever a packet can still reach belongs behind
//! an `Arc`. A value is dropped in process context unless its trait says otherwise.

mod address;
mod completions;
mod cq;
mod device;
mod dim;
mod loans;
mod memory;
mod notifier;
mod posted;
mod qp;
mod qp_attributes;
mod slot;
mod srq;
mod sysfs;
mod user;
mod work_request;

pub use address::{Ah, Path, PathError};
pub use completions::{Completion, Completions, Overflow};
pub use cq::{Cq, CqInit, CqStatistics};
pub(crate) use device::Device;
pub use device::{Capabilities, Driver, Pd, Ticks};
pub use dim::Dim;
pub use loans::{HeldReceive, KernelQueues, Loans};
pub use memory::{DmaBuf, Mr, Mw, Scatterlist, UserBuffer};
pub use notifier::Notifier;
pub use posted::Receives;
pub use qp::{Qp, QpCaps, QpInit};
pub use qp_attributes::{QpAttributes, QpChange};
pub use srq::{Srq, SrqAttributes};
pub use sysfs::Attribute;
pub use user::{Context, DriverData, Mapping, User};
pub use work_request::{Buffer, SendWr, Target};

/// The number of the one port.
pub const PORT: u32 = 1;

/// The verbs API's constants.
#[allow(missing_docs)]
pub mod abi {
    pub use crate::bindings::{
        IB_DEVICE_ATOMIC_WRITE, IB_DEVICE_BAD_PKEY_CNTR, IB_DEVICE_BAD_QKEY_CNTR,
        IB_DEVICE_FLUSH_GLOBAL, IB_DEVICE_MEM_MGT_EXTENSIONS, IB_DEVICE_MEM_WINDOW,
        IB_DEVICE_MEM_WINDOW_TYPE_2B, IB_DEVICE_PORT_ACTIVE_EVENT, IB_DEVICE_RC_RNR_NAK_GEN,
        IB_DEVICE_SRQ_RESIZE, IB_DEVICE_SYS_IMAGE_GUID, IB_EVENT_COMM_EST, IB_EVENT_CQ_ERR,
        IB_EVENT_QP_ACCESS_ERR, IB_EVENT_QP_FATAL, IB_EVENT_QP_LAST_WQE_REACHED,
        IB_EVENT_QP_REQ_ERR, IB_EVENT_SQ_DRAINED, IB_EVENT_SRQ_LIMIT_REACHED,
        IB_ODP_SUPPORT_ATOMIC, IB_ODP_SUPPORT_ATOMIC_WRITE, IB_ODP_SUPPORT_FLUSH,
        IB_ODP_SUPPORT_READ, IB_ODP_SUPPORT_RECV, IB_ODP_SUPPORT_SEND, IB_ODP_SUPPORT_SRQ_RECV,
        IB_ODP_SUPPORT_WRITE, IB_QPT_GSI, IB_QPT_RC, IB_QPT_UC, IB_QPT_UD, IB_WC_ATOMIC_WRITE,
        IB_WC_BIND_MW, IB_WC_COMP_SWAP, IB_WC_FETCH_ADD, IB_WC_FLUSH, IB_WC_GRH, IB_WC_LOCAL_INV,
        IB_WC_RDMA_READ, IB_WC_RDMA_WRITE, IB_WC_RECV, IB_WC_RECV_RDMA_WITH_IMM, IB_WC_REG_MR,
        IB_WC_SEND, IB_WC_WITH_IMM, IB_WC_WITH_INVALIDATE, IB_WR_ATOMIC_CMP_AND_SWP,
        IB_WR_ATOMIC_FETCH_AND_ADD, IB_WR_ATOMIC_WRITE, IB_WR_BIND_MW, IB_WR_FLUSH,
        IB_WR_LOCAL_INV, IB_WR_RDMA_READ, IB_WR_RDMA_WRITE, IB_WR_RDMA_WRITE_WITH_IMM,
        IB_WR_REG_MR, IB_WR_SEND, IB_WR_SEND_WITH_IMM, IB_WR_SEND_WITH_INV, RDMA_DRIVER_RXE,
    };

    // C's enumeration of these is signed.
    pub const IB_SEND_FENCE: u32 = crate::bindings::IB_SEND_FENCE as u32;
    pub const IB_SEND_INLINE: u32 = crate::bindings::IB_SEND_INLINE as u32;
    pub const IB_SEND_SIGNALED: u32 = crate::bindings::IB_SEND_SIGNALED as u32;
    pub const IB_SEND_SOLICITED: u32 = crate::bindings::IB_SEND_SOLICITED as u32;
}

/// Declares functions for ib_core to call, each generic over the driver.
///
/// They share one safety requirement, which is ib_core's contract with a provider: each pointer is
/// valid for the call; each object was made by the matching callback of the same driver, is not yet
/// destroyed, and is not used again once it has been.
macro_rules! callbacks {
    ($(fn $name:ident($($argument:tt)*) $(-> $result:ty)? $body:block)*) => {$(
        /// # Safety
        ///
        /// See `callbacks!`.
        #[allow(clippy::extra_unused_type_parameters)]
        unsafe extern "C" fn $name<D: $crate::verbs::Driver>($($argument)*) $(-> $result)? $body
    )*};
}
use callbacks;

/// The C form of the outcome of `f`.
#[inline]
fn errno(f: impl FnOnce() -> kernel::error::Result) -> kernel::ffi::c_int {
    f().map_or_else(|error| error.to_errno(), |()| 0)
}

/// Refuses a size of zero, or one above `limit`.
fn check_size(size: u32, limit: u32) -> kernel::error::Result {
    (1..=limit)
        .contains(&size)
        .then_some(())
        .ok_or(kernel::error::code::EINVAL)
}
