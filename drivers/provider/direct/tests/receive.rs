// SPDX-License-Identifier: GPL-2.0

use crate::abi::RECEIVE_DATA_INFO;
use crate::kernel::{sges, Ring, ERROR, INIT, RESET, RTS};
use roxidedv::{Error, ReceiveQueue};

const MAX_SGE: u32 = 5;

#[test]
fn receives_go_round_the_ring_with_their_sges() {
    let ring = Ring::new(4, 128).in_state(INIT);
    let mut queue = ReceiveQueue::new(ring.memory(), MAX_SGE).unwrap();
    for count in (0..=MAX_SGE).rev() {
        queue.post(count.into(), sges(count)).unwrap();
        let entry = ring.take().unwrap();
        assert_eq!(entry.read::<u64>(0), count.into());
        entry.expect_sges(RECEIVE_DATA_INFO, count);
    }
}

#[test]
fn a_refused_receive_leaves_nothing_behind() {
    let ring = Ring::new(2, 128).in_state(RTS);
    let mut queue = ReceiveQueue::new(ring.memory(), MAX_SGE).unwrap();
    assert_eq!(queue.post(1, sges(MAX_SGE + 1)), Err(Error::TooMuchData));
    assert_eq!(queue.post(2, sges(1)), Ok(()));
    assert_eq!(queue.post(3, sges(1)), Err(Error::Full));
    assert_eq!(ring.take_ids(), [2]);
}

#[test]
fn a_qp_in_reset_refuses_receives_but_an_srq_has_no_state() {
    let ring = Ring::new(2, 128).in_state(RESET);
    let mut own = ReceiveQueue::new(ring.memory(), MAX_SGE).unwrap();
    assert_eq!(own.post(1, sges(1)), Err(Error::NotReady));
    let mut shared = ReceiveQueue::shared(ring.memory(), MAX_SGE).unwrap();
    assert_eq!(shared.post(2, sges(1)), Ok(()));
    assert_eq!(ring.take_ids(), [2]);
}

#[test]
fn only_the_error_state_needs_a_flush() {
    for state in RESET..=ERROR {
        let ring = Ring::new(2, 128).in_state(state);
        let queue = ReceiveQueue::new(ring.memory(), MAX_SGE).unwrap();
        assert_eq!(queue.needs_flush(), state == ERROR);
    }
}
