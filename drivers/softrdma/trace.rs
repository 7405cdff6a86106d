// SPDX-License-Identifier: GPL-2.0

//! The trace events of `include-shim/trace.h`. They may be used in any context.
//!
//! Each function is a no-op instruction while its event is off. Otherwise it returns the means to
//! record it, so the caller works out the values only then:
//!
//! ```ignore
//! if let Some(event) = trace::dim() {
//!     event.record(link, cq, count, period_us);
//! }
//! ```

use crate::link::Link;
use kernel::fmt::Arguments;
use kernel::prelude::*;
use kext::text::Text;

/// A value of an event, as C takes it.
trait Field {
    type Held;
    type Raw;

    fn hold(self) -> Self::Held;
    fn raw(held: &Self::Held) -> Self::Raw;
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Field for $type {
            type Held = Self;
            type Raw = Self;

            fn hold(self) -> Self {
                self
            }

            fn raw(held: &Self) -> Self {
                *held
            }
        }
    )*};
}

numbers!(u8, u16, u32, u64);

macro_rules! strings {
    ($($type:ty: $size:literal),*) => {$(
        impl Field for $type {
            type Held = Text<$size>;
            type Raw = *const c_char;

            fn hold(self) -> Self::Held {
                Text::new(fmt!("{}", self))
            }

            fn raw(held: &Self::Held) -> Self::Raw {
                held.as_c_str().as_char_ptr()
            }
        }
    )*};
}

strings!(&str: 32, Arguments<'_>: 384);

macro_rules! events {
    ($($(#[$doc:meta])* $name:ident -> $event:ident($($field:ident: $type:ty),*);)*) => {$(
        kernel::macros::paste! {
            $(#[$doc])*
            #[inline(always)]
            pub fn $name() -> Option<$event> {
                #[cfg(CONFIG_TRACEPOINTS)]
                #[allow(clippy::multiple_unsafe_ops_per_block)]
                // SAFETY: The static is a tracepoint, and `key` is its `static_key_false`.
                if unsafe {
                    kernel::jump_label::static_branch_unlikely!(
                        kext::bindings::[<__tracepoint_roxide_ $name>],
                        kext::bindings::tracepoint,
                        key
                    )
                } {
                    return Some($event(()));
                }
                None
            }

            #[doc = concat!("Proof that [`", stringify!($name), "`] was on.")]
            #[derive(Clone, Copy)]
            pub struct $event(());

            impl $event {
                /// Records the event for the device of `link`.
                #[cold]
                #[cfg_attr(not(CONFIG_TRACEPOINTS), allow(unused_variables))]
                #[allow(clippy::too_many_arguments)]
                pub fn record(self, link: &Link, $($field: $type),*) {
                    let device = Text::<64>::new(fmt!("{}", link.name()));
                    let device = device.as_c_str().as_char_ptr();
                    $(
                        let $field = $field.hold();
                        let $field = <$type>::raw(&$field);
                    )*
                    #[cfg(CONFIG_TRACEPOINTS)]
                    // SAFETY: Each pointer is to a string that outlives the call, which copies it.
                    unsafe {
                        kext::bindings::[<rust_do_trace_roxide_ $name>](device, $($field),*)
                    };
                }
            }
        }
    )*};
}

events! {
    /// A send request has been taken from its queue.
    post -> Post(qpn: u32, wr_id: u64, opcode: u32, name: &str, length: u32);
    /// A completion has been offered to a CQ.
    completion -> Completion(qpn: u32, wr_id: u64, opcode: u32, status: u32, name: &str, length: u32);
    /// A packet is about to be sent.
    packet_out -> PacketOut(qpn: u32, dest_qpn: u32, opcode: u8, name: &str, psn: u32, length: u32);
    /// A packet has come to a QP.
    packet_in -> PacketIn(qpn: u32, dest_qpn: u32, opcode: u8, name: &str, psn: u32, length: u32);
    /// A packet has been dropped.
    drop -> Dropped(qpn: u32, reason: &str);
    /// A fault rule has fired.
    fault -> Fault(qpn: u32, reason: Arguments<'_>);
    /// Strict mode has reported a mistake.
    misuse -> Misuse(qpn: u32, reason: Arguments<'_>);
    /// A requester has gone back.
    retransmit -> Retransmit(qpn: u32, psn: u32, reason: &str);
    /// A QP has changed its state.
    state -> State(qpn: u32, from: &str, to: &str);
    /// A CQ's moderation has changed.
    dim -> Dim(cq: u32, count: u16, period_us: u16);
}
