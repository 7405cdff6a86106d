// SPDX-License-Identifier: GPL-2.0

//! Memory that others may change at any moment, such as a process's buffers and the rings that it
//! has mapped. Its bytes are copied, and the only references to it are to atomic words.

mod copy;
mod copy_crc;
mod deferred_vfree;

mod memcg;
mod shared;
mod span;

pub use copy::duplicate;
pub use copy_crc::WORTH_FUSING;
pub use memcg::charge_to;
pub use shared::SharedMemory;
pub use span::{Sink, Source, Span};
