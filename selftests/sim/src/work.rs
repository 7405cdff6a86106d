// SPDX-License-Identifier: GPL-2.0

//! Short ways to write work requests.

use crate::memory::{key_of, KEY, SRQS};
use roce::wire::{Atomic, Flush, ImmOrInv};
use roce::{Key, Operation, Qpn, Request};

/// A request and its buffer.
#[derive(Clone)]
pub struct Work {
    pub request: Request,
    pub buffer: Vec<u8>,
    /// Whether its local key is bad.
    pub denied: bool,
    /// The SRQ that it names, if it is posted to an XRC QP.
    pub srq: u32,
}

/// Bytes in which a shifted, swapped or foreign packet shows.
pub fn pattern(seed: u64, length: u32) -> Vec<u8> {
    let mut bytes = vec![0; length as usize];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

impl Work {
    /// Its buffer starts as `pattern(0, length)`.
    pub fn new(operation: Operation, length: u32) -> Self {
        Self {
            request: Request {
                operation,
                length,
                fence: false,
                solicited: false,
            },
            buffer: pattern(0, length),
            denied: false,
            srq: SRQS[0],
        }
    }

    pub fn fenced(mut self) -> Self {
        self.request.fence = true;
        self
    }

    pub fn solicited(mut self) -> Self {
        self.request.solicited = true;
        self
    }

    pub fn denied(mut self) -> Self {
        self.denied = true;
        self
    }

    /// Names an SRQ, and replaces [`KEY`] with the key that is valid only through that.
    pub fn through(mut self, srq: u32) -> Self {
        self.srq = srq;
        if let Some(key) = self.key().filter(|key| **key == KEY) {
            *key = key_of(srq);
        }
        self
    }

    pub fn carrying(mut self, bytes: &[u8]) -> Self {
        self.buffer.copy_from_slice(bytes);
        self
    }

    pub fn with(mut self, new: ImmOrInv) -> Self {
        use Operation::*;
        match &mut self.request.operation {
            Send(trailer) | Datagram { trailer, .. } | Write { trailer, .. } => *trailer = new,
            other => panic!("{other:?} has no trailer"),
        }
        self
    }

    fn key(&mut self) -> Option<&mut Key> {
        use Operation::*;
        match &mut self.request.operation {
            Write { key, .. }
            | Read { key, .. }
            | Atomic { key, .. }
            | AtomicWrite { key, .. }
            | Flush { key, .. } => Some(key),
            _ => None,
        }
    }

    pub fn keyed(mut self, new: Key) -> Self {
        *self.key().expect("it has no remote key") = new;
        self
    }
}

pub fn send(length: u32) -> Work {
    Work::new(Operation::Send(ImmOrInv::None), length)
}

pub fn datagram(destination: Qpn, qkey: u32, length: u32) -> Work {
    let operation = Operation::Datagram {
        destination,
        qkey,
        trailer: ImmOrInv::None,
    };
    Work::new(operation, length)
}

pub fn write(address: u64, length: u32) -> Work {
    let operation = Operation::Write {
        address,
        key: KEY,
        trailer: ImmOrInv::None,
    };
    Work::new(operation, length)
}

pub fn read(address: u64, length: u32) -> Work {
    Work::new(Operation::Read { address, key: KEY }, length)
}

fn atomic(address: u64, atomic: Atomic) -> Work {
    let operation = Operation::Atomic {
        address,
        key: KEY,
        atomic,
    };
    Work::new(operation, 8)
}

pub fn fetch_add(address: u64, add: u64) -> Work {
    atomic(address, Atomic::FetchAdd(add))
}

pub fn compare_swap(address: u64, compare: u64, swap: u64) -> Work {
    atomic(address, Atomic::CompareSwap { compare, swap })
}

pub fn atomic_write(address: u64) -> Work {
    Work::new(Operation::AtomicWrite { address, key: KEY }, 8)
}

/// A FLUSH of a range, for global visibility.
pub fn flush(address: u64, length: u32) -> Work {
    let operation = Operation::Flush {
        address,
        key: KEY,
        flush: Flush::new(1, 0),
    };
    Work::new(operation, length)
}

pub fn local() -> Work {
    Work::new(Operation::Local, 0)
}
