// SPDX-License-Identifier: GPL-2.0

//! The user ABI: that of `<rdma/rdma_user_rxe.h>`, and the extension that our own provider asks
//! for. Only the fields in use are named. The provider is built from this file too, and
//! `Documentation/abi.md` explains it.

use zerocopy_derive::{FromBytes, Immutable, IntoBytes};

pub(crate) const VERSION: u32 = 2;

/// The device's `hca_type` in sysfs, which tells it from one of rxe's.
pub(crate) const HCA_TYPE: &str = "roxide";

/// What a [`ContextRequest`] starts with.
pub(crate) const EXTENSION_MAGIC: u32 = u32::from_le_bytes(*b"roxi");

/// The versions of the extension that are described here.
pub(crate) const EXTENSION_VERSIONS: core::ops::RangeInclusive<u32> = 1..=1;

/// Where things are in a ring's mapping.
pub(crate) mod ring {
    pub(crate) const LOG2_ENTRY_SIZE: usize = 0;
    pub(crate) const INDEX_MASK: usize = 4;
    /// The `IBV_QPS_*` state, in the rings of a QP.
    pub(crate) const QP_STATE: usize = 8;
    /// In a send ring: not zero while strict mode keeps slots, and wants to hear of a full queue.
    pub(crate) const KEEPS_SLOTS: usize = 12;
    pub(crate) const PRODUCER: usize = 128;
    pub(crate) const CONSUMER: usize = 256;
    pub(crate) const ENTRIES: usize = 384;
}

/// The flags of a [`CreateCqRequest`]. With neither, the module's `user_dim` decides.
pub(crate) const CQ_WITH_DIM: u32 = 1 << 0;
pub(crate) const CQ_WITHOUT_DIM: u32 = 1 << 1;

/// The flag of a [`CreateQpRequest`]: the kernel watches the send ring's producer index.
pub(crate) const QP_MEMORY_DOORBELL: u32 = 1 << 0;

/// Where the [`DataInfo`] of a send entry and of a receive entry is. SGEs or inline data follow it.
pub(crate) const SEND_DATA_INFO: usize = 184;
pub(crate) const RECEIVE_DATA_INFO: usize = 16;

/// `IBV_WC_WITH_INV`.
pub(crate) const CQE_WITH_INVALIDATE: u32 = 1 << 3;

/// Where a completion entry has the word that is written last, and its [`Stamps`].
pub(crate) const CQE_LAST_WORD: usize = 44;
pub(crate) const CQE_STAMPS: usize = size_of::<Cqe>();

/// The bits of [`Cqe::marks`]. The owner bit is set on the ring's first lap, and flips with each.
pub(crate) const CQE_OWNER: u8 = 1 << 0;
/// The device's clock is the NIC's, but the NIC did not make this stamp.
pub(crate) const CQE_STAMP_CONVERTED: u8 = 1 << 1;

/// The values of [`ClockResponse::source`].
pub(crate) const CLOCK_SOFTWARE: u32 = 0;
pub(crate) const CLOCK_HARDWARE: u32 = 1;

/// The id of the control method of `UVERBS_OBJECT_DEVICE`.
#[allow(dead_code)]
pub(crate) const CONTROL_METHOD: u16 = 0x1000;

/// The values of [`ControlRequest::command`].
pub(crate) mod command {
    pub(crate) const ADD_RULES: u32 = 1;
    pub(crate) const LIST_RULES: u32 = 2;
    pub(crate) const STRICT_ON: u32 = 3;
    pub(crate) const STRICT_OFF: u32 = 4;
    pub(crate) const READ_REPORTS: u32 = 5;
    pub(crate) const READ_CAUSES: u32 = 6;
    pub(crate) const SUPERVISE: u32 = 7;
    pub(crate) const POST_REFUSED: u32 = 8;
    pub(crate) const QUERY_CONTEXT: u32 = 9;
    pub(crate) const QUERY_DM: u32 = 10;
}

