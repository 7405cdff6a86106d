// SPDX-License-Identifier: GPL-2.0

//! References to network devices. A method serves any context unless it takes the RTNL.

use super::namespace::Namespace;
use super::rtnl::Rtnl;
use crate::bindings::{self, net_device, netdev_nested_priv};
use core::marker::PhantomData;
use core::mem::ManuallyDrop;
use core::ptr::{self, NonNull};
use kernel::fmt;
use kernel::prelude::*;
use kernel::sync::rcu;

/// A copy of a device's name, which ends at the first NUL.
#[derive(Clone, Copy)]
pub struct Name<const N: usize>(pub [u8; N]);

impl<const N: usize> fmt::Display for Name<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(CStr::from_bytes_until_nul(&self.0).unwrap_or(c"?"), f)
    }
}

/// The `ARPHRD_` type of a network device.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LinkLayer {
    /// Ethernet, real or virtual.
    Ethernet,
    /// That of `lo`.
    Loopback,
    /// None: it carries bare IP packets, as TUN and WireGuard do.
    None,
    /// Any other.
    Other,
}

/// The state of a network device at one moment.
#[derive(Clone, Copy)]
pub struct NetDevInfo {
    /// Its name.
    pub name: Name<16>,
    /// Its index in its namespace.
    pub ifindex: i32,
    /// Its MTU, in bytes.
    pub mtu: u32,
    /// Whether it is up and has a carrier.
    pub is_active: bool,
    /// What its link layer is.
    pub link_layer: LinkLayer,
    /// The modified EUI-64 of its Ethernet address, unless that is all zeros.
    pub eui64: Option<[u8; 8]>,
}

/// Reads a field that others may be writing, as `READ_ONCE` does.
macro_rules! read_once {
    ($netdev:expr, $field:ident) => {{
        let netdev: NetDevRef<'_> = $netdev;
        // SAFETY: A `NetDevRef` points to a valid device.
        let field = unsafe { &raw const (*netdev.as_raw()).$field };
        // SAFETY: The field is valid, and a race can only give a stale value.
        unsafe { field.read_volatile() }
    }};
}

/// A borrowed `net_device`, for paths that cannot afford to count references.
///
/// # Invariants
///
/// The device is valid for `'a`.
#[derive(Clone, Copy)]
pub(super) struct NetDevRef<'a>(*mut net_device, PhantomData<&'a ()>);

impl<'a> NetDevRef<'a> {
    /// # Safety
    ///
    /// `raw` must be a valid device for `'a`.
    #[inline]
    pub(super) unsafe fn from_raw(raw: *mut net_device) -> Self {
        Self(raw, PhantomData)
    }

    #[inline]
    pub(super) fn as_raw(self) -> *mut net_device {
        self.0
    }

    #[inline]
    pub(super) fn ifindex(self) -> i32 {
        read_once!(self, ifindex)
    }

    /// Whether `tx-udp-segmentation` is on.
    #[inline]
    pub(super) fn segments_udp(self) -> bool {
        read_once!(self, features) & (1 << bindings::NETIF_F_GSO_UDP_L4_BIT) != 0
    }

    #[inline]
    fn is_vlan(self) -> bool {
        // SAFETY: The device is valid.
        unsafe { bindings::shim_is_vlan_dev(self.0) }
    }

    fn vlan_id(self) -> Option<u16> {
        // SAFETY: The device is valid, and the closure runs only if it is a VLAN.
        let id = || unsafe { bindings::shim_vlan_dev_vlan_id(self.0) };
        self.is_vlan().then(id)
    }

    /// The index of its VRF, which is its own if it is one, or zero.
    pub(super) fn vrf(self) -> i32 {
        let _rcu = rcu::read_lock();
        // SAFETY: The device is valid, and the RCU read lock is held.
        unsafe { bindings::shim_l3mdev_master_ifindex_rcu(self.0) }
    }

    /// Whether `ip link add` cannot make it, or knows it as one of these `kinds`.
    pub(super) fn is_physical_or_one_of(self, kinds: &[&CStr]) -> bool {
        let ops = read_once!(self, rtnl_link_ops);
        if ops.is_null() {
            return true;
        }
        // SAFETY: A device's link operations outlive it, and their kind never changes.
        let own = unsafe { (*ops).kind };
        // SAFETY: Both are strings, and the device's is in the module that has the operations.
        let is_own = |kind: &&CStr| unsafe { bindings::strcmp(own, kind.as_char_ptr()) } == 0;
        kinds.iter().any(is_own)
    }

