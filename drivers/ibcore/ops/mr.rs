// SPDX-License-Identifier: GPL-2.0

//! Memory regions. Unlike other objects, a region is allocated by its driver.

use super::context::{explainer, no_driver_data, note_if_forced};
use super::dm;
use super::slot::{check_ranges, driver, errno, Child, PdSlot};
use crate::device_ref::DeviceRef;
use crate::types::{Access, Lkey, Rkey};
use crate::umem::{FastReg, PageMapper, Prefetch};
use crate::verbs::{Description, DmaBuf, Driver, ObjectKind, UserBuffer};
use core::ptr;
use kernel::error::{from_result, to_result};
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;
use kernel::types::{NotThreadSafe, Opaque};
use kext::bindings::{self, ib_device_ops, ib_dmah, ib_mr, ib_pd, ib_udata, uverbs_attr_bundle};
use kext::compat::EOPNOTSUPP;

pub(super) fn install<D: Driver>(ops: &mut ib_device_ops) {
    // ib_core offers a device to kernel consumers only if it has these three.
    ops.get_dma_mr = Some(get_dma_mr);
    ops.reg_user_mr = Some(reg_user_mr::<D>);
    ops.dereg_mr = Some(dereg_mr::<D>);
    if D::HAS_REG_DMABUF_MR {
        ops.reg_user_mr_dmabuf = Some(reg_user_mr_dmabuf::<D>);
    }
    if D::HAS_REG_DM_MR {
        ops.reg_dm_mr = Some(reg_dm_mr::<D>);
    }
    if D::HAS_REREG_USER_MR {
        ops.rereg_user_mr = Some(rereg_user_mr::<D>);
    }
    if D::HAS_ADVISE_MR {
        ops.advise_mr = Some(advise_mr::<D>);
    }
    if D::HAS_ALLOC_MR {
        ops.alloc_mr = Some(alloc_mr::<D>);
        ops.map_mr_sg = Some(map_mr_sg::<D>);
    }
}

enum Kind {
    /// A re-registration takes from the description what it leaves unsaid.
    User(Description),
    /// Part of a dma-buf or of device memory, of this length.
    Part(u64),
    Fast(Arc<FastReg>),
}

/// The allocation of a region.
#[repr(C)]
struct Region<D: Driver> {
    raw: Opaque<ib_mr>,
    /// The [`PageMapper`], during `map_mr_sg`.
    mapper: Atomic<*mut c_void>,
    kind: Kind,
    value: D::Mr,
}

impl<D: Driver> Region<D> {
    /// Makes a region of what `make` makes, or else an error pointer.
    fn create(make: impl FnOnce() -> Result<(Kind, (D::Mr, Rkey))>) -> *mut ib_mr {
        let create = || {
            let room = KBox::<Self>::new_uninit(GFP_KERNEL_ACCOUNT)?;
            let (kind, (value, Rkey(key))) = make()?;
            // A consumer may set the low byte of a key, and must not arrive at the local DMA key.
            if key >> 8 == 0 {
                return D::dereg_mr(&value).and(Err(EINVAL));
            }
            // `ibv_import_mr` asks for the length, which ib_core sets for the other kinds.
            let length = match kind {
                Kind::Part(length) => length,
                _ => 0,
            };
            let region = Self {
                raw: Opaque::new(ib_mr {
                    length,
                    lkey: key,
                    rkey: key,
                    ..Default::default()
                }),
                mapper: Atomic::new(ptr::null_mut()),
                kind,
                value,
            };
            Ok(KBox::into_raw(KBox::write(room, region)).cast())
        };
        create().unwrap_or_else(Error::to_ptr)
    }
}

/// # Safety
///
/// `pd` must be live.
unsafe fn user_buffer(pd: *mut ib_pd, description: Description) -> UserBuffer {
    // SAFETY: The PD is live.
    let device = unsafe { Child::device(pd) };
    UserBuffer {
        // SAFETY: The device of a live PD is valid, and this crate registered it with no DMA device.
        device: unsafe { DeviceRef::new(device) },
        description,
        _caller: NotThreadSafe,
    }
}

