// SPDX-License-Identifier: GPL-2.0

//! The forms in which received payload reaches the host.

/// The payloads of consecutive packets in one buffer, which are equal in length and evenly spaced.
/// Iterating gives each in order.
#[derive(Clone, Copy, Debug)]
pub struct StridedPayload<'a> {
    /// The buffer, from the start of the first payload.
    pub(super) bytes: &'a [u8],
    pub(super) length: u32,
    pub(super) stride: u32,
    pub(super) count: u32,
}

impl<'a> Iterator for StridedPayload<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        self.count = self.count.checked_sub(1)?;
        let payload = self.bytes.get(..self.length as usize);
        self.bytes = self.bytes.get(self.stride as usize..).unwrap_or_default();
        payload
    }
}

/// Payload for the host to store.
#[derive(Clone, Copy, Debug)]
pub enum Data<'a> {
    /// The payload of one packet.
    Bytes(&'a [u8]),
    /// The payloads of several packets.
    Spaced(StridedPayload<'a>),
    /// This many bytes, which are still in the sender's memory: they are the source of the run that
    /// was given to [`Qp::receive_loopback`](crate::Qp::receive_loopback). If they cannot be read,
    /// the store fails with [`Fault::Absent`](crate::host::Fault::Absent).
    Lent(u32),
}

impl Data<'_> {
    /// The number of bytes.
    #[inline]
    pub fn length(self) -> u32 {
        match self {
            // A UDP datagram is too short to overflow it.
            Self::Bytes(bytes) => bytes.len() as u32,
            Self::Spaced(payloads) => payloads.length.wrapping_mul(payloads.count),
            Self::Lent(length) => length,
        }
    }
}
