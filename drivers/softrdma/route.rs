// SPDX-License-Identifier: GPL-2.0

//! Sending from a link, with bottom halves off.

use crate::link::{Claim, Link};
use kernel::prelude::*;
use kernel::sync::Arc;
use kext::net::{self, Outgoing};
use kext::sync::Bh;

/// The cached route of one flow from a link. Removing the link waits until this has been dropped,
/// or has been told to forget.
///
/// # Invariants
///
/// `route` has nothing cached unless there is a `claim`, on the link in whose namespace it was found.
#[derive(Default)]
pub struct Route {
    route: net::Route,
    /// It is dropped after `route`.
    claim: Option<Claim>,
}

impl Route {
    /// Drops the cached route, so that this can serve another flow.
    pub fn forget(&mut self) {
        self.route.forget();
        self.claim = None;
    }

    /// Sends as [`net::Route::send`] does. Until [`Self::forget`], every buffer leaves from the link
    /// of the first. Fails with `ENODEV` once that link is being removed.
    #[inline]
    pub fn send(
        &mut self,
        link: &Arc<Link>,
        bh: &Bh,
        buffer: Outgoing<'_>,
        segment: usize,
    ) -> Result {
        let claim = self.claim.get_or_insert_with(|| Claim::new(link));
        let Some(net) = claim.namespace(bh) else {
            self.forget();
            return Err(ENODEV);
        };
        // SAFETY: The claim's link has only ever had this namespace, and keeps it from being torn
        // down until the claim is dropped. By the type invariant, the route is forgotten first.
        unsafe { self.route.send(net, bh, buffer, segment) }
    }
}
