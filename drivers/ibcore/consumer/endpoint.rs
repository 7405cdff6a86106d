// SPDX-License-Identifier: GPL-2.0

//! An RC queue pair with a PD and a CQ of its own, and a handler for its completions.

use super::client::Device;
use super::receive_buffer::ReceiveBuffer;
use crate::types::{WcStatus, PORT};
use core::ptr;
use kernel::error::{from_err_ptr, to_result};
use kernel::prelude::*;
use kernel::sync::atomic::{Acquire, Atomic, Relaxed, Release};
use kernel::sync::Arc;
use kernel::types::Opaque;
use kext::bindings::{self, ib_cq, ib_qp, ib_qp_attr};
use kext::compat::EOPNOTSUPP;
use kext::sync::Bh;

const CALLER: &CStr = c"rdma";

/// What a completion says.
#[derive(Clone, Copy)]
pub enum Outcome {
    /// A message has been acknowledged.
    Sent,
    /// This message has arrived.
    Received(u32),
    /// A request has ended with this status.
    Failed(WcStatus),
}

/// What deals with an endpoint's completions.
pub trait Handler: Send + Sync + 'static {
    /// Called with bottom halves off for each completion, one at a time and in order.
    fn complete(&self, queues: &Queues, outcome: Outcome, bh: &Bh);
}

/// The queues of an endpoint. Its methods are callable from any context.
///
/// # Invariants
///
/// `qp` is valid wherever safe code has a reference to this.
#[repr(C)]
pub struct Queues {
    /// Each request points here, which is how ib_core finds the handler.
    cqe: Opaque<bindings::ib_cqe>,
    qp: Atomic<*mut ib_qp>,
    buffer: ReceiveBuffer,
}

impl Queues {
    /// Sends `message`, as inline data. Fails with `ENOMEM` if the send queue is full.
    pub fn post_send(&self, message: u32) -> Result {
        let mut sge = bindings::ib_sge {
            addr: (&raw const message) as u64,
            length: size_of_val(&message) as u32,
            lkey: 0,
        };
        let mut wr = bindings::ib_send_wr {
            opcode: bindings::IB_WR_SEND,
            send_flags: bindings::IB_SEND_SIGNALED | bindings::IB_SEND_INLINE,
            sg_list: &mut sge,
            num_sge: 1,
            ..Default::default()
        };
        wr.__bindgen_anon_1.wr_cqe = self.cqe.get();
        // SAFETY: The QP is valid, and is drained before `cqe` is freed.
        to_result(unsafe { bindings::shim_ib_post_send(self.qp.load(Relaxed), &wr) })
    }

    /// Makes room for one message to arrive. Once this has failed, later messages are garbled.
    pub fn post_recv(&self) -> Result {
        let qp = self.qp.load(Relaxed);
        // SAFETY: By the type invariant, the QP is valid.
        let pd = unsafe { (*qp).pd };
        // SAFETY: A PD outlives its QPs, and its key never changes.
        let mut sge = self.buffer.next_sge(unsafe { (*pd).local_dma_lkey });
        let mut wr = bindings::ib_recv_wr {
            sg_list: &mut sge,
            num_sge: 1,
            ..Default::default()
        };
        wr.__bindgen_anon_1.wr_cqe = self.cqe.get();
        // SAFETY: The QP is valid, and is drained before `cqe` and the buffer are freed.
        to_result(unsafe { bindings::shim_ib_post_recv(qp, &wr) })
    }
}

#[repr(C)]
struct Shared<H> {
    queues: Queues,
    closing: Atomic<bool>,
    handler: H,
}

/// One end of a connection. Dropping it flushes its work and waits for its handler.
///
/// # Invariants
///
/// `pd`, `cq` and the QP are each null, or owned by this.
pub struct Endpoint<H> {
    shared: Pin<KBox<Shared<H>>>,
    cq: *mut ib_cq,
    pd: *mut bindings::ib_pd,
    device: Arc<Device>,
}

