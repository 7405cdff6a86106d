// SPDX-License-Identifier: GPL-2.0

//! Memory regions and windows.

use super::device::PdSlot;
use super::slot::Slot;
use super::{callbacks, errno, Driver};
use crate::bindings::{self, ib_mr, ib_mw, ib_pd, ib_udata};
use crate::mem::{DeviceRef, ImportError, Imported, OnDemand, PageList, Pinned, Want};
use core::marker::PhantomData;
use core::mem::MaybeUninit;
use kernel::error::{from_result, to_result};
use kernel::prelude::*;
use kernel::sync::Arc;

/// What a process says of memory that it registers.
#[derive(Clone, Copy)]
struct Description {
    /// In the process, or in a dma-buf.
    address: u64,
    length: u64,
    iova: u64,
    access: c_int,
}

/// A buffer that a process wants registered.
pub struct UserBuffer<'a> {
    device: DeviceRef,
    description: Description,
    call: PhantomData<&'a ()>,
}

impl UserBuffer<'_> {
    /// # Safety
    ///
    /// `pd` must be a valid PD of a device that this crate made.
    unsafe fn new(pd: *mut ib_pd, description: Description) -> Self {
        Self {
            // SAFETY: By the requirement above.
            device: unsafe { DeviceRef::new((*pd).device) },
            description,
            call: PhantomData,
        }
    }

    /// The number of bytes.
    pub fn size(&self) -> u64 {
        self.description.length
    }

    /// The address that its first byte is to have.
    pub fn iova(&self) -> u64 {
        self.description.iova
    }

    /// `IB_ACCESS_*`.
    pub fn access(&self) -> u32 {
        self.description.access as u32
    }

    /// Pins it.
    pub fn pin(&self) -> Result<Pinned> {
        let Description {
            address,
            length,
            access,
            ..
        } = self.description;
        Pinned::new(&self.device, address, length, access)
    }

    /// Follows it without pinning it.
    pub fn follow(&self) -> Result<Arc<OnDemand>> {
        let Description {
            address,
            length,
            access,
            ..
        } = self.description;
        OnDemand::new(&self.device, address, length, access)
    }
}

/// A dma-buf that a process wants registered.
pub struct DmaBuf<'a>(c_int, PhantomData<&'a ()>);

