// SPDX-License-Identifier: GPL-2.0

//! Memory regions and windows.

use super::device::PdSlot;
use super::slot::Slot;
use super::{callbacks, errno, Driver};
use crate::bindings::{self, ib_mr, ib_mw, ib_pd, ib_udata};
use crate::mem::{OnDemand, PageList, Pinned};
use core::marker::PhantomData;
use core::mem::MaybeUninit;
use kernel::error::{from_result, to_result};
use kernel::prelude::*;
use kernel::sync::Arc;

/// A buffer that a process wants registered.
pub struct UserBuffer<'a> {
    device: *mut bindings::ib_device,
    address: u64,
    length: u64,
    access: c_int,
    call: PhantomData<&'a ()>,
}

impl UserBuffer<'_> {
    /// The number of bytes.
    pub fn size(&self) -> u64 {
        self.length
    }

    /// `IB_ACCESS_*`.
    pub fn access(&self) -> u32 {
        self.access as u32
    }

    /// Pins it. Drop the result no later than the region.
    pub fn pin(&self) -> Result<Pinned> {
        // SAFETY: The device is valid during the verb, and has no DMA device.
        unsafe { Pinned::new(self.device, self.address, self.length, self.access) }
    }

    /// Follows it without pinning it. Drop the result no later than the device's last QP or region.
    pub fn follow(&self) -> Result<Arc<OnDemand>> {
        // SAFETY: As above.
        unsafe { OnDemand::new(self.device, self.address, self.length, self.access) }
    }
}

/// The pages that a kernel consumer wants in a fast-registration region.
pub struct Scatterlist<'a> {
    mr: *mut RawMr,
    list: *mut bindings::scatterlist,
    entries: c_int,
    offset: *mut c_uint,
    call: PhantomData<&'a ()>,
}

impl Scatterlist<'_> {
    /// Replaces what `pages` holds with as much as fits, and says how many entries that was.
    pub fn map(self, pages: &mut PageList) -> Result<u32> {
        pages.clear();
        let mr = self.mr.cast::<ib_mr>();
        // SAFETY: The arguments are those of `map_mr_sg`, which a consumer does not call twice at
        // once on one region. It lends the memory that ib_core then describes in `mr`.
        unsafe {
            let page_size = (*mr).page_size;
            if !page_size.is_power_of_two() {
                return Err(EINVAL);
            }
            (*self.mr).filling = pages;
            let mapped =
                bindings::ib_sg_to_pages(mr, self.list, self.entries, self.offset, Some(add_page));
            to_result(mapped)?;
            let start = (*mr).iova & u64::from(page_size - 1);
            pages.cover(page_size, start as usize, (*mr).length as usize);
            Ok(mapped as u32)
        }
    }
}

/// # Safety
///
/// For `ib_sg_to_pages` to call from [`Scatterlist::map`].
unsafe extern "C" fn add_page(mr: *mut ib_mr, address: u64) -> c_int {
    // SAFETY: `map` has pointed `filling` at a list that it is not using meanwhile.
    errno(|| unsafe { &mut *(*mr.cast::<RawMr>()).filling }.push(address))
}

