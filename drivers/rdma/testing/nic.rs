// SPDX-License-Identifier: GPL-2.0

//! Two Ethernet devices on one cable, with a PTP clock and receive stamps.

use crate::bindings::{self, kernel_hwtstamp_config, net_device, ptp_clock_info, timespec64};
use core::ptr;
use kernel::error::{from_err_ptr, to_result};
use kernel::prelude::*;
use kernel::sync::atomic::{Acquire, Atomic, Release};
use kernel::types::Opaque;

const NS_PER_S: i64 = 1_000_000_000;

/// What a port stamps: an `HWTSTAMP_TX_*` and an `HWTSTAMP_FILTER_*`.
#[derive(Clone, Copy, Default)]
#[allow(missing_docs)]
pub struct Filters {
    pub sent: u32,
    pub received: u32,
}

impl Filters {
    /// Whether every received packet is stamped.
    #[inline]
    pub fn takes_all(self) -> bool {
        self.received == bindings::HWTSTAMP_FILTER_ALL
    }
}

/// What comes with a received packet.
pub enum Stamp {
    /// Nothing.
    None,
    /// A time.
    Direct(u64),
    /// Something for [`Nic::resolve`] to turn into a time. It must not be zero.
    Deferred(u64),
}

/// How a [`NicPair`] behaves. Its ports are 0 and 1, and only `set_filters` may sleep.
pub trait Nic: Send + Sync + 'static {
    /// The names of the ports' netdevs.
    const NAMES: [&'static CStr; 2];

    /// The PTP clock, in nanoseconds.
    fn time(&self) -> u64;

    /// Steps that clock.
    fn step(&self, ns: i64);

    /// What `port` stamps.
    fn filters(&self, port: usize) -> Filters;

    /// Changes that.
    fn set_filters(&self, port: usize, filters: Filters);

    /// `port` is receiving a packet.
    fn stamp(&self, port: usize) -> Stamp;

    /// The time of a deferred stamp.
    fn resolve(&self, token: u64) -> u64;
}

#[repr(C)]
struct Shared<N> {
    clock_info: Opaque<ptp_clock_info>,
    netdev_ops: bindings::net_device_ops,
    ethtool_ops: bindings::ethtool_ops,
    /// Each is null, or valid until a grace period after it becomes null.
    ports: [Atomic<*mut net_device>; 2],
    clock_index: Atomic<i32>,
    nic: N,
}

/// Keeps the devices and their clock registered.
///
/// # Invariants
///
/// `clock` and the ports are each null, or registered and owned by this. They point to `shared`.
pub struct NicPair<N> {
    shared: Pin<KBox<Shared<N>>>,
    clock: *mut bindings::ptp_clock,
}

// SAFETY: The devices and the clock may be unregistered from any thread.
unsafe impl<N: Nic> Send for NicPair<N> {}
// SAFETY: `&self` gives access to nothing.
unsafe impl<N: Nic> Sync for NicPair<N> {}

impl<N: Nic> NicPair<N> {
    /// Registers them in the first namespace.
    pub fn new(module: &'static ThisModule, nic: N) -> Result<Self> {
        let shared = Shared {
            clock_info: Opaque::new(ptp_clock_info {
                owner: module.as_ptr().cast(),
                gettime64: Some(Self::get_time),
                settime64: Some(Self::set_time),
                adjtime: Some(Self::adjust_time),
                adjfine: Some(Self::adjust_rate),
                ..Default::default()
            }),
            netdev_ops: bindings::net_device_ops {
                ndo_start_xmit: Some(Self::transmit),
                ndo_hwtstamp_get: Some(Self::get_filters),
                ndo_hwtstamp_set: Some(Self::set_filters),
                ndo_get_tstamp: Some(Self::resolve),
                ..Default::default()
            },
            ethtool_ops: bindings::ethtool_ops {
                get_ts_info: Some(Self::describe),
                ..Default::default()
            },
            ports: [const { Atomic::new(ptr::null_mut()) }; 2],
            clock_index: Atomic::new(-1),
            nic,
        };
        let mut this = Self {
            shared: KBox::pin(shared, GFP_KERNEL)?,
            clock: ptr::null_mut(),
        };
        let shared = &*this.shared;
        // SAFETY: `shared` is pinned, and `drop` unregisters all that points to it.
        unsafe {
            let clock = bindings::ptp_clock_register(shared.clock_info.get(), ptr::null_mut());
            this.clock = from_err_ptr(clock)?;
            (shared.clock_index).store(bindings::ptp_clock_index(clock), Release);
            for (number, (port, name)) in shared.ports.iter().zip(N::NAMES).enumerate() {
                let netdev = bindings::shim_alloc_port(
                    name.as_char_ptr(),
                    &shared.netdev_ops,
                    &shared.ethtool_ops,
                    ptr::from_ref(shared).cast(),
                    number,
                );
                to_result(bindings::register_netdev(from_err_ptr(netdev)?))
                    .inspect_err(|_| bindings::free_netdev(netdev))?;
                port.store(netdev, Release);
            }
        }
        Ok(this)
    }

