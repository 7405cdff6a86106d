// SPDX-License-Identifier: GPL-2.0

//! Former names, which programs may still use.

use crate::operation::RemoteAddress;
use crate::ring::{Memory, Sge};
use crate::send::{SendQueue, UdAddress};

/// The former name of [`Sge`].
#[deprecated(note = "use `Sge`")]
pub type Buffer = Sge;

/// The former name of [`RemoteAddress`].
#[deprecated(note = "use `RemoteAddress`")]
pub type Remote = RemoteAddress;

/// The former name of [`UdAddress`].
#[deprecated(note = "use `UdAddress`")]
pub type Destination = UdAddress;

impl<M: Memory> SendQueue<M> {
    /// The former name of [`sges`](Self::sges).
    #[deprecated(note = "use `sges`")]
    #[inline]
    pub fn buffers(&mut self, buffers: impl ExactSizeIterator<Item = Sge>) -> &mut Self {
        self.sges(buffers)
    }

    /// The former name of [`ud_address`](Self::ud_address).
    #[deprecated(note = "use `ud_address`")]
    #[inline]
    pub fn destination(&mut self, destination: UdAddress) -> &mut Self {
        self.ud_address(destination)
    }
}
