// SPDX-License-Identifier: GPL-2.0

//! Socket buffers: their allocation, their fields and their freeing. Nothing here sleeps.
//!
//! The simple inlines of `<linux/skbuff.h>` are written out here under their own names, since a call
//! into C for each would cost every packet.

use super::pools::Pools;
use crate::bindings::{self, sk_buff, skb_shared_info};
use crate::sync::Bh;
use crate::system::{current_cpu, in_irq_or_irqs_off, in_softirq};
use core::mem::ManuallyDrop;
use core::ptr::{self, NonNull};
use core::slice;
use kernel::error::to_result;
use kernel::prelude::*;

/// The group of fields that `struct sk_buff` calls `headers`.
type Headers = bindings::sk_buff__bindgen_ty_4__bindgen_ty_2;

const CACHE_BYTES: u32 = bindings::SHIM_SMP_CACHE_BYTES;

/// The room that is left for a link-layer header.
const NET_SKB_PAD: u32 = if CACHE_BYTES > 32 { CACHE_BYTES } else { 32 };

/// `SKB_DATA_ALIGN`.
#[inline]
const fn data_align(size: u32) -> u32 {
    size.wrapping_add(CACHE_BYTES - 1) & !(CACHE_BYTES - 1)
}

/// One of the references to an `sk_buff`. All that it can do is keep the buffer's bytes alive.
///
/// # Invariants
///
/// This owns one count of `users`.
pub(super) struct SkbRef(NonNull<sk_buff>);

impl Clone for SkbRef {
    fn clone(&self) -> Self {
        // SAFETY: This holds a reference to the buffer.
        unsafe { bindings::shim_skb_get(self.0.as_ptr()) };
        Self(self.0)
    }
}

impl SkbRef {
    /// Whether `napi_consume_skb` may be called, and would leave the `sk_buff` in the cache that
    /// `napi_build_skb` takes from. It defers another CPU's buffer to that CPU, which would keep
    /// the buffer's page from its pool.
    #[inline]
    fn is_recyclable(&self) -> bool {
        if !in_softirq() || in_irq_or_irqs_off() {
            return false;
        }
        // SAFETY: This holds a reference to the buffer, and `alloc_cpu` is never changed.
        u32::from(unsafe { bindings::shim_skb_alloc_cpu(self.0.as_ptr()) }) == current_cpu()
    }
}

impl Drop for SkbRef {
    fn drop(&mut self) {
        if self.is_recyclable() {
            // SAFETY: This owns a count. Bottom halves are off, and this is no hard interrupt.
            unsafe { bindings::napi_consume_skb(self.0.as_ptr(), 1) };
        } else {
            // SAFETY: This owns a count.
            unsafe { bindings::shim_consume_skb(self.0.as_ptr()) };
        }
    }
}

/// The only reference to an `sk_buff`. Clones may still share its data, but only to read it.
///
/// # Invariants
///
/// Nothing else uses the `sk_buff`. The bytes from `data` to `tail` are initialised.
pub(crate) struct SkBuff(SkbRef);

impl SkBuff {
    /// Allocates an empty buffer with room for `size` bytes after the link-layer header, from
    /// `pools` if they have the memory. Gives nothing in a hard interrupt or with interrupts off.
    #[inline(always)]
    pub(super) fn alloc(pools: Option<&Pools>, size: u16, bh: &Bh) -> Option<Self> {
        if in_irq_or_irqs_off() {
            return None;
        }
        let size = NET_SKB_PAD.wrapping_add(size.into());
        let shinfo_size = data_align(size_of::<skb_shared_info>() as u32);
        let frag_size = data_align(size).wrapping_add(shinfo_size);
        // SAFETY: This is no hard interrupt, and the size includes the shared info.
        let raw = match pools.and_then(|pools| unsafe { pools.alloc_frag(frag_size, bh) }) {
            Some(frag) => {
                // SAFETY: Bottom halves are off, and `frag` reserves `frag_size` bytes of a page.
                let raw = unsafe { bindings::napi_build_skb(frag.as_ptr(), frag_size) };
                let raw = NonNull::new(raw)?;
                frag.leak();
                raw
            }
            None => {
                let flags = bindings::SHIM_GFP_SKB;
                // SAFETY: Allocating has no requirements, and these flags do not let it sleep.
                NonNull::new(unsafe {
                    bindings::__alloc_skb(size, flags, 0, bindings::NUMA_NO_NODE)
                })?
            }
        };
        // INVARIANT: The buffer is new, and stays empty as `data` and `tail` move together.
        let mut this = Self(SkbRef(raw));
        let raw = this.raw_mut();
        raw.data = raw.data.wrapping_add(NET_SKB_PAD as usize);
        raw.tail = raw.tail.wrapping_add(NET_SKB_PAD);
        Some(this)
    }