    /// The device under a VLAN, or this one if it is not a VLAN.
    pub(super) fn real(self) -> Self {
        if !self.is_vlan() {
            return self;
        }
        // SAFETY: The device is a valid VLAN.
        let real = unsafe { bindings::shim_vlan_dev_real_dev(self.0) };
        // INVARIANT: A VLAN holds a reference to the device under it until it is freed.
        Self(real, PhantomData)
    }

    /// The device's namespace, which stays allocated while the guard is held.
    fn net(self, _: &rcu::Guard) -> *mut bindings::net {
        // SAFETY: The device is valid, and the RCU read lock is held.
        unsafe { bindings::shim_dev_net_rcu(self.0) }
    }

    /// Calls `visit` for each device under this one, at any depth, until it returns true.
    pub(super) fn walk_lower<F: FnMut(NetDevRef<'_>) -> bool>(self, _: &rcu::Guard, mut visit: F) {
        /// # Safety
        ///
        /// `lower` must be a valid device, and `context` must lead to an `F` that is not in use.
        unsafe extern "C" fn step<F: FnMut(NetDevRef<'_>) -> bool>(
            lower: *mut net_device,
            context: *mut netdev_nested_priv,
        ) -> c_int {
            // SAFETY: `walk_lower` keeps the context on its stack during the walk.
            let data = unsafe { (*context).data };
            // SAFETY: `walk_lower` put its closure there, and does not touch it during the walk.
            let visit = unsafe { &mut *data.cast::<F>() };
            visit(NetDevRef(lower, PhantomData)).into()
        }

        let mut context = netdev_nested_priv {
            flags: 0,
            data: ptr::from_mut(&mut visit).cast(),
        };
        // SAFETY: The device is valid, the RCU read lock is held, and `context` suits `step`.
        unsafe { bindings::netdev_walk_all_lower_dev_rcu(self.0, Some(step::<F>), &mut context) };
    }

    pub(super) fn ops(self) -> &'a bindings::net_device_ops {
        let ops = read_once!(self, netdev_ops);
        // SAFETY: Every device has operations, which are constant and outlive it.
        unsafe { &*ops }
    }

    fn ethernet_address(self) -> Option<[u8; 6]> {
        if u32::from(read_once!(self, addr_len)) != bindings::ETH_ALEN {
            return None;
        }
        let address = read_once!(self, dev_addr);
        // SAFETY: `dev_addr` has `addr_len` bytes. A race with a change can only garble the copy.
        Some(unsafe { address.cast::<[u8; 6]>().read_volatile() })
    }
}

/// A counted reference to a `net_device`. The device cannot finish unregistering while this lives,
/// so its holder must listen for [`NetDevEvent::Unregister`](super::NetDevEvent::Unregister).
///
/// # Invariants
///
/// This owns one count of the device.
///
/// # Examples
///
/// ```
/// use kext::net::NetDev;
///
/// fn describe(netdev: &NetDev) {
///     let (name, real) = (netdev.info().name, netdev.real().info().name);
///     match netdev.vlan_id() {
///         Some(id) => pr_info!("{name} is in VLAN {id} on {real}\n"),
///         None => pr_info!("{name} is in no VLAN\n"),
///     }
/// }
/// ```
#[derive(PartialEq, Eq)]
pub struct NetDev(NonNull<net_device>);

// SAFETY: `dev_put` may be called from any thread.
unsafe impl Send for NetDev {}
// SAFETY: `&self` reads only the fields that the stack lets anyone read, or takes the RTNL.
unsafe impl Sync for NetDev {}

impl NetDev {
    /// Takes a new reference to a device.
    ///
    /// # Safety
    ///
    /// `raw` must be a valid device that is kept so by a reference, the RTNL or RCU.
    pub unsafe fn hold(raw: *mut net_device) -> Self {
        // SAFETY: The caller keeps the device valid.
        unsafe { bindings::shim_dev_hold(raw) };
        // SAFETY: A valid device is not null.
        Self(unsafe { NonNull::new_unchecked(raw) })
    }

    /// The `net_device`, which is valid while this lives.
    #[inline]
    pub fn as_raw(&self) -> *mut net_device {
        self.0.as_ptr()
    }

    /// Gives the reference to C.
    pub fn into_raw(self) -> *mut net_device {
        ManuallyDrop::new(self).as_raw()
    }

    /// The address in both ends of a frame from it to itself, unless it carries bare IP packets.
    pub(super) fn mac_header(&self) -> Option<[u8; 6]> {
        let has_header = self.info().link_layer != LinkLayer::None;
        has_header.then(|| self.borrow().ethernet_address().unwrap_or_default())
    }

