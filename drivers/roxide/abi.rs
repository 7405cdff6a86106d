// SPDX-License-Identifier: GPL-2.0

//! The user ABI, which is that of `<rdma/rdma_user_rxe.h>`. Only the fields in use are named.

use kernel::prelude::*;
use zerocopy_derive::Immutable;

pub(crate) const VERSION: u32 = 2;

/// Where things are in a ring's mapping.
pub(crate) mod ring {
    pub(crate) const LOG2_ENTRY_SIZE: usize = 0;
    pub(crate) const INDEX_MASK: usize = 4;
    pub(crate) const PRODUCER: usize = 128;
    pub(crate) const CONSUMER: usize = 256;
    pub(crate) const ENTRIES: usize = 384;
}

/// Where the [`DataInfo`] of a send entry and of a receive entry is. SGEs or inline data follow it.
pub(crate) const SEND_DATA_INFO: usize = 184;
pub(crate) const RECEIVE_DATA_INFO: usize = 16;

/// `IBV_WC_WITH_INV`.
pub(crate) const CQE_WITH_INVALIDATE: u32 = 1 << 3;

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
        reserved: u32,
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
        padding: u8,
    }
}

static_assert!(size_of::<Cqe>() == 48);
static_assert!(size_of::<DataInfo>() == 24);
