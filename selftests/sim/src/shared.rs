// SPDX-License-Identifier: GPL-2.0

//! The congestion window that a host keeps for its QPs to one peer.

use roce::host::{SharedWindow, Waiters};
use roce::Qpn;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

#[derive(Default)]
pub struct Queue(VecDeque<Qpn>);

impl Waiters for Queue {
    fn count(&self) -> u32 {
        self.0.len() as u32
    }

    fn first(&self) -> Option<Qpn> {
        self.0.front().copied()
    }

    fn push(&mut self, qp: Qpn) -> bool {
        assert!(!self.0.contains(&qp), "a QP has two places in the queue");
        self.0.push_back(qp);
        true
    }

    fn remove(&mut self, qp: Qpn) {
        let place = self.0.iter().position(|other| *other == qp);
        self.0
            .remove(place.expect("a QP that is not waiting has left the queue"));
    }
}

#[derive(Default)]
pub struct SharedState {
    pub window: SharedWindow,
    pub waiters: Queue,
    /// The QPs that are to be run.
    pub(crate) woken: Vec<Qpn>,
}

/// Each machine that has a clone shares the window.
pub type Shared = Rc<RefCell<SharedState>>;
