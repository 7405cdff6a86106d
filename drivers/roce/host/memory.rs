// SPDX-License-Identifier: GPL-2.0

//! Registered memory, as the transport uses it.

use crate::units::{Access, Key};
use crate::wire::{Atomic, Data, Reth};
use crate::wqe::Status;

/// Why memory could not be accessed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The key, the bounds or the rights forbid it.
    Denied,
    /// A page is not present. The host fetches it, then tries the packet or the QP again.
    Absent,
}

/// Registered memory. The host checks key, domain, bounds and rights on every call.
pub trait Memory {
    /// Checks that the peer has the `wanted` rights to all of `range`. An empty range checks the
    /// key and rights alone.
    fn check_remote(&mut self, range: Reth, wanted: Access) -> Result<(), Fault>;

    /// Stores part of the peer's RDMA WRITE.
    fn write_remote(&mut self, key: Key, address: u64, data: Data<'_>) -> Result<(), Fault>;

    /// Stores the peer's ATOMIC WRITE, indivisibly.
    fn store_remote(&mut self, key: Key, address: u64, data: [u8; 8]) -> Result<(), Fault>;

    /// Runs the peer's atomic, and returns the value that it found.
    fn atomic_remote(&mut self, key: Key, address: u64, atomic: Atomic) -> Result<u64, Fault>;

    /// Invalidates a key for the peer.
    fn invalidate_remote(&mut self, key: Key) -> Result<(), Fault>;

    /// Stores `data` at `offset` in the receive that the QP holds.
    fn write_receive(&mut self, offset: u32, data: Data<'_>) -> Result<(), Fault>;

    /// Stores a response's `data` at `offset` in the buffer of the oldest request.
    fn write_response(&mut self, offset: u32, data: Data<'_>) -> Result<(), Fault>;

    /// Carries out the [local](crate::Operation::Local) request at `index`. It is called once for each.
    fn execute_local(&mut self, index: u32) -> Result<(), Status>;
}