// SAFETY: Verbs objects may be used and destroyed from any thread.
unsafe impl<H: Handler> Send for Endpoint<H> {}

impl<H: Handler> Endpoint<H> {
    /// An endpoint with queues `depth` deep, on the device's first port. Its handler runs on the
    /// CPU of completion vector `vector`, counted round as many as the device has. Fails with
    /// `EOPNOTSUPP` if the device has no inline data.
    pub fn new(device: &Arc<Device>, depth: u16, vector: u16, handler: H) -> Result<Self> {
        let shared = Shared {
            queues: Queues {
                cqe: Opaque::new(bindings::ib_cqe {
                    done: Some(Self::done),
                }),
                qp: Atomic::new(ptr::null_mut()),
                buffer: ReceiveBuffer::new(device, depth.into())?,
            },
            closing: Atomic::new(false),
            handler,
        };
        let mut this = Self {
            shared: KBox::pin(shared, GFP_KERNEL)?,
            cq: ptr::null_mut(),
            pd: ptr::null_mut(),
            device: device.clone(),
        };
        // Draining takes one more entry in each queue.
        let (raw, caller, depth) = (device.as_raw(), CALLER.as_char_ptr(), u32::from(depth) + 1);
        let mut init = bindings::ib_qp_init_attr {
            qp_type: bindings::IB_QPT_RC,
            sq_sig_type: bindings::IB_SIGNAL_REQ_WR,
            ..Default::default()
        };
        (init.cap.max_send_wr, init.cap.max_recv_wr) = (depth, depth);
        (init.cap.max_send_sge, init.cap.max_recv_sge) = (1, 1);
        init.cap.max_inline_data = size_of::<u32>() as u32;

        // SAFETY: The device is valid, and its number of vectors never changes.
        let vector = c_int::from(vector) % unsafe { (*raw).num_comp_vectors }.max(1);
        // A device may round each queue up to twice its size, and the CQ must hold both.
        let entries = 4 * depth as c_int;
        let context = crate::wq::safe_poll_context(bindings::IB_POLL_SOFTIRQ);
        // SAFETY: The device is valid, and the caller's name is static.
        this.pd = from_err_ptr(unsafe { bindings::__ib_alloc_pd(raw, 0, caller) })?;
        // SAFETY: The device is valid and has that vector. The handler needs no context.
        this.cq = from_err_ptr(unsafe {
            bindings::__ib_alloc_cq(raw, ptr::null_mut(), entries, vector, context, caller)
        })?;
        (init.send_cq, init.recv_cq) = (this.cq, this.cq);
        // SAFETY: The PD and the CQ have just been made, and `drop` destroys them after the QP.
        let qp = unsafe { bindings::ib_create_qp_kernel(this.pd, &mut init, caller) };
        this.shared.queues.qp.store(from_err_ptr(qp)?, Relaxed);
        let attr = ib_qp_attr {
            qp_state: bindings::IB_QPS_INIT,
            port_num: PORT,
            ..Default::default()
        };
        this.modify(
            attr,
            bindings::IB_QP_PKEY_INDEX | bindings::IB_QP_PORT | bindings::IB_QP_ACCESS_FLAGS,
        )?;
        // A device that ignores `IB_SEND_INLINE` would read a message after its stack frame has gone.
        if init.cap.max_inline_data < size_of::<u32>() as u32 {
            return Err(EOPNOTSUPP);
        }
        Ok(this)
    }

    fn modify(&self, mut attr: ib_qp_attr, mask: u32) -> Result {
        let mask = (mask | bindings::IB_QP_STATE) as c_int;
        // SAFETY: The QP is valid.
        to_result(unsafe {
            bindings::ib_modify_qp(self.queues().qp.load(Relaxed), &mut attr, mask)
        })
    }