    /// # Safety
    ///
    /// `netdev` must be a port of a `NicPair<N>`, in a call from the stack.
    unsafe fn port<'a>(netdev: *mut net_device) -> (&'a Shared<N>, usize) {
        let mut number = 0;
        // SAFETY: The port is registered, so what it points to is alive.
        let shared = unsafe { &*bindings::shim_port_owner(netdev, &mut number).cast() };
        (shared, number)
    }

    /// # Safety
    ///
    /// `info` must be that of a `NicPair<N>`, in a call from the PTP core.
    unsafe fn nic<'a>(info: *mut ptp_clock_info) -> &'a N {
        // SAFETY: It is the first field of a `Shared` whose clock is registered.
        unsafe { &(*info.cast::<Shared<N>>()).nic }
    }
}

/// Declares functions for the stack and the PTP core to call, with valid pointers, while the port
/// or the clock that they belong to is registered.
macro_rules! operations {
    ($(fn $name:ident($($argument:tt)*) -> $result:ty $body:block)*) => {
        impl<N: Nic> NicPair<N> {$(
            /// # Safety
            ///
            /// See `operations!`.
            unsafe extern "C" fn $name($($argument)*) -> $result $body
        )*}
    };
}

operations! {
    fn transmit(skb: *mut bindings::sk_buff, netdev: *mut net_device) -> bindings::netdev_tx_t {
        // SAFETY: By the stack's contract. It holds off grace periods, and gives up the buffer.
        unsafe {
            let (shared, port) = Self::port(netdev);
            let other = usize::from(port == 0);
            let (stamp, deferred) = match shared.nic.stamp(other) {
                Stamp::None => (0, false),
                Stamp::Direct(time) => (time, false),
                Stamp::Deferred(token) => (token, true),
            };
            bindings::shim_port_receive(shared.ports[other].load(Acquire), skb, stamp, deferred);
        }
        bindings::NETDEV_TX_OK
    }

    fn resolve(netdev: *mut net_device, stamps: *const bindings::skb_shared_hwtstamps, _: bool) -> i64 {
        // SAFETY: By the stack's contract. The union holds what `transmit` put there.
        unsafe { Self::port(netdev).0.nic.resolve((*stamps).__bindgen_anon_1.hwtstamp as u64) as i64 }
    }

    fn get_filters(netdev: *mut net_device, config: *mut kernel_hwtstamp_config) -> c_int {
        // SAFETY: By the stack's contract.
        let ((shared, port), config) = unsafe { (Self::port(netdev), &mut *config) };
        let Filters { sent, received } = shared.nic.filters(port);
        (config.tx_type, config.rx_filter) = (sent as c_int, received as c_int);
        0
    }

    fn set_filters(netdev: *mut net_device, config: *mut kernel_hwtstamp_config, _: *mut bindings::netlink_ext_ack) -> c_int {
        // SAFETY: By the stack's contract.
        let ((shared, port), config) = unsafe { (Self::port(netdev), &*config) };
        shared.nic.set_filters(port, Filters { sent: config.tx_type as u32, received: config.rx_filter as u32 });
        0
    }

    fn describe(netdev: *mut net_device, info: *mut bindings::kernel_ethtool_ts_info) -> c_int {
        use bindings::*;
        // SAFETY: By the stack's contract.
        let ((shared, _), info) = unsafe { (Self::port(netdev), &mut *info) };
        info.so_timestamping = SOF_TIMESTAMPING_RX_HARDWARE | SOF_TIMESTAMPING_RAW_HARDWARE;
        info.phc_index = shared.clock_index.load(Acquire);
        info.tx_types = (1 << HWTSTAMP_TX_OFF) | (1 << HWTSTAMP_TX_ON);
        info.rx_filters = (1 << HWTSTAMP_FILTER_NONE) | (1 << HWTSTAMP_FILTER_ALL) | (1 << HWTSTAMP_FILTER_PTP_V2_EVENT);
        0
    }

    fn get_time(info: *mut ptp_clock_info, out: *mut timespec64) -> c_int {
        // SAFETY: By the PTP core's contract.
        unsafe {
            let ns = Self::nic(info).time() as i64;
            ((*out).tv_sec, (*out).tv_nsec) = (ns / NS_PER_S, (ns % NS_PER_S) as c_long);
        }
        0
    }

    fn set_time(info: *mut ptp_clock_info, time: *const timespec64) -> c_int {
        // SAFETY: By the PTP core's contract.
        let (nic, time) = unsafe { (Self::nic(info), &*time) };
        let ns = time.tv_sec.wrapping_mul(NS_PER_S).wrapping_add(time.tv_nsec as i64);
        nic.step(ns.wrapping_sub(nic.time() as i64));
        0
    }

    fn adjust_time(info: *mut ptp_clock_info, ns: i64) -> c_int {
        // SAFETY: By the PTP core's contract.
        unsafe { Self::nic(info) }.step(ns);
        0
    }

    fn adjust_rate(_info: *mut ptp_clock_info, _: c_long) -> c_int {
        EOPNOTSUPP.to_errno()
    }
}

impl<N> Drop for NicPair<N> {
    fn drop(&mut self) {
        let ports = (self.shared.ports.each_ref()).map(|port| port.xchg(ptr::null_mut(), Release));
        // SAFETY: By the invariants. Unregistering a device waits for a grace period.
        unsafe {
            for netdev in ports.into_iter().filter(|netdev| !netdev.is_null()) {
                bindings::unregister_netdev(netdev);
                bindings::free_netdev(netdev);
            }
            if !self.clock.is_null() {
                bindings::ptp_clock_unregister(self.clock);
            }
        }
    }
}
