// SPDX-License-Identifier: GPL-2.0

//! The congestion window that a device's RC QPs share if they lead to one peer.

use kernel::prelude::*;
use kernel::rbtree::{RBTree, RBTreeNode};
use kernel::sync::Arc;
use kext::fifo::Fifo;
use kext::sync::{Bh, SpinLockBh};
use roce::host::{SharedWindow, Waiters};
use roce::Qpn;
use softrdma::{Path, PeerKey};

/// A QP that finds this many waiting goes on with one packet at a time.
const MAX_WAITERS: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Queue(Fifo<Qpn>);

impl Waiters for Queue {
    fn count(&self) -> u32 {
        self.0.len() as u32
    }

    fn first(&self) -> Option<Qpn> {
        self.0.get(0).copied()
    }

    fn push(&mut self, qp: Qpn) -> bool {
        self.0.make_room(MAX_WAITERS) && self.0.push(qp).is_ok()
    }

    fn remove(&mut self, qp: Qpn) {
        match self.first() == Some(qp) {
            true => drop(self.0.pop()),
            false => self.0.retain(|other| *other != qp),
        }
    }
}

#[pin_data]
struct Peer {
    #[pin]
    state: SpinLockBh<(SharedWindow, Queue)>,
    key: PeerKey,
    peers: Arc<Peers>,
}

/// Each peer, and how many QPs lead to it.
#[pin_data]
pub(super) struct Peers {
    #[pin]
    tree: SpinLockBh<RBTree<PeerKey, (Arc<Peer>, usize)>>,
}

impl Peers {
    pub(super) fn new() -> Result<Arc<Self>> {
        let peers = pin_init!(Self {
            tree <- SpinLockBh::new(kernel::new_spinlock!(RBTree::new(), "Peers::tree")),
        });
        Arc::pin_init(peers, GFP_KERNEL)
    }

    /// Sleeps.
    pub(super) fn join(this: &Arc<Self>, path: &Path) -> Result<Membership> {
        let (key, state) = (path.peer_key(), (SharedWindow::default(), Queue::default()));
        let peer = pin_init!(Peer {
            state <- SpinLockBh::new(kernel::new_spinlock!(state, "Peer::state")),
            key,
            peers: this.clone(),
        });
        let peer = Arc::pin_init(peer, GFP_KERNEL_ACCOUNT)?;
        let node = RBTreeNode::new(key, (peer.clone(), 1), GFP_KERNEL_ACCOUNT)?;

        let bh = Bh::disable();
        let mut tree = this.tree.lock(&bh);
        if let Some((known, members)) = tree.get_mut(&key) {
            *members = members.wrapping_add(1);
            return Ok(Membership(known.clone()));
        }
        tree.insert(node);
        Ok(Membership(peer))
    }
}

/// Keeps a peer listed. It must be dropped with interrupts on.
pub(super) struct Membership(Arc<Peer>);

impl Membership {
    #[inline]
    pub(super) fn with<T>(
        &self,
        bh: &Bh,
        work: impl FnOnce(&mut SharedWindow, &mut dyn Waiters) -> T,
    ) -> T {
        let (window, queue) = &mut *self.0.state.lock(bh);
        work(window, queue)
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        let (bh, peer) = (Bh::disable(), &self.0);
        let mut tree = peer.peers.tree.lock(&bh);
        match tree.get_mut(&peer.key) {
            Some((_, members @ 2..)) => *members = members.wrapping_sub(1),
            _ => drop(tree.remove(&peer.key)),
        }
    }
}