    /// Connects it to another endpoint of the same device, through the port's GID at `gid_index`.
    pub fn connect<P: Handler>(&self, peer: &Endpoint<P>, gid_index: u8) -> Result {
        use bindings::*;
        const RETRIES: u8 = 7;

        let mut attr = ib_qp_attr {
            qp_state: IB_QPS_RTR,
            path_mtu: IB_MTU_256,
            min_rnr_timer: 1,
            // 1 s, which is patient enough for an emulator.
            timeout: 18,
            retry_cnt: RETRIES,
            rnr_retry: RETRIES,
            ..Default::default()
        };
        // SAFETY: The peer's QP is valid while the peer is borrowed, and its number never changes.
        attr.dest_qp_num = unsafe { (*peer.queues().qp.load(Relaxed)).qp_num };
        attr.ah_attr = self.device.loopback_path(gid_index)?;
        let receiving = IB_QP_RQ_PSN | IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER;
        self.modify(attr, IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | receiving)?;
        attr.qp_state = IB_QPS_RTS;
        self.modify(
            attr,
            IB_QP_SQ_PSN
                | IB_QP_TIMEOUT
                | IB_QP_RETRY_CNT
                | IB_QP_RNR_RETRY
                | IB_QP_MAX_QP_RD_ATOMIC,
        )
    }

    /// Its queues.
    pub fn queues(&self) -> &Queues {
        &self.shared.queues
    }

    /// Its handler.
    pub fn handler(&self) -> &H {
        &self.shared.handler
    }

    /// Holds each event back for `count` completions or `period_us`. DIM, if on, overrides this.
    pub fn moderate(&self, count: u16, period_us: u16) -> Result {
        // SAFETY: The CQ is valid.
        to_result(unsafe { bindings::rdma_set_cq_moderation(self.cq, count, period_us) })
    }

    /// # Safety
    ///
    /// Only ib_core may call this, as it polls the CQ of an `Endpoint<H>`.
    unsafe extern "C" fn done(_: *mut ib_cq, wc: *mut bindings::ib_wc) {
        // SAFETY: ib_core lends the completion to the call.
        let wc = unsafe { &*wc };
        let (status, opcode) = (wc.status, wc.opcode);
        // SAFETY: Every request of this CQ has set this member of the union.
        let cqe = unsafe { wc.__bindgen_anon_1.wr_cqe };
        // SAFETY: The `ib_cqe` starts a `Shared`, which outlives the CQ.
        let shared = unsafe { &*cqe.cast::<Shared<H>>() };
        let outcome = match (status, opcode) {
            (bindings::IB_WC_SUCCESS, bindings::IB_WC_RECV) => {
                Outcome::Received(shared.queues.buffer.take())
            }
            (bindings::IB_WC_SUCCESS, _) => Outcome::Sent,
            _ => Outcome::Failed(WcStatus(status)),
        };
        if !shared.closing.load(Acquire) {
            let bh = Bh::disable();
            shared.handler.complete(&shared.queues, outcome, &bh);
        }
    }
}

impl<H> Drop for Endpoint<H> {
    fn drop(&mut self) {
        self.shared.closing.store(true, Release);
        let qp = self.shared.queues.qp.load(Relaxed);
        if !qp.is_null() {
            // This waits for a handler that is still posting, and none starts after it.
            kext::net::synchronize_net();
            // SAFETY: This owns the QP, and nothing else posts to it any more.
            unsafe { bindings::ib_drain_qp(qp) };
            // SAFETY: This owns the QP, which has no request left.
            unsafe { bindings::ib_destroy_qp_user(qp, ptr::null_mut()) };
        }
        if !self.cq.is_null() {
            // SAFETY: This owns the CQ, whose one QP has gone.
            unsafe { bindings::ib_free_cq(self.cq) };
        }
        if !self.pd.is_null() {
            // SAFETY: This owns the PD, whose one QP has gone.
            unsafe { bindings::ib_dealloc_pd_user(self.pd, ptr::null_mut()) };
        }
    }
}
