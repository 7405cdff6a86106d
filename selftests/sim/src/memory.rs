// SPDX-License-Identifier: GPL-2.0

//! Registered memory, whose pages may be absent.

use roce::{Access, Instant, Key};

/// The size of a machine's memory, which starts at address zero.
pub const MEMORY: u32 = 96 << 10;
/// The key to all of it.
pub const KEY: Key = Key(0x1234);
pub const ALL_RIGHTS: Access = Access(!0);

/// The SRQs that an XRC receive QP starts with. They have one queue of receives between them.
pub const SRQS: [u32; 3] = [0x80_0001, 0xff_ffff, 2];

/// A key to all of memory that is valid only through one of those.
pub fn key_of(srq: u32) -> Key {
    Key::new(srq, 0x77)
}

/// A key to all of memory.
pub struct Region {
    pub key: Key,
    pub rights: Access,
    /// The one SRQ through which it is valid, if there is one.
    pub srq: Option<u32>,
}

impl Region {
    pub fn new(key: Key, rights: Access) -> Self {
        Self {
            key,
            rights,
            srq: None,
        }
    }
}

/// One thing that the peer caused. Stores are by the byte, so that packet sizes do not show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Stored { address: u32, byte: u8 },
    Atomic { address: u32 },
    Invalidated(Key),
    Received,
}

impl Effect {
    pub fn stores(address: u64, data: &[u8]) -> impl Iterator<Item = Self> + '_ {
        (data.iter().zip(address as u32..)).map(|(&byte, address)| Self::Stored { address, byte })
    }
}

#[derive(Default)]
pub struct Pager {
    /// The chance that an access finds its page absent.
    pub absence: f32,
    /// When the page that is being fetched will be in. Until then every access fails.
    pub fetching: Option<Instant>,
    pub(crate) wanted: bool,
    /// Accesses that cannot fail, so that the packet that waited for a page gets through.
    pub(crate) grace: u32,
}
