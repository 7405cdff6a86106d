// SPDX-License-Identifier: GPL-2.0

//! The constants of the verbs API, each kind as a type of its own.
//!
//! A process may pass any number, so these are open sets and not Rust enumerations.
//!
//! # Examples
//!
//! ```
//! use ibcore::types::{Access, QpState};
//!
//! let access = Access::LOCAL_WRITE | Access::REMOTE_READ;
//! assert!(access.contains(Access::REMOTE_READ));
//! assert!(!access.contains(Access::REMOTE_READ | Access::REMOTE_WRITE));
//! assert!(QpState::RTS > QpState::INIT);
//! ```

use kext::bindings;

/// The number of a device's one port.
pub const PORT: u32 = 1;

/// A key that names a region in a local request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Lkey(pub u32);

impl Lkey {
    /// The key of a kernel consumer's SGEs that hold DMA addresses. No region can have it, since a
    /// region's key may not be below 256.
    pub const LOCAL_DMA: Self = Self(0x5a);
}

/// A key that names a region or a window to a peer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Rkey(pub u32);

/// A port's global identifier, in network byte order.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Gid(pub [u8; 16]);

macro_rules! constants {
    ($(#[$attribute:meta])* $name:ident($repr:ty) { $($item:ident = $value:ident,)* }) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct $name(pub $repr);

        // The type that bindgen gives a C enumeration depends on its values.
        #[allow(clippy::unnecessary_cast)]
        impl $name {$(
            #[doc = concat!("`", stringify!($value), "`.")]
            pub const $item: Self = Self(bindings::$value as $repr);
        )*}
    };
}

macro_rules! flags {
    ($(#[$attribute:meta])* $name:ident($repr:ty) $items:tt) => {
        constants! { $(#[$attribute])* $name($repr) $items }

        impl $name {
            /// No flag.
            pub const EMPTY: Self = Self(0);

            /// The flags of both, as `|` gives outside a constant.
            #[inline]
            pub const fn union(self, other: Self) -> Self {
                Self(self.0 | other.0)
            }

            /// Whether every flag of `other` is set.
            #[inline]
            pub const fn contains(self, other: Self) -> bool {
                self.0 & other.0 == other.0
            }
        }

        impl core::ops::BitOr for $name {
            type Output = Self;

            #[inline]
            fn bitor(self, other: Self) -> Self {
                self.union(other)
            }
        }
    };
}

constants! {
    /// What user space picks a device's provider by.
    DriverId(u32) {
        UNKNOWN = RDMA_DRIVER_UNKNOWN,
        RXE = RDMA_DRIVER_RXE,
    }
}

constants! {
    /// The transport service of a QP.
    QpType(u32) {
        GSI = IB_QPT_GSI,
        RC = IB_QPT_RC,
        UC = IB_QPT_UC,
        UD = IB_QPT_UD,
        XRC_INI = IB_QPT_XRC_INI,
        XRC_TGT = IB_QPT_XRC_TGT,
    }
}

constants! {
    /// The state of a QP. The order is that in which a QP passes through them.
    #[derive(PartialOrd, Ord)]
    QpState(u32) {
        RESET = IB_QPS_RESET,
        INIT = IB_QPS_INIT,
        RTR = IB_QPS_RTR,
        RTS = IB_QPS_RTS,
        SQD = IB_QPS_SQD,
        SQE = IB_QPS_SQE,
        ERR = IB_QPS_ERR,
    }
}

impl QpState {
    /// What follows `IB_QPS_` in its name.
    pub fn name(self) -> &'static str {
        let names = ["RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"];
        names.get(self.0 as usize).unwrap_or(&"an unknown state")
    }
}

constants! {
    /// The operation of a send request.
    WrOpcode(u32) {
        RDMA_WRITE = IB_WR_RDMA_WRITE,
        RDMA_WRITE_WITH_IMM = IB_WR_RDMA_WRITE_WITH_IMM,
        SEND = IB_WR_SEND,
        SEND_WITH_IMM = IB_WR_SEND_WITH_IMM,
        SEND_WITH_INV = IB_WR_SEND_WITH_INV,
        RDMA_READ = IB_WR_RDMA_READ,
        ATOMIC_CMP_AND_SWP = IB_WR_ATOMIC_CMP_AND_SWP,
        ATOMIC_FETCH_AND_ADD = IB_WR_ATOMIC_FETCH_AND_ADD,
        ATOMIC_WRITE = IB_WR_ATOMIC_WRITE,
        BIND_MW = IB_WR_BIND_MW,
        FLUSH = IB_WR_FLUSH,
        LOCAL_INV = IB_WR_LOCAL_INV,
        REG_MR = IB_WR_REG_MR,
    }
}

flags! {
    /// The flags of a send request.
    SendFlags(u32) {
        FENCE = IB_SEND_FENCE,
        SIGNALED = IB_SEND_SIGNALED,
        SOLICITED = IB_SEND_SOLICITED,
        INLINE = IB_SEND_INLINE,
    }
}

constants! {
    /// How a request ended.
    WcStatus(u32) {
        SUCCESS = IB_WC_SUCCESS,
        LOC_LEN_ERR = IB_WC_LOC_LEN_ERR,
        LOC_QP_OP_ERR = IB_WC_LOC_QP_OP_ERR,
        LOC_PROT_ERR = IB_WC_LOC_PROT_ERR,
        WR_FLUSH_ERR = IB_WC_WR_FLUSH_ERR,
        LOC_ACCESS_ERR = IB_WC_LOC_ACCESS_ERR,
        REM_OP_ERR = IB_WC_REM_OP_ERR,
        RETRY_EXC_ERR = IB_WC_RETRY_EXC_ERR,
    }
}

constants! {
    /// The operation that a completion is for.
    WcOpcode(u32) {
        SEND = IB_WC_SEND,
        RDMA_WRITE = IB_WC_RDMA_WRITE,
        RDMA_READ = IB_WC_RDMA_READ,
        COMP_SWAP = IB_WC_COMP_SWAP,
        FETCH_ADD = IB_WC_FETCH_ADD,
        ATOMIC_WRITE = IB_WC_ATOMIC_WRITE,
        BIND_MW = IB_WC_BIND_MW,
        FLUSH = IB_WC_FLUSH,
        LOCAL_INV = IB_WC_LOCAL_INV,
        REG_MR = IB_WC_REG_MR,
        RECV = IB_WC_RECV,
        RECV_RDMA_WITH_IMM = IB_WC_RECV_RDMA_WITH_IMM,
    }
}

flags! {
    /// Which of a completion's optional fields are valid.
    WcFlags(u32) {
        GRH = IB_WC_GRH,
        WITH_IMM = IB_WC_WITH_IMM,
        WITH_INVALIDATE = IB_WC_WITH_INVALIDATE,
    }
}

constants! {
    /// An asynchronous event of a CQ, a QP or an SRQ.
    Event(u32) {
        CQ_ERR = IB_EVENT_CQ_ERR,
        QP_FATAL = IB_EVENT_QP_FATAL,
        QP_REQ_ERR = IB_EVENT_QP_REQ_ERR,
        QP_ACCESS_ERR = IB_EVENT_QP_ACCESS_ERR,
        QP_LAST_WQE_REACHED = IB_EVENT_QP_LAST_WQE_REACHED,
        COMM_EST = IB_EVENT_COMM_EST,
        SQ_DRAINED = IB_EVENT_SQ_DRAINED,
        SRQ_ERR = IB_EVENT_SRQ_ERR,
        SRQ_LIMIT_REACHED = IB_EVENT_SRQ_LIMIT_REACHED,
    }
}

flags! {
    /// The access rights of a region, a window or a QP.
    Access(u32) {
        LOCAL_WRITE = IB_ACCESS_LOCAL_WRITE,
        REMOTE_WRITE = IB_ACCESS_REMOTE_WRITE,
        REMOTE_READ = IB_ACCESS_REMOTE_READ,
        REMOTE_ATOMIC = IB_ACCESS_REMOTE_ATOMIC,
        ON_DEMAND = IB_ACCESS_ON_DEMAND,
        HUGETLB = IB_ACCESS_HUGETLB,
    }
}

flags! {
    /// The optional features of a device.
    DeviceFlags(u64) {
        ATOMIC_WRITE = IB_DEVICE_ATOMIC_WRITE,
        BAD_PKEY_CNTR = IB_DEVICE_BAD_PKEY_CNTR,
        BAD_QKEY_CNTR = IB_DEVICE_BAD_QKEY_CNTR,
        FLUSH_GLOBAL = IB_DEVICE_FLUSH_GLOBAL,
        MEM_MGT_EXTENSIONS = IB_DEVICE_MEM_MGT_EXTENSIONS,
        MEM_WINDOW = IB_DEVICE_MEM_WINDOW,
        MEM_WINDOW_TYPE_2B = IB_DEVICE_MEM_WINDOW_TYPE_2B,
        PORT_ACTIVE_EVENT = IB_DEVICE_PORT_ACTIVE_EVENT,
        RC_RNR_NAK_GEN = IB_DEVICE_RC_RNR_NAK_GEN,
        SRQ_RESIZE = IB_DEVICE_SRQ_RESIZE,
        SYS_IMAGE_GUID = IB_DEVICE_SYS_IMAGE_GUID,
        XRC = IB_DEVICE_XRC,
    }
}

flags! {
    /// The operations of one transport that work with on-demand paging.
    OdpFlags(u32) {
        SEND = IB_ODP_SUPPORT_SEND,
        RECV = IB_ODP_SUPPORT_RECV,
        SRQ_RECV = IB_ODP_SUPPORT_SRQ_RECV,
        WRITE = IB_ODP_SUPPORT_WRITE,
        READ = IB_ODP_SUPPORT_READ,
        ATOMIC = IB_ODP_SUPPORT_ATOMIC,
        ATOMIC_WRITE = IB_ODP_SUPPORT_ATOMIC_WRITE,
        FLUSH = IB_ODP_SUPPORT_FLUSH,
    }
}