    /// # Safety
    ///
    /// `raw` must be a valid buffer that has one user, who gives it up.
    #[inline]
    pub(crate) unsafe fn from_raw(raw: *mut sk_buff) -> Self {
        // SAFETY: A valid buffer is not null.
        Self(SkbRef(unsafe { NonNull::new_unchecked(raw) }))
    }

    #[inline]
    pub(crate) fn as_raw(&self) -> *mut sk_buff {
        self.0 .0.as_ptr()
    }

    /// Gives the buffer to C.
    #[inline]
    pub(crate) fn into_raw(self) -> *mut sk_buff {
        ManuallyDrop::new(self).as_raw()
    }

    /// Gives up the right to change the buffer, for the right to share it.
    #[inline]
    pub(super) fn into_shared(self) -> SkbRef {
        self.0
    }

    /// Frees the buffer so that drop monitors see it, as `kfree_skb` does.
    #[inline]
    pub(crate) fn discard(self) {
        let reason = bindings::SKB_DROP_REASON_NOT_SPECIFIED;
        // SAFETY: The buffer is given up, and the socket may be null.
        unsafe { bindings::sk_skb_reason_drop(ptr::null_mut(), self.into_raw(), reason) };
    }

    #[inline]
    fn raw(&self) -> &sk_buff {
        // SAFETY: Nothing else uses the `sk_buff`, and changing it takes `&mut self`.
        unsafe { self.0 .0.as_ref() }
    }

    #[inline]
    fn raw_mut(&mut self) -> &mut sk_buff {
        // SAFETY: Nothing else uses the `sk_buff`, and `self` is borrowed exclusively.
        unsafe { self.0 .0.as_mut() }
    }

    #[inline]
    fn headers(&self) -> &Headers {
        // SAFETY: The union's two members have the same fields, all of them integers.
        unsafe { self.raw().__bindgen_anon_4.headers.as_ref() }
    }

    #[inline]
    fn headers_mut(&mut self) -> &mut Headers {
        // SAFETY: The union's two members have the same fields, so a write to one suits the other.
        unsafe { self.raw_mut().__bindgen_anon_4.headers.as_mut() }
    }

    /// The shared info, which is valid while this lives. Clones count themselves in it, so no
    /// reference may cover the whole.
    #[inline]
    pub(crate) fn shinfo(&self) -> *mut skb_shared_info {
        let raw = self.raw();
        raw.head.wrapping_add(raw.end as usize).cast()
    }

    /// The device, which is null unless the buffer is on its way through the stack.
    #[inline]
    pub(super) fn dev(&self) -> *mut bindings::net_device {
        #[allow(clippy::multiple_unsafe_ops_per_block)]
        // SAFETY: The other members of these unions are for buffers on a queue, and this is on none.
        unsafe {
            self.raw()
                .__bindgen_anon_1
                .__bindgen_anon_1
                .__bindgen_anon_1
                .dev
        }
    }

    /// `skb->data`, the address of the first byte.
    #[inline]
    pub(super) fn data(&self) -> *mut u8 {
        self.raw().data
    }

