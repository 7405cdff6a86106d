// SPDX-License-Identifier: GPL-2.0

//! The network devices of an emulated NIC. They transmit with bottom halves off, and are configured
//! under the RTNL.

use super::nic::{Filters, Nic, Stamp};
use crate::bindings::{self, kernel_hwtstamp_config, net_device};
use crate::net::SkBuff;
use core::ptr;
use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::atomic::{Acquire, Atomic, Release};
use kernel::sync::Arc;

/// What the two devices have in common.
struct Shared<N> {
    netdev_ops: bindings::net_device_ops,
    ethtool_ops: bindings::ethtool_ops,
    /// Each is null, or valid until a grace period after it becomes null.
    netdevs: [Atomic<*mut net_device>; 2],
    clock_index: i32,
    nic: Arc<N>,
}

/// The private area of a device.
struct Private<N> {
    shared: *const Shared<N>,
    port: usize,
}

/// Keeps both devices registered.
///
/// # Invariants
///
/// Each of `netdevs` is null, or is a registered device that this owns and whose private area is a
/// `Private<N>` that points here.
pub(super) struct Ports<N>(Pin<KBox<Shared<N>>>);

impl<N: Nic> Ports<N> {
    pub(super) fn register(nic: Arc<N>, clock_index: i32) -> Result<Self> {
        let shared = Shared {
            netdev_ops: bindings::net_device_ops {
                ndo_start_xmit: Some(Self::start_xmit),
                ndo_hwtstamp_get: Some(Self::hwtstamp_get),
                ndo_hwtstamp_set: Some(Self::hwtstamp_set),
                ndo_get_tstamp: Some(Self::get_tstamp),
                ..Default::default()
            },
            ethtool_ops: bindings::ethtool_ops {
                get_ts_info: Some(Self::get_ts_info),
                ..Default::default()
            },
            netdevs: [const { Atomic::new(ptr::null_mut()) }; 2],
            clock_index,
            nic,
        };
        let this = Self(KBox::pin(shared, GFP_KERNEL)?);
        for (port, (slot, name)) in this.0.netdevs.iter().zip(N::NAMES).enumerate() {
            let netdev = this.alloc_netdev(port, name)?;
            // SAFETY: The device is set up, and `drop` unregisters it before `Shared` is freed.
            let status = unsafe { bindings::register_netdev(netdev) };
            // SAFETY: The device is not registered, so nothing else knows of it.
            to_result(status).inspect_err(|_| unsafe { bindings::free_netdev(netdev) })?;
            slot.store(netdev, Release);
        }
        Ok(this)
    }

    /// Allocates an Ethernet device with a random address, no queue and no offloads.
    fn alloc_netdev(&self, port: usize, name: &CStr) -> Result<*mut net_device> {
        let (size, name) = (size_of::<Private<N>>() as c_int, name.as_char_ptr());
        let assign_type = bindings::NET_NAME_PREDICTABLE as u8;
        let setup = Some(bindings::ether_setup as unsafe extern "C" fn(_));
        // SAFETY: The name ends in a NUL, and `ether_setup` suits any new device.
        let raw = unsafe { bindings::alloc_netdev_mqs(size, name, assign_type, setup, 1, 1) };
        // SAFETY: The device is null or new, so nothing else uses it.
        let netdev = unsafe { raw.as_mut() }.ok_or(ENOMEM)?;
        netdev.netdev_ops = &self.0.netdev_ops;
        netdev.ethtool_ops = &self.0.ethtool_ops;
        netdev.max_mtu = bindings::ETH_MAX_MTU;
        // SAFETY: Both members of the union are the same bit fields.
        let flags = unsafe { &mut netdev.__bindgen_anon_1.priv_flags_fast };
        let kept = flags.priv_flags() & !(bindings::IFF_TX_SKB_SHARING as c_ulong);
        flags.set_priv_flags(kept | bindings::IFF_NO_QUEUE as c_ulong);
        flags.set_lltx(1);
        // SAFETY: The device is valid, and `ether_setup` gave it an Ethernet address length.
        unsafe { bindings::shim_eth_hw_addr_random(raw) };

        // SAFETY: The device is valid.
        let private = unsafe { bindings::shim_netdev_priv(raw) }.cast::<Private<N>>();
        let shared = ptr::from_ref::<Shared<N>>(&self.0);
        // SAFETY: The private area was allocated with this size, and is aligned to a cache line.
        unsafe { private.write(Private { shared, port }) };
        Ok(raw)
    }

