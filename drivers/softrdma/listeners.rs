// SPDX-License-Identifier: GPL-2.0

//! Keeps an endpoint, and its bindings, in each namespace where a link has had a netdev or a GID.
//! All of it sleeps, and none of it takes the RTNL.

use crate::demux::{Binding, Bindings, Demux, INTERFACE};
use crate::driver::LinkDriver;
use crate::netns::{Namespaces, Netns};
use kernel::prelude::*;
use kernel::sync::{Arc, Mutex};
use kext::bindings;
use kext::net::{Endpoint, Namespace};
use kext::sync::{RcuBox, Sleep};

struct Listener<D> {
    id: u32,
    netns: Arc<Netns>,
    endpoint: Endpoint<Demux<D>>,
    /// The bindings, of which the endpoint has a copy.
    bindings: Bindings<D>,
    /// Empty, with room for the next copy. It is made beforehand, so that a removal cannot fail.
    spare: Option<KBox<Bindings<D>>>,
}

impl<D: LinkDriver> Listener<D> {
    fn add(&mut self, new: Binding<D>) -> Result {
        let count = self.bindings.len().saturating_add(1);
        self.bindings.reserve(1, GFP_KERNEL)?;
        self.spare
            .as_mut()
            .ok_or(EINVAL)?
            .reserve(count, GFP_KERNEL)?;
        let at = self
            .bindings
            .partition_point(|old| old.order() <= new.order());
        (self.bindings.insert_within_capacity(at, new)).map_err(|_| ENOMEM)?;
        self.publish();
        Ok(())
    }

    fn remove(&mut self, mut is_gone: impl FnMut(&Binding<D>) -> bool) {
        let count = self.bindings.len();
        self.bindings.retain(|binding| !is_gone(binding));
        if self.bindings.len() != count {
            self.publish();
        }
    }

    /// The copy that this replaces held at most one binding fewer, so it has room after a removal.
    fn publish(&mut self) {
        let Some(mut copy) = self.spare.take() else {
            return;
        };
        for binding in &self.bindings {
            let _ = copy.push_within_capacity(binding.clone());
        }
        self.spare = self.endpoint.receiver().0.replace(Some(copy));
        if let Some(old) = &mut self.spare {
            old.clear();
        }
    }
}

#[pin_data]
pub(crate) struct Listeners<D> {
    #[pin]
    list: Mutex<KVec<Listener<D>>>,
    pub(crate) namespaces: Arc<Namespaces>,
}

impl<D: LinkDriver> Listeners<D> {
    pub(crate) fn new() -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            list <- kernel::new_mutex!(KVec::new(), "Listeners::list"),
            namespaces: Arc::pin_init(Namespaces::new(), GFP_KERNEL)?,
        })
    }

    /// Starts to listen in `namespace`, unless that has been done, and gives its number.
    ///
    /// # Safety
    ///
    /// [`Self::close`] must be called as the namespace exits, or earlier.
    pub(crate) unsafe fn open(&self, namespace: &Namespace) -> Result<u32> {
        let (net, mut list) = (namespace.as_raw(), self.list.lock());
        if let Some(listener) = list.iter().find(|listener| listener.netns.is(net)) {
            return Ok(listener.id);
        }
        list.reserve(1, GFP_KERNEL)?;
        let spare = Some(KBox::new(Bindings::new(), GFP_KERNEL)?);
        let demux = Demux(RcuBox::new(KBox::new(Bindings::new(), GFP_KERNEL)?));
        // SAFETY: The endpoint is dropped by a failure here, while the namespace is held, or else by
        // `close`, which the caller calls in time.
        let endpoint = unsafe { Endpoint::open(net, demux) }?;
        let mut id = 0;
        let netns = self
            .namespaces
            .insert(1..=u32::MAX, Sleep::Allowed, |number| {
                id = number;
                // SAFETY: Nothing can claim it unless this succeeds, and then `close` closes it in time.
                Ok(Arc::new(unsafe { Netns::new(net) }, GFP_KERNEL)?)
            })?;
        let listener = Listener {
            id,
            netns,
            endpoint,
            bindings: Bindings::new(),
            spare,
        };
        list.push_within_capacity(listener).map_err(|_| ENOMEM)?;
        Ok(id)
    }

    /// Stops listening and sending in `net`. `revoke` must have the routes there forgotten.
    pub(crate) fn close(&self, net: *mut bindings::net, revoke: impl Fn()) {
        let mut list = self.list.lock();
        let at = list.iter().position(|listener| listener.netns.is(net));
        let Some(listener) = at.and_then(|at| list.remove(at).ok()) else {
            return;
        };
        drop(list);
        self.namespaces.remove(listener.id);
        listener.netns.close(revoke);
    }

    /// Adds a binding in the namespace numbered `id`, and one for its netdev if the link has none.
    pub(crate) fn bind(&self, id: u32, mut binding: Binding<D>) -> Result {
        binding.netns = id;
        let mut list = self.list.lock();
        let listener = (list.iter_mut().find(|listener| listener.id == id)).ok_or(ENODEV)?;
        let (link, netdev) = (binding.link, binding.netdev.clone());
        let is_alike = |old: &Binding<D>| old.link == link && old.netdev == netdev;
        if binding.address == INTERFACE || listener.bindings.iter().any(is_alike) {
            return listener.add(binding);
        }
        listener.add(Binding {
            address: INTERFACE,
            ..binding.clone()
        })?;
        listener
            .add(binding)
            .inspect_err(|_| listener.remove(is_alike))
    }

    /// Removes a GID's binding, and with the last one that of its netdev, unless `keeps_netdev`. A
    /// netdev cannot be deleted while a binding holds it.
    pub(crate) fn unbind(&self, id: u32, gone: &Binding<D>, keeps_netdev: bool) {
        let mut list = self.list.lock();
        let Some(listener) = list.iter_mut().find(|listener| listener.id == id) else {
            return;
        };
        let is_alike = |old: &Binding<D>| old.link == gone.link && old.netdev == gone.netdev;
        // A link-local address can be both a default GID and an ordinary one.
        let is_gone = |old: &Binding<D>| is_alike(old) && old.address == gone.address;
        let mut has_removed = false;
        listener.remove(|old| is_gone(old) && !core::mem::replace(&mut has_removed, true));
        let is_gid = |old: &Binding<D>| is_alike(old) && old.address != INTERFACE;
        if !keeps_netdev && !listener.bindings.iter().any(is_gid) {
            listener.remove(is_alike);
        }
    }

    /// Removes every binding of a link.
    pub(crate) fn unbind_all(&self, link: u64) {
        for listener in self.list.lock().iter_mut() {
            listener.remove(|binding| binding.link == link);
        }
    }
}
