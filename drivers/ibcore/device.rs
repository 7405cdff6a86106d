// SPDX-License-Identifier: GPL-2.0

//! Allocating a device, and registering it with ib_core. All of it sleeps.

use crate::device_ref::DeviceRef;
use crate::ops::{self, Definition, DeviceData, DeviceSlot, Group};
use crate::types::Lkey;
use crate::verbs::Driver;
use core::marker::PhantomData;
use core::ptr;
use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::Arc;
use kext::bindings::{self, ib_device};
use kext::net::Namespace;

/// What makes a device one that `rdma link delete` can remove.
#[derive(Clone, Copy)]
pub struct LinkOps {
    /// The link type that the device belongs to.
    pub link_type: *const bindings::rdma_link_ops,
    /// ib_core calls this once the device is unregistered or abandoned, whoever did that.
    pub dealloc_driver: unsafe extern "C" fn(*mut ib_device),
    /// ib_core calls this for each GID that it adds, perhaps under the RTNL. What it stores through
    /// its second argument is that GID's [context](crate::verbs::AddressVector::source_context).
    pub add_gid: GidFn,
    /// ib_core calls this for each GID that it removes.
    pub del_gid: GidFn,
}

/// The type of `add_gid` and `del_gid` in `struct ib_device_ops`.
pub type GidFn = unsafe extern "C" fn(*const bindings::ib_gid_attr, *mut *mut c_void) -> c_int;

/// An allocated device, and the driver's value for it. Most drivers want a [`Registration`].
///
/// # Invariants
///
/// The device's slot holds a value that this owns. The device is unregistered or abandoned before
/// this is dropped.
pub struct Device<D> {
    device: DeviceRef,
    _attributes: Group,
    _methods: Option<Definition>,
    owns: PhantomData<Arc<D>>,
}

// SAFETY: The driver is `Send`, and the other fields point only to static names and into themselves.
unsafe impl<D: Driver> Send for Device<D> {}
// SAFETY: The methods that take `&self` call functions that ib_core serialises.
unsafe impl<D: Driver> Sync for Device<D> {}

impl<D: Driver> Device<D> {
    /// Allocates a device in `namespace`. With no `guid`, it gets a random one.
    ///
    /// # Safety
    ///
    /// Before the result is dropped, either [`Self::abandon`] must be called, or [`Self::register`]
    /// must succeed and [`Self::unregister`] return. `link` must be valid until then.
    pub unsafe fn new(
        namespace: &Namespace,
        driver: Arc<D>,
        guid: Option<[u8; 8]>,
        link: Option<LinkOps>,
    ) -> Result<Self> {
        let mut counters = KVec::from_elem(
            bindings::rdma_stat_desc::default(),
            D::COUNTERS.len(),
            GFP_KERNEL,
        )?;
        for (counter, name) in counters.iter_mut().zip(D::COUNTERS) {
            counter.name = name.as_char_ptr();
        }
        let attributes = Group::new::<D>()?;
        let methods = D::HAS_CONTROL.then(Definition::new::<D>).transpose()?;
        let mut ops = KBox::new(bindings::ib_device_ops::default(), GFP_KERNEL)?;
        ops.owner = kext::compat::THIS_MODULE.as_ptr().cast();
        ops.device_group = attributes.as_raw();
        ops::install::<D>(&mut ops);
        if let Some(link) = link {
            ops.dealloc_driver = Some(link.dealloc_driver);
            (ops.add_gid, ops.del_gid) = (Some(link.add_gid), Some(link.del_gid));
        }
        let data = DeviceData {
            gid_table_len: driver.gid_table_len(),
            driver,
            counters,
        };

        // SAFETY: The size is that of an `ib_device` and more, and the namespace is held.
        let raw = unsafe { bindings::_ib_alloc_device(DeviceSlot::<D>::SIZE, namespace.as_raw()) };
        if raw.is_null() {
            return Err(ENOMEM);
        }
        // SAFETY: The allocation has the size of the slot, and nothing else knows of it yet.
        unsafe { DeviceSlot::put(raw, data) };
        // SAFETY: The device is new, and the operations are copied.
        unsafe { bindings::ib_set_device_ops(raw, &*ops) };
        // SAFETY: Nothing else knows of the device yet.
        let device = unsafe { &mut *raw };
        device.driver_def = methods.as_ref().map_or(ptr::null(), Definition::as_raw);
        Self::describe(device, guid, link);
        Ok(Self {
            // SAFETY: The device is valid, and `register` gives it no DMA device.
            device: unsafe { DeviceRef::new(raw) },
            _attributes: attributes,
            _methods: methods,
            owns: PhantomData,
        })
    }

