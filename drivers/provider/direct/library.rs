// SPDX-License-Identifier: GPL-2.0

//! The functions of `libroxide.so`, which a program that calls them must link.
//!
//! `<infiniband/roxidedv.h>` explains them. libibverbs' structures are passed as untyped pointers,
//! so that any bindings to libibverbs will do.

use crate::{abi, CompletionQueue, Error, RawRing, ReceiveQueue, Result, SendQueue};
use core::ffi::{c_int, c_void};
use core::ptr::null_mut;
use core::sync::atomic::AtomicU32;

/// A flag of [`roxidedv_create_cq`]: tune the CQ's moderation by DIM.
pub const CQ_WITH_DIM: u32 = abi::CQ_WITH_DIM;
/// A flag of [`roxidedv_create_cq`]: do not.
pub const CQ_WITHOUT_DIM: u32 = abi::CQ_WITHOUT_DIM;
/// The flag of [`roxidedv_create_qp`]: the kernel watches the send ring.
pub const QP_MEMORY_DOORBELL: u32 = abi::QP_MEMORY_DOORBELL;
/// Timestamps come from the kernel's monotonic clock.
pub const CLOCK_SOFTWARE: u32 = abi::CLOCK_SOFTWARE;
/// Timestamps come from the NIC.
pub const CLOCK_HARDWARE: u32 = abi::CLOCK_HARDWARE;

/// `struct roxidedv_device_attr`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct DeviceAttributes {
    /// [`CLOCK_SOFTWARE`] or [`CLOCK_HARDWARE`].
    pub clock_source: u32,
}

#[allow(missing_docs)]
extern "C" {
    pub fn roxidedv_is_supported(device: *mut c_void) -> bool;
    pub fn roxidedv_query_device(
        context: *mut c_void,
        attributes: *mut DeviceAttributes,
        size: usize,
    ) -> c_int;
    pub fn roxidedv_create_cq(context: *mut c_void, attr: *mut c_void, flags: u32) -> *mut c_void;
    pub fn roxidedv_wc_stamp_is_converted(cq: *mut c_void) -> bool;
    pub fn roxidedv_create_qp(context: *mut c_void, attr: *mut c_void, flags: u32) -> *mut c_void;
    pub fn roxidedv_get_ah_number(ah: *mut c_void, number: *mut u32) -> c_int;
    pub fn roxidedv_get_qp_rings(
        qp: *mut c_void,
        send: *mut RawRing,
        receive: *mut RawRing,
        size: usize,
    ) -> c_int;
    pub fn roxidedv_get_cq_ring(cq: *mut c_void, ring: *mut RawRing, size: usize) -> c_int;
}

/// The mapping of a ring that the provider owns.
pub type Borrowed<'a> = &'a [AtomicU32];

/// # Safety
///
/// If `get` succeeds, it must describe no ring, or one that stays mapped for `'a`.
unsafe fn borrow<'a>(
    get: impl FnOnce(*mut RawRing, usize) -> c_int,
) -> Result<(Borrowed<'a>, RawRing)> {
    let mut ring = RawRing::NONE;
    match get(&mut ring, size_of::<RawRing>()) {
        0 if ring.mapping.is_null() => Err(Error::NotARing),
        0 => {
            let words = ring.mapping_size / size_of::<AtomicU32>();
            // SAFETY: These are whole pages, mapped for `'a`, in which any bits are valid.
            let memory = unsafe { core::slice::from_raw_parts(ring.mapping.cast(), words) };
            Ok((memory, ring))
        }
        errno => Err(Error::Library(errno)),
    }
}

/// The send queue of a `struct ibv_qp`.
///
/// # Safety
///
/// The QP must outlive `'a`, and only one thing at a time may post sends to it. The device will
/// read and write the registered memory that requests name.
pub unsafe fn send_queue<'a>(qp: *mut c_void) -> Result<SendQueue<Borrowed<'a>>> {
    // SAFETY: The QP is live, and `borrow` passes a ring of that size.
    let get = |ring, size| unsafe { roxidedv_get_qp_rings(qp, ring, null_mut(), size) };
    // SAFETY: The QP keeps its rings mapped.
    let (memory, ring) = unsafe { borrow(get) }?;
    SendQueue::new(memory, ring.max_sge, ring.max_inline)
}

/// The receive queue of a `struct ibv_qp` that has no SRQ.
///
/// # Safety
///
/// As for [`send_queue`].
pub unsafe fn receive_queue<'a>(qp: *mut c_void) -> Result<ReceiveQueue<Borrowed<'a>>> {
    // SAFETY: The QP is live, and `borrow` passes a ring of that size.
    let get = |ring, size| unsafe { roxidedv_get_qp_rings(qp, null_mut(), ring, size) };
    // SAFETY: The QP keeps its rings mapped.
    let (memory, ring) = unsafe { borrow(get) }?;
    ReceiveQueue::new(memory, ring.max_sge)
}

/// The queue of a `struct ibv_cq`, which can then no longer be resized.
///
/// # Safety
///
/// The CQ must outlive `'a`, and only one thing at a time may poll it.
pub unsafe fn completion_queue<'a>(cq: *mut c_void) -> Result<CompletionQueue<Borrowed<'a>>> {
    // SAFETY: The CQ keeps its ring mapped, and refuses to replace one that it has given out.
    let (memory, _) = unsafe { borrow(|ring, size| roxidedv_get_cq_ring(cq, ring, size)) }?;
    CompletionQueue::new(memory)
}
