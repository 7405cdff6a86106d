// SPDX-License-Identifier: GPL-2.0

//! The functions of `libroxide.so`, which a program that calls them must link.
//!
//! `<infiniband/roxidedv.h>` explains them. libibverbs' structures are passed as untyped pointers,
//! so that any bindings to libibverbs will do.
//!
//! # Examples
//!
//! This writes to the peer and waits for the result, with no system call.
//!
//! ```
//! use core::{ffi::c_void, iter::once};
//! use roxidedv::{library, Completion, Operation, RemoteAddress, Result, Sge};
//!
//! const IBV_SEND_SIGNALED: u32 = 1 << 1;
//!
//! /// # Safety
//! ///
//! /// `qp` must be a live QP with a memory doorbell, and `cq` its send CQ. No other thread may use
//! /// them, and nothing may change the memory that `from` names.
//! unsafe fn write(
//!     qp: *mut c_void,
//!     cq: *mut c_void,
//!     from: Sge,
//!     to: RemoteAddress,
//! ) -> Result<Completion> {
//!     // SAFETY: The QP outlives this call, and only this thread posts to it.
//!     let mut sq = unsafe { library::send_queue(qp) }?;
//!     // SAFETY: The CQ outlives this call, and only this thread polls it.
//!     let mut cq = unsafe { library::completion_queue(cq) }?;
//!
//!     sq.push(1, IBV_SEND_SIGNALED, Operation::Write(to)).sges(once(from)).commit()?;
//!     loop {
//!         if let Some(completion) = cq.poll() {
//!             return Ok(completion);
//!         }
//!     }
//! }
//! ```

use crate::abi;
use crate::completion::CompletionQueue;
use crate::error::{Error, Result};
use crate::receive::ReceiveQueue;
use crate::ring::RawRing;
use crate::send::SendQueue;
use core::ffi::{c_char, c_int, c_void};
use core::ptr::null_mut;
use core::sync::atomic::AtomicU32;

/// This flag of [`roxidedv_create_cq`] has DIM tune the CQ's moderation.
pub const CQ_WITH_DIM: u32 = abi::CQ_WITH_DIM;
/// This flag of [`roxidedv_create_cq`] keeps DIM off the CQ.
pub const CQ_WITHOUT_DIM: u32 = abi::CQ_WITHOUT_DIM;
/// This flag of [`roxidedv_create_qp`] has the kernel poll the send ring.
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
    pub fn roxidedv_add_faults(context: *mut c_void, rules: *const c_char) -> c_int;
    pub fn roxidedv_list_faults(context: *mut c_void, text: *mut c_char, size: usize) -> c_int;
    pub fn roxidedv_set_strict(context: *mut c_void, on: bool, seed: u64) -> c_int;
    pub fn roxidedv_get_reports(
        context: *mut c_void,
        count: *mut u64,
        text: *mut c_char,
        size: usize,
    ) -> c_int;
    pub fn roxidedv_get_causes(context: *mut c_void, text: *mut c_char, size: usize) -> c_int;
    pub fn roxidedv_get_cq_ring(cq: *mut c_void, ring: *mut RawRing, size: usize) -> c_int;
}

/// The mapping of a ring that the provider owns.
pub type Borrowed<'a> = &'a [AtomicU32];

/// Borrows the mapping of the ring that `get` describes.
///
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
    // SAFETY: The caller keeps the QP live, and `borrow` passes `size` bytes for the send ring.
    let get = |ring, size| unsafe { roxidedv_get_qp_rings(qp, ring, null_mut(), size) };
    // SAFETY: The send ring stays mapped until the QP is destroyed, which is after `'a`.
    let (memory, ring) = unsafe { borrow(get) }?;
    SendQueue::new(memory, ring.max_sge, ring.max_inline)
}

/// The receive queue of a `struct ibv_qp` that has no SRQ.
///
/// # Safety
///
/// The QP must outlive `'a`, and only one thing at a time may post receives to it. The device will
/// write the registered memory that requests name.
pub unsafe fn receive_queue<'a>(qp: *mut c_void) -> Result<ReceiveQueue<Borrowed<'a>>> {
    // SAFETY: The caller keeps the QP live, and `borrow` passes `size` bytes for the receive ring.
    let get = |ring, size| unsafe { roxidedv_get_qp_rings(qp, null_mut(), ring, size) };
    // SAFETY: The receive ring stays mapped until the QP is destroyed, which is after `'a`.
    let (memory, ring) = unsafe { borrow(get) }?;
    ReceiveQueue::new(memory, ring.max_sge)
}

/// The queue of a `struct ibv_cq`, which can then no longer be resized.
///
/// # Safety
///
/// The CQ must outlive `'a`, and only one thing at a time may poll it.
pub unsafe fn completion_queue<'a>(cq: *mut c_void) -> Result<CompletionQueue<Borrowed<'a>>> {
    // SAFETY: The caller keeps the CQ live, and `borrow` passes `size` bytes for the ring.
    let get = |ring, size| unsafe { roxidedv_get_cq_ring(cq, ring, size) };
    // SAFETY: The CQ outlives `'a`, and refuses to replace a ring that it has given out.
    let (memory, _) = unsafe { borrow(get) }?;
    CompletionQueue::new(memory)
}
