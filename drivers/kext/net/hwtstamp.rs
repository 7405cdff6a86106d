// SPDX-License-Identifier: GPL-2.0

//! The timestamp that a NIC gives a received packet. It is read in the receive softirq.

use super::netdev::NetDevRef;
use super::skb::SkBuff;
use crate::bindings;

/// The stamp that a packet came with, if any.
#[derive(Clone, Copy, Default)]
pub struct NicStamp {
    /// A reading of the NIC's clock, or zero.
    ns: u64,
    ifindex: i32,
}

impl NicStamp {
    /// Reads the stamp of `skb`, which came in by `netdev`.
    #[inline]
    pub(super) fn read(skb: &SkBuff, netdev: NetDevRef<'_>) -> Self {
        // SAFETY: The stamps are valid while `skb` is.
        let stamps = unsafe { skb.hwtstamps().read() };
        // SAFETY: Both members of the union are one word.
        match unsafe { stamps.__bindgen_anon_1.hwtstamp } {
            0 => Self::default(),
            stamp => Self::resolve(skb, netdev.real(), stamp),
        }
    }

    fn resolve(skb: &SkBuff, nic: NetDevRef<'_>, stamp: i64) -> Self {
        // SAFETY: The shared info is valid while `skb` is, and the NIC's driver is done with it.
        let flags = u32::from(unsafe { (*skb.shinfo()).tx_flags });
        let ns = match nic.ops().ndo_get_tstamp {
            _ if flags & bindings::SKBTX_HW_TSTAMP_NETDEV == 0 => stamp,
            // The flag makes the stamp a pointer, which only the driver that set it can follow.
            // SAFETY: The buffer came in by `nic` and was not redirected there, so the pointer is
            // that driver's.
            Some(get_tstamp) if !skb.is_redirected() => unsafe {
                get_tstamp(nic.as_raw(), skb.hwtstamps(), false)
            },
            _ => 0,
        };
        Self {
            ns: ns as u64,
            ifindex: nic.ifindex(),
        }
    }

    /// Its time in nanoseconds, if the NIC with this index made it.
    #[inline]
    pub fn made_by(self, ifindex: i32) -> Option<u64> {
        (self.ns != 0 && self.ifindex == ifindex).then_some(self.ns)
    }
}