    /// # Safety
    ///
    /// `netdev` must be one of a `Ports<N>`, and must not finish unregistering during `'a`.
    unsafe fn port<'a>(netdev: *mut net_device) -> (&'a Shared<N>, usize) {
        // SAFETY: The caller keeps the device valid.
        let private = unsafe { bindings::shim_netdev_priv(netdev) }.cast::<Private<N>>();
        // SAFETY: `alloc_netdev` wrote a `Private<N>` there, and nothing changes it.
        let private = unsafe { private.read() };
        // SAFETY: `Shared` is freed only after its devices are unregistered.
        (unsafe { &*private.shared }, private.port)
    }

    /// # Safety
    ///
    /// Only the stack may call this, for a device of a `Ports<N>`.
    unsafe extern "C" fn start_xmit(
        skb: *mut bindings::sk_buff,
        netdev: *mut net_device,
    ) -> bindings::netdev_tx_t {
        // SAFETY: The stack gives up the buffer. Only pktgen shares one, and not with a device that
        // lacks `IFF_TX_SKB_SHARING`.
        let skb = unsafe { SkBuff::from_raw(skb) };
        // SAFETY: The stack transmits under RCU, which unregistering waits for.
        let (shared, port) = unsafe { Self::port(netdev) };
        let peer = usize::from(port == 0);
        let stamp = shared.nic.stamp(peer);
        // SAFETY: The peer is null or valid for a grace period, and the stack holds one off.
        unsafe { forward(skb, shared.netdevs[peer].load(Acquire), stamp) };
        bindings::NETDEV_TX_OK
    }

    /// # Safety
    ///
    /// Only a receiver may call this, for a buffer that came in by this device of a `Ports<N>`.
    unsafe extern "C" fn get_tstamp(
        netdev: *mut net_device,
        stamps: *const bindings::skb_shared_hwtstamps,
        _cycles: bool,
    ) -> i64 {
        // SAFETY: A receiver finds the device under RCU, which unregistering waits for.
        let (shared, _) = unsafe { Self::port(netdev) };
        // SAFETY: The stamps are those of a live buffer, and hold the token that `forward` wrote.
        let token = unsafe { stamps.cast::<i64>().read() };
        shared.nic.resolve(token as u64) as i64
    }

    /// # Safety
    ///
    /// Only the stack may call this, for a device of a `Ports<N>`.
    unsafe extern "C" fn hwtstamp_get(
        netdev: *mut net_device,
        config: *mut kernel_hwtstamp_config,
    ) -> c_int {
        // SAFETY: The caller holds the RTNL, which keeps the device registered.
        let (shared, port) = unsafe { Self::port(netdev) };
        // SAFETY: The stack passes a configuration of its own for this call to fill in.
        let config = unsafe { &mut *config };
        let Filters { sent, received } = shared.nic.filters(port);
        (config.tx_type, config.rx_filter) = (sent as c_int, received as c_int);
        0
    }

    /// # Safety
    ///
    /// Only the stack may call this, for a device of a `Ports<N>`.
    unsafe extern "C" fn hwtstamp_set(
        netdev: *mut net_device,
        config: *mut kernel_hwtstamp_config,
        _: *mut bindings::netlink_ext_ack,
    ) -> c_int {
        // SAFETY: The caller holds the RTNL, which keeps the device registered.
        let (shared, port) = unsafe { Self::port(netdev) };
        // SAFETY: The stack passes a configuration that it does not touch during the call.
        let config = unsafe { &*config };
        let (sent, received) = (config.tx_type as u32, config.rx_filter as u32);
        shared.nic.set_filters(port, Filters { sent, received });
        0
    }

    /// # Safety
    ///
    /// Only ethtool may call this, for a device of a `Ports<N>`.
    unsafe extern "C" fn get_ts_info(
        netdev: *mut net_device,
        info: *mut bindings::kernel_ethtool_ts_info,
    ) -> c_int {
        // SAFETY: The caller holds the RTNL, which keeps the device registered.
        let (shared, _) = unsafe { Self::port(netdev) };
        // SAFETY: Ethtool passes a structure of its own for this call to fill in.
        let info = unsafe { &mut *info };
        info.so_timestamping =
            bindings::SOF_TIMESTAMPING_RX_HARDWARE | bindings::SOF_TIMESTAMPING_RAW_HARDWARE;
        info.phc_index = shared.clock_index;
        info.tx_types = (1 << bindings::HWTSTAMP_TX_OFF) | (1 << bindings::HWTSTAMP_TX_ON);
        info.rx_filters = (1 << bindings::HWTSTAMP_FILTER_NONE)
            | (1 << bindings::HWTSTAMP_FILTER_ALL)
            | (1 << bindings::HWTSTAMP_FILTER_PTP_V2_EVENT);
        0
    }
}

