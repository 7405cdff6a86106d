// SPDX-License-Identifier: GPL-2.0

//! Sending from a link, with bottom halves off.

use crate::link::Link;
use crate::netns::Claim;
use crate::path::Path;
use kernel::prelude::*;
use kext::bindings;
use kext::net::{self, Outgoing};
use kext::sync::Bh;

/// The cached route of one path. Its namespace cannot exit until this has been dropped, or has been
/// told to forget.
///
/// # Invariants
///
/// `route` has nothing cached unless there is a `claim`, on the namespace in which it was found.
#[derive(Default)]
pub struct Route {
    route: net::Route,
    /// It is dropped after `route`.
    claim: Option<Claim>,
}

impl Route {
    /// Drops the cached route, so that this can serve another path.
    pub fn forget(&mut self) {
        self.route.forget();
        self.claim = None;
    }

    /// Drops the cached route if its namespace is exiting.
    pub fn forget_if_orphaned(&mut self, bh: &Bh) {
        if (self.claim.as_ref()).is_some_and(|claim| claim.namespace(bh).is_none()) {
            self.forget();
        }
    }

    /// The namespace to send in, unless it is exiting.
    #[inline]
    fn namespace(&mut self, link: &Link, path: &Path, bh: &Bh) -> Option<*mut bindings::net> {
        if self.claim.is_none() {
            self.claim = link.namespaces.get(path.netns, bh).map(Claim::new);
        }
        let net = self.claim.as_ref().and_then(|claim| claim.namespace(bh));
        if net.is_none() {
            self.forget();
        }
        net
    }

    /// See [`net::Route::can_segment`].
    #[inline]
    pub fn can_segment(&mut self, (link, path): (&Link, &Path), bh: &Bh) -> bool {
        let Some(net) = self.namespace(link, path, bh) else {
            return true;
        };
        // SAFETY: The claim keeps the namespace alive, and the route is forgotten before it is dropped.
        unsafe { self.route.can_segment(net, bh, &path.flow) }
    }

    /// Sends as [`net::Route::send`] does. Until [`Self::forget`], every buffer leaves from the
    /// namespace of the first one's path. Fails with `ENODEV` once that is exiting.
    #[inline(always)]
    pub fn send(
        &mut self,
        (link, path): (&Link, &Path),
        bh: &Bh,
        buffer: Outgoing<'_>,
        segment: usize,
    ) -> Result {
        let net = self.namespace(link, path, bh).ok_or(ENODEV)?;
        // SAFETY: A claim is only ever on one namespace, and keeps it from being torn down until the
        // claim is dropped. By the type invariant, the route is forgotten first.
        unsafe { self.route.send(net, bh, buffer, segment) }
    }
}