/// The device's local DMA key is every PD's DMA region. ib_core asks for another only for
/// `IB_PD_UNSAFE_GLOBAL_RKEY`, which would open all kernel memory to the network.
extern "C" fn get_dma_mr(_: *mut ib_pd, _: c_int) -> *mut ib_mr {
    EOPNOTSUPP.to_ptr()
}

/// # Safety
///
/// `pd` must be live.
unsafe extern "C" fn reg_user_mr<D: Driver>(
    pd: *mut ib_pd,
    address: u64,
    length: u64,
    iova: u64,
    access: c_int,
    dma_handle: *mut ib_dmah,
    udata: *mut ib_udata,
) -> *mut ib_mr {
    if !dma_handle.is_null() {
        return EOPNOTSUPP.to_ptr();
    }
    let access = Access(access as u32);
    let description = Description {
        address,
        length,
        iova,
        access,
    };
    // SAFETY: The PD is live.
    let buffer = unsafe { user_buffer(pd, description) };
    // SAFETY: The PD is live.
    let (driver, pd) = (unsafe { driver::<D>(pd) }, unsafe { PdSlot::<D>::get(pd) });
    Region::<D>::create(|| {
        // SAFETY: ib_core has passed the `udata` to this verb.
        unsafe { no_driver_data(udata) }?;
        Ok((Kind::User(description), driver.reg_user_mr(pd, &buffer)?))
    })
}

/// # Safety
///
/// `pd` must be live.
unsafe extern "C" fn reg_user_mr_dmabuf<D: Driver>(
    pd: *mut ib_pd,
    address: u64,
    length: u64,
    iova: u64,
    fd: c_int,
    access: c_int,
    dma_handle: *mut ib_dmah,
    _: *mut uverbs_attr_bundle,
) -> *mut ib_mr {
    if !dma_handle.is_null() {
        return EOPNOTSUPP.to_ptr();
    }
    let access = Access(access as u32);
    let description = Description {
        address,
        length,
        iova,
        access,
    };
    // SAFETY: The PD is live.
    let part = unsafe { user_buffer(pd, description) };
    // SAFETY: The PD is live.
    let (driver, pd) = (unsafe { driver::<D>(pd) }, unsafe { PdSlot::<D>::get(pd) });
    let dma_buf = DmaBuf {
        fd,
        _caller: NotThreadSafe,
    };
    Region::<D>::create(|| {
        Ok((
            Kind::Part(length),
            driver.reg_dmabuf_mr(pd, &dma_buf, &part)?,
        ))
    })
}

/// # Safety
///
/// `pd` and `dm` must be live.
unsafe extern "C" fn reg_dm_mr<D: Driver>(
    pd: *mut ib_pd,
    dm: *mut bindings::ib_dm,
    attr: *mut bindings::ib_dm_mr_attr,
    _: *mut uverbs_attr_bundle,
) -> *mut ib_mr {
    // SAFETY: ib_core leaves the attributes alone during the call.
    let attr = unsafe { &*attr };
    let description = Description {
        address: attr.offset,
        length: attr.length,
        iova: 0,
        access: Access(attr.access_flags),
    };
    // SAFETY: The PD and the device memory are live.
    let (part, dm) = (unsafe { user_buffer(pd, description) }, unsafe {
        dm::value::<D>(dm)
    });
    // SAFETY: The PD is live.
    let (driver, pd) = (unsafe { driver::<D>(pd) }, unsafe { PdSlot::<D>::get(pd) });
    Region::<D>::create(|| Ok((Kind::Part(attr.length), driver.reg_dm_mr(pd, dm, &part)?)))
}