    fn describe(device: &mut ib_device, guid: Option<[u8; 8]>, link: Option<LinkOps>) {
        // The first byte marks the GUID as locally administered, and not that of a group.
        let random = || ((kext::system::random() >> 8) | (2 << 56)).to_be_bytes();
        device.node_type = bindings::RDMA_NODE_IB_CA as u8;
        device.node_guid = u64::from_ne_bytes(guid.unwrap_or_else(random));
        device.link_ops = link.map_or(ptr::null(), |link| link.link_type);
        device.phys_port_cnt = 1;
        device.num_comp_vectors = kernel::cpu::nr_cpu_ids() as c_int;
        device.local_dma_lkey = Lkey::LOCAL_DMA.0;
        device.uverbs_cmd_mask |= (1 << bindings::IB_USER_VERBS_CMD_POST_SEND)
            | (1 << bindings::IB_USER_VERBS_CMD_REQ_NOTIFY_CQ);
        for (to, from) in device.node_desc.iter_mut().zip(D::DESCRIPTION.to_bytes()) {
            *to = *from;
        }
    }

    /// The C device.
    pub fn as_device_ref(&self) -> &DeviceRef {
        &self.device
    }

    /// Offers the device to consumers. Fails with `ENFILE` if the name is taken.
    ///
    /// # Safety
    ///
    /// It must be called at most once, and not after [`Self::abandon`].
    pub unsafe fn register(&self, name: &CStr) -> Result {
        let (raw, name) = (self.device.as_raw(), name.as_char_ptr());
        // SAFETY: The device is set up, and has not been registered. The name is copied.
        to_result(unsafe { bindings::ib_register_device(raw, name, ptr::null_mut()) })
    }

    /// Unregisters the device if it is registered, or waits for whoever is doing that.
    pub fn unregister(&self) {
        // SAFETY: This holds a reference, and the call does nothing to an unregistered device.
        unsafe { bindings::ib_unregister_device(self.device.as_raw()) };
    }

    /// Drops ib_core's own reference to the device.
    ///
    /// # Safety
    ///
    /// It must be called at most once, and not while the device is registered. A device that has
    /// [`LinkOps`] must never have been registered, since ib_core then does this itself.
    pub unsafe fn abandon(&self) {
        // SAFETY: The caller guarantees that the reference of the allocation is still there.
        unsafe { bindings::ib_dealloc_device(self.device.as_raw()) };
    }
}

impl<D> Drop for Device<D> {
    fn drop(&mut self) {
        // SAFETY: By the type invariant this owns the value, and no verb is left to use it.
        drop(unsafe { DeviceSlot::<D>::take(self.device.as_raw()) });
    }
}

/// Keeps a device registered in the initial namespace. Dropping it waits for every consumer to
/// destroy its objects.
///
/// # Invariants
///
/// The device is registered, and has no [`LinkOps`].
pub struct Registration<D: Driver>(Device<D>);

impl<D: Driver> Registration<D> {
    /// Registers a device with a random GUID. A `%d` in `name` becomes the first free number.
    pub fn new(name: &CStr, driver: Arc<D>) -> Result<Self> {
        // SAFETY: The device is abandoned below, or else unregistered by `drop`.
        let device = unsafe { Device::new(&Namespace::init(), driver, None, None) }?;
        // SAFETY: The device is new.
        if let Err(error) = unsafe { device.register(name) } {
            // SAFETY: The device is not registered, and is not used again.
            unsafe { device.abandon() };
            return Err(error);
        }
        Ok(Self(device))
    }

    /// The C device.
    pub fn as_device_ref(&self) -> &DeviceRef {
        self.0.as_device_ref()
    }
}

impl<D: Driver> Drop for Registration<D> {
    fn drop(&mut self) {
        self.0.unregister();
        // SAFETY: The device is no longer registered, and it has no `LinkOps`.
        unsafe { self.0.abandon() };
    }
}