/// Why a provider has refused a post: the high half of the value of [`command::POST_REFUSED`].
pub(crate) mod refusal {
    pub(crate) const FULL: u32 = 1;
    pub(crate) const NOT_READY: u32 = 2;
    pub(crate) const TOO_MUCH_DATA: u32 = 3;
    pub(crate) const MALFORMED: u32 = 4;
}

macro_rules! layouts {
    ($($(#[$doc:meta])* struct $name:ident { $($field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
        #[repr(C)]
        pub(crate) struct $name {
            $(pub(crate) $field: $type,)*
        }
    )*};
}

layouts! {
    /// The arguments for `mmap` that reach a ring.
    struct MapInfo {
        offset: u64,
        size: u32,
        reserved: u32,
    }

    struct ContextRequest {
        magic: u32,
        version: u32,
    }

    /// The versions that the module has. It is written even if the request is then refused.
    struct ContextResponse {
        oldest: u32,
        newest: u32,
    }

    /// The driver's part of the answer to an extended device query.
    struct ClockResponse {
        ticks: u64,
        source: u32,
        reserved: u32,
    }

    /// `address` and `length` are of the text that the command reads or writes.
    struct ControlRequest {
        command: u32,
        length: u32,
        address: u64,
        value: u64,
    }

    /// `length` is that of the whole text. `abandoned` counts PDs, MRs, CQs, SRQs and QPs.
    struct ControlResponse {
        reports: u64,
        length: u32,
        abandoned: [u32; 5],
    }

    /// The text of [`command::QUERY_CONTEXT`]. `version` is that of the extension, or zero. The
    /// rest is for a provider to add to a device query, since one that does not ask cannot use it.
    struct ContextInfo {
        version: u32,
        device_flags: u32,
        xrc_odp_caps: u32,
        max_dm_size: u32,
    }

    /// The text of [`command::QUERY_DM`].
    struct DmInfo {
        map: MapInfo,
        length: u64,
    }

    struct CreateCqRequest {
        flags: u32,
        reserved: u32,
    }

    struct CreateQpRequest {
        flags: u32,
        reserved: u32,
    }

    struct CreateAhResponse {
        number: u32,
        reserved: u32,
    }

    struct CreateQpResponse {
        receive: MapInfo,
        send: MapInfo,
    }

    struct CreateSrqResponse {
        ring: MapInfo,
        number: u32,
        reserved: u32,
    }

    struct ModifySrqRequest {
        map_info_address: u64,
    }

    /// The start of a send entry. `arguments` holds one of the structures that follow.
    struct SendHead {
        id: u64,
        srq_number: u32,
        opcode: u32,
        flags: u32,
        extra: u32,
        arguments: [u64; 4],
    }

    struct RdmaArguments {
        address: u64,
        key: u32,
        reserved: u32,
    }

    struct AtomicArguments {
        address: u64,
        compare_add: u64,
        swap: u64,
        key: u32,
        reserved: u32,
    }

    struct FlushArguments {
        address: u64,
        reserved: u32,
        key: u32,
        placement: u8,
        level: u8,
        padding: [u8; 6],
    }

    struct DatagramArguments {
        qp: u32,
        qkey: u32,
        reserved: u32,
        ah: u32,
    }

    struct BindArguments {
        address: u64,
        length: u64,
        region_key: u32,
        window_key: u32,
        new_key: u32,
        access: u32,
    }

    struct DataInfo {
        length: u32,
        reserved: [u32; 2],
        sge_count: u32,
        more_reserved: [u32; 2],
    }

    struct Sge {
        address: u64,
        length: u32,
        key: u32,
    }

    /// `struct ib_uverbs_wc`.
    struct Cqe {
        id: u64,
        status: u32,
        opcode: u32,
        vendor_error: u32,
        length: u32,
        extra: u32,
        qp: u32,
        source_qp: u32,
        flags: u32,
        pkey_index: u16,
        source_lid: u16,
        service_level: u8,
        path_bits: u8,
        port: u8,
        marks: u8,
    }

    struct Stamps {
        ticks: u64,
        wallclock_ns: u64,
    }
}

const _: () = assert!(size_of::<Cqe>() == 48 && size_of::<DataInfo>() == 24);