    /// The bytes that are not in fragments.
    #[inline]
    pub(super) fn linear(&self) -> &[u8] {
        let raw = self.raw();
        let headlen = raw.len.wrapping_sub(raw.data_len);
        // SAFETY: These are the bytes from `data` to `tail`. They are initialised, and clones only
        // read them.
        unsafe { slice::from_raw_parts(raw.data, headlen as usize) }
    }

    /// The number of bytes, with those in fragments.
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.raw().len as usize
    }

    /// Makes sure that the linear part has `len` bytes. It may then be at another address.
    #[inline]
    pub(super) fn may_pull(&mut self, len: usize) -> bool {
        if len <= self.linear().len() {
            return true;
        }
        // SAFETY: The buffer is valid and has no other user.
        unsafe { bindings::shim_pskb_may_pull(self.as_raw(), len as c_uint) }
    }

    /// Copies any fragments into the linear part, which may then be at another address.
    #[inline]
    pub(super) fn linearize(&mut self) -> Result {
        if self.raw().data_len == 0 {
            return Ok(());
        }
        // SAFETY: The buffer is valid and has no other user.
        to_result(unsafe { bindings::shim_skb_linearize(self.as_raw()) })
    }

    #[inline]
    pub(super) fn network_header(&self) -> *const u8 {
        let offset = self.headers().network_header;
        self.raw().head.wrapping_add(offset.into())
    }

    #[inline]
    pub(super) fn network_header_len(&self) -> usize {
        let headers = self.headers();
        usize::from(headers.transport_header).wrapping_sub(headers.network_header.into())
    }

    /// Removes `len` bytes from the front.
    ///
    /// # Safety
    ///
    /// The linear part must have that many.
    #[inline]
    pub(super) unsafe fn pull(&mut self, len: usize) {
        let raw = self.raw_mut();
        raw.len = raw.len.wrapping_sub(len as u32);
        raw.data = raw.data.wrapping_add(len);
    }

    /// Makes an empty buffer into a packet of `len` bytes that starts with a network header of
    /// `network_header_len`.
    ///
    /// # Safety
    ///
    /// The buffer must be empty, with `len` initialised bytes of room at [`Self::data`].
    /// `network_header_len` must be less than `len`.
    #[inline]
    pub(super) unsafe fn put_packet(&mut self, len: usize, network_header_len: usize) {
        let raw = self.raw_mut();
        let start = raw.tail as u16;
        raw.tail = raw.tail.wrapping_add(len as u32);
        raw.len = len as u32;
        let headers = self.headers_mut();
        headers.network_header = start;
        headers.transport_header = start.wrapping_add(network_header_len as u16);
    }

    #[inline]
    pub(super) fn set_priority(&mut self, priority: u32) {
        self.headers_mut().priority = priority;
    }

    /// The payload size of each segment, or zero if the buffer is not to be segmented.
    #[inline]
    pub(super) fn gso_size(&self) -> u16 {
        // SAFETY: The shared info is valid, and this field is not changed while clones share it.
        unsafe { (*self.shinfo()).gso_size }
    }

    /// Whether it is to be segmented into UDP datagrams.
    #[inline]
    pub(super) fn is_udp_gso(&self) -> bool {
        // SAFETY: The shared info is valid, and this field is not changed while clones share it.
        let gso_type = unsafe { (*self.shinfo()).gso_type };
        gso_type & bindings::SKB_GSO_UDP_L4 as u32 != 0
    }

    /// Gives the packet sockets of `netdev` a look at the packet, in an Ethernet frame from and to
    /// `address` if there is one. `protocol` is its Ethernet type.
    ///
    /// # Safety
    ///
    /// The buffer must be from [`Self::alloc`], with a packet and no link-layer header. `netdev` must be
    /// valid during the call.
    pub(super) unsafe fn show_to_taps(
        mut self,
        netdev: *mut bindings::net_device,
        protocol: u16,
        address: Option<[u8; 6]>,
        _: &Bh,
    ) {
        self.headers_mut().protocol = protocol.to_be();
        let raw = self.raw_mut();
        if let Some([a, b, c, d, e, f]) = address {
            let [high, low] = protocol.to_be_bytes();
            let header = [a, b, c, d, e, f, a, b, c, d, e, f, high, low];
            raw.data = raw.data.wrapping_sub(header.len());
            raw.len = raw.len.wrapping_add(header.len() as u32);
            // SAFETY: `alloc` has left `NET_SKB_PAD` bytes in front, which is more than this.
            unsafe { raw.data.cast::<[u8; 14]>().write(header) };
        }
        raw.__bindgen_anon_1.__bindgen_anon_1.__bindgen_anon_1.dev = netdev;
        // SAFETY: Both are valid, and bottom halves are off. The call clones the buffer.
        unsafe { bindings::dev_queue_xmit_nit(self.as_raw(), netdev) };
    }

    /// Asks for `segs` UDP datagrams with `size` bytes of payload, each with a checksum.
    ///
    /// # Safety
    ///
    /// The buffer must have no clones, and must have a UDP header at its transport header.
    #[inline]
    pub(super) unsafe fn set_udp_gso(&mut self, size: u16, segs: u16) {
        // SAFETY: With no clones, nothing else uses the shared info.
        let shinfo = unsafe { &mut *self.shinfo() };
        shinfo.gso_type = bindings::SKB_GSO_UDP_L4 as u32;
        shinfo.gso_size = size;
        shinfo.gso_segs = segs;

        let headers = self.headers_mut();
        headers.set_ip_summed(bindings::CHECKSUM_PARTIAL as u8);
        let csum_offset = core::mem::offset_of!(bindings::udphdr, check) as u16;
        headers.__bindgen_anon_1.__bindgen_anon_1.csum_start = headers.transport_header;
        headers.__bindgen_anon_1.__bindgen_anon_1.csum_offset = csum_offset;
    }

    /// `skb_hwtstamps`.
    #[inline]
    pub(crate) fn hwtstamps(&self) -> *mut bindings::skb_shared_hwtstamps {
        #[allow(clippy::multiple_unsafe_ops_per_block)]
        // SAFETY: The shared info is valid, and this only takes the address of a field.
        unsafe {
            &raw mut (*self.shinfo()).__bindgen_anon_1.hwtstamps
        }
    }

    pub(super) fn is_redirected(&self) -> bool {
        self.headers().redirected() != 0
    }

    /// Lets go of all that is valid only during the receive softirq: the route, the socket, the
    /// tracked connection, the IPsec states and the device.
    #[inline]
    pub(super) fn detach(&mut self) {
        // SAFETY: The buffer is valid and has no other user.
        unsafe { bindings::shim_skb_dst_drop(self.as_raw()) };
        if self.has_destructor() {
            // SAFETY: The buffer has no other user, and is not used with its socket again.
            unsafe { bindings::shim_skb_orphan(self.as_raw()) };
        }
        #[cfg(CONFIG_NF_CONNTRACK)]
        if self.raw()._nfct != 0 {
            // SAFETY: The buffer has no other user, and owns its reference to the connection.
            unsafe { bindings::shim_nf_reset_ct(self.as_raw()) };
        }
        #[cfg(CONFIG_SKB_EXTENSIONS)]
        if self.raw().active_extensions != 0 {
            // SAFETY: The buffer has no other user, and owns its reference to the extensions.
            unsafe { bindings::shim_skb_ext_reset(self.as_raw()) };
        }
        let links = &mut self.raw_mut().__bindgen_anon_1;
        links.__bindgen_anon_1.__bindgen_anon_1.dev = ptr::null_mut();
    }

    #[inline]
    fn has_destructor(&self) -> bool {
        // SAFETY: The other members of this union are for buffers that a socket has queued.
        unsafe { self.raw().__bindgen_anon_3.__bindgen_anon_1.destructor }.is_some()
    }
}