/// A memory region.
pub trait Mr<D: Driver>: Sized + Send + Sync {
    /// Registers a process's buffer, whose first byte is to have the address `iova`.
    fn register(pd: &D::Pd, buffer: UserBuffer<'_>, iova: u64) -> Result<Self>;

    /// Makes an empty region for a kernel consumer's fast registrations.
    fn allocate(pd: &D::Pd, max_pages: u32) -> Result<Self>;

    /// Its L_Key, which is also its R_Key.
    fn key(&self) -> u32;

    /// Sets the pages for the next fast registration. Any context but a hard interrupt.
    fn map(&self, list: Scatterlist<'_>) -> Result<u32>;

    /// Ends all access to the memory, or refuses to. It is dropped if this succeeds.
    fn deregister(&self) -> Result;
}

/// A memory window.
pub trait Mw<D: Driver>: Sized + Send + Sync {
    /// Makes one of type 1 or type 2.
    fn new(pd: &D::Pd, is_type_2: bool) -> Result<Self>;

    /// Its first R_Key.
    fn key(&self) -> u32;
}

/// Unlike other objects, a region is allocated by its driver.
#[repr(C)]
struct RawMr {
    mr: ib_mr,
    filling: *mut PageList,
}

type MrSlot<D> = Slot<RawMr, <D as Driver>::Mr>;
type MwSlot<D> = Slot<ib_mw, <D as Driver>::Mw>;

fn new_mr<D: Driver>(make: impl FnOnce() -> Result<D::Mr>) -> *mut ib_mr {
    let made =
        KBox::new(MaybeUninit::<MrSlot<D>>::zeroed(), GFP_KERNEL_ACCOUNT).map_err(Error::from);
    made.and_then(|slot| Ok((slot, make()?)))
        .map_or_else(Error::to_ptr, |(slot, value)| {
            let raw = KBox::into_raw(slot).cast::<RawMr>();
            // SAFETY: `raw` is a zeroed slot that nothing else knows of.
            unsafe {
                ((*raw).mr.lkey, (*raw).mr.rkey) = (value.key(), value.key());
                MrSlot::<D>::put(raw, value);
            }
            raw.cast()
        })
}

pub(super) fn install<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.get_dma_mr = Some(get_dma_mr::<D>);
    ops.reg_user_mr = Some(reg_user_mr::<D>);
    ops.alloc_mr = Some(alloc_mr::<D>);
    ops.map_mr_sg = Some(map_mr_sg::<D>);
    ops.dereg_mr = Some(dereg_mr::<D>);
    ops.alloc_mw = Some(alloc_mw::<D>);
    ops.dealloc_mw = Some(dealloc_mw::<D>);
    ops.size_ib_mw = MwSlot::<D>::SIZE;
}

callbacks! {
    // The device's local DMA key is every PD's DMA region. ib_core asks for another only for
    // `IB_PD_UNSAFE_GLOBAL_RKEY`, which would open all kernel memory to the network.
    fn get_dma_mr(_: *mut ib_pd, _: c_int) -> *mut ib_mr {
        EOPNOTSUPP.to_ptr()
    }

    fn reg_user_mr(
        pd: *mut ib_pd,
        address: u64,
        length: u64,
        iova: u64,
        access: c_int,
        dma_handle: *mut bindings::ib_dmah,
        _: *mut ib_udata,
    ) -> *mut ib_mr {
        if !dma_handle.is_null() {
            return EOPNOTSUPP.to_ptr();
        }
        // SAFETY: By ib_core's contract.
        let (device, pd) = unsafe { ((*pd).device, PdSlot::<D>::get(pd)) };
        let buffer = UserBuffer { device, address, length, access, call: PhantomData };
        new_mr::<D>(|| D::Mr::register(pd, buffer, iova))
    }

    fn alloc_mr(pd: *mut ib_pd, kind: bindings::ib_mr_type, max_pages: u32) -> *mut ib_mr {
        if kind != bindings::IB_MR_TYPE_MEM_REG {
            return EOPNOTSUPP.to_ptr();
        }
        // SAFETY: By ib_core's contract.
        new_mr::<D>(|| D::Mr::allocate(unsafe { PdSlot::<D>::get(pd) }, max_pages))
    }

    fn map_mr_sg(mr: *mut ib_mr, list: *mut bindings::scatterlist, entries: c_int, offset: *mut c_uint) -> c_int {
        let mr = mr.cast();
        let list = Scatterlist { mr, list, entries, offset, call: PhantomData };
        // SAFETY: By ib_core's contract.
        from_result(|| Ok(unsafe { MrSlot::<D>::get(mr) }.map(list)? as c_int))
    }

    fn dereg_mr(mr: *mut ib_mr, _: *mut ib_udata) -> c_int {
        // SAFETY: By ib_core's contract. `new_mr` made the box.
        errno(|| unsafe {
            MrSlot::<D>::get(mr.cast()).deregister()?;
            drop(MrSlot::<D>::take(mr.cast()));
            drop(KBox::from_raw(mr.cast::<MaybeUninit<MrSlot<D>>>()));
            Ok(())
        })
    }

    fn alloc_mw(mw: *mut ib_mw, _: *mut ib_udata) -> c_int {
        // SAFETY: By ib_core's contract.
        errno(|| unsafe {
            let value = D::Mw::new(PdSlot::<D>::get((*mw).pd), (*mw).type_ == bindings::IB_MW_TYPE_2)?;
            (*mw).rkey = value.key();
            MwSlot::<D>::put(mw, value);
            Ok(())
        })
    }

    fn dealloc_mw(mw: *mut ib_mw) -> c_int {
        // SAFETY: By ib_core's contract.
        drop(unsafe { MwSlot::<D>::take(mw) });
        0
    }
}
