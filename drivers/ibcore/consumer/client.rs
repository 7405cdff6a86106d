// SPDX-License-Identifier: GPL-2.0

//! Being told of RDMA devices as they come and go.

use crate::types::{Gid, PORT};
use crate::verbs::AhAttr;
use kernel::error::{from_err_ptr, from_result, to_result};
use kernel::prelude::*;
use kernel::sync::atomic::{Acquire, Atomic, Full, Release};
use kernel::sync::{Arc, Completion};
use kernel::types::{Opaque, ScopeGuard};
use kext::bindings::{self, ib_device};
use kext::net::Name;

/// A user of RDMA devices.
pub trait Client: Send + Sync + 'static {
    /// What it keeps for each device. It is dropped when the device is removed, and the removal
    /// then waits for every other reference to the [`Device`] to be dropped too.
    type Attachment: Send;

    /// Its name.
    const NAME: &'static CStr;

    /// A device has appeared, or was there when the client was registered.
    fn attach(&self, device: Arc<Device>) -> Result<Self::Attachment>;
}

/// An RDMA device, which cannot finish being removed while this exists.
pub struct Device {
    raw: *mut ib_device,
    released: Arc<Completion>,
}

// SAFETY: Verbs may be called on a device from any thread.
unsafe impl Send for Device {}
// SAFETY: Verbs may be called on a device concurrently.
unsafe impl Sync for Device {}

impl Device {
    /// Its name.
    pub fn name(&self) -> Name<64> {
        // SAFETY: The device cannot finish being removed while `self` exists.
        let name = unsafe { &raw const (*self.raw).name };
        // SAFETY: The field is valid, and a concurrent rename can only garble the copy.
        Name(unsafe { name.read_volatile() })
    }

    /// An address vector that leads from the port's GID at `index` back to that GID.
    pub(super) fn loopback_path(&self, index: u8) -> Result<bindings::rdma_ah_attr> {
        // SAFETY: The device is valid, and the call checks the port and the index.
        let entry = unsafe { bindings::rdma_get_gid_attr(self.raw, PORT, index.into()) };
        let entry = from_err_ptr(entry.cast_mut())?;
        // SAFETY: This gives back the reference that was taken above.
        let _put = ScopeGuard::new(|| unsafe { bindings::rdma_put_gid_attr(entry) });
        // SAFETY: The entry is held, and its GID never changes.
        let gid = unsafe { (*entry).gid };
        let mut attr = AhAttr {
            // SAFETY: Each member of the union is 16 plain bytes.
            dgid: Gid(unsafe { gid.raw }),
            sgid_index: index,
            hop_limit: 1,
            ..Default::default()
        };
        // SAFETY: The device is valid, and has the port that the entry is of.
        let kind = unsafe { bindings::shim_rdma_ah_find_type(self.raw, PORT) };
        if kind == bindings::RDMA_AH_ATTR_TYPE_ROCE {
            let (no_vlan, dmac) = (core::ptr::null_mut(), attr.dmac.as_mut_ptr());
            // SAFETY: The entry is held, and `dmac` has room for an Ethernet address.
            to_result(unsafe { bindings::rdma_read_gid_l2_fields(entry, no_vlan, dmac) })?;
            return Ok(attr.to_raw(kind));
        }
        let mut port = bindings::ib_port_attr::default();
        // SAFETY: The device is valid, and `port` has room for the answer.
        to_result(unsafe { bindings::ib_query_port(self.raw, PORT, &mut port) })?;
        let mut path = attr.to_raw(kind);
        match kind {
            bindings::RDMA_AH_ATTR_TYPE_OPA => path.__bindgen_anon_1.opa.dlid = port.lid,
            _ => path.__bindgen_anon_1.ib.dlid = port.lid as u16,
        }
        Ok(path)
    }

    pub(super) fn as_raw(&self) -> *mut ib_device {
        self.raw
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        self.released.complete_all();
    }
}

/// The C client, and what its callbacks need.
#[repr(C)]
struct Hook<C> {
    raw: Opaque<bindings::ib_client>,
    client: C,
}

/// The module's one `Hook`. `add` is not given a pointer that could lead to it.
static HOOK: Atomic<*const c_void> = Atomic::new(core::ptr::null());

struct Attached<C: Client> {
    attachment: C::Attachment,
    released: Arc<Completion>,
}

/// Keeps a client registered. Dropping it detaches every device. A module can have only one.
pub struct Registration<C: Client>(Pin<KBox<Hook<C>>>);

// SAFETY: A client may be unregistered from any thread.
unsafe impl<C: Client> Send for Registration<C> {}
// SAFETY: `&self` gives access to nothing.
unsafe impl<C: Client> Sync for Registration<C> {}

impl<C: Client> Registration<C> {
    /// Registers `client`, and attaches it to the devices that there are.
    pub fn new(client: C) -> Result<Self> {
        let raw = Opaque::new(bindings::ib_client {
            name: C::NAME.as_char_ptr(),
            add: Some(Self::add),
            remove: Some(Self::remove),
            ..Default::default()
        });
        let hook = KBox::pin(Hook { raw, client }, GFP_KERNEL)?;
        let address = core::ptr::from_ref::<Hook<C>>(&hook).cast();
        HOOK.cmpxchg(core::ptr::null(), address, Full)
            .map_err(|_| EBUSY)?;
        // SAFETY: The hook is pinned, and `drop` unregisters it.
        let registered = to_result(unsafe { bindings::ib_register_client(hook.raw.get()) });
        registered.inspect_err(|_| HOOK.store(core::ptr::null(), Release))?;
        Ok(Self(hook))
    }

    /// # Safety
    ///
    /// Only ib_core may call this, as the `add` of this registration's client.
    unsafe extern "C" fn add(raw: *mut ib_device) -> c_int {
        // SAFETY: The hook is set, and is this registration's, while the client is registered.
        let hook = unsafe { &*HOOK.load(Acquire).cast::<Hook<C>>() };
        from_result(|| {
            let room = KBox::<Attached<C>>::new_uninit(GFP_KERNEL)?;
            let released = Arc::pin_init(Completion::new(), GFP_KERNEL)?;
            let device = Device {
                raw,
                released: released.clone(),
            };
            let attached = hook.client.attach(Arc::new(device, GFP_KERNEL)?);
            let attachment = attached.inspect_err(|_| released.wait_for_completion())?;
            let data = KBox::into_raw(KBox::write(
                room,
                Attached {
                    attachment,
                    released,
                },
            ));
            // SAFETY: Both the device and the client are valid. `remove` takes the box back.
            unsafe { bindings::ib_set_client_data(raw, hook.raw.get(), data.cast()) };
            Ok(0)
        })
    }

    /// # Safety
    ///
    /// `data` must be what [`Self::add`] gave ib_core for a device, and must not be used again.
    unsafe extern "C" fn remove(_: *mut ib_device, data: *mut c_void) {
        // SAFETY: This is called only after `add` has succeeded, with the box that it gave up.
        let attached = KBox::into_inner(unsafe { KBox::from_raw(data.cast::<Attached<C>>()) });
        drop(attached.attachment);
        attached.released.wait_for_completion();
    }
}

impl<C: Client> Drop for Registration<C> {
    fn drop(&mut self) {
        // SAFETY: The client is registered, and the call waits for its callbacks.
        unsafe { bindings::ib_unregister_client(self.0.raw.get()) };
        HOOK.store(core::ptr::null(), Release);
    }
}