    fn borrow(&self) -> NetDevRef<'_> {
        // INVARIANT: The count keeps the device valid while `self` is borrowed.
        NetDevRef(self.as_raw(), PhantomData)
    }

    /// The device under a VLAN, or this one if it is not a VLAN.
    pub fn real(&self) -> Self {
        // SAFETY: The result is this device, or one that this device holds a reference to.
        unsafe { Self::hold(self.borrow().real().as_raw()) }
    }

    /// Its VLAN id, or else that of the first device under it. This is the VLAN that
    /// `rdma_read_gid_l2_fields` gives for its addresses.
    pub fn vlan_id(&self) -> Option<u16> {
        let mut id = self.borrow().vlan_id();
        if id.is_none() {
            self.borrow().walk_lower(&rcu::read_lock(), |lower| {
                id = lower.vlan_id();
                true
            });
        }
        id
    }

    /// Its index in its namespace.
    #[inline]
    pub fn ifindex(&self) -> i32 {
        self.borrow().ifindex()
    }

    /// The index of its VRF, which is its own if it is one, or zero.
    pub fn vrf(&self) -> i32 {
        self.borrow().vrf()
    }

    /// Its present state.
    pub fn info(&self) -> NetDevInfo {
        let netdev = self.borrow();
        let address = netdev.ethernet_address();
        // SAFETY: The device is valid, and this function reads its flags without a lock.
        let flags = unsafe { bindings::netif_get_flags(self.as_raw()) };
        NetDevInfo {
            name: Name(read_once!(netdev, name)),
            ifindex: netdev.ifindex(),
            mtu: read_once!(netdev, mtu),
            is_active: flags & bindings::IFF_LOWER_UP != 0,
            link_layer: match u32::from(read_once!(netdev, type_)) {
                bindings::ARPHRD_ETHER => LinkLayer::Ethernet,
                bindings::ARPHRD_LOOPBACK => LinkLayer::Loopback,
                bindings::ARPHRD_NONE => LinkLayer::None,
                _ => LinkLayer::Other,
            },
            eui64: address
                .filter(|address| *address != [0; 6])
                .map(|[a, b, c, d, e, f]| [a ^ 2, b, c, 0xff, 0xfe, d, e, f]),
        }
    }

    /// Its namespace, unless that has started to exit.
    pub fn namespace(&self) -> Option<Namespace> {
        let rcu = rcu::read_lock();
        // SAFETY: The RCU read lock keeps the namespace allocated.
        unsafe { Namespace::try_get(self.borrow().net(&rcu)) }
    }

    /// Whether it is in the same namespace as `other`.
    pub fn shares_namespace(&self, other: &Self) -> bool {
        let rcu = rcu::read_lock();
        self.borrow().net(&rcu) == other.borrow().net(&rcu)
    }

    pub(super) fn is_registered(&self, _: &Rtnl) -> bool {
        u32::from(read_once!(self.borrow(), reg_state)) == bindings::NETREG_REGISTERED
    }

    /// Whether it is registered in `namespace`. If so, its `NETDEV_UNREGISTER` event there is still
    /// to come. Takes the RTNL.
    pub fn is_in(&self, namespace: &Namespace) -> bool {
        let rtnl = Rtnl::lock();
        self.is_registered(&rtnl) && self.borrow().net(&rcu::read_lock()) == namespace.as_raw()
    }

    /// Whether it can say how fast it is. A stacked device asks the one under it. Takes the RTNL.
    pub fn has_speed(&self) -> bool {
        let ops = read_once!(self.borrow(), ethtool_ops);
        // SAFETY: `alloc_netdev_mqs` gives every device ethtool operations, which outlive it.
        if unsafe { (*ops).get_link_ksettings }.is_none() {
            return false;
        }
        let rtnl = Rtnl::lock();
        if !self.is_registered(&rtnl) {
            return false;
        }
        let mut settings = bindings::ethtool_link_ksettings::default();
        // SAFETY: The device is registered, and the RTNL is held.
        unsafe { bindings::__ethtool_get_link_ksettings(self.as_raw(), &mut settings) == 0 }
    }
}

impl Clone for NetDev {
    fn clone(&self) -> Self {
        // SAFETY: `self` holds a reference to the device.
        unsafe { Self::hold(self.as_raw()) }
    }
}

impl Drop for NetDev {
    fn drop(&mut self) {
        // SAFETY: This owns a count.
        unsafe { bindings::shim_dev_put(self.as_raw()) };
    }
}