impl DmaBuf<'_> {
    /// Pins and maps the `part` of it that is wanted.
    pub fn import(&self, part: &UserBuffer<'_>) -> Result<Imported, ImportError> {
        let writable = part.access() & bindings::IB_ACCESS_LOCAL_WRITE != 0;
        let Description {
            address, length, ..
        } = part.description;
        Imported::new(&part.device, self.0, address, length, writable)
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
            let start = (*mr).iova & u64::from(page_size.wrapping_sub(1));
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
    /// Registers a process's buffer.
    fn register(pd: &D::Pd, buffer: UserBuffer<'_>) -> Result<Self>;

    /// Registers part of a dma-buf.
    fn import(pd: &D::Pd, dma_buf: DmaBuf<'_>, part: UserBuffer<'_>) -> Result<Self>;

    /// Makes a process's region into what `register` would make, under the same key, or fails and
    /// leaves it alone. Unless `moved`, the buffer is the one that it has.
    fn reregister(&mut self, pd: &D::Pd, buffer: UserBuffer<'_>, moved: bool) -> Result;

    /// Pages in a range of the on-demand region that `key` names.
    fn prefetch(pd: &D::Pd, key: u32, address: u64, length: u32, want: Want) -> Result;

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
    /// What a process registered, for the parts that a re-registration leaves unsaid.
    description: Option<Description>,
}

type MrSlot<D> = Slot<RawMr, <D as Driver>::Mr>;
type MwSlot<D> = Slot<ib_mw, <D as Driver>::Mw>;

fn new_mr<D: Driver>(
    description: Option<Description>,
    make: impl FnOnce() -> Result<D::Mr>,
) -> *mut ib_mr {
    let made =
        KBox::new(MaybeUninit::<MrSlot<D>>::zeroed(), GFP_KERNEL_ACCOUNT).map_err(Error::from);
    made.and_then(|slot| {
        let value = make()?;
        // A consumer may set the low byte of a key, and must not arrive at the local DMA key.
        let key = Some(value.key())
            .filter(|key| key >> 8 != 0)
            .ok_or(EINVAL)?;
        Ok((slot, value, key))
    })
    .map_or_else(Error::to_ptr, |(slot, value, key)| {
        let raw = KBox::into_raw(slot).cast::<RawMr>();
        // SAFETY: `raw` is a zeroed slot that nothing else knows of.
        unsafe {
            ((*raw).mr.lkey, (*raw).mr.rkey) = (key, key);
            (&raw mut (*raw).description).write(description);
            MrSlot::<D>::put(raw, value);
        }
        raw.cast()
    })
}

pub(super) fn install<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.get_dma_mr = Some(get_dma_mr::<D>);
    ops.reg_user_mr = Some(reg_user_mr::<D>);
    ops.reg_user_mr_dmabuf = Some(reg_user_mr_dmabuf::<D>);
    ops.rereg_user_mr = Some(rereg_user_mr::<D>);
    ops.advise_mr = Some(advise_mr::<D>);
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
        let description = Description { address, length, iova, access };
        // SAFETY: By ib_core's contract.
        let (buffer, pd) = unsafe { (UserBuffer::new(pd, description), PdSlot::<D>::get(pd)) };
        new_mr::<D>(Some(description), || D::Mr::register(pd, buffer))
    }

    fn reg_user_mr_dmabuf(
        pd: *mut ib_pd,
        address: u64,
        length: u64,
        iova: u64,
        fd: c_int,
        access: c_int,
        dma_handle: *mut bindings::ib_dmah,
        _: *mut bindings::uverbs_attr_bundle,
    ) -> *mut ib_mr {
        if !dma_handle.is_null() {
            return EOPNOTSUPP.to_ptr();
        }
        let description = Description { address, length, iova, access };
        // SAFETY: By ib_core's contract.
        let (part, pd) = unsafe { (UserBuffer::new(pd, description), PdSlot::<D>::get(pd)) };
        new_mr::<D>(None, || D::Mr::import(pd, DmaBuf(fd, PhantomData), part))
    }

    fn rereg_user_mr(
        mr: *mut ib_mr,
        flags: c_int,
        address: u64,
        length: u64,
        iova: u64,
        access: c_int,
        pd: *mut ib_pd,
        _: *mut ib_udata,
    ) -> *mut ib_mr {
        let mr = mr.cast::<RawMr>();
        let has = |flag| flags as u32 & flag != 0;
        // SAFETY: By ib_core's contract. It holds the region's handle locked against other verbs.
        unsafe {
            let Some(mut new) = (*mr).description else {
                return EOPNOTSUPP.to_ptr();
            };
            let moved = has(bindings::IB_MR_REREG_TRANS);
            if moved {
                (new.address, new.length, new.iova) = (address, length, iova);
            }
            if has(bindings::IB_MR_REREG_ACCESS) {
                new.access = access;
            }
            if let Err(error) = MrSlot::<D>::get_mut(mr).reregister(PdSlot::<D>::get(pd), UserBuffer::new(pd, new), moved) {
                return error.to_ptr();
            }
            (*mr).description = Some(new);
        }
        // The region has changed in place.
        core::ptr::null_mut()
    }

    // Waiting is allowed whether or not the process asks for it, so the flags do not matter.
    fn advise_mr(
        pd: *mut ib_pd,
        advice: bindings::ib_uverbs_advise_mr_advice,
        _: u32,
        list: *mut bindings::ib_sge,
        count: u32,
        _: *mut bindings::uverbs_attr_bundle,
    ) -> c_int {
        let want = match advice {
            bindings::IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH => Want::Read,
            bindings::IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE => Want::Write,
            bindings::IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT => Want::Present,
            _ => return EOPNOTSUPP.to_errno(),
        };
        // SAFETY: By ib_core's contract. The list is the kernel's copy, and is not empty.
        let (pd, list) = unsafe { (PdSlot::<D>::get(pd), core::slice::from_raw_parts(list, count as usize)) };
        errno(|| list.iter().try_for_each(|sge| D::Mr::prefetch(pd, sge.lkey, sge.addr, sge.length, want)))
    }

    fn alloc_mr(pd: *mut ib_pd, kind: bindings::ib_mr_type, max_pages: u32) -> *mut ib_mr {
        if kind != bindings::IB_MR_TYPE_MEM_REG {
            return EOPNOTSUPP.to_ptr();
        }
        // SAFETY: By ib_core's contract.
        new_mr::<D>(None, || D::Mr::allocate(unsafe { PdSlot::<D>::get(pd) }, max_pages))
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