/// Changes the region in place, so returns null or an error.
///
/// # Safety
///
/// `mr` and `pd` must be live, and no other verb may be using `mr`.
unsafe extern "C" fn rereg_user_mr<D: Driver>(
    mr: *mut ib_mr,
    flags: c_int,
    address: u64,
    length: u64,
    iova: u64,
    access: c_int,
    pd: *mut ib_pd,
    udata: *mut ib_udata,
) -> *mut ib_mr {
    let region = mr.cast::<Region<D>>();
    // SAFETY: `Region::create` made the region, and uverbs has locked its handle for writing.
    let Kind::User(current) = (unsafe { &mut (*region).kind }) else {
        return EOPNOTSUPP.to_ptr();
    };
    // SAFETY: `Region::create` made the region, which is live.
    let value = unsafe { &(*region).value };
    let (mut new, moved) = (*current, flags as u32 & bindings::IB_MR_REREG_TRANS != 0);
    if moved {
        (new.address, new.length, new.iova) = (address, length, iova);
    }
    if flags as u32 & bindings::IB_MR_REREG_ACCESS != 0 {
        new.access = Access(access as u32);
    }
    // SAFETY: The PD is live.
    let (buffer, pd) = (unsafe { user_buffer(pd, new) }, unsafe {
        PdSlot::<D>::get(pd)
    });
    // SAFETY: ib_core has passed the `udata` to this verb.
    match unsafe { no_driver_data(udata) }
        .and_then(|()| D::rereg_user_mr(value, pd, &buffer, moved))
    {
        Ok(()) => *current = new,
        Err(error) => return error.to_ptr(),
    }
    ptr::null_mut()
}

/// The verb may wait whether or not the process asks for that, so its flags do not matter.
///
/// # Safety
///
/// `pd` must be live.
unsafe extern "C" fn advise_mr<D: Driver>(
    pd: *mut ib_pd,
    advice: bindings::ib_uverbs_advise_mr_advice,
    _: u32,
    list: *mut bindings::ib_sge,
    count: u32,
    _: *mut uverbs_attr_bundle,
) -> c_int {
    let purpose = match advice {
        bindings::IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH => Prefetch::Read,
        bindings::IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE => Prefetch::Write,
        bindings::IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT => Prefetch::NoFault,
        _ => return EOPNOTSUPP.to_errno(),
    };
    // SAFETY: The PD is live.
    let (driver, pd) = (unsafe { driver::<D>(pd) }, unsafe { PdSlot::<D>::get(pd) });
    // SAFETY: The list is the kernel's copy of `count` elements, and ib_core refuses an empty one.
    let list = unsafe { core::slice::from_raw_parts(list, count as usize) };
    let advise = |sge: &bindings::ib_sge| {
        driver.advise_mr(pd, Lkey(sge.lkey), sge.addr, sge.length, purpose)
    };
    errno(|| list.iter().try_for_each(advise))
}

/// # Safety
///
/// `pd` must be live.
unsafe extern "C" fn alloc_mr<D: Driver>(
    pd: *mut ib_pd,
    kind: bindings::ib_mr_type,
    max_pages: u32,
) -> *mut ib_mr {
    if kind != bindings::IB_MR_TYPE_MEM_REG {
        return EOPNOTSUPP.to_ptr();
    }
    // SAFETY: The PD is live.
    let (driver, pd) = (unsafe { driver::<D>(pd) }, unsafe { PdSlot::<D>::get(pd) });
    Region::<D>::create(|| {
        let limit = D::CAPABILITIES.max_fast_reg_pages;
        check_ranges(
            "alloc_mr",
            [("max_num_sg", max_pages, 0..=limit)],
            explainer(driver, None),
        )?;
        let pages = FastReg::new(max_pages)?;
        Ok((Kind::Fast(pages.clone()), driver.alloc_mr(pd, pages)?))
    })
}

