// SPDX-License-Identifier: GPL-2.0

//! A mock device, and a consumer that uses it through ib_core's C functions.

use super::mock::{Mock, State, NAME};
use core::ptr;
use ibcore::device::Registration;
use ibcore::types::{QpState, QpType};
use kernel::error::{from_err_ptr, to_result};
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Full};
use kernel::sync::Arc;
use kernel::time::{delay::fsleep, Delta};
use kext::bindings::{self, ib_cq, ib_pd, ib_qp};
use kext::ModuleGuard;

/// What the consumer's handlers have been called with.
pub(super) struct Calls {
    pub(super) completions: Atomic<u32>,
    /// The sum of one bit for each event.
    pub(super) events: Atomic<u32>,
}

/// # Safety
///
/// `calls` must point to a [`Calls`].
unsafe extern "C" fn on_completion(_: *mut ib_cq, calls: *mut c_void) {
    // SAFETY: The caller passes a `Calls`.
    unsafe { &*calls.cast::<Calls>() }
        .completions
        .fetch_add(1, Full);
}

/// # Safety
///
/// `event` must be valid, and `calls` must point to a [`Calls`].
unsafe extern "C" fn on_event(event: *mut bindings::ib_event, calls: *mut c_void) {
    // SAFETY: The caller passes a valid event.
    let bit = 1 << unsafe { (*event).event };
    // SAFETY: The caller passes a `Calls`.
    unsafe { &*calls.cast::<Calls>() }
        .events
        .fetch_add(bit, Full);
}

/// Waits up to ten seconds for `value` not to be zero, and gives it.
pub(super) fn wait_for(value: &Atomic<u32>) -> u32 {
    for _ in 0..10_000 {
        if value.load(kernel::sync::atomic::Acquire) == 0 {
            fsleep(Delta::from_millis(1));
        }
    }
    value.load(kernel::sync::atomic::Acquire)
}

/// # Invariants
///
/// `pd`, `cq` and `qp` are each null, or an object of `device` that this owns.
pub(super) struct Fixture {
    pub(super) state: Arc<State>,
    pub(super) calls: Arc<Calls>,
    pub(super) pd: *mut ib_pd,
    cq: *mut ib_cq,
    qp: *mut ib_qp,
    device: Registration<Mock>,
    _guard: ModuleGuard,
}

impl Fixture {
    /// A device with a PD and an armed CQ.
    pub(super) fn new() -> Result<Self> {
        let (guard, state) = (ModuleGuard::new(NAME)?, State::new()?);
        let calls = Calls {
            completions: Atomic::new(0),
            events: Atomic::new(0),
        };
        let mut this = Self {
            device: Registration::new(NAME, Arc::new(Mock(state.clone()), GFP_KERNEL)?)?,
            state,
            calls: Arc::new(calls, GFP_KERNEL)?,
            pd: ptr::null_mut(),
            cq: ptr::null_mut(),
            qp: ptr::null_mut(),
            _guard: guard,
        };
        let (device, name, calls) = (this.device(), NAME.as_char_ptr(), this.context());
        let attr = bindings::ib_cq_init_attr {
            cqe: 8,
            ..Default::default()
        };
        // SAFETY: The device is registered, and the name is static.
        this.pd = from_err_ptr(unsafe { bindings::__ib_alloc_pd(device, 0, name) })?;
        // SAFETY: The device is registered, and the handlers' context outlives the CQ.
        this.cq = from_err_ptr(unsafe {
            bindings::__ib_create_cq(
                device,
                Some(on_completion),
                Some(on_event),
                calls,
                &attr,
                name,
            )
        })?;
        let arm = this.ops().req_notify_cq.ok_or(EINVAL)?;
        // SAFETY: The CQ is of the device that has this verb.
        to_result(unsafe { arm(this.cq, bindings::IB_CQ_NEXT_COMP) })?;
        Ok(this)
    }

    fn device(&self) -> *mut bindings::ib_device {
        self.device.as_device_ref().as_raw()
    }

    fn context(&self) -> *mut c_void {
        Arc::as_ptr(&self.calls).cast_mut().cast()
    }

    pub(super) fn ops(&self) -> &bindings::ib_device_ops {
        // SAFETY: The device is registered, so its operations do not change.
        unsafe { &(*self.device()).ops }
    }

    /// Makes the QP, and takes it to INIT.
    pub(super) fn create_qp(&mut self) -> Result {
        let mut init = bindings::ib_qp_init_attr {
            qp_type: QpType::RC.0,
            event_handler: Some(on_event),
            qp_context: self.context(),
            send_cq: self.cq,
            recv_cq: self.cq,
            ..Default::default()
        };
        (init.cap.max_send_wr, init.cap.max_recv_wr) = (2, 2);
        // SAFETY: The PD and the CQ are valid, and the handler's context outlives the QP.
        self.qp = from_err_ptr(unsafe {
            bindings::ib_create_qp_kernel(self.pd, &mut init, NAME.as_char_ptr())
        })?;
        self.move_to(QpState::INIT)
    }

    pub(super) fn move_to(&self, state: QpState) -> Result {
        let qp = Some(self.qp).filter(|qp| !qp.is_null()).ok_or(EINVAL)?;
        let mut attr = bindings::ib_qp_attr {
            qp_state: state.0,
            ..Default::default()
        };
        // SAFETY: The QP is valid.
        to_result(unsafe { bindings::ib_modify_qp(qp, &mut attr, bindings::IB_QP_STATE as c_int) })
    }

    /// Posts a receive with no buffer.
    pub(super) fn post_recv(&self) -> Result {
        let qp = Some(self.qp).filter(|qp| !qp.is_null()).ok_or(EINVAL)?;
        // SAFETY: The QP is valid, and the request points to nothing.
        to_result(unsafe { bindings::shim_ib_post_recv(qp, &Default::default()) })
    }

    /// Takes one completion, and says whether there was one.
    pub(super) fn poll(&self) -> bool {
        let mut wc = bindings::ib_wc::default();
        let poll = self.ops().poll_cq;
        // SAFETY: The CQ is of the device that has this verb, and there is room for one entry.
        poll.is_some_and(|poll| unsafe { poll(self.cq, 1, &mut wc) } == 1)
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        if !self.qp.is_null() {
            // SAFETY: This owns the QP.
            unsafe { bindings::ib_destroy_qp_user(self.qp, ptr::null_mut()) };
        }
        if !self.cq.is_null() {
            // SAFETY: This owns the CQ, whose QP has gone.
            unsafe { bindings::ib_destroy_cq_user(self.cq, ptr::null_mut()) };
        }
        if !self.pd.is_null() {
            // SAFETY: This owns the PD, whose QP has gone.
            unsafe { bindings::ib_dealloc_pd_user(self.pd, ptr::null_mut()) };
        }
    }
}
