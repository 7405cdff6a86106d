// SPDX-License-Identifier: GPL-2.0

//! What the verbs promise of a send queue: its requests take effect at the peer once each and in
//! order. The model knows nothing of packets.

use crate::endpoint::Endpoint;
use crate::machine::Delivery;
use crate::memory::Effect;
use crate::work::Work;
use roce::wire::{Atomic, ImmOrInv};
use roce::{Operation, Qpn, Received, Status};

/// What one request must have brought about by the time it succeeds.
pub struct Expectation {
    pub work: Work,
    /// Its buffer on completion.
    pub buffer: Vec<u8>,
    /// How many effects there have been, counting its own.
    pub effects: usize,
}

/// One direction of a connection.
pub struct Model {
    source: Qpn,
    is_xrc: bool,
    /// The peer's memory after all the requests.
    pub memory: Vec<u8>,
    pub expectations: Vec<Expectation>,
    pub effects: Vec<Effect>,
    pub deliveries: Vec<Delivery>,
}

impl Model {
    pub fn new(sender: &Endpoint, receiver: &Endpoint) -> Self {
        Self {
            source: sender.number,
            is_xrc: sender.host.xrc.is_some(),
            memory: receiver.host.memory.clone(),
            expectations: Vec::new(),
            effects: Vec::new(),
            deliveries: Vec::new(),
        }
    }

    pub fn word(&self, address: u64) -> u64 {
        u64::from_ne_bytes(*self.memory[address as usize..].first_chunk().unwrap())
    }

    /// The verbs let a READ see what later requests store, unless they are fenced.
    pub fn could_overtake_a_read(&self, work: &Work) -> bool {
        use Operation::*;
        let (Write { address, .. } | Atomic { address, .. } | AtomicWrite { address, .. }) =
            work.request.operation
        else {
            return false;
        };
        let end = address + u64::from(work.request.length);
        for earlier in self.expectations.iter().rev().map(|p| p.work.request) {
            if let Read { address: start, .. } = earlier.operation {
                if start < end && address < start + u64::from(earlier.length) {
                    return true;
                }
            }
            if earlier.fence {
                break;
            }
        }
        false
    }

    pub fn apply(&mut self, work: &Work) {
        let mut buffer = work.buffer.clone();
        match work.request.operation {
            Operation::Send(trailer) => self.deliver(work, trailer, Some(buffer.clone())),
            Operation::Datagram { trailer, .. } => {
                self.deliver(work, trailer, Some([&Endpoint::GRH[..], &buffer].concat()));
            }
            Operation::Write {
                address, trailer, ..
            } => {
                self.store(address, &buffer);
                if trailer != ImmOrInv::None {
                    self.deliver(work, trailer, None);
                }
            }
            Operation::AtomicWrite { address, .. } => self.store(address, &buffer),
            Operation::Read { address, .. } => {
                buffer = self.memory[address as usize..][..buffer.len()].to_vec();
            }
            Operation::Atomic {
                address, atomic, ..
            } => {
                let old = self.word(address);
                let new = match atomic {
                    Atomic::CompareSwap { compare, .. } if compare != old => old,
                    Atomic::CompareSwap { swap, .. } => swap,
                    Atomic::FetchAdd(add) => add.wrapping_add(old),
                };
                self.memory[address as usize..][..8].copy_from_slice(&new.to_ne_bytes());
                let address = address as u32;
                self.effects.push(Effect::Atomic { address });
                buffer = old.to_ne_bytes().to_vec();
            }
            Operation::Flush { .. } | Operation::Local | Operation::Invalid(_) => {}
        }
        self.expectations.push(Expectation {
            work: work.clone(),
            buffer,
            effects: self.effects.len(),
        });
    }

    fn store(&mut self, address: u64, data: &[u8]) {
        self.memory[address as usize..][..data.len()].copy_from_slice(data);
        self.effects.extend(Effect::stores(address, data));
    }

    /// Uses up a receive, which a WRITE leaves no `data` in.
    fn deliver(&mut self, work: &Work, trailer: ImmOrInv, data: Option<Vec<u8>>) {
        if let ImmOrInv::Invalidate(key) = trailer {
            self.effects.push(Effect::Invalidated(key));
        }
        self.effects.push(Effect::Received);
        self.deliveries.push(Delivery {
            received: Received {
                status: Status::Success,
                length: data.as_ref().unwrap_or(&work.buffer).len() as u32,
                by_write: data.is_none(),
                solicited: work.request.solicited,
                trailer,
                source: self.source,
            },
            data: data.unwrap_or_default(),
            srq: self.is_xrc.then_some(work.srq),
        });
    }

    /// Checks what holds of a reliable connection at every moment, whatever has gone wrong.
    pub fn check(&self, sender: &Endpoint, receiver: &Endpoint) {
        let (sender, receiver) = (&sender.host, &receiver.host);
        let succeeded = successes(&sender.statuses());
        for (index, done) in sender.done[..succeeded].iter().enumerate() {
            let expected = &self.expectations[index];
            assert!(
                done.buffer == expected.buffer,
                "request {index}: wrong data"
            );
            assert!(expected.effects <= receiver.effects.len(), "early success");
            if expected.work.request.operation == Operation::Local {
                assert!(sender.executed.contains(&index), "local work was skipped");
            }
        }
        assert!(sender.executed.is_sorted_by(|a, b| a < b));

        for (index, effect) in receiver.effects.iter().enumerate() {
            assert_eq!(Some(effect), self.effects.get(index), "effect {index}");
        }
        let delivered = successes(&receiver.receive_statuses());
        assert!(receiver.deliveries[..delivered] == self.deliveries[..delivered]);
    }
}

/// Counts the successes, having checked that all that follows the first failure is flushed.
pub fn successes(statuses: &[Status]) -> usize {
    let count = statuses
        .iter()
        .take_while(|s| **s == Status::Success)
        .count();
    let mut later = statuses.iter().skip(count + 1);
    assert!(later.all(|s| *s == Status::Flushed), "{statuses:?}");
    count
}