/// # Safety
///
/// `mr` must be live, and the consumer must not be mapping it on another CPU.
unsafe extern "C" fn map_mr_sg<D: Driver>(
    mr: *mut ib_mr,
    list: *mut bindings::scatterlist,
    entries: c_int,
    offset: *mut c_uint,
) -> c_int {
    // SAFETY: `Region::create` made the region, which is live.
    let region = unsafe { &*mr.cast::<Region<D>>() };
    // SAFETY: The region is live, and `ib_map_mr_sg` has just set the field.
    let page_size = unsafe { (*mr).page_size };
    let (Kind::Fast(pages), true) = (&region.kind, page_size.is_power_of_two()) else {
        return EINVAL.to_errno();
    };
    from_result(|| {
        pages.map(|mapper| {
            region.mapper.store(ptr::from_mut(mapper).cast(), Relaxed);
            // SAFETY: The arguments are the consumer's, and `mapper` is set for `set_page`.
            let mapped =
                unsafe { bindings::ib_sg_to_pages(mr, list, entries, offset, Some(set_page::<D>)) };
            to_result(mapped)?;
            // SAFETY: The region is live, and the call above has set these fields.
            let (iova, length) = (unsafe { (*mr).iova }, unsafe { (*mr).length });
            // SAFETY: `ib_sg_to_pages` has described the pages that it added, of the checked size.
            unsafe { mapper.finish(page_size, iova, length) };
            Ok(mapped)
        })
    })
}

/// # Safety
///
/// Only the `ib_sg_to_pages` in [`map_mr_sg`] may call this.
unsafe extern "C" fn set_page<D: Driver>(mr: *mut ib_mr, address: u64) -> c_int {
    // SAFETY: `mr` is the live region that `map_mr_sg` was given.
    let mapper = unsafe { &*mr.cast::<Region<D>>() }.mapper.load(Relaxed);
    // SAFETY: `map_mr_sg` has stored a pointer to a mapper that it is not using meanwhile.
    errno(|| unsafe { &mut *mapper.cast::<PageMapper<'_>>() }.push(address))
}

/// # Safety
///
/// `mr` must be dying.
unsafe extern "C" fn dereg_mr<D: Driver>(mr: *mut ib_mr, udata: *mut ib_udata) -> c_int {
    // SAFETY: ib_core has passed the `udata` to this verb.
    unsafe { note_if_forced::<D>(udata, ObjectKind::Mr) };
    // SAFETY: `Region::create` made the region, which is still live.
    let region = unsafe { &*mr.cast::<Region<D>>() };
    if let Kind::Fast(pages) = &region.kind {
        // A kernel consumer frees the pages next, whatever the driver answers or still holds.
        pages.revoke();
    }
    // SAFETY: `Region::create` gave up the box, and the region is not used after a success.
    let free = |()| drop(unsafe { KBox::from_raw(mr.cast::<Region<D>>()) });
    // SAFETY: The region stays live if the driver refuses.
    let keep = |_: &Error| unsafe { track_again(mr) };
    errno(|| D::dereg_mr(&region.value).map(free).inspect_err(keep))
}

/// Puts a region back in `rdma resource show`. `ib_dereg_mr_user` takes it out before it asks the
/// driver, and leaves it out if the driver refuses.
///
/// # Safety
///
/// `mr` must be a live region that `ib_dereg_mr_user` is failing to deregister.
unsafe fn track_again(mr: *mut ib_mr) {
    // SAFETY: The region is live.
    let (entry, pd) = (unsafe { &raw mut (*mr).res }, unsafe { (*mr).pd });
    // SAFETY: `rdma_restrack_del` has waited for every user of the entry.
    unsafe { bindings::rdma_restrack_new(entry, bindings::RDMA_RESTRACK_MR) };
    // SAFETY: A live region's PD is live.
    let parent = unsafe { &raw const (*pd).res };
    // SAFETY: The entry is new, and takes a reference of its own to the PD's task.
    unsafe { bindings::rdma_restrack_parent_name(entry, parent) };
    // SAFETY: The entry is set up, and the next `ib_dereg_mr_user` removes it.
    unsafe { bindings::rdma_restrack_add(entry) };
}
