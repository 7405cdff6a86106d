// SPDX-License-Identifier: GPL-2.0

//! KUnit tests of what keeps a safe driver from harming a kernel consumer. They are built into
//! `selftests/modules/roxide_kunit.rs`.

#[path = "tests/fixture.rs"]
mod fixture;
#[path = "tests/mock.rs"]
mod mock;

use core::ptr;
use fixture::{wait_for, Fixture};
use ibcore::consumer::{self, Client, Device, Endpoint, Handler, Outcome, Queues};
use ibcore::types::{Access, Event, QpState};
use ibcore::wq::WrList;
use kernel::error::from_err_ptr;
use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;
use kext::bindings;
use kext::compat::EOPNOTSUPP;
use kext::sync::Bh;

/// Makes an endpoint on the mock device, and records one if that works, or else the errno.
struct TryEndpoint(Arc<Atomic<c_int>>);

impl Client for TryEndpoint {
    type Attachment = ();

    const NAME: &'static CStr = mock::NAME;

    fn attach(&self, device: Arc<Device>) -> Result {
        if device.name().0.starts_with(mock::NAME.to_bytes_with_nul()) {
            let made = Endpoint::new(&device, 1, 0, Self(self.0.clone()));
            self.0
                .store(made.map_or_else(Error::to_errno, |_| 1), Relaxed);
        }
        Ok(())
    }
}

impl Handler for TryEndpoint {
    fn complete(&self, _: &Queues, _: Outcome, _: &Bh) {}
}

fn try_endpoint() -> Result<c_int> {
    let outcome = Arc::new(Atomic::new(0), GFP_KERNEL)?;
    consumer::Registration::new(TryEndpoint(outcome.clone()))?;
    Ok(outcome.load(Relaxed))
}

#[kunit_tests(roxide_ibcore)]
mod suite {
    use super::*;

    #[test]
    fn request_may_be_reused_as_soon_as_it_is_queued() {
        let mut second = bindings::ib_recv_wr::default();
        let mut first = bindings::ib_recv_wr {
            next: &raw mut second,
            ..Default::default()
        };
        let first = &raw mut first;
        // SAFETY: Both requests are valid, and neither changes before it is yielded.
        let mut list = unsafe { WrList::new(first) };
        assert_eq!(list.next(), Some(first.cast_const()));
        // SAFETY: The request is a local that nothing borrows.
        unsafe { first.write(Default::default()) };
        assert_eq!((list.next(), list.next()), (Some(&raw const second), None));
    }

    #[test]
    fn completion_handler_is_not_called_until_its_cq_has_had_a_qp() -> Result {
        let mut fixture = Fixture::new()?;
        let cq = fixture.state.latest.lock().cq.clone().ok_or(ENOENT)?;
        cq.completion();
        // An event is delivered after the completions that came before it.
        cq.event(Event::CQ_ERR);
        assert!(wait_for(&fixture.calls.events) != 0);
        assert_eq!(fixture.calls.completions.load(Relaxed), 0);

        fixture.create_qp()?;
        cq.completion();
        assert_eq!(wait_for(&fixture.calls.completions), 1);
        Ok(())
    }

    #[test]
    fn failed_drain_takes_back_requests_and_completions() -> Result {
        let mut fixture = Fixture::new()?;
        fixture.create_qp()?;
        fixture.post_recv()?;
        fixture.post_recv()?;
        fixture.state.flush();
        assert!(fixture.poll());
        fixture.post_recv()?;

        fixture.state.refuses_modify.store(true, Relaxed);
        assert_eq!(fixture.move_to(QpState::ERR), Err(EIO));
        fixture.state.flush();
        assert!(!fixture.poll());
        Ok(())
    }

    #[test]
    fn event_that_is_out_of_range_or_of_another_object_is_ignored() -> Result {
        let mut fixture = Fixture::new()?;
        fixture.create_qp()?;
        let qp = fixture.state.latest.lock().qp.clone().ok_or(ENOENT)?;
        // Events are delivered in the order of their numbers, so these would come first.
        qp.event(Event(u32::BITS + Event::QP_FATAL.0));
        qp.event(Event::CQ_ERR);
        qp.event(Event::COMM_EST);
        assert_eq!(wait_for(&fixture.calls.events), 1 << Event::COMM_EST.0);
        Ok(())
    }

    #[test]
    fn endpoint_refuses_a_device_with_no_inline_data() -> Result {
        let fixture = Fixture::new()?;
        assert_eq!(try_endpoint()?, 1);
        fixture.state.lacks_inline.store(true, Relaxed);
        assert_eq!(try_endpoint()?, EOPNOTSUPP.to_errno());
        Ok(())
    }

    #[test]
    fn pages_that_a_driver_keeps_are_revoked_by_deregistration() -> Result {
        let (fixture, buffer) = (Fixture::new()?, KBox::new([0u8; 8], GFP_KERNEL)?);
        let mut list = bindings::scatterlist {
            page_link: bindings::SG_END as c_ulong,
            dma_address: buffer.as_ptr() as u64,
            dma_length: 8,
            ..Default::default()
        };
        // SAFETY: The PD is valid, and outlives the region.
        let mr = from_err_ptr(unsafe {
            bindings::ib_alloc_mr(fixture.pd, bindings::IB_MR_TYPE_MEM_REG, 1)
        })?;
        // SAFETY: The region is valid, and the list has one entry, which outlives it.
        let mapped =
            unsafe { bindings::ib_map_mr_sg(mr, &mut list, 1, ptr::null_mut(), PAGE_SIZE as u32) };
        let pages = fixture.state.latest.lock().pages.clone().ok_or(ENOENT)?;
        let register = || pages.register(mock::KEY, Access::EMPTY, 0, 8);
        let size = || {
            (pages.get(mock::KEY, Access::EMPTY, &Bh::disable())).map(|found| found.pages().size())
        };
        assert_eq!((mapped, register(), size()), (1, Ok(()), Some(8)));

        // SAFETY: The region is valid, and is not used again.
        unsafe { bindings::ib_dereg_mr_user(mr, ptr::null_mut()) };
        assert_eq!(
            (size(), pages.invalidate(), register()),
            (None, Err(EINVAL), Err(EINVAL))
        );
        Ok(())
    }

    #[test]
    fn verbs_that_a_driver_leaves_out_are_not_offered() -> Result {
        let fixture = Fixture::new()?;
        let ops = fixture.ops();
        assert!(ops.alloc_mr.is_some() && ops.create_qp.is_some());
        assert!(ops.create_srq.is_none() && ops.create_ah.is_none() && ops.alloc_mw.is_none());
        assert!(ops.alloc_ucontext.is_none() && ops.modify_cq.is_none());
        Ok(())
    }
}