impl<N> Drop for Ports<N> {
    fn drop(&mut self) {
        // Both are withdrawn first, so that neither forwards to one that has been freed.
        let slots = self.0.netdevs.each_ref();
        let netdevs = slots.map(|slot| slot.xchg(ptr::null_mut(), Release));
        for netdev in netdevs.into_iter().filter(|netdev| !netdev.is_null()) {
            // SAFETY: The device is registered, and this owns it.
            unsafe { bindings::unregister_netdev(netdev) };
            // SAFETY: Unregistering waited for a grace period, and for every reference.
            unsafe { bindings::free_netdev(netdev) };
        }
    }
}

/// Makes a transmitted buffer arrive at `peer` with `stamp`, or drops it if there is no peer.
///
/// # Safety
///
/// `peer` must be null or a valid device.
#[inline]
unsafe fn forward(skb: SkBuff, peer: *mut net_device, stamp: Stamp) {
    // The stamp goes in the shared info, where a clone would see it.
    // SAFETY: The buffer is valid and has no other user, and these flags do not let the call sleep.
    let unclone = || unsafe { bindings::shim_skb_unclone(skb.as_raw(), bindings::SHIM_GFP_SKB) };
    if peer.is_null() || unclone() != 0 {
        return skb.discard();
    }
    let raw = skb.into_raw();
    // SAFETY: The device is valid, and the buffer is given up. It is freed if the call fails.
    if unsafe { bindings::__dev_forward_skb(peer, raw) } != 0 {
        return;
    }
    // SAFETY: The call succeeded, so it has handed the buffer back.
    let skb = unsafe { SkBuff::from_raw(raw) };
    let (value, flags) = match stamp {
        Stamp::None => (0, 0),
        Stamp::Direct(time) => (time, 0),
        Stamp::Deferred(token) => (token, bindings::SKBTX_HW_TSTAMP_NETDEV as u8),
    };
    // SAFETY: The buffer has no clones, so nothing else reads its stamps.
    unsafe { skb.hwtstamps().cast::<u64>().write(value) };
    // SAFETY: The buffer has no clones, so nothing else reads its flags.
    unsafe { (*skb.shinfo()).tx_flags |= flags };
    // SAFETY: `__dev_forward_skb` made the buffer one that `peer` has received, and it is given up.
    unsafe { bindings::netif_rx(skb.into_raw()) };
}
